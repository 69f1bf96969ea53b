"""Select, add and disable the optimiser's GPU passes. Each change is made through `patches`, so it can be undone."""

import copy
import sys
from typing import Any

from ..support.patching import Patches

# The passes that each backend's `use()` tags to move work to the GPU, and with which tags.
_NEW = [("gpuarray_opt", "fast_run"), ("gpuarray_opt", "fast_compile"), ("gpua_scanOp_make_inplace", "fast_run")]
_OLD = [("gpu_opt", "fast_run"), ("gpu_opt", "fast_compile"), ("gpu_after_fusion", "fast_run")]
_OLD += [("gpu_scanOp_make_inplace", "fast_run")]

BEFORE, LAST_BEFORE, AFTER = -1, -0.75, 10
# A mode turns the moves off by excluding their tag, or the name of their pass. No repair bears either.
MOVES_TAG, MOVES_NAME = "gpuguard", "move_to_gpu"


def are_newest() -> bool:
    """Those of Theano 1.0, the first to move integers."""
    return hasattr(sys.modules["theano"].tensor, "AdvancedBooleanSubtensor")


def is_tagged(name: str, tag: str) -> bool:
    database = sys.modules["theano.compile"].optdb
    return name in database._names and database[name] in database.__db__[tag]


def select(patches: Patches, on_gpu: bool) -> None:
    """Make the standard modes select the new backend's passes, or no backend's."""
    database = sys.modules["theano.compile"].optdb
    for name, tag in _NEW + _OLD:
        wanted = on_gpu and (name, tag) in _NEW
        if name in database._names and is_tagged(name, tag) != wanted:
            (database.add_tags if wanted else database.remove_tags)(name, tag)
            patches.on_undo(database.remove_tags if wanted else database.add_tags, name, tag)


def are_selected(mode: Any) -> bool:
    optimizer = sys.modules["theano.compile"].mode.get_mode(mode).optimizer
    passes = optimizer if isinstance(optimizer, list) else []
    return any(getattr(each, "name", None) in ("gpuarray_opt", "gpu_opt") for each in passes)


def add(patches: Patches, name: str, local_optimizer: Any) -> None:
    """Run a repair among the new backend's own passes. A mode can exclude it by its name."""
    _register(patches, sys.modules["theano.gpuarray.opt"].gpu_optimizer, name, local_optimizer)


def add_once(patches: Patches, name: str, local_optimizer: Any, position: int) -> None:
    """Run a repair once on each node, `BEFORE` or `AFTER` those passes."""
    add_whole(patches, name, sys.modules["theano.tensor.opt"].in2out(local_optimizer, ignore_newtrees=True), position)


def add_whole(patches: Patches, name: str, optimizer: Any, position: float, database: Any = None) -> None:
    """Run a repair over the whole graph, at that position among those passes or in another `database`."""
    database = database or sys.modules["theano.gpuarray.opt"].gpu_seqopt
    patches.set(database, "__position__", dict(database.__position__))
    _register(patches, database, name, optimizer, position)


def mark_as_move(name: str) -> None:
    """Give the moves' tag to a pass that `add_once` or `add_whole` has added. The tag goes when the pass does."""
    sys.modules["theano.gpuarray.opt"].gpu_seqopt.add_tags(name, MOVES_TAG)


def _register(patches: Patches, database: Any, name: str, *pass_and_position: Any) -> None:
    if name not in database._names:  # a prediction may run where a real start has added it
        by_tag = copy.copy(database.__db__)
        by_tag.update([(tag, members.copy()) for tag, members in by_tag.items()])
        patches.set(database, "__db__", by_tag)
        patches.set(database, "_names", set(database._names))
        database.register(name, *(pass_and_position + ("fast_run", "fast_compile", "gpuarray")))


def disable(patches: Patches, local_optimizer: Any) -> None:
    """In every mode, whereas `optimizer_excluding` reaches only the default one."""
    patches.set(local_optimizer, "transform", lambda *arguments: None)
