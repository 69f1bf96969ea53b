"""Which Theano is installed, and what it has, read from its files."""

import os
import re
import sys
from typing import Dict, NamedTuple, Optional, Tuple

from ..support import imports
from ..support.files import text_of
from ..support.versions import version_tuple

SUCCESSORS = ("aesara", "pytensor")
# The pygpu series that each Theano accepts. Theano 0.8 predates every release.
PYGPU_SERIES = {(0, 9): (0, 6), (1, 0): (0, 7)}


class Install(NamedTuple):
    path: str
    version: str
    series: Tuple[int, int]
    is_fork: bool
    has_old_backend: bool
    has_new_backend: bool  # one that a released pygpu can start


def package_version(folder: str, *files: str) -> str:
    """A package's version, from the first of these files that spells it out."""
    text = "\n".join(text_of(os.path.join(folder, name)) for name in files)
    found = re.search(r"""(?m)^(?: "version":|(?:short_|full|__)?version_* =) ["'](\d[^"']*)""", text)
    return found.group(1) if found else "unknown"


def locate() -> Optional[Install]:
    """The Theano that `import theano` finds. It is not imported."""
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


def options(install: Install) -> Dict[str, str]:
    """Each option's name, with the source text that declares it."""
    declarations = text_of(os.path.join(install.path, "configdefaults.py")).split("AddConfigVar(")[1:]
    names = [re.match(r"""\s*["']([\w.]+)["']""", text) for text in declarations]
    return {name.group(1): text.split("\n\n")[0] for name, text in zip(names, declarations) if name}


def scan_extension_compiles(install: Install) -> bool:
    """Scan ships Cython output, which each later Python broke."""
    first_broken = (3, 11) if version_tuple(install.version) >= (1, 0, 5) else (3, 7)
    return sys.version_info < first_broken
