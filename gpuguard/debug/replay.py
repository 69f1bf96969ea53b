"""Watch a function's calls, and replay one node by node without lasting effect."""

import contextlib
import copy
import functools
import sys
from typing import Any, Callable, Iterator, List, Tuple

from ..devices import is_tagged
from ..graph import walk
from ..support import Apply, Function, patches
from ..support.patches import MOCK, Changes, patch
from . import gpu_arrays

Snapshot = List[Tuple[List[Any], Any]]

# The passes that each backend's `use()` tags to move work to the GPU, and with which tags.
_NEW = [("gpuarray_opt", "fast_run"), ("gpuarray_opt", "fast_compile"), ("gpua_scanOp_make_inplace", "fast_run")]
_OLD = [("gpu_opt", "fast_run"), ("gpu_opt", "fast_compile"), ("gpu_after_fusion", "fast_run")]
_OLD += [("gpu_scanOp_make_inplace", "fast_run")]


class Watched:
    """Wraps a function's virtual machine, `function.fn`, so that the function itself stays Theano's own."""

    def __init__(self, machine: Any, call: Callable[..., Any]) -> None:
        vars(self).update(machine=machine, call=call, is_blameless=False)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        vars(self)["is_blameless"] = False
        return self.call(lambda: self.machine(*args, **kwargs))

    def __getattr__(self, name: str) -> Any:
        if name == "position_of_error" and self.is_blameless:
            raise AttributeError(name)  # or Theano would pin our error on a node, and rewrite it
        return getattr(self.machine, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.machine, name, value)


def unwatched(machine: Any) -> Any:
    return unwatched(machine.machine) if isinstance(machine, Watched) else machine


def snapshot(function: Function) -> Snapshot:
    """Copy the inputs that a call may change. Copies of GPU arrays stay on the GPU."""
    return [
        (container.storage, duplicate(container.storage[0]))
        for spec, container in zip(function.maker.inputs, function.input_storage)
        if spec.mutable or spec.update is not None
    ]


def refresh(saved: Snapshot) -> None:
    """Take the snapshot again, into the GPU memory that it already holds."""
    pairs = []
    for index, (cell, spare) in enumerate(saved):
        if gpu_arrays.fits(cell[0], spare):
            pairs.append((cell[0], spare))
        else:
            saved[index] = (cell, duplicate(cell[0]))
    gpu_arrays.copy(pairs)


def restore(saved: Snapshot) -> None:
    for cell, value in saved:
        cell[0] = duplicate(value)


def duplicate(value: Any) -> Any:
    if gpu_arrays.is_gpu_array(value):
        return value.copy("A")  # in its own order, which is a plain copy of memory
    return value.copy() if hasattr(value, "shape") else copy.deepcopy(value)


@contextlib.contextmanager
def node_by_node(function: Function, around: Callable[[Apply, Any], Any]) -> Iterator[List[Any]]:
    """In the block, every node runs as `around(node, thunk)`, in inner functions too. Yields the virtual machines."""
    machines: List[Any] = []
    with Changes() as changes:
        with patches.own_compile():
            _instrument(function, around, changes, machines)
        yield machines


def _instrument(function: Function, around: Callable[[Apply, Any], Any], changes: Changes, machines: List[Any]) -> None:
    theano, fgraph = sys.modules["theano"], function.maker.fgraph
    # A callback selects the machine that is written in Python, whose thunks can be wrapped.
    linker = theano.gof.vm.VM_Linker(use_cloop=False, callback=lambda **unused: None).accept(fgraph)
    machine = linker.make_thunk(
        input_storage=[each.storage for each in function.input_storage],
        output_storage=[each.storage for each in function.output_storage],
    )[0]
    for index, thunk in enumerate(machine.thunks):
        machine.thunks[index] = functools.partial(around, machine.nodes[index], thunk)
        vars(machine.thunks[index]).update(vars(thunk), lazy=thunk.lazy)
    machines.append(machine)
    changes.set(function, "fn", machine)
    for inner in {walk.inner_function(node.op) for node in machine.nodes} - {None}:
        if inner.fn not in machines:
            _instrument(inner, around, changes, machines)


@patch("theano.compile:optdb", "during a prediction, and a NaN's replay on the CPU", MOCK)
def select_passes(changes: Changes, database: Any, on_gpu: bool) -> None:
    """The standard modes select the new backend's passes, or no backend's."""
    for name, tag in _NEW + _OLD:
        wanted = on_gpu and (name, tag) in _NEW
        if name in database._names and is_tagged(name, tag) != wanted:
            (database.add_tags if wanted else database.remove_tags)(name, tag)
            changes.on_undo(database.remove_tags if wanted else database.add_tags, name, tag)
