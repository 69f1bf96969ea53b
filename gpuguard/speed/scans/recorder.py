"""CUDA graphs for libgpuarray: record launches, and replay them on other arrays. c/recorder.cc does the work."""

import ctypes
import os
import sys
from typing import Any, Callable, Dict, Iterable, List, Tuple

from ...compat import editing
from ...graph import walk
from ...support import GpuArray
from ...support.portable import native, utf8
from .. import launches

ONCE, GATHER, SCATTER = range(3)  # when a buffer is copied: before the first step, before each, or after each
WORKSPACES = 4  # of cuBLAS
_DONE, _FORGOTTEN, _MISFIT = range(3)
_ADDRESS, _OBJECT, _NUMBER, _TEXT = ctypes.c_void_p, ctypes.py_object, ctypes.c_long, ctypes.c_char_p
# By function: its result, and the arguments that follow the context.
_SIGNATURES: Dict[str, Tuple[Any, List[Any]]] = {
    "attach": (_TEXT, [_TEXT]),
    "begin": (_NUMBER, []),
    "capture": (_OBJECT, [_OBJECT, ctypes.c_int, _ADDRESS, _ADDRESS]),
    "follow": (None, [_OBJECT]),
    "last_launches": (_OBJECT, []),
    "add_phase": (None, [ctypes.c_int, _OBJECT, _OBJECT]),
    "end": (_TEXT, []),
    "forget": (None, [_NUMBER]),
    "replay": (ctypes.c_int, [_NUMBER, _OBJECT, _NUMBER]),
}
_attached: Dict[int, Tuple[Any, str]] = {}  # a context's address -> the library, and why it cannot record there


class Refused(Exception):
    """Says why a scan is not replayed."""


class Forgotten(Exception):
    """The recording has made room for others, or for the program's arrays."""


def refusal_of(context: Any) -> str:
    """Say why nothing can be recorded on this context, or return "". The first call builds the recorder."""
    if context.ptr not in _attached:
        try:
            _attached[context.ptr] = _attach(context), ""
        except Exception as error:
            _attached[context.ptr] = None, str(error) if isinstance(error, Refused) else "the recorder does not build"
    return _attached[context.ptr][1]


def _attach(context: Any) -> Any:
    if not launches.can_hook():
        raise Refused("this build of libgpuarray has an unknown layout")
    slots, kernels, code = [editing.own_file(each, __file__) for each in ("slots.h", "transfer.cu", "recorder.cc")]
    kind = sys.modules["theano.gpuarray"].GpuArrayType("float32", ())
    options = {"include_dirs": kind.c_header_dirs(), "lib_dirs": kind.c_lib_dirs(), "libs": ["gpuarray", "dl"]}
    library = editing.build_hook("recorder", slots + code, **options)
    for name, (result, arguments) in _SIGNATURES.items():
        getattr(library, name).restype, getattr(library, name).argtypes = result, [_ADDRESS] + arguments
    _check(library.attach(context.ptr, utf8(slots + kernels)))
    return library


def _check(fault: Any) -> None:
    if fault:
        raise Refused(native(fault))


class Recording:
    """The launches that `record(recording)` makes through `capture` and `add_phase`. Only one is made at a time."""

    def __init__(self, context: Any, record: Callable[["Recording"], None]) -> None:
        self._context, self._library, self._pid = context, _attached[context.ptr][0], os.getpid()
        self.constants: List[GpuArray] = []  # arrays outside the scratch memory that the launches read
        self._number = 0
        try:
            with walk.gc_paused():  # a finaliser would let another thread run in the middle of a capture
                self._number = self._library.begin(context.ptr)
                record(self)
        finally:
            fault = self._library.end(context.ptr)
        _check(fault)

    def __del__(self, getpid: Callable[[], int] = os.getpid) -> None:
        if self._pid == getpid():
            self._library.forget(self._context.ptr, self._number)

    def capture(self, function: Callable[[], Any], workspace: int = 0, uses_cudnn: bool = False) -> Any:
        """Call a function that neither runs Python code nor releases the GIL. Its new arrays are scratch memory."""
        cudnn = sys.modules["theano.gpuarray.dnn"]._dnn_lib()._handle if uses_cudnn else None
        handle = self._context.cudnn_handle if uses_cudnn else None
        try:
            return self._library.capture(self._context.ptr, function, workspace, cudnn, handle)
        except RuntimeError as fault:
            raise Refused(str(fault))

    def follow(self, launches: Iterable[int]) -> None:
        """Make the next launch wait for these alone."""
        self._library.follow(self._context.ptr, sorted(launches))

    def last_launches(self) -> List[int]:
        """Return those that the next launch would wait for."""
        return self._library.last_launches(self._context.ptr)

    def add_phase(self, phase: int, buffers: List[GpuArray], first_rows: List[int]) -> None:
        self._library.add_phase(self._context.ptr, phase, buffers, first_rows)

    def replay(self, arrays: List[GpuArray], steps: int) -> None:
        """Run the steps, with an array for each buffer of the three phases. If it raises, no array has changed."""
        outcome = self._library.replay(self._context.ptr, self._number, arrays, steps)
        if outcome == _FORGOTTEN:
            raise Forgotten()
        if outcome == _MISFIT:
            raise Refused("a step changes the shape of a state, or an array has too many axes")
        if outcome != _DONE:
            raise sys.modules["pygpu.gpuarray"].GpuArrayException("the replay of a scan's step failed to launch")
