"""Spend less of the host's time on launches. A scan, or a step of many small ops, keeps the GPU waiting for them."""

import ctypes
import sys
from typing import Any, Callable, List

from .. import devices
from ..compat import arrays, editing
from ..support import Apply, Op, patches
from ..support.patches import GPU_STARTED, SLOWNESS, Changes, patch

_KNOWN_ABI = 3, 0  # that of libgpuarray 0.7.5 and 0.7.6


def can_hook() -> bool:
    """Tell whether libgpuarray's table of operations has the layout that context.h gives, and may be written to."""
    return sys.modules["pygpu.gpuarray"].abi_version() == _KNOWN_ABI and bool(arrays.widen_offsets.changes)


def _cuda_contexts() -> List[Any]:
    """A prediction only checks that each patch applies, so it is given none."""
    return [each for each in devices.contexts().values() if each.kind == b"cuda" and not patches.is_own_compile()]


def _extension_finder() -> Any:
    find = ctypes.PyDLL(sys.modules["pygpu.gpuarray"].__file__).gpuarray_get_extension
    find.restype = ctypes.c_void_p
    return find


@patch("theano.scan_module.scan_op:Scan", GPU_STARTED, SLOWNESS, since="1.0")
def replay_scans(changes: Changes, scan: Any) -> None:
    """A scan's step is recorded as a CUDA graph, and replayed. Theano launches each of its kernels from the host."""
    changes.wrap(scan, "make_thunk", _link_scan)


def _link_scan(make_thunk: Callable[..., Any], op: Op, node: Apply, *args: Any, **kwargs: Any) -> Any:
    from .scans.replays import replaying

    thunk = make_thunk(op, node, *args, **kwargs)
    return thunk if patches.is_own_compile() else replaying(thunk, node)  # `profile` and `nans` must see every node


@editing.rewrite("Scan", editing.AFTER, SLOWNESS)
def local_keep_shapes_on_host(node: Apply) -> Any:
    """A scan takes shapes and integer scalars on the host. Theano copies them to the GPU, and back at every step."""
    from .scans.shapes import with_shapes_on_host

    return with_shapes_on_host(node)


@patch("theano.gpuarray", GPU_STARTED, SLOWNESS, since="1.0")
def keep_small_buffers(changes: Changes, backend: Any) -> None:
    """Buffers of up to 64 KiB are used again as they are. libgpuarray calls the driver four times for each."""
    for context in _cuda_contexts()[:1]:
        if can_hook():
            hook = editing.build_hook("small_buffers", editing.own_file("small_buffers.cc", __file__))
            hook.keep_small_buffers(ctypes.c_void_p(context.ptr), _extension_finder())
            changes.on_undo(lambda: None)  # it stays, since arrays live in its block


@patch("theano.gpuarray.dnn", GPU_STARTED, SLOWNESS, since="1.0")
def share_stream_with_cudnn(changes: Changes, dnn: Any) -> None:
    """cuDNN launches on the stream of all other ops. Theano leaves it on another, and the two wait in turn."""
    for context in _cuda_contexts():
        if hasattr(context, "cudnn_handle"):
            stream_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(_extension_finder()(b"cuda_get_stream"))
            _set_stream(dnn, context, stream_of(context.ptr))
            changes.on_undo(_set_stream, dnn, context, None)


def _set_stream(dnn: Any, context: Any, stream: Any) -> None:
    with context:
        status = dnn._dnn_lib().cudnnSetStream(context.cudnn_handle, ctypes.c_void_p(stream))
    if status:
        raise RuntimeError(f"cudnnSetStream gives status {status}")
