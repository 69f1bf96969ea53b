"""What `gpuguard env` reads in a project, and what it then chooses."""

import json
import os
import re
import textwrap

import pytest
from sandbox import ROOT

from gpuguard.cli.env.plan import Plan
from gpuguard.cli.env.project import Project
from gpuguard.machine import catalogue

MASTER = catalogue.LASAGNE_MASTER
GITHUB = "git+https://github.com/"


@pytest.fixture
def plan(tmp_path):
    def make(files, script=None, python="", more=()):
        for name, text in ({"train.py": files} if isinstance(files, str) else files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        file = script and tmp_path / script
        return Plan(Project(tmp_path, file), {"python": python, "cuda": "none", "with": list(more)}, file)

    return make


def firsts(plan):
    return {name: choice.candidates[0] for name, choice in plan.choices.items()}


@pytest.mark.parametrize(
    "code, python",
    [
        ("print 'a'", (2, 7)),
        ("try: pass\nexcept IOError, e: pass", (2, 7)),
        ("x = 0777", (2, 7)),
        ("def f((a, b)): pass", (2, 7)),
        ("if 1:\n\tx = 1\n        y = 2", (2, 7)),
        ("import os, cPickle as pickle", (2, 7)),
        ("for i in xrange(3): print(i)", (2, 7)),
        ("from itertools import izip", (2, 7)),
        ("d.iteritems()", (2, 7)),
        ("print >>sys.stderr, 'a'", (2, 7)),
        ("#!/usr/bin/env python2\n", (2, 7)),
        ("print('a')", (3, 6)),
        ("try:\n    import cPickle\nexcept ImportError:\n    import pickle", (3, 6)),
        ("if sys.version_info[0] == 3:\n    '''a\nb'''\nelse:\n    from urllib2 import urlopen", (3, 6)),
        ("from six.moves import xrange\nxrange(3)", (3, 6)),
        ("from functools import reduce\nreduce(f, x)", (3, 6)),
        ("import pandas as pd\nframe.iteritems()", (3, 6)),
        ("'''\nprint x\nimport cPickle\n'''  # xrange(3)", (3, 6)),
        ("x = f'{1}'\nxrange(3)", (3, 6)),
        ("def f(key=lambda x: x) -> int: xrange(3)", (3, 6)),
        ("x.cuda(async=True)", (3, 6)),
        ("from dataclasses import dataclass", (3, 7)),
        ("if (n := 1): pass", (3, 8)),
        ("match x:\n    case 1: pass", (3, 10)),
    ],
)
def test_the_python_is_read_from_the_source(plan, code, python):
    chosen = plan(code)
    assert chosen.python == python and chosen.project.faults == []


@pytest.mark.parametrize(
    "files, python",
    [
        ({"README.md": "Needs Python 2.7 and Theano"}, (2, 7)),
        ({"README.md": "Works on Python 2.7 and 3.5"}, (3, 6)),
        ({"README.md": "Python 2.7", "a.py": "f'{1}'"}, (3, 6)),
        ({"environment.yml": "dependencies:\n- python=2.7.11=0", "tool.py": "f'{1}'"}, (2, 7)),
        ({"environment.yml": "dependencies:\n- python=3.5"}, (3, 6)),
        ({"Dockerfile": "FROM python:3.12-slim"}, (3, 10)),
        ({"requirements.txt": "numpy==1.22.3"}, (3, 8)),
    ],
)
def test_what_a_project_states_decides_where_its_source_does_not(plan, files, python):
    assert plan(files).python == python


def test_each_script_gets_the_python_that_it_and_its_imports_need(plan):
    files = {"old.py": "from lib import a", "lib/__init__.py": "", "lib/a.py": "print 1", "new.py": "f'{1}'"}
    assert [plan(files, script).python for script in ("old.py", "new.py")] == [(2, 7), (3, 6)]
    assert plan(files, "old.py", python="3.9").python == (3, 9)
    with pytest.raises(ValueError, match="3.10; not '3.12'"):
        plan(files, python="3.12")


def test_only_known_imports_are_installed_and_the_others_are_listed(plan):
    code = "import os, utils, cPickle, strangers_name\nfrom PIL import Image; import yaml as y\nfrom . import x\n"
    files = {"train.py": code + "import tqdm, pycuda\n'import pandas'", "lib/utils.py": "", "tqdm/__init__.py": ""}
    chosen = plan(dict(files, **{"venv/pyvenv.cfg": "", "venv/a.py": "import nltk", "._train.py": b"\0\5\26"}))
    assert set(chosen.choices) == {"numpy", "scipy", "theano", "pillow", "pyyaml"}
    assert chosen.unknown == {"strangers_name": "train.py:1"} and list(chosen.left_out) == ["pycuda"]
    assert "--with strangers_name" in "\n".join(chosen.table()) and chosen.project.faults == []
    assert plan({}, more=["strangers_name"]).unknown == {}


def test_a_subpackage_or_a_folder_does_not_hide_a_package_of_its_name(plan):
    files = {"pkg/__init__.py": "", "pkg/lasagne/__init__.py": "import lasagne", "keras/mnist.py": "import keras"}
    assert {"lasagne", "keras"} <= set(plan(files).choices)


def test_a_notebook_is_read(plan):
    cells = [{"cell_type": "code", "source": ["%matplotlib inline\n", "import pandas\n", "print 1"]}]
    chosen = plan({"a.ipynb": json.dumps({"cells": cells})})
    assert chosen.python == (2, 7) and "pandas" in chosen.choices


@pytest.mark.parametrize(
    "code, wanted",
    [
        ("from scipy.misc import imsave", {"scipy": "scipy<1.3", "pillow": "pillow<10"}),
        ("import scipy as sp\nsp.misc.logsumexp(x)", {"scipy": "scipy<1.3"}),
        ("from sklearn import (metrics,\n cross_validation)", {"scikit-learn": "scikit-learn<0.20"}),
        ("from lasagne.layers import *\nbatch_norm(x)", {"lasagne": MASTER}),
        ("import keras\nmodel.fit(x, nb_epoch=3)", {"keras": "keras==1.2.2", "h5py": "h5py<3"}),
        ("from keras.layers import Dense\nDense(3, kernel_initializer=k)", {"keras": "keras==2.2.4"}),
        ("from keras.models import Graph", {"keras": "keras==0.3.3"}),
        ("from blocks.bricks.conv import ConvolutionalLayer", {"blocks": GITHUB + "mila-iqia/blocks.git@v0.1.1"}),
        ("import numpy as np\nprint np.zeros(2.0)", {"numpy": "numpy==1.11.3"}),
        ("import numpy as np\nprint np.isin(a, b)", {"numpy": "numpy>=1.16.2,<1.24"}),
    ],
)
def test_the_names_that_are_used_choose_the_version(plan, code, wanted):
    assert wanted.items() <= firsts(plan(code)).items()


def test_lasagne_0_1_stands_in_for_master_only_where_no_newer_name_is_used(plan):
    assert plan("import lasagne").choices["lasagne"].candidates == [MASTER, "lasagne==0.1"]
    assert plan("import lasagne as L\nL.layers.GRULayer(x, only_return_final=1)").choices["lasagne"].candidates == [
        MASTER
    ]


@pytest.mark.parametrize(
    "line, name, wanted",
    [
        ("Lasagne==0.2.dev1", "lasagne", MASTER),
        ("Lasagne==0.1", "lasagne", "lasagne==0.1"),
        ("Lasagne>=0.1", "lasagne", MASTER),
        (
            "git+git://github.com/someone/Lasagne.git@fix#egg=Lasagne==0.2-dev",
            "lasagne",
            GITHUB + "someone/Lasagne.git@fix",
        ),
        (
            "-e git://github.com/Lasagne/Lasagne@8f4f9b2#egg=Lasagne-master",
            "lasagne",
            GITHUB + "Lasagne/Lasagne.git@8f4f9b2",
        ),
        ("https://github.com/Lasagne/Lasagne/archive/master.zip", "lasagne", GITHUB + "Lasagne/Lasagne.git@master"),
        ("Theano==0.8.2", "theano", "theano==1.0.5"),
        ("Theano==1.0.2", "theano", "theano==1.0.2"),
        ("Theano<1", "theano", "theano==1.0.5"),
        ("git+https://github.com/Theano/Theano.git@rel-0.9.0", "theano", "theano==1.0.5"),
        ("git+https://github.com/someone/Theano.git@ops", "theano", GITHUB + "someone/Theano.git@ops"),
        ("numpy==1.12.1", "numpy", "numpy==1.12.1"),
        ("numpy==1.8.2", "numpy", "numpy==1.10.*"),
        ("numpy>=1.8", "numpy", "numpy==1.11.3"),
        ("numpy>=1.13", "numpy", "numpy>=1.13,>=1.10,<2"),
        ("numpy=1.12.1=py27_0", "numpy", "numpy==1.12.1"),
        ("numpy 1.12", "numpy", "numpy==1.12.*,>=1.10,<2"),
        ("jinja2=2.8.1", "jinja2", "jinja2==2.8.1"),
        ("keras     1.2.2   py27_0", "keras", "keras==1.2.2"),
        ("opencv-python==3.3.0.9", "opencv-python-headless", "opencv-python-headless==3.3.0.9"),
        ("pathlib==1.0.1", "pathlib", "pathlib==1.0.1"),
        ("git+https://github.com/someone/keras.git", "keras", GITHUB + "someone/keras.git"),
        ("Keras==2.6.0", "keras", "keras==2.2.4"),
        ("keras\nh5py==3.1.0", "h5py", "h5py<3"),
        ("sklearn==0.0", "scikit-learn", "scikit-learn"),
        ("blocks==0.2.0", "blocks", catalogue.BY_NAME["blocks"].usual),
        ("odd_name[x] == 1.0 \\\n --hash=sha256:00  # why", "odd-name", "odd-name[x]==1.0"),
        ("six==1.9; python_version<'3'\nsix==1.16; python_version>='3'", "six", "six==1.9"),
    ],
)
def test_a_pin_is_kept_unless_it_cannot_work(plan, line, name, wanted):
    chosen = plan({"train.py": "print 1", "requirements.txt": line})
    assert firsts(chosen)[name] == wanted and chosen.project.faults == []


def test_what_is_declared_but_is_no_package_of_pypis_is_never_installed(plan):
    conda = "dependencies:\n- mkl=2017.0.1=0\n- jpeg=9b\n- pytables=3.2.2=np110py27_0\n- rdkit\n- pip:\n  - tqdm==4.1"
    files = {"requirements.txt": "pickle\npygpu\npkg-resources==0.0.0\ntensorflow-gpu==1.4", "environment.yml": conda}
    chosen = plan(dict(files, **{"docs/requirements.txt": "sphinx", "train.py": "import rdkit"}))
    assert set(chosen.choices) == {"numpy", "scipy", "theano", "tables", "tqdm"} and chosen.from_conda == ["rdkit"]
    assert chosen.project.faults == [] and chosen.unknown == {}


@pytest.mark.parametrize(
    "name, text",
    [
        ("requirements.txt", "nltk==3.2\r\n".encode("utf-16")),
        ("requirements.txt", b"\xef\xbb\xbfnltk==3.2\r# caf\xe9"),
        ("requirements/base.txt", "-r base.txt\n--no-cache-dir\n  NLTK == 3.2"),
        ("setup.py", "print 1\nneeds = [\n 'nltk==3.2',  # it's ]\n]\nsetup(packages=[], install_requires=needs)"),
        ("setup.py", "setup(install_requires=('six[x]', \"nltk==3.2\"))"),
        ("environment.yaml", "dependencies:\n\t- pip:\n\t\t- nltk==3.2"),
        (
            "docker/Dockerfile.gpu",
            "ARG V=3.2\nRUN apt-get install -y git && \\\n # a\n pip2 install -U 'nltk==${V}' -t x",
        ),
    ],
)
def test_declarations_are_read_as_people_write_them(plan, name, text):
    chosen = plan({name: text})
    assert firsts(chosen)["nltk"] == "nltk==3.2" and chosen.project.faults == [] and "git" not in chosen.choices


def test_a_readme_pins_a_framework_that_is_imported(plan):
    readme = (
        "pip install https://github.com/Lasagne/Lasagne/archive/0440814.zip\nTested with Keras 1.0.7. pip install evil"
    )
    chosen = firsts(plan({"README.md": readme, "train.py": "import lasagne"}))
    assert chosen["lasagne"].endswith("@0440814") and not {"keras", "evil"} & set(chosen)
    assert firsts(plan({"more.py": "import keras"}))["keras"] == "keras==1.0.7"


@pytest.mark.parametrize(
    "name, text, place",
    [
        ("requirements.txt", "six\nyou also need a GPU", "requirements.txt:2"),
        ("requirements.txt", "Ubuntu 14.04", "requirements.txt:1"),
        ("requirements.txt", "six; python_version ~= '3'", "requirements.txt:1"),
        ("setup.py", "setup(install_requires=['a%s' % 'b'])", "setup.py:1"),
        ("requirements.txt", "-r absent.txt", "requirements.txt:1"),
        ("environment.yml", "dependencies:\n- a\n b: [", "environment.yml:3"),
        ("Dockerfile", "FROM x\nRUN pip install 'six", "Dockerfile:2"),
        ("a.py", "x = 1\ndef f(:", "a.py:2"),
        ("a.ipynb", "{\n oops", "a.ipynb:2"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_its_line(plan, name, text, place):
    assert f"skipped {place}: " in "\n".join(plan({name: text}).table())


def test_nothing_of_the_project_is_run_or_waited_for(plan, tmp_path):
    os.mkfifo(tmp_path / "pipe.py")
    harm = f"open({str(tmp_path / 'ran')!r}, 'w')"
    chosen = plan({"setup.py": harm, "environment.yml": f'dependencies: !!python/object/apply:eval ["{harm}"]'})
    assert not (tmp_path / "ran").exists() and "pipe.py: it is not a regular file" in chosen.project.faults


def test_with_overrides_the_project_but_not_what_cannot_work(plan):
    assert firsts(plan({"requirements.txt": "nltk==3.2"}, more=["nltk==3.4"]))["nltk"] == "nltk==3.4"
    with pytest.raises(ValueError, match="only Theano 1.0"):
        plan({}, more=["Theano==0.9"])


def test_the_nearest_file_wins_and_the_code_outweighs_a_readme(plan):
    files = {"requirements.txt": "nltk>=3.2\nsix>=1", "old/requirements.txt": "nltk==2.0\nsix==1.9"}
    files.update({"README": "Uses Keras 1.1.0", "a.py": "from keras.layers import concatenate"})
    assert {"nltk": "nltk>=3.2,<3.5", "six": "six==1.9", "keras": "keras==2.2.4"}.items() <= firsts(plan(files)).items()


def test_no_option_and_no_package_of_condas_is_taken_for_one_of_pypis(plan):
    files = {"Dockerfile": 'RUN pip install --progress-bar off -U six\nRUN ["pip", "install", "tqdm"]'}
    chosen = plan(dict(files, **{"requirements.txt": "tk=8.5.18=0\njpeg=9b=0", "docs/requirements.txt": "-i http://a"}))
    assert set(chosen.choices) == {"numpy", "scipy", "theano", "six", "tqdm"}
    assert chosen.project.faults == chosen.project.declared.pip_options == []


def test_a_project_that_is_read_on_several_cores_keeps_each_fact_with_its_file(plan, tmp_path):
    files = {f"part{number:03}.py": "\n" * number + f"import helper{number}" for number in range(250)}
    (tmp_path / "lost.py").symlink_to("absent")
    project = plan(dict(files, **{"wrong.py": "\nx = = 1"})).project
    assert project.imports() == {f"helper{number}": f"part{number:03}.py:{number + 1}" for number in range(250)}
    assert project.faults == ["lost.py: it is not a regular file", "wrong.py:2: invalid syntax"]


def test_float32_is_taken_from_code_only_beside_a_framework_that_follows_floatx(plan):
    assert plan("import theano\nx = T.fmatrix()").project.float32 == ""
    assert plan("import lasagne  # float32").project.float32 == ""
    assert plan("import lasagne\nx = T.tensor4(dtype='float32')").project.float32 == "train.py:2 uses it with Lasagne"
    assert plan({"README": "floatX=float64"}).project.float32 == ""


def test_float32_is_taken_from_a_file_that_mixes_it_with_floatx(plan):
    assert plan("import theano\nx = T.fmatrix()\nprint(theano.config.floatX)").project.float32 == ""
    mixed = "import theano\nx = T.fmatrix()\nmask = draw(x.shape, dtype=theano.config.floatX)"
    assert plan(mixed).project.float32 == "train.py:2 uses it with values in floatX"
    apart = {"train.py": "import theano\nw = w.astype(theano.config.floatX)", "data.py": "x = np.float32(x)"}
    assert plan(apart).project.float32 == ""


def test_float32_is_taken_from_a_readme_or_a_job_script(plan):
    assert plan("import theano  # floatX=float32").project.float32 == ""
    assert (
        plan({"jobs/a.sbatch": "\nexport THEANO_FLAGS=device=gpu,floatX=float32"}).project.float32
        == "jobs/a.sbatch:2 asks"
    )


def test_the_table_shows_no_password_and_cannot_steer_the_terminal(sandbox):
    sandbox.write("paper/requirements.txt", "git+https://me:secret@example.org/a/b.git#egg=b\n\x1b[2J!")
    for options in ([], ["--json"]):
        result = sandbox.gpuguard("env", "paper", "--dry-run", *options)
        assert result.status == 0 and "example.org" in result.out and not re.search("secret|\x1b", result.text), result
    assert not (sandbox.home / ".cache").exists()


def test_an_environment_gets_what_gpuguard_itself_needs():
    with open(os.path.join(ROOT, "setup.py")) as file:
        listed = file.read().partition("install_requires=[")[2].partition("]")[0]
    assert list(eval(listed.strip().replace("\n", ""))) == catalogue.GUARDS_NEEDS
