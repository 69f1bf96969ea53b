PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
DEVICE ?= cuda0
CONDA ?= $(or $(MAMBA_EXE),$(shell command -v micromamba),$(CONDA_EXE),$(shell command -v conda))
GPU_PYTHON ?= 3.6
GPU_ENV ?= .envs/gpu-$(GPU_PYTHON)

.PHONY: gpu demo test test-gpu lint docs bench wheel27

# The system's packages stay visible, because pip cannot install pygpu.
$(VENV)/ready: setup.py
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info < (3, 12) else "Theano needs Python 3.11 or older: make PYTHON=python3.11")'
	$(PYTHON) -m venv --system-site-packages $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --quiet -e ".[theano,test]"
	touch $@

$(VENV)/tools: $(VENV)/ready Makefile
	$(BIN)/python -m pip install --quiet ruff mypy import-linter sphinx
	touch $@

demo: $(VENV)/ready
	$(BIN)/python docs/examples/demo.py

test: $(VENV)/ready
	$(BIN)/python -m pytest -n auto

# Needs the NVIDIA driver, g++, and conda or micromamba. The first Python only chooses the packages.
gpu:
	@test -n "$(CONDA)" || { echo "make gpu needs conda or micromamba on PATH, or named in CONDA"; exit 1; }
	@command -v g++ >/dev/null || { echo "make gpu needs g++, with which Theano builds its modules"; exit 1; }
	test -x build/gpu-tools/bin/python || \
	    "$(CONDA)" create -y -q -p "$$PWD/build/gpu-tools" --override-channels -c conda-forge python=3.11 pip
	build/gpu-tools/bin/python -m tools.make_gpu "$(CONDA)" "$(GPU_ENV)" "$(GPU_PYTHON)"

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

bench: $(VENV)/ready
	$(BIN)/python benchmarks/run.py

# Needs Python 3.9 or newer, and not Theano.
wheel27:
	$(PYTHON) -m venv build/py27-tools
	build/py27-tools/bin/python -m pip install --quiet lib3to6==202107.1047 setuptools
	build/py27-tools/bin/python tools/build_py27.py dist
