"""What is installed when a plan cannot be followed: real pip, over a folder of small wheels."""

import subprocess
import sys
import zipfile

import pytest

from gpuguard.cli.env.pip import Installer
from gpuguard.cli.env.plan import Plan
from gpuguard.cli.env.project import Project

WHEELS = """numpy-1.16.2 numpy-1.19.5 scipy-1.5.4 theano-1.0.5 theano-0.9.0 nvidia_ml_py-1 pyelftools-1 six-1
    h5py-2.6.0 h5py-2.10.0 old-1:theano<1 later-2:numpy>=1.19"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    for wheel in WHEELS.split():
        stem, _, needed = wheel.partition(":")
        fields = "Metadata-Version: 2.1\nName: %s\nVersion: %s\n" % tuple(stem.split("-"))
        with zipfile.ZipFile(tmp_path / f"{stem}-py3-none-any.whl", "w") as file:
            file.writestr(f"{stem}.dist-info/METADATA", fields + f"Requires-Dist: {needed}\n" * bool(needed))
            file.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            file.writestr(f"{stem}.dist-info/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    subprocess.check_call([sys.executable, "-m", "venv", str(tmp_path / "env")])

    def run(requirements):
        (tmp_path / "requirements.txt").write_text(requirements.replace(" ", "\n"))
        installer = Installer(tmp_path / "env", Plan(Project(tmp_path), {"python": "", "cuda": "none", "with": []}))
        installer.install()
        return installer

    return run


def test_each_departure_from_the_plan_is_the_least_one_and_is_noted(install):
    installer = install("h5py==2.5.0 absent==1 old==1 later==2")
    wanted = {"h5py": "2.6.0", "old": "1", "theano": "1.0.5", "later": "2", "numpy": "1.19.5"}
    assert wanted.items() <= installer.versions().items()
    assert [note.partition(",")[0] for note in installer.notes] == [
        "h5py is 2.6.0",
        "absent is left out",
        "numpy is a later one",
    ]


def test_nothing_is_left_out_because_the_index_is_down(install, tmp_path):
    (tmp_path / "six-1-py3-none-any.whl").unlink()
    with pytest.raises(OSError, match="could not reach pip's index"):
        install("absent==1")
