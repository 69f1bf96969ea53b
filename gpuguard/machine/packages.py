"""The Python packages: which Theano, NumPy and pygpu are installed, and whether they fit. None is imported."""

import os
import re
import sys
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple

from ..findings import ERROR, WARNING, Finding
from ..support import Version, dotted, imports, version_tuple
from ..support.portable import read_text, shell_quote

SUCCESSORS = ("aesara", "pytensor")
# The pygpu series that each Theano accepts. Theano 0.8 predates every release.
PYGPU_SERIES = {(0, 9): (0, 6), (1, 0): (0, 7)}
MAKE_ENV = "run `gpuguard env` in the project, for an environment with Theano, pygpu, CUDA and cuDNN"
NEW_PYTHON = MAKE_ENV + "; `gpuguard run SCRIPT` does so by itself"
ENV_MARK = "etc/gpuguard-maker"  # in each environment that `gpuguard env` makes; it names the Python that did
# For each series of pygpu, the newest Python that conda-forge builds it for.
_NEWEST_PYTHON = {(0, 6): (3, 6), (0, 7): (3, 10)}


class Install(NamedTuple):
    path: str
    version: str
    series: Tuple[int, int]
    is_fork: bool
    has_old_backend: bool
    has_new_backend: bool  # one that a released pygpu can start


def env_maker() -> str:
    """Return the Python that made this environment with `gpuguard env`, or "" if none did."""
    return read_text(os.path.join(sys.prefix, ENV_MARK))


def package_version(folder: str, *files: str) -> str:
    """Read a package's version from the first of these files that spells it out."""
    text = "\n".join(read_text(os.path.join(folder, name)) for name in files)
    found = re.search(r"""(?m)^(?: "version":|(?:short_|full|__)?version_* =) ["'](\d[^"']*)""", text)
    return found.group(1) if found else "unknown"


def locate() -> Optional[Install]:
    """Find the Theano that `import theano` would load, without importing it."""
    loaded = getattr(sys.modules.get("theano"), "__file__", None)
    path = os.path.dirname(os.path.abspath(loaded)) if loaded else imports.location("theano")
    if path is None:
        return None

    def has(*parts: str) -> bool:
        return os.path.exists(os.path.join(path, *parts))

    version = package_version(path, "generated_version.py", "_version.py")
    series = (1, 0) if not has("sandbox", "cuda", "cuda_ndarray.cu") else (0, 9) if has("gpuarray") else (0, 8)
    is_fork = version_tuple(version) > (1, 0, 5) or has("compile", "function", "types.py")
    return Install(path, version, series, is_fork, series < (1, 0), series in PYGPU_SERIES)


def declared_options(install: Install) -> Dict[str, str]:
    """Map the name of each of Theano's options to the source text that declares it."""
    declarations = read_text(os.path.join(install.path, "configdefaults.py")).split("AddConfigVar(")[1:]
    names = [re.match(r"""\s*["']([\w.]+)["']""", text) for text in declarations]
    return {name.group(1): text.split("\n\n")[0] for name, text in zip(names, declarations) if name}


def numpy_version() -> Optional[str]:
    if "numpy" in sys.modules:
        return sys.modules["numpy"].__version__
    folder = imports.location("numpy")
    return folder and package_version(folder, "version.py", "_version.py")


def pygpu_version() -> Optional[str]:
    folder = imports.location("pygpu")
    return folder and package_version(folder, "_version.py", "version.py")


def releases(install: Install) -> List[Version]:
    """List the releases whose patches this Theano may need. A checkout from between two releases has both."""
    version = (version_tuple(install.version) + (0,))[:3]
    if version[:2] != install.series:
        return [install.series + (micro,) for micro in range(6)]
    return [version] + [install.series + (version[2] + 1,)] * ("+" in install.version)


def not_guarded(package: str) -> Finding:
    message = {"aesara": "Aesara", "pytensor": "PyTensor"}[package] + " is not guarded: its functions are not checked"
    return Finding("not-guarded", WARNING, message, "gpuguard guards only Theano 0.8.2 to 1.0.5")


