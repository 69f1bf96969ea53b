"""Checks on the Python packages: Theano, NumPy, setuptools and pygpu."""

import sys
from typing import List, Optional

from .. import imports, theanos
from ..compat import python_command
from ..findings import ERROR, WARNING, Finding
from ..theanos import Install
from . import tables

NEW_ENVIRONMENT = (
    'conda create -n theano -c conda-forge python=3.9 pygpu "numpy<2" "setuptools<82" pip && '
    "conda activate theano && pip install Theano==1.0.5"
)


def pip(arguments: str) -> str:
    return f"{python_command()} -m pip {arguments}"


def not_guarded(package: str) -> Finding:
    name = {"aesara": "Aesara", "pytensor": "PyTensor"}[package]
    return Finding(
        "not-guarded",
        WARNING,
        f"{name} is not guarded: its functions are not checked",
        "gpuguard guards only Theano 0.8.2 to 1.0.5",
    )


def numpy_version() -> Optional[str]:
    if "numpy" in sys.modules:
        return sys.modules["numpy"].__version__
    folder = imports.location("numpy")
    return folder and theanos.package_version(folder, "version.py", "_version.py")


def obstacles(install: Optional[Install], uses_gpuarray: bool) -> List[Finding]:
    """What stops this Theano and has no repair."""

    def unsupported(message: str, why: str, cure: str) -> Finding:
        return Finding("unsupported-stack", ERROR, message, why, cure)

    python = tables.dotted(tuple(sys.version_info[:2]))
    if sys.version_info >= (3, 12):
        return [
            unsupported(
                f"Theano does not run on Python {python}",
                "it needs `distutils` and `numpy.distutils`, which end with Python 3.11",
                NEW_ENVIRONMENT,
            )
        ]
    if install is None:
        return [
            unsupported(
                "Theano is not installed",
                f"{sys.executable} cannot find it",
                pip('install Theano==1.0.5 "numpy<2" "setuptools<82"'),
            )
        ]
    if install.is_fork:
        return [
            unsupported(
                f"`theano` is Theano-PyMC {install.version}, which gpuguard does not support",
                "that fork installs under Theano's name, but has moved the internals that gpuguard reads, "
                "and no longer maintains its GPU backend",
                pip("uninstall -y Theano-PyMC") + " && " + pip("install --force-reinstall --no-deps Theano==1.0.5"),
            )
        ]
    found = []
    if install.series < (1, 0) and sys.version_info >= (3, 10):
        found.append(
            unsupported(
                f"Theano {install.version} does not run on Python {python}",
                "it imports names that `collections` lost in Python 3.10",
                pip("install Theano==1.0.5"),
            )
        )
    if theanos.version_tuple(numpy_version() or "") >= (2,):
        found.append(
            unsupported(
                f"Theano does not run with NumPy {numpy_version()}",
                "its C code uses parts of NumPy's API that version 2 removed",
                pip('install "numpy<2"'),
            )
        )
    if uses_gpuarray and install.has_new_backend and imports.location("pkg_resources") is None:
        found.append(
            unsupported(
                "Theano needs `pkg_resources`, which is not installed",
                "`theano.gpuarray` imports it, as does every scan, and setuptools 82 removed it",
                pip('install "setuptools<82"'),
            )
        )
    return found


def pygpu_version() -> Optional[str]:
    folder = imports.location("pygpu")
    return folder and theanos.package_version(folder, "_version.py", "version.py")


def pygpu_release(install: Install) -> List[Finding]:
    """Whether pygpu is there and suits this Theano, from its files."""
    wanted, version = theanos.PYGPU_SERIES.get(install.series), pygpu_version()
    if wanted is None:
        return [
            Finding(
                "pygpu",
                ERROR,
                f"the new backend of Theano {install.version} works with no released pygpu",
                "it needs a libgpuarray from before version 0.6",
                pip("install Theano==1.0.5") + ", with pygpu 0.7; or use the old backend, `device=gpu`",
            )
        ]
    get = f'conda install -c conda-forge "pygpu={tables.dotted(wanted)}"'
    if version is None:
        return [
            Finding(
                "pygpu",
                ERROR,
                "pygpu is not installed for this Python",
                f"the new backend needs it, and {sys.executable} cannot find it; pip cannot install it",
                get
                + (
                    "; or `apt install python3-pygpu libgpuarray-dev`, for the system's Python"
                    if wanted == (0, 7)
                    else ""
                ),
            )
        ]
    have = theanos.version_tuple(version)[:2]
    if have and have != wanted:
        upgrade = pip("install Theano==1.0.5") + ", or " if have == (0, 7) else ""
        return [
            Finding(
                "pygpu",
                ERROR,
                f"pygpu {version} is too {'new' if have > wanted else 'old'} for Theano {install.version}",
                f"this Theano works with pygpu {tables.dotted(wanted)} only",
                upgrade + get,
            )
        ]
    return []


def pygpu_import() -> List[Finding]:
    """Theano hides the reason why pygpu does not import."""
    from . import processes

    if "pygpu.gpuarray" in sys.modules and "pygpu" in sys.modules:
        return []
    outcome = processes.run_python("import numpy; vars(numpy).setdefault('bool', bool); import pygpu.gpuarray")
    if outcome.status == 0:
        return []
    return [
        Finding(
            "pygpu",
            ERROR,
            "pygpu is installed, but cannot be imported",
            processes.last_line(outcome) or "the process that tried " + processes.ending(outcome),
            "reinstall a build for this Python, NumPy and system: "
            "conda install --force-reinstall -c conda-forge pygpu libgpuarray",
            file=imports.location("pygpu"),
        )
    ]
