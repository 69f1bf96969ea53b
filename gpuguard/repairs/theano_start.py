"""What goes wrong as Theano starts."""

import os
import sys
import warnings
from typing import Dict

from ..backends import installs
from ..backends.devices import OLD
from ..machine import libraries
from ..machine.configuration import Configuration


def turn_cudnn_off(config: Configuration, backend: str, flags: Dict[str, str]) -> bool:
    if backend != OLD or not libraries.cudnn_stops_old_backend(config):
        return False
    flags["dnn.enabled"] = "False"
    return True


def find_condas_cudnn(config: Configuration, backend: str, flags: Dict[str, str]) -> bool:
    flags.update(config.from_conda)
    return bool(config.from_conda)


def forget_parents_gpu(config: Configuration, backend: str, flags: Dict[str, str]) -> bool:
    return bool(os.environ.pop("THEANO_GPU_IS_ALREADY_ACTIVE", None))


def hide_useless_warnings(config: Configuration, backend: str, flags: Dict[str, str]) -> bool:
    warnings.filterwarnings("ignore", "Your cuDNN version is more recent than Theano")
    warnings.filterwarnings("ignore", "pkg_resources is deprecated", module="theano")
    return True


def loop_scans_in_python(install: installs.Install) -> bool:
    if installs.scan_extension_compiles(install):
        return False
    sys.modules.setdefault("theano.scan_module.scan_perform_ext", None)  # type: ignore[arg-type]
    return True
