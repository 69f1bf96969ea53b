"""Tell the training steps among a script's calls, for `--stop-after`.

Updates alone do not make a step: random streams, monitors, batch statistics and initialisers have them too. So each
gradient and each weight is marked as `theano.grad` returns. The marks are tags, which survive the cloning of a graph.
"""

import collections
from typing import Any, Callable, Dict, List, Optional, Set

from ..graph import source_lines, walk
from ..support import Function, Tensor
from ..support.patches import HOOK, THEANO_IMPORTED, Changes, patch
from ..text import count

# The signs that a function trains, weakest first. Only the functions with the strongest sign so far are counted.
_NO_SIGN, _RETURNS_GRADIENT, _ADDS_TO_ARRAYS, _DESCENDS = range(4)
_STEPS = {_RETURNS_GRADIENT: "gradient", _ADDS_TO_ARRAYS: "update", _DESCENDS: "training step"}
# For each step that is asked for, the other calls in a row that end a trial: before and after a function trains.
_MOST_CALLS, _MOST_CALLS_WITH_TRAINER, _MOST_SECONDS = 100, 1000, 60
_VIEWS = {"HostFromGpu", "GpuFromHost", "Rebroadcast", "DimShuffle", "Reshape", "Flatten"}
_INDEXING = {"Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1"}

_has_taken_gradient = False


@patch("theano.gradient", THEANO_IMPORTED, HOOK)
def mark_gradients(changes: Changes, module: Any) -> None:
    """Under `--stop-after`, gradients and their weights are marked. They tell a training step from other calls."""

    def populate(original: Callable[..., Any], uses: Any, known: Any, wrt: List[Tensor], *rest: Any) -> Any:
        global _has_taken_gradient
        gradients, _has_taken_gradient = original(uses, known, wrt, *rest), True
        for variable, gradient in zip(wrt, gradients):
            if gradient.owner:
                _behind(variable, _VIEWS | _INDEXING).tag.is_weight = gradient.tag.is_gradient = True
        return gradients

    changes.wrap(module, "_populate_grad_dict", populate)  # every name for `grad` leads here


class Tally:
    """One function's part in the trial."""

    def __init__(self, name: str) -> None:
        self.name, self.sign, self.steps = name, _NO_SIGN, 0
        self.stores: Set[Tensor] = set()  # the shared variables, other than weights, in which it leaves a gradient
        self.applies: Set[Tensor] = set()  # the shared variables from which it updates a weight


class Trial:
    def __init__(self, most_steps: int) -> None:
        self._most_steps, self._strongest = most_steps, _NO_SIGN
        self._tallies: List[Tally] = []  # of the functions that may train
        self._other_calls: Any = collections.Counter()  # since the last step
        self._other_seconds = 0.0

    def add(self, function: Function, is_eval: bool) -> Tally:
        origin = source_lines.origin_of(function)
        tally = Tally(origin.name)
        if not is_eval:
            _read_signs(tally, origin.source)
        if tally.sign or tally.stores or tally.applies:
            self._tallies.append(tally)
            # Training may be split: one function stores the gradients, and the one that applies them makes the step.
            stores = {store for each in self._tallies for store in each.stores}
            for each in self._tallies:
                each.sign = _DESCENDS if each.applies & stores else each.sign
            self._strongest = max(each.sign for each in self._tallies)
        return tally

    def record(self, tally: Tally, seconds: float) -> Optional[str]:
        """Count a call. If it ends the trial, return the words for the run's last line."""
        trainers = [each for each in self._tallies if each.sign and each.sign == self._strongest]
        if tally in trainers:
            tally.steps, self._other_seconds = tally.steps + 1, 0.0
            self._other_calls.clear()
            if tally.steps < self._most_steps:
                return None
            waiting = ", ".join(sorted({f"`{each.name}`" for each in trainers if not each.steps}))
            done = f"{count(tally.steps, _STEPS[tally.sign])} of `{tally.name}`"
            return f"cut short after {done}" + (waiting and f", before any of {waiting}")
        self._other_calls[tally.name] += 1
        self._other_seconds += seconds
        calls, most_calls = sum(self._other_calls.values()), _MOST_CALLS_WITH_TRAINER if trainers else _MOST_CALLS
        if calls < most_calls * self._most_steps and self._other_seconds < _MOST_SECONDS * self._most_steps:
            return None
        which = f"{'mostly ' * (len(self._other_calls) > 1)}of `{self._other_calls.most_common(1)[0][0]}`"
        caveat = "" if trainers else ", so any training function that comes later is unchecked"
        return f"cut short after {count(calls, 'call')} {which} with no training step{caveat}"


def _read_signs(tally: Tally, source: source_lines.Source) -> None:
    shared = [each for each in source.inputs if getattr(each, "shared", False)]
    updates: Dict[Tensor, Tensor] = {each.variable: each.update for each in shared if each.update is not None}
    outputs = [getattr(each, "variable", each) for each in source.outputs]
    from_gradients = _from_gradients(outputs + list(updates.values()))
    weights = [each for each in updates if hasattr(each.tag, "is_weight")]
    tally.stores = {each for each in updates if updates[each] in from_gradients}.difference(weights)
    arrays = [each.variable for each in shared if _is_array(each.variable)]
    if any(updates[each] in from_gradients for each in weights):
        tally.sign = _DESCENDS
        return
    read = {each for node in walk.toposorted([updates[each] for each in weights]) for each in node.inputs}
    if read.intersection(weights):  # else it only copies into them, as from an average of their past values
        tally.applies = read.intersection(each.variable for each in shared)
    # What leaves some of its arrays as they are is taken to measure the model, and not to train it.
    candidates = weights if _has_taken_gradient else arrays
    if all(each in updates for each in arrays) and any(_adds_to(each, updates[each]) for each in candidates):
        tally.sign = _ADDS_TO_ARRAYS
    elif not tally.stores and any(each in from_gradients and _is_array(each) for each in outputs):
        tally.sign = _RETURNS_GRADIENT


def _from_gradients(results: List[Tensor]) -> Set[Tensor]:
    """Return the variables of this graph that are computed from a gradient, which may be one within a scan."""
    found: Set[Tensor] = set()
    for node in walk.toposorted(results):
        inner = walk.inner_source(node.op)
        is_reached = found.intersection(node.inputs) or (inner and _from_gradients(inner[1]))
        found.update(each for each in node.outputs if is_reached or hasattr(each.tag, "is_gradient"))
    return found


def _is_array(variable: Tensor) -> bool:
    return getattr(variable, "dtype", "").startswith("float") and variable.ndim > 0


def _adds_to(variable: Tensor, update: Tensor) -> bool:
    """Tell whether the update has the form `w + change` or `w - change`, which a running average has not."""
    node = _behind(update, _VIEWS).owner
    if node is None:
        return False
    operation = type(getattr(node.op, "scalar_op", None)).__name__
    adds = operation in ("Add", "Sub") or not getattr(node.op, "set_instead_of_inc", True)
    return adds and any(_behind(each, _VIEWS) is variable for each in node.inputs)


def _behind(variable: Tensor, kinds: Set[str]) -> Tensor:
    while variable.owner and walk.kind_of(variable.owner.op) in kinds:
        variable = variable.owner.inputs[0]
    return variable
