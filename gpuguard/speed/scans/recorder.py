"""CUDA graphs for libgpuarray: record launches, and replay them on other arrays. c/recorder.cc does the work."""

import ctypes
import os
import sys
from typing import Any, Callable, Dict, FrozenSet, Iterable, List, Tuple

from ...compat import arrays, editing
from ...graph import walk
from ...support import GpuArray
from ...support.portable import native, utf8

# When a buffer is copied: before the first step, before each, after each, or after the last of a graph's steps.
ONCE, GATHER, SCATTER, LAST_SCATTER = range(4)
Launches = FrozenSet[int]  # nodes of a CUDA graph
NONE: Launches = frozenset()
WORKSPACES = 4  # of cuBLAS
_KNOWN_ABI = 3, 0  # that of libgpuarray 0.7.5 and 0.7.6
_DONE, _FORGOTTEN, _MISFIT = range(3)
_ADDRESS, _OBJECT, _NUMBER, _TEXT = ctypes.c_void_p, ctypes.py_object, ctypes.c_long, ctypes.c_char_p
# By function: its result, and the arguments that follow the context.
_SIGNATURES: Dict[str, Tuple[Any, List[Any]]] = {
    "attach": (_TEXT, [_TEXT]),
    "begin": (_NUMBER, []),
    "capture": (_OBJECT, [_OBJECT, ctypes.c_int, _ADDRESS, _ADDRESS]),
    "follow": (None, [_OBJECT]),
    "last_launches": (_OBJECT, []),
    "add_phase": (None, [ctypes.c_int, ctypes.c_int, _OBJECT, _OBJECT]),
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
    if sys.modules["pygpu.gpuarray"].abi_version() != _KNOWN_ABI or not arrays.widen_offsets.changes:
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
        self._number, self._awaited = 0, NONE
        self._earlier: Dict[int, Launches] = {}  # for each launch, all those that end before it
        try:
            with walk.gc_paused():  # a finaliser would let another thread run in the middle of a capture
                self._number = self._library.begin(context.ptr)
                record(self)
        finally:
            fault = self._library.end(context.ptr)
        _check(fault)
        self._earlier.clear()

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

    def follow(self, awaited: Iterable[Launches]) -> None:
        """Make the next launch wait for these alone, so that the GPU may run it beside any others."""
        named = NONE.union(*awaited)
        implied = NONE.union(*[self._earlier[each] for each in named])
        self._awaited = named | implied
        self._library.follow(self._context.ptr, sorted(named - implied))

    def last_launches(self) -> Launches:
        """Return those that end the work since `follow`, or if there was none, those that it would wait for."""
        last = frozenset(self._library.last_launches(self._context.ptr))
        self._earlier.update(dict.fromkeys(last - self._awaited, self._awaited))
        return last

    def add_phase(self, phase: int, step: int, buffers: List[GpuArray], first_rows: List[int]) -> None:
        """Add a copy to or from these buffers. Each has the row that it takes at the first step of all."""
        self._library.add_phase(self._context.ptr, phase, step, buffers, first_rows)

    def replay(self, arrays: List[GpuArray], steps: int) -> None:
        """Run the steps, with an array for each buffer of each phase. If it raises, no array has changed."""
        outcome = self._library.replay(self._context.ptr, self._number, arrays, steps)
        if outcome == _FORGOTTEN:
            raise Forgotten()
        if outcome == _MISFIT:
            raise Refused("a step changes the shape of a state, or an array has too many axes")
        if outcome != _DONE:
            raise sys.modules["pygpu.gpuarray"].GpuArrayException("the replay of a scan's step failed to launch")
