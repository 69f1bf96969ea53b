"""What is an error, a warning or silent. Placement is Theano's own, predicted."""

import random

import numpy as np
import pytest
import theano
import theano.tensor as T
from models import hidden, weights
from placing import alarms, flip, mask, ramp, rows
from theano.tensor.nlinalg import det
from theano.tensor.shared_randomstreams import RandomStreams

import gpuguard


def test_a_python_linker_that_can_run_the_graph_is_no_alarm():
    a = T.fmatrix()
    assert gpuguard.predict([a], T.dot(a, a), mode="FAST_COMPILE").findings == []


def scan(step, h):
    return theano.scan(step, sequences=[h])[0]


SILENT = {
    "shapes": lambda h: T.prod(h.shape) + T.arange(h.shape[0]).sum(),
    "index arithmetic": lambda h: h[T.repeat(T.arange(h.shape[0]), T.arange(h.shape[0]))],
    "fills": lambda h: h + T.eye(h.shape[0]) + T.ones(h.shape) * T.arange(16).astype("float32"),
    "stacked losses": lambda h: T.stack([h.sum(), h.mean()]),
    "weighted losses": lambda h: (T.stack([h.sum(), h.mean()]) * np.float32([1, 0.5])).sum(),
    "a scaled shape": lambda h: h.reshape(T.cast(h.shape * np.array([0.5, 2.0]), "int64"), ndim=2),
    "a causal mask": lambda h: T.le(ramp(h)[:, None], ramp(h)[None, :]).astype("float32"),
    "labels reshaped": lambda h: h[mask.flatten().astype("int64")],
    "a shape in a loop": lambda h: scan(lambda row: row.reshape(h.shape[1:]) * T.prod(h.shape).astype("float32"), h),
    "an assertion": lambda h: T.opt.Assert("finite")(h, h.max() < 9),
    "the input back": lambda h: mask,
    "an index from a range of any length": lambda h: h[T.arange(rows[0]) * 2 + 1, T.arange(rows[0]) % 3],
    "weights from a range": lambda h: h * T.exp(-T.arange(rows[0], dtype="float32")),
    "a slice of constant labels": lambda h: h[T.constant(np.arange(10000) % 16)[rows[0] : rows[1]]],
    "a batch's longest length": lambda h: h[: T.constant(np.arange(10000))[rows[0] : rows[1]].max()],
    "a scalar draw": lambda h: h * RandomStreams(1).uniform((), dtype="float32"),
    "a loop over three rows": lambda h: T.inc_subtensor(h[0][[1, 2, 5]], h[1, :3]),
}


@pytest.mark.theano10
@pytest.mark.parametrize("name", sorted(SILENT))
def test_silent(name):
    assert alarms(SILENT[name]) == []


class Reshape(theano.Op):
    __props__, itypes, otypes = (), [T.fmatrix], [T.fmatrix]

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.sort(inputs[0])


class Subtensor(T.Subtensor):
    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.sort(inputs[0])


length = theano.shared(np.int64(10**7))
LARGE = T.constant(np.arange(10**5)[::-1])


def scatter(x, *indices):
    return T.inc_subtensor(x[indices], 1)


# What is built from `h`, and the rule of its one finding.
FOUND = {
    "floats on a range": (lambda h: T.sin(T.arange(length, dtype="float32")).sum(), "cpu-function"),
    "floats on a range as long as the data": (lambda h: T.sin(T.arange(rows.size, dtype="float32")), "cpu-function"),
    "integers on a range": (lambda h: (T.arange(length) ** 2 % 7).sum(), "cpu-function"),
    "a running sum of a range": (lambda h: h[T.arange(length).cumsum() % 16], "cpu-op"),
    "a large constant": (lambda h: T.sort(LARGE * length), "cpu-function"),
    "a large constant as an index": (lambda h: h[T.argsort(LARGE % length)], "cpu-op"),
    "a view's name": (lambda h: Reshape()(h), "cpu-op"),
    "a view's subclass": (lambda h: Subtensor([slice(None)])(h), "cpu-op"),
    "labels": (lambda h: scatter(h, T.arange(16), rows), "label-op"),
    "labels of a sequence": (lambda h: scatter(T.stack([h, h]), T.arange(2)[:, None], T.arange(16), mask), "label-op"),
    "a vector for each row": (lambda h: scatter(T.stack([h, h]), T.arange(2), rows), "cpu-op"),
    "a whole activation": (lambda h: scatter(h, T.arange(16)[:, None], mask), "cpu-op"),
    "a kernel for each row": (lambda h: T.inc_subtensor(h[0][rows], h[1]), "slow-gpu-op"),
    "a mask that is read on the host": (lambda h: h[h > 0], "slow-gpu-op"),
}


@pytest.mark.theano10
@pytest.mark.parametrize("name", sorted(FOUND))
def test_found(name):
    build, rule = FOUND[name]
    assert [each.rule for each in alarms(build)] == [rule]


@pytest.mark.theano10
def test_a_loop_that_determinism_asks_for_is_a_note_and_is_not_moved():
    x, h = hidden()
    with theano.change_flags(deterministic="more"):
        (note,) = gpuguard.predict([x, rows], T.inc_subtensor(h[rows], h), move=True).findings
    assert (note.rule, note.severity) == ("slow-gpu-op", "note") and "leave that flag out" in note.help
    assert gpuguard.predict([x, rows], T.inc_subtensor(h[rows], h)).findings == []


