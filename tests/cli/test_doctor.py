"""`gpuguard doctor`."""

import os
import shutil
import subprocess

import pytest

import gpuguard
from gpuguard.support import imports


@pytest.mark.theano10
def test_doctor_survives_a_theano_that_crashes_and_shows_only_what_it_reads(machine):
    sandbox = machine()
    sandbox.write("theano/__init__.py", "import os; os.kill(os.getpid(), 11)")
    result = sandbox.gpuguard("doctor", SECRET_TOKEN="hunter2")
    assert result.status == 1 and "killed by signal 11 while importing it" in result.out and result.err == ""
    assert "hunter2" not in result.out and len(result.out.splitlines()) < 40
    sandbox.write("theano/__init__.py", "import time; time.sleep(600)")
    assert (
        "did not answer in time"
        in sandbox.gpuguard("doctor", "--json", "--timeout", "1").finding("start-failed")["message"]
    )


def test_doctor_without_theano(sandbox):
    sandbox.write("pytensor.py", "")
    root = os.path.dirname(os.path.dirname(gpuguard.__file__))
    result = sandbox.run("-S", "-m", "gpuguard", "doctor", "--json", PYTHONPATH=root)
    assert result.status == 1 and result.findings()[0]["message"] == "Theano is not installed"
    assert "PyTensor is not guarded" in result.finding("not-guarded")["message"]


@pytest.mark.pygpu
def test_doctor_catches_a_device_that_computes_nothing(sandbox, cuda):
    result = cuda.install(sandbox).gpuguard("doctor", "--json")
    assert (
        result.status == 1
        and [(each["severity"], each["rule"]) for each in result.findings()] == [("error", "wrong-arithmetic")] * 8
    ), result


@pytest.mark.core
def test_doctor_says_that_a_newer_python_has_no_theano():
    newer = [
        path
        for path in map(shutil.which, ("python3.12", "python3.13"))
        if path and subprocess.call([path, "-c", ""], stderr=subprocess.DEVNULL) == 0
    ]
    newer += list(filter(None, [os.environ.get("GPUGUARD_TEST_NEW_PYTHON")]))
    if not newer:
        pytest.skip("needs Python 3.12 or newer")
    done = subprocess.run(
        [newer[0], "-m", "gpuguard", "doctor"],
        stdout=subprocess.PIPE,
        universal_newlines=True,
        cwd=os.path.dirname(imports.location("gpuguard")),
    )
    assert done.returncode == 1 and done.stdout.startswith("Theano does not run on Python 3.1")
    assert "`gpuguard env`" in done.stdout


@pytest.mark.device
def test_doctor_computes_and_leaves_the_cache_alone(device):
    result = device.gpuguard("doctor", "--json", flags=f"base_compiledir={device.folder}/untouched")
    assert result.status == 0 and result.findings() == [], result
    assert result.json["facts"][-1]["value"].startswith("element-wise, sum, matrix product")
    assert not (device.folder / "untouched").exists()


@pytest.mark.parametrize("command", [["doctor", "--timeout", "1"], ["explain", os.devnull]])
def test_a_full_disk_gets_one_line(sandbox, command):
    sandbox.prefix = ["sh", "-c", '"$@" > /dev/full', "sh"]
    result = sandbox.gpuguard(*command)
    assert result.status == 2 and result.err.count("\n") == 1 and "No space left" in result.err, result
