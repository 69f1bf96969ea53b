"""Decide, at each call of a scan, whether to record its step, to replay it, or to leave it to Theano."""

import functools
import sys
import threading
from timeit import default_timer
from typing import Any, Callable, Dict, List, Optional

import numpy

from ...graph import walk
from ...support import Apply, GpuArray
from . import body, recorder, taping
from .recorder import Forgotten, Refused

__tracebackhide__ = True  # pytest shows the user's frames, not these

_FEWEST_STEPS = 4  # of a call that is replayed; the check of a recording runs as many
# The accounts are kept in ordinary steps. Recording and checking cost about this many.
_COST = 40
_STEPS_BEFORE_RECORDING, _FIRST_CREDIT = 2 * _COST, 8 * _COST
_SAVED_BY_A_REPLAY, _RISKED_OF_A_STEP = 0.5, 0.02
_TRIALS, _MOST_KEYS, _ITEMS_TO_COMPARE = 3, 2000, 8192
_TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-10}
_TOO_RARE = "its shapes have not come often enough for a recording to pay"
_NO_FASTER = "its steps keep the GPU busy, so a replay was no faster"
_one_recording = threading.Lock()


def replaying(thunk: Any, node: Apply) -> Any:
    """Return a thunk to take the place of Theano's. Its `why_not_replayed()` speaks of its last call."""
    refusal = _refusal_of(node)
    if refusal:
        thunk.why_not_replayed = lambda: refusal
        return thunk
    loop = Loop(node, thunk.perform)
    new = functools.partial(thunk, loop.perform)
    vars(new).update(vars(thunk), why_not_replayed=lambda: loop.refusal)
    return new


def _refusal_of(node: Apply) -> str:
    config, kind = sys.modules["theano"].config, node.outputs[0].type
    if not walk.is_gpu_type(kind) or kind.context.kind != b"cuda":
        return "it does not run on a CUDA GPU"
    if config.deterministic != "default":
        return "`deterministic` is set, and whether a replay pays is decided by timing"
    if not config.gpuarray.single_stream:
        return "`gpuarray.single_stream` is off"
    return taping.refusal_of(node)


class _Shapes:
    """What is known of the calls that share a key."""

    def __init__(self) -> None:
        self.steps, self.refusal = 0, ""
        self.replay: Optional[Callable[[List[Any]], List[GpuArray]]] = None
        self.ordinary_seconds, self.trials_left = 0.0, 0


class Loop:
    """Takes the place of Theano's loop, `perform`, for one scan node."""

    def __init__(self, node: Apply, perform: Callable[..., None]) -> None:
        self._body, self._ordinary, self._machine = body.Body(node), perform, node.op.fn.fn
        self._known: Dict[Any, _Shapes] = {}
        self._credit: float = _FIRST_CREDIT
        self.refusal = "it has not run"  # why the last call was not replayed, or ""

    def perform(self, node: Apply, arguments: List[Any], cells: List[List[Any]]) -> None:
        outputs = self._replayed(arguments)
        if outputs is None:
            return self._ordinary(node, arguments, cells)
        for cell, value in zip(cells, outputs):
            cell[0] = value

    def _replayed(self, arguments: List[Any]) -> Optional[List[GpuArray]]:
        steps = int(arguments[0])
        if steps < _FEWEST_STEPS or self._body.op.fn.fn is not self._machine:
            self.refusal = f"it takes fewer than {_FEWEST_STEPS} steps" if steps < _FEWEST_STEPS else "it is watched"
            return None
        shapes = self._shapes_of(arguments)
        shapes.steps += steps
        self._credit += steps * _RISKED_OF_A_STEP
        self.refusal = shapes.refusal or (_NO_FASTER if shapes.steps < 0 else _TOO_RARE)
        is_due = shapes.steps >= _STEPS_BEFORE_RECORDING and self._credit >= _COST
        if shapes.refusal or not (shapes.replay or is_due) or not self._body.is_regular(arguments):
            return None
        try:
            if not shapes.replay and not self._record(shapes, arguments):
                return None
            outputs = self._replay(shapes, arguments)
        except Forgotten:
            shapes.replay, shapes.steps = None, 0
            return None
        except Refused as refusal:
            shapes.replay, self.refusal = None, str(refusal)
            shapes.refusal = self.refusal
            return None
        self.refusal = ""
        return outputs

    def _shapes_of(self, arguments: List[Any]) -> _Shapes:
        key = self._body.key(arguments)
        if key not in self._known:
            if len(self._known) >= _MOST_KEYS:
                self._known.clear()
            self._known[key] = _Shapes()
        return self._known[key]

    def _record(self, shapes: _Shapes, arguments: List[Any]) -> bool:
        """Record a step, and compare its first replay with Theano's own loop. Return False to try another time."""
        if not _one_recording.acquire(False):
            return False
        try:
            self._credit -= _COST
            if recorder.refusal_of(self._body.context):
                raise Refused(recorder.refusal_of(self._body.context))
            first_steps = functools.partial(self._body.shortened, arguments, _FEWEST_STEPS)
            wanted, shapes.ordinary_seconds = self._body.run_and_time(self._ordinary, first_steps())
            replay = functools.partial(self._body.replay, *self._body.record(arguments))
            if not all(map(_agree, replay(first_steps()), wanted)):
                raise Refused("its first replay differed from Theano's own run")
        except (Refused, Forgotten):
            raise
        except Exception:  # bad input, or no memory for the copies; Theano's loop raises what the user should see
            shapes.steps = 0
            return False
        finally:
            _one_recording.release()
        shapes.replay, shapes.trials_left = replay, _TRIALS
        return True

    def _replay(self, shapes: _Shapes, arguments: List[Any]) -> List[GpuArray]:
        """Replay. A recording is on trial until it has once ended sooner than the host could have launched it."""
        steps, replay = int(arguments[0]), shapes.replay
        assert replay
        if not shapes.trials_left:
            self._credit += steps * _SAVED_BY_A_REPLAY
            return replay(arguments)
        next(each for each in arguments if hasattr(each, "sync")).sync()
        start = default_timer()
        outputs = replay(arguments)
        outputs[0].sync()
        shapes.trials_left -= 1
        if default_timer() - start < steps * shapes.ordinary_seconds:
            shapes.trials_left = 0
            self._credit += steps * _SAVED_BY_A_REPLAY
        elif not shapes.trials_left:
            shapes.replay, shapes.steps = None, -100 * (_COST + _TRIALS * steps)  # another job may have had the GPU
        return outputs


def _agree(got: GpuArray, wanted: GpuArray) -> bool:
    """Compare two results up to rounding. Of large ones, take items that are evenly spread."""
    if got.shape != wanted.shape:
        return False
    gap = got.size // _ITEMS_TO_COMPARE | 1
    a, b = [numpy.asarray(each.reshape((each.size,))[::gap]) for each in (got, wanted)]
    if b.dtype.name not in _TOLERANCES:
        return bool((a == b).all())
    largest = numpy.abs(numpy.where(numpy.isfinite(b), b, 0)).max()
    with numpy.errstate(all="ignore"):
        is_near = numpy.abs(a - b) <= _TOLERANCES[b.dtype.name] * largest
        return bool((is_near | (a == b) | ((a != a) & (b != b))).all())
