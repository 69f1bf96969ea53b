"""The versions of Theano's neighbours, read without importing them."""

import sys
from typing import Optional

from ..backends.installs import package_version
from ..support import imports


def numpy_version() -> Optional[str]:
    if "numpy" in sys.modules:
        return sys.modules["numpy"].__version__
    folder = imports.location("numpy")
    return folder and package_version(folder, "version.py", "_version.py")


def pygpu_version() -> Optional[str]:
    folder = imports.location("pygpu")
    return folder and package_version(folder, "_version.py", "version.py")
