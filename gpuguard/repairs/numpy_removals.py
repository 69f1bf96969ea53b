"""What Theano uses and NumPy has removed."""

from typing import Dict

import numpy

from ..machine.configuration import Configuration
from ..support.patching import Patches, filter_log
from ..support.versions import version_tuple


def restore_aliases(config: Configuration, backend: str, flags: Dict[str, str]) -> bool:
    """Without `complex`, Theano imports, but quietly stops recognising constants."""
    if version_tuple(numpy.__version__) < (1, 24):
        return False
    for builtin in (bool, complex):
        vars(numpy).setdefault(builtin.__name__, builtin)
    return True


def use_numpys_blas(config: Configuration, backend: str, flags: Dict[str, str]) -> bool:
    has_info = version_tuple(numpy.__version__) < (1, 22) or hasattr(numpy.__config__, "blas_opt_info")
    if has_info or "blas.ldflags" in config.settings:
        return False
    flags["blas.ldflags"] = ""
    filter_log(Patches(), "theano.tensor.blas", lambda record: "Using NumPy C-API based" not in record.getMessage())
    return True