def test_an_index_that_is_returned_beside_work_on_the_gpu_is_silent():
    (x, h), n = hidden(), T.lscalar()
    assert gpuguard.predict([x, n], [h, n - 1 - T.arange(n)]).findings == []


def test_a_function_of_scalars_alone_is_silent():
    rate = theano.shared(np.float32(1))
    assert gpuguard.predict([], updates=[(rate, rate * np.float32(0.5))]).findings == []


def test_label_work_is_an_error_in_a_loop_at_any_depth():
    cube = T.ftensor4()
    report = gpuguard.predict(
        [cube],
        scan(
            lambda a: theano.scan(
                lambda b, s: s + b[T.argmax(b + s, 1)], sequences=[a], outputs_info=[T.zeros_like(a[0])]
            )[0],
            cube,
        ),
    )
    assert [(each.severity, each.op) for each in report.findings] == [("error", "Argmax")]
    assert "every step" in report.findings[0].message


def test_allowing_one_cause_of_a_stretch_does_not_hide_another():
    def both(h):
        ordered = T.sort(h)
        return h * det(ordered)

    (finding,) = alarms(both)
    assert (finding.op, finding.accept) == ("SortOp", ["SortOp@theano.tensor", "Det@theano.tensor"])
    assert f"test_verdicts.py:{finding.line + 1}" in finding.why
    with gpuguard.guard(allow="SortOp"):
        assert [each.op for each in alarms(both)] == ["Det"]
    with gpuguard.guard(allow=[f"graph/test_verdicts.py:{finding.line}", "Det"]):
        assert alarms(both) == []
    with gpuguard.guard(allow=[f"verdicts.py:{finding.line}", "Det"]):
        assert [each.op for each in alarms(both)] == ["SortOp"]


def test_an_op_with_a_reason_of_its_own_does_not_merely_follow():
    with gpuguard.guard(allow="SortOp"):
        assert alarms(lambda h: T.exp(T.sort(h))) == []
        assert [each.op for each in alarms(lambda h: T.dot(T.sort(h), T.sort(h * mask)))] == ["Dot"]


def test_one_report_lists_every_offender_grouped_by_cause():
    x, h = hidden()
    first = T.sort(h)
    second = T.sort(h * first)
    report = gpuguard.predict([x], [h * second, det(h), T.argmax(h, 1)])
    assert [each.severity for each in report.findings] == ["error"] * 3 + ["warning"]
    assert str(report).count("error[cpu-op]: SortOp") == 1 and str(report).count("-->") == 4
    assert report.counts["cpu"] == 4 and str(report).startswith("4 ops of ")


def test_a_gradient_is_traced_to_its_forward_op():
    x, h = hidden()
    volume = det(h)
    gradient = T.grad(volume + h.sum(), x)
    assert {each.source for each in gpuguard.predict([x], gradient).findings} == {"volume = det(h)"}


def test_the_line_is_found_under_a_deep_library():
    library = {"T": T}
    source = "def deep(h, n):\n    return deep(h, n - 1) if n else T.sort(h)"
    exec(compile(source, "/somewhere/site-packages/keras/deep.py", "exec"), library)
    (finding,) = alarms(lambda h: library["deep"](h, 30))
    assert finding.file == __file__ and 'library["deep"]' in finding.source


ON_GPU = [
    T.tanh,
    lambda a: a.T,
    lambda a: a[::-1],
    lambda a: T.dot(a, weights(16, 16)),
    lambda a: a - a.mean(0),
    lambda a: T.set_subtensor(a[1:3], a[0]),
    lambda a: T.concatenate([a[:8], a[8:] * 2]),
    T.nnet.softmax,
    lambda a: a.reshape((a.shape[1], -1)),
    lambda a: a / a.shape[0].astype("float32"),
    lambda a: a[rows],
    lambda a: theano.scan(lambda row, s: T.tanh(s + row), sequences=[a], outputs_info=[a[0]])[0],
]
PLANTED = [
    T.sort,
    flip,
    lambda a: a * det(a),
    lambda a: a * RandomStreams(0).uniform(a.shape, dtype="float32"),
    lambda a: theano.scan(lambda row, s: T.sort(s + row), sequences=[a], outputs_info=[a[0]])[0],
]


@pytest.mark.theano10
@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_are_caught_exactly_when_an_op_is_planted(seed):
    choose = random.Random(seed)
    steps = [(choose.choice(ON_GPU), choose.random()) for _ in range(choose.randint(1, 7))]
    position = choose.randint(0, len(steps))

    def graph(chain):
        def build(h):
            earlier = [h]
            for step, skip in chain:
                earlier.append(step(earlier[-1]) + (earlier[int(skip * 2 * len(earlier))] if skip < 0.5 else 0))
            return earlier[-1]

        return build

    assert alarms(graph(steps)) == []
    found = alarms(graph(steps[:position] + [(choose.choice(PLANTED), 1)] + steps[position:]))
    assert [each.severity for each in found] == ["error"]
