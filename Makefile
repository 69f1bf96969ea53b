PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
DEVICE ?= cuda0

# From Python 3.12 on Theano cannot be installed, so `gpuguard env` makes an environment that has it.
ifeq ($(shell $(PYTHON) -c 'import sys; print(sys.version_info >= (3, 12))'),True)
EXTRAS = env
RUNTIME = environment
RUN = PYTHONNOUSERSITE=1 $(VENV)/theano/bin/python
TESTER = $(VENV)/plain
else
EXTRAS = theano,test,env
RUNTIME = $(VENV)/ready
RUN = $(BIN)/python
TESTER = $(VENV)
endif

.PHONY: environment demo test test-gpu lint docs bench wheel27

# The system's packages stay visible, because pip cannot install pygpu.
$(VENV)/ready: setup.py
	$(PYTHON) -m venv --system-site-packages $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --quiet -e ".[$(EXTRAS)]"
	touch $@

$(VENV)/tools: $(VENV)/ready Makefile
	$(BIN)/python -m pip install --quiet ruff mypy import-linter sphinx types-PyYAML
	touch $@

environment: $(VENV)/ready
	$(BIN)/gpuguard env docs/examples --prefix $(VENV)/theano --python 3.10 --with Lasagne==0.1 \
	    $(foreach each,pytest pytest-xdist hypothesis graphviz py-rattler==0.30.* PyYAML>=6 packaging,--with "$(each)")

demo: $(RUNTIME)
	$(RUN) docs/examples/demo.py

# The tests set up machines of their own, so they get the environment's packages without its settings and its g++.
$(VENV)/plain/ready: environment
	$(RUN) -m venv --clear --without-pip $(@D)
	$(RUN) -c 'import site; print(site.getsitepackages()[0])' > $(@D)/lib/python3.10/site-packages/theano.pth
	ln -s ../../theano/bin/../include/gpuarray $(@D)/include/
	$(@D)/bin/python -m pip install --quiet --no-deps -e .
	touch $@

test: $(TESTER)/ready
	$(TESTER)/bin/python -m pytest -n auto

# In an environment that has Theano, pygpu, pytest and pytest-xdist, with gpuguard installed.
test-gpu:
	GPUGUARD_TEST_DEVICE=$(DEVICE) $(PYTHON) -m pytest -n auto -m "device or cuda" --require=device,cuda

lint: $(VENV)/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/tools
	$(BIN)/sphinx-build -q -W -b html docs build/docs

bench: $(RUNTIME)
	$(RUN) benchmarks/run.py

# Needs Python 3.9 to 3.13, and not Theano.
wheel27:
	$(PYTHON) -m venv build/py27-tools
	build/py27-tools/bin/python -m pip install --quiet lib3to6==202107.1047 setuptools
	build/py27-tools/bin/python tools/build_py27.py dist
