"""Make libgpuarray's element-wise ops, copies and row lookups address more than 4 GiB.

The hook is C++, since a Python callback would swallow a Ctrl-C and hand libgpuarray no kernel.
"""

import ctypes
import os
import shutil
import sys
import tempfile
from typing import Any

from . import cache_keys, editing


def widen(context: Any) -> bool:
    ctypes.CDLL(_library()).widen_offsets(ctypes.c_void_p(context.ptr))
    return True


def _library() -> str:
    """Build the hook once, into Theano's cache."""
    theano, code = sys.modules["theano"], editing.source("wide_offsets.cc")
    name = "wide_offsets_" + cache_keys.digest(code)[:16]
    path = os.path.join(theano.config.compiledir, name + ".so")
    if not os.path.exists(path):
        with theano.gof.compilelock.lock_ctx():  # or another process may clear the new folder away as stale
            folder = tempfile.mkdtemp(dir=theano.config.compiledir)
            try:
                compiler = theano.gof.cmodule.GCC_compiler
                compiler.compile_str(name, code, folder, preargs=["-O2", "-fPIC"], py_module=False)
                os.rename(os.path.join(folder, name + ".so"), path)
            finally:
                shutil.rmtree(folder)
    return path
