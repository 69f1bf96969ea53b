"""Where environments live, and one that is built for real, from a Python that has no Theano."""

import os
import signal
import subprocess
import time

import pytest
from sandbox import Sandbox

from gpuguard.cli.env import conda, store

TRAIN = """
import numpy as np, theano, theano.tensor as T
import tabulate
w = theano.shared(np.ones(2.0, theano.config.floatX))
train = theano.function([], updates=[(w, w - T.grad((w * w).sum(), w) / 4)], name="train")
print "floatX", theano.config.floatX, "tabulate", tabulate.__version__
while True: train()
"""
TRIAL = ("run", "--predict", "--stop-after", "2", "train.py")
OFFLINE = {"CONDA_CHANNEL_ALIAS": "file:///absent", "PIP_NO_INDEX": "1"}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A Python 2 project after its first run, with no compiler of the system's on PATH."""
    sandbox = Sandbox(tmp_path_factory.mktemp("made"))
    sandbox.interpreter, sandbox.flags = os.environ["GPUGUARD_TEST_NEW_PYTHON"], "cmodule.remove_gxx_opt=True"
    network = ("PIP_", "SSL_", "CONDA", "HTTP", "NO_PROXY", "REQUESTS_")
    sandbox.env.update({name: value for name, value in os.environ.items() if name.upper().startswith(network)})
    (sandbox.folder / "bin").mkdir()
    for program in ("sh", "grep", "sleep", "rm", "uname"):
        (sandbox.folder / "bin" / program).symlink_to("/bin/" + program)
    sandbox.env["PATH"] = str(sandbox.folder / "bin")
    sandbox.write("paper/train.py", TRAIN)
    sandbox.write("paper/README.md", "THEANO_FLAGS=floatX=float32 python train.py")
    sandbox.write("paper/requirements.txt", "Theano==0.8.2\ntabulate==0.7.5\n")
    sandbox.folder /= "paper"
    sandbox.first = sandbox.gpuguard(*TRIAL)
    assert sandbox.first.status == 0, sandbox.first
    return sandbox


def environments(sandbox):
    return sorted(sandbox.home.glob(".cache/gpuguard/envs/*/py*"))


@pytest.mark.builds
class TestARealEnvironment:
    def test_the_first_run_makes_it_and_trains(self, made):
        assert made.first.out == "floatX float32 tabulate 0.7.5\n"
        assert "as README.md:1 asks" in made.first.err and "2 training steps of `train`" in made.first.err
        assert sorted(os.listdir(made.folder)) == ["README.md", "requirements.txt", "train.py"]

    def test_a_later_run_needs_no_network_and_the_users_floatx_holds(self, made):
        made.write("train.py", TRAIN + "# edited\n")
        result = made.gpuguard(*TRIAL, flags="floatX=float64", **OFFLINE)
        assert "floatX float64" in result.out and "making" not in result.err and "README" not in result.err, result

    def test_a_shell_has_its_python_and_can_ask_for_more(self, made):
        script = "python -c 'import pygpu; print 7' && gpuguard env --dry-run"
        result = made.gpuguard("run", "sh", "-c", script)
        assert result.out.startswith("7\n") and "Python 2.7" in result.out, result

    def test_an_unknown_import_is_told_how_to_add_it(self, made):
        made.write("other.py", "import some_helper")
        result = made.gpuguard("run", "other.py", **OFFLINE)
        assert result.status == 1 and "gpuguard env --with some_helper" in result.err, result

    def test_a_failed_update_leaves_it_as_it_was(self, made):
        before = environments(made)
        result = made.gpuguard("env", "--with", "six==1.10.0", **OFFLINE)
        assert result.status == 2 and "could not install" in result.err and environments(made) == before, result
        assert "making" not in made.gpuguard(*TRIAL, **OFFLINE).err

    def test_a_second_job_waits_and_ctrl_c_leaves_nothing_half_made(self, made):
        before, command = environments(made), [made.interpreter, "-m", "gpuguard", "env"]
        options = dict(cwd=made.folder, env=made.environment(), stderr=subprocess.PIPE, universal_newlines=True)
        first = subprocess.Popen(command + ["--python", "3.6"], start_new_session=True, **options)
        while environments(made) == before and first.poll() is None:
            time.sleep(0.01)
        second = subprocess.Popen(command, **options)
        assert "waiting for another job" in second.stderr.readline()
        os.killpg(first.pid, signal.SIGINT)
        assert "interrupted" in first.communicate()[1] and first.returncode == -signal.SIGINT
        assert "is ready" in second.communicate()[1] and environments(made) == before

    def test_its_python_needs_no_activation(self, made):
        python, code = environments(made)[0].parent / "bin/python", "import theano; print theano.config.cxx"
        said = subprocess.check_output([python, "-c", code], env=made.environment(), universal_newlines=True)
        assert said == f"{environments(made)[0]}/bin/g++\n"

    def test_it_is_removed_only_once_no_job_uses_it(self, made):
        home = environments(made)[0].parent
        (home / "mine.txt").write_text("")
        command = [made.interpreter, "-m", "gpuguard", "run", "sh", "-c", "echo; read word"]
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        with subprocess.Popen(command, cwd=made.folder, env=made.environment(), **pipes) as job:
            job.stdout.readline()
            assert "still using" in made.gpuguard("env", "--remove").err
        assert made.gpuguard("env", "--remove").status == 0 and os.listdir(home) == ["mine.txt"]


@pytest.mark.parametrize("prefix, words", [("mine", "is not empty"), ("with space", "plain path")])
def test_a_prefix_that_cannot_be_used_is_left_as_it_is(sandbox, prefix, words):
    kept = sandbox.write(f"{prefix}/py2.7-0123456789ab/notes.txt", "mine")
    sandbox.write("paper/train.py", "")
    result = sandbox.gpuguard("env", "paper", "--prefix", prefix, **OFFLINE)
    assert result.status == 2 and words in result.err, result
    assert "holds no environment" in sandbox.gpuguard("env", "paper", "--prefix", prefix, "--remove").err
    assert kept.exists()


def test_a_scripts_project_is_the_nearest_top_that_only_the_user_can_write(tmp_path, monkeypatch):
    inner = tmp_path / "open" / "paper" / "code"
    inner.mkdir(parents=True)
    (tmp_path / "open" / "requirements.txt").write_text("")
    (tmp_path / "open").chmod(0o777)
    monkeypatch.chdir(tmp_path)
    assert store.find_root(inner / "train.py") == inner
    (inner.parent / ".git").mkdir()
    assert store.find_root(inner / "train.py") == inner.parent


@pytest.mark.parametrize(
    "settings",
    [
        {"channel_alias": "https://example.org/cloud/"},
        {"custom_channels": {"conda-forge": "https://example.org/cloud"}},
        {"channels": ["defaults", "https://example.org/cloud/conda-forge/"]},
    ],
)
def test_condas_mirror_is_used(settings, monkeypatch):
    monkeypatch.delenv("CONDA_CHANNEL_ALIAS", raising=False)
    assert conda.channel(settings) == "https://example.org/cloud/conda-forge"