def obstacles(install: Optional[Install], uses_gpuarray: bool) -> List[Finding]:
    """List the faults of Python and its packages that stop this Theano and have no repair."""
    return [Finding("unsupported-stack", ERROR, *texts) for texts in _obstacles(install, uses_gpuarray)]


def check_pygpu_release(install: Install) -> List[Finding]:
    """Check, from its files alone, that pygpu is installed and suits this Theano."""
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
            cure = f"{MAKE_ENV}\nor, beside a CUDA toolkit: {cure}"
            cure += "\nor, for the system's Python: apt install python3-pygpu libgpuarray-dev"
    elif have and have != wanted:
        message = f"pygpu {version} is too {'new' if have > wanted else 'old'} for Theano {install.version}"
        why = f"this Theano works with pygpu {dotted(wanted)} only"
        cure = (_pip("install Theano==1.0.5") + ", or " if have == (0, 7) else "") + _conda(wanted)
    else:
        return []
    return [Finding("pygpu", ERROR, message, why, cure)]


def check_pygpu_import() -> List[Finding]:
    """Import pygpu in a child process, since Theano hides the reason why it fails."""
    from ..support import processes

    if "pygpu.gpuarray" in sys.modules and "pygpu" in sys.modules:
        return []
    outcome = processes.run_python("import numpy; vars(numpy).setdefault('bool', bool); import pygpu.gpuarray")
    if outcome.status == 0:
        return []
    message = "pygpu is installed, but cannot be imported"
    why = processes.last_line(outcome) or "the process that tried " + processes.describe_exit(outcome)
    cure = "reinstall a build for this Python, NumPy and system: "
    cure += "conda install --force-reinstall -c conda-forge pygpu libgpuarray"
    return [Finding("pygpu", ERROR, message, why, cure, file=imports.location("pygpu"))]


def _obstacles(install: Optional[Install], uses_gpuarray: bool) -> Iterator[Tuple[str, str, str]]:
    python = dotted(tuple(sys.version_info[:2]))
    if sys.version_info >= (3, 12):
        why = "it needs `distutils` and `numpy.distutils`, which end with Python 3.11"
        yield f"Theano does not run on Python {python}", why, NEW_PYTHON
    elif install is None:
        cure = f"{MAKE_ENV}\nor: " + _pip('install Theano==1.0.5 "numpy<2" "setuptools<82"')
        yield "Theano is not installed", f"{sys.executable} cannot find it", cure
    elif install.is_fork:
        why = "that fork installs under Theano's name, but has moved the internals that gpuguard reads, "
        why += "and no longer maintains its GPU backend"
        cure = _pip("uninstall -y Theano-PyMC") + " && " + _pip("install --force-reinstall --no-deps Theano==1.0.5")
        yield f"`theano` is Theano-PyMC {install.version}, which gpuguard does not support", why, cure
    else:
        if install.series < (1, 0) and sys.version_info >= (3, 10):
            why = "it imports names that `collections` lost in Python 3.10"
            yield f"Theano {install.version} does not run on Python {python}", why, _pip("install Theano==1.0.5")
        if version_tuple(numpy_version() or "") >= (2,):
            why = "its C code uses parts of NumPy's API that version 2 removed"
            yield (
                f"Theano does not run with NumPy {numpy_version()}",
                why,
                f"{MAKE_ENV}\nor: " + _pip('install "numpy<2"'),
            )
        if uses_gpuarray and install.has_new_backend and imports.location("pkg_resources") is None:
            why = "`theano.gpuarray` imports it, as does every scan, and setuptools 82 removed it"
            yield (
                "Theano needs `pkg_resources`, which is not installed",
                why,
                f"{MAKE_ENV}\nor: " + _pip('install "setuptools<82"'),
            )


def _pip(arguments: str) -> str:
    return f"{shell_quote(sys.executable or 'python')} -m pip {arguments}"


def _conda(series: Tuple[int, int]) -> str:
    wanted, newest = f'-c conda-forge "pygpu={dotted(series)}"', _NEWEST_PYTHON[series]
    if tuple(sys.version_info[:2]) <= newest:
        return f"conda install {wanted}"
    create = f"conda create -n theano {wanted} python={dotted(newest)} pip"
    return f"conda has it only up to Python {dotted(newest)}, so install Theano and gpuguard after `{create}`"
