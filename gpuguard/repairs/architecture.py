"""Start GPUs of compute capability 10.0 and up, whose name libgpuarray cuts short: `compute_120` to `compute_12`."""

import ctypes
import re
import sys
from typing import Any

from ..support.compat import utf8

# The driver compiles this PTX for any later GPU. Theano reads the last two digits, and wants 30 or more for cuDNN.
_NEWEST_THAT_FITS = b"compute_90"
_BIN_ID, _BIN_ID_SIZE = 7, 64  # the property of libgpuarray's context that points to the name


def name_one_that_fits(context: Any) -> bool:
    if context.kind != b"cuda" or not re.match(rb"compute_1\d$", context.bin_id):
        return False
    compile_for(context, _NEWEST_THAT_FITS)
    return True


def compile_for(context: Any, architecture: bytes) -> None:
    name = ctypes.c_void_p()
    library = ctypes.CDLL(sys.modules["pygpu.gpuarray"].__file__)
    library.gpucontext_property(ctypes.c_void_p(context.ptr), _BIN_ID, ctypes.byref(name))
    # The whole field keys the cache of machine code, which other models of GPU may share and cannot run.
    field = (architecture + b"\0" + utf8(context.devname)).ljust(_BIN_ID_SIZE, b"\0")
    ctypes.memmove(name, field, _BIN_ID_SIZE)
