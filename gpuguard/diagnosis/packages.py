"""Checks on the Python packages: Theano, NumPy, setuptools and pygpu."""

import sys
from typing import Iterator, List, Optional, Tuple

from ..backends.installs import PYGPU_SERIES, Install
from ..findings import Finding
from ..machine.packages import numpy_version, pygpu_version
from ..rules import ERROR, WARNING
from ..support import imports, processes
from ..support.compat import shell_quote
from ..support.versions import dotted, version_tuple

NEW_ENVIRONMENT = (
    'conda create -n theano -c conda-forge python=3.9 pygpu "numpy<2" "setuptools<82" pip && '
    "conda activate theano && pip install Theano==1.0.5"
)
MAKE_GPU = "run `make gpu` in gpuguard's checkout, for an environment with Theano, pygpu, CUDA and cuDNN"
# For each series of pygpu, the newest Python that conda-forge builds it for.
_NEWEST_PYTHON = {(0, 6): (3, 6), (0, 7): (3, 10)}


def not_guarded(package: str) -> Finding:
    message = {"aesara": "Aesara", "pytensor": "PyTensor"}[package] + " is not guarded: its functions are not checked"
    return Finding("not-guarded", WARNING, message, "gpuguard guards only Theano 0.8.2 to 1.0.5")


def obstacles(install: Optional[Install], uses_gpuarray: bool) -> List[Finding]:
    """What stops this Theano and has no repair."""
    return [Finding("unsupported-stack", ERROR, *texts) for texts in _obstacles(install, uses_gpuarray)]


def _obstacles(install: Optional[Install], uses_gpuarray: bool) -> Iterator[Tuple[str, str, str]]:
    python = dotted(tuple(sys.version_info[:2]))
    if sys.version_info >= (3, 12):
        why = "it needs `distutils` and `numpy.distutils`, which end with Python 3.11"
        yield f"Theano does not run on Python {python}", why, NEW_ENVIRONMENT
    elif install is None:
        cure = _pip('install Theano==1.0.5 "numpy<2" "setuptools<82"')
        yield "Theano is not installed", f"{sys.executable} cannot find it", cure
    elif install.is_fork:
        yield (
            f"`theano` is Theano-PyMC {install.version}, which gpuguard does not support",
            "that fork installs under Theano's name, but has moved the internals that gpuguard reads, "
            "and no longer maintains its GPU backend",
            _pip("uninstall -y Theano-PyMC") + " && " + _pip("install --force-reinstall --no-deps Theano==1.0.5"),
        )
    else:
        if install.series < (1, 0) and sys.version_info >= (3, 10):
            why = "it imports names that `collections` lost in Python 3.10"
            yield f"Theano {install.version} does not run on Python {python}", why, _pip("install Theano==1.0.5")
        if version_tuple(numpy_version() or "") >= (2,):
            why = "its C code uses parts of NumPy's API that version 2 removed"
            yield f"Theano does not run with NumPy {numpy_version()}", why, _pip('install "numpy<2"')
        if uses_gpuarray and install.has_new_backend and imports.location("pkg_resources") is None:
            why = "`theano.gpuarray` imports it, as does every scan, and setuptools 82 removed it"
            yield "Theano needs `pkg_resources`, which is not installed", why, _pip('install "setuptools<82"')


def pygpu_release(install: Install) -> List[Finding]:
    """Whether pygpu is there and suits this Theano, from its files."""
    wanted, version = PYGPU_SERIES.get(install.series), pygpu_version()
    have = version_tuple(version or "")[:2]
    if wanted is None:
        message = f"the new backend of Theano {install.version} works with no released pygpu"
        why = "it needs a libgpuarray from before version 0.6"
        cure = _pip("install Theano==1.0.5") + ", with pygpu 0.7; or use the old backend, `device=gpu`"
    elif version is None:
        message = "pygpu is not installed for this Python"
        why = f"the new backend needs it, and {sys.executable} cannot find it; pip cannot install it"
        cure = _conda(wanted)
        if wanted == (0, 7):
            cure = f"{MAKE_GPU}\nor, beside a CUDA toolkit: {cure}"
            cure += "\nor, for the system's Python: apt install python3-pygpu libgpuarray-dev"
    elif have and have != wanted:
        message = f"pygpu {version} is too {'new' if have > wanted else 'old'} for Theano {install.version}"
        why = f"this Theano works with pygpu {dotted(wanted)} only"
        cure = (_pip("install Theano==1.0.5") + ", or " if have == (0, 7) else "") + _conda(wanted)
    else:
        return []
    return [Finding("pygpu", ERROR, message, why, cure)]


def pygpu_import() -> List[Finding]:
    """Theano hides the reason why pygpu does not import."""
    if "pygpu.gpuarray" in sys.modules and "pygpu" in sys.modules:
        return []
    outcome = processes.run_python("import numpy; vars(numpy).setdefault('bool', bool); import pygpu.gpuarray")
    if outcome.status == 0:
        return []
    message = "pygpu is installed, but cannot be imported"
    why = processes.last_line(outcome) or "the process that tried " + processes.ending(outcome)
    cure = "reinstall a build for this Python, NumPy and system: "
    cure += "conda install --force-reinstall -c conda-forge pygpu libgpuarray"
    return [Finding("pygpu", ERROR, message, why, cure, file=imports.location("pygpu"))]


def _pip(arguments: str) -> str:
    return f"{shell_quote(sys.executable or 'python')} -m pip {arguments}"


def _conda(series: Tuple[int, int]) -> str:
    wanted, newest = f'-c conda-forge "pygpu={dotted(series)}"', _NEWEST_PYTHON[series]
    if tuple(sys.version_info[:2]) <= newest:
        return f"conda install {wanted}"
    create = f"conda create -n theano {wanted} python={dotted(newest)} pip"
    return f"conda has it only up to Python {dotted(newest)}, so install Theano and gpuguard after `{create}`"
