"""Which calls `--stop-after` counts."""

import numpy as np
import pytest
import theano
import theano.tensor as T
from sandbox import PLAIN_CLEAN
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor.shared_randomstreams import RandomStreams

import gpuguard
from gpuguard.cli import steps
from gpuguard.support.patches import Changes

pytestmark = pytest.mark.theano10  # an earlier one names a function only after it is compiled


class Model:
    """A script's variables, and the trial that watches its functions."""

    def __init__(self):
        self.trial, self.x = steps.Trial(2), T.fmatrix()
        self.w, self.v, self.kept = (theano.shared(np.eye(3, dtype="float32")) for _ in range(3))
        self.hidden = T.tanh(self.x * self.w)
        self.cost = (self.hidden * self.v).sum()

    def function(self, name, outputs=None, is_eval=False, **options):
        mode = theano.Mode("py", None)
        function = theano.function([self.x], outputs, mode, name=name, on_unused_input="ignore", **options)
        return self.trial.add(function, is_eval)

    def descend(self, name, weight):
        return self.function(name, updates=[(weight, weight - T.grad(self.cost, weight))])

    def loop(self, *tallies, seconds=0):
        """Call these in turn until the trial ends. Return the number of calls, and the last line's words."""
        for calls in range(1, 10000):
            ending = self.trial.record(tallies[(calls - 1) % len(tallies)], seconds)
            if ending:
                return calls, ending


@pytest.fixture
def it(monkeypatch):
    monkeypatch.setattr(vars(type(theano.config))["cxx"], "val", "")
    monkeypatch.setattr(steps, "_has_taken_gradient", False)
    with gpuguard.guard(level="off"), Changes() as changes:
        steps.mark_gradients.apply(changes)
        yield Model()


def counter():
    calls = theano.shared(np.float32(0))
    return [(calls, calls + 1)]


NO_STEPS = {
    "monitor": lambda it: dict(outputs=it.cost),
    "MRG stream": lambda it: dict(outputs=MRG_RandomStreams(1).uniform((3,), nstreams=1)),
    "NumPy stream": lambda it: dict(updates=[(it.kept, RandomStreams(1).shuffle_row_elements(it.kept))]),
    "copy": lambda it: dict(updates=[(it.kept, it.x)]),
    "copy of a part": lambda it: dict(updates=[(it.w, T.set_subtensor(it.w[0], it.x[0]))]),
    "counter": lambda it: dict(updates=counter()),
    "accumulator": lambda it: dict(updates=[(it.kept, it.kept + it.hidden)]),
    "running average": lambda it: dict(updates=[(it.kept, 0.75 * it.kept + 0.25 * it.x)]),
    "initialiser": lambda it: dict(updates=[(it.w, it.w / it.hidden.std())]),
    "initialiser of a bias": lambda it: dict(updates=[(it.v, it.v - it.hidden)]),
    "clipping": lambda it: dict(updates=[(it.w, T.clip(it.w, -1, 1))]),
    "norm of a gradient": lambda it: dict(outputs=T.grad(it.cost, it.w).norm(2)),
    "eval of a gradient": lambda it: dict(outputs=T.grad(it.cost, it.w), is_eval=True),
}


@pytest.mark.parametrize("kind", sorted(NO_STEPS))
def test_other_calls_count_neither_before_the_training_function_is_compiled_nor_after(it, kind):
    before = it.function("before", **NO_STEPS[kind](it))
    assert not any(it.trial.record(before, 0) for _ in range(50))
    train = it.descend("train", it.w)
    after = it.function("after", **NO_STEPS[kind](it))
    assert it.loop(before, after, train) == (6, "cut short after 2 training steps of `train`")


@pytest.mark.parametrize("order", [1, -1])
def test_of_split_training_the_half_that_changes_the_weights_is_counted(it, order):
    halves = [("store", [(it.kept, T.grad(it.cost, it.w))]), ("apply", [(it.w, 0.75 * it.w - it.kept)])]
    tallies = [it.function(name, it.cost, updates=updates) for name, updates in halves[::order]][::order]
    restore = it.function("restore", updates=[(it.w, it.kept * 2)])
    assert it.loop(restore, *tallies) == (6, "cut short after 2 training steps of `apply`")


def test_two_training_functions_are_counted_apart_and_one_that_never_ran_is_named(it):
    critic, generator = it.descend("critic", it.v), it.descend("generator", it.w)
    assert it.loop(critic) == (2, "cut short after 2 training steps of `critic`, before any of `generator`")
    critic.steps = 0
    assert it.loop(critic, generator) == (3, "cut short after 2 training steps of `critic`")


@pytest.mark.parametrize("form", ["rows", "clone", "scan"])
def test_a_gradient_is_followed_through(it, form):
    rows = it.w[[0, 2]]
    if form == "rows":
        updates = [(it.w, T.set_subtensor(rows, rows - T.grad((rows**2).sum(), rows)))]
    elif form == "clone":
        updates = [(it.w, theano.clone(it.w - T.grad(it.cost, it.w), {it.x: it.x * it.kept}))]
    else:
        updates = theano.scan(lambda row: {it.w: it.w - T.grad((row * it.w**2).sum(), it.w)}, [it.x])[1]
    assert it.loop(it.function("train", updates=updates)) == (2, "cut short after 2 training steps of `train`")


def test_a_rule_without_a_gradient(it):
    hebb = it.function("hebb", updates=[(it.w, it.w + it.hidden)])
    assert it.loop(hebb) == (2, "cut short after 2 updates of `hebb`")


def test_training_outside_theano(it):
    loss = it.function("loss", [it.cost, T.grad(it.cost, it.x).flatten()])
    assert it.loop(loss) == (2, "cut short after 2 gradients of `loss`")


def test_a_gradient_that_passes_through_numpy(it):
    loss, apply = it.function("loss", T.grad(it.cost, it.w)), it.function("apply", updates=[(it.w, it.w - it.x)])
    assert it.loop(loss, apply) == (4, "cut short after 2 updates of `apply`")


def test_slow_calls_end_a_trial_sooner(it):
    assert it.loop(it.function("infer", it.cost), seconds=50)[0] == 3


def test_a_compiled_training_function_is_awaited_longer(it):
    train, validate, sample = it.descend("train", it.w), it.function("validate", it.cost), it.function("sample", it.x)
    assert it.loop(*[validate] * 1500 + [train])[0] == 3002
    ending = "cut short after 2000 calls mostly of `validate` with no training step"
    assert it.loop(validate, validate, sample) == (2000, ending)


def test_a_script_that_only_infers_stops_and_the_run_says_what_it_has_not_seen(sandbox):
    code = PLAIN_CLEAN + "while True:\n    f(np.eye(3, dtype='float32'))\n"
    result = sandbox.guarded(code, "--predict", "--json", "--stop-after", "1")
    ending = (
        "cut short after 100 calls of `f` with no training step, so any training function that comes later is unchecked"
    )
    assert result.status == 0 and result.err.endswith(ending + "\n") and result.json["cut_short"] == ending, result


@pytest.mark.device
def test_weights_on_a_device(device):
    code = """
kept = theano.shared(np.eye(3, dtype="float32"))
store = theano.function([x], updates=[(kept, T.grad(T.tanh(x * w).sum(), w))])
apply = theano.function([], updates=[(w, w - kept)])
while True:
    f(w.get_value()), store(w.get_value()), print("stored"), apply()
"""
    result = device.guarded(PLAIN_CLEAN + code, "--stop-after", "2")
    assert result.out == "stored\n" * 2 and result.err.endswith("2 training steps of `apply`\n"), result
