"""What is an error, a warning or silent, and that each cure cures. Placement is Theano's own, predicted."""

import random

import numpy as np
import pytest
import theano
import theano.tensor as T
from models import between, hidden, weights
from theano.compile.ops import as_op
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor.nlinalg import det
from theano.tensor.nnet import conv as legacy
from theano.tensor.shared_randomstreams import RandomStreams
from theano.tensor.signal.pool import pool_2d

import gpuguard
from gpuguard.graph.causes import Target
from gpuguard.graph.judge import Judgement
from gpuguard.graph.walk import Node, Variable

y, rows, mask, images = T.ivector("y"), T.ivector("rows"), T.imatrix("mask"), T.ftensor4("images")
flip = as_op([T.fmatrix], [T.fmatrix])(np.flipud)
load = as_op([T.lscalar], [T.bmatrix])(np.eye)


def alarms(build, gradient=False, **options):
    """The findings on `build(h)` and, if asked, its gradient. `h` is on the GPU."""
    x, h = hidden()
    output = build(h)
    outputs = [output, T.grad(output, x)] if gradient else [output]
    report = gpuguard.predict([x, y, rows, mask, images], outputs, on_unused_input="ignore", **options)
    assert report.checked, str(report)
    return [finding for finding in report.findings if finding.severity != "note"]


def softmax(x):
    e = T.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def ramp(h):
    return T.arange(h.shape[0], dtype="float32")


def entropy(h, targets):
    return T.nnet.categorical_crossentropy(T.clip(softmax(h), 1e-7, 1), targets).mean()


# The faulty program, words of its help, and the program after following them.
CURES = {
    "random": (
        lambda h: h * RandomStreams(1).binomial(h.shape, dtype="float32"),
        "MRG_RandomStreams",
        lambda h: h * MRG_RandomStreams(1).binomial(h.shape, dtype="float32"),
    ),
    "largest": (lambda h: T.sort(h)[:, -1], "x.max(axis)", lambda h: h.max(1)),
    "sort": (lambda h: T.sort(h), "to the result after it", lambda h: h),
    "argsort": (lambda h: T.argsort(h), "to the result after it", lambda h: h),
    "all": (lambda h: T.all(h < 9), "condition.min()", lambda h: (h < 9).min()),
    "any": (lambda h: T.any(h < 9), "condition.max()", lambda h: (h < 9).max()),
    "shuffle": (lambda h: h[RandomStreams(1).permutation(n=h.shape[0])], "pass the result in", lambda h: h[rows]),
    "one-hot": (lambda h: h * T.extra_ops.to_one_hot(y, 16), "T.eye(n)[y]", lambda h: h * T.eye(16)[y]),
    "cumsum": (lambda h: T.cumsum(h * mask, 1), "astype", lambda h: T.cumsum((h * mask).astype("float32"), 1)),
    "inverse": (lambda h: T.nlinalg.matrix_inverse(h), "to the result after it", lambda h: h),
    "loader": (lambda h: T.dot(load(h.shape[0]).astype("float32"), h), "`theano.tensor` ops", lambda h: T.dot(h, h)),
    "table": (
        lambda h: T.exp(ramp(h)[:, None] - ramp(h)),
        "on the GPU",
        lambda h: h * T.exp(ramp(h)[:, None] - ramp(h)),
    ),
    "entropy": (lambda h: entropy(h, y), "one-hot targets", lambda h: entropy(h, T.eye(16)[y])),
    "python": (lambda h: flip(h) * h, "`theano.tensor` ops", lambda h: h[::-1] * h),
    "unknown": (lambda h: det(h), "to the result after it", lambda h: h),
    "repeat": (lambda h: T.repeat(h, y, axis=0), "x[rows]", lambda h: h[rows]),
    "softmax": (lambda h: (T.nnet.softmax(h) * h).sum(), "write the softmax out", lambda h: (softmax(h) * h).sum()),
    "argmax": (lambda h: T.argmax(h, 1), "np.argmax", lambda h: h),
    "pick": (
        lambda h: (h[T.arange(h.shape[0]), y] + h.sum(1)).sum(),
        "p.flatten()",
        lambda h: (h.flatten()[T.arange(h.shape[0]) * h.shape[1] + y] + h.sum(1)).sum(),
    ),
    "mixed": (lambda h: T.dot(h * mask, h), 'mask.astype("float32")', lambda h: T.dot(h * mask.astype("float32"), h)),
    "integers": (
        lambda h: h * T.dot(mask, mask),
        "cast both",
        lambda h: h * T.dot(mask.astype("float32"), mask.astype("float32")),
    ),
    "complex": (lambda h: abs(T.complex(h, h) ** 2), "two real arrays", lambda h: h * h + h * h),
    "legacy": (
        lambda h: legacy.conv2d(images * h[0, 0], weights(2, 1, 3, 3)),
        "theano.tensor.nnet.conv2d",
        lambda h: T.nnet.conv2d(images * h[0, 0], weights(2, 1, 3, 3)),
    ),
}


@pytest.mark.theano10
@pytest.mark.parametrize("name", sorted(CURES))
def test_the_help_cures_and_the_accept_line_accepts(name):
    faulty, words, cured = CURES[name]
    gradient = name in ("softmax", "pick", "entropy")
    (finding,) = alarms(faulty, gradient=gradient)
    assert words in finding.help and finding.file == __file__
    assert alarms(cured, gradient=gradient) == []
    with eval(str(finding).partition("to accept it: ")[2]):
        assert alarms(faulty, gradient=gradient) == []


@pytest.mark.parametrize("name", ["softmax", "argmax"])
def test_cudnn_cures(name):
    assert "cudnn=True" in alarms(CURES[name][0], gradient=name == "softmax")[0].help
    assert alarms(CURES[name][0], cudnn=True, gradient=name == "softmax") == []


@pytest.mark.parametrize(
    "mode, rule, words, cured",
    [
        ("FAST_COMPILE", "python-linker", 'linker="cvm"', theano.Mode(linker="cvm", optimizer="fast_compile")),
        (
            theano.Mode(linker="py"),
            "python-linker",
            'linker="cvm"',
            theano.Mode(linker="cvm", optimizer="fast_compile"),
        ),
        (theano.Mode(optimizer=None), "cpu-function", "fast_compile", theano.Mode(optimizer="fast_compile")),
        (theano.Mode().excluding("gpuarray"), "cpu-function", "fast_run", theano.Mode(optimizer="fast_run")),
    ],
)
def test_modes(mode, rule, words, cured):
    (finding,) = alarms(T.exp, mode=mode)
    assert finding.rule == rule and words in finding.help
    assert alarms(T.exp, mode=cured) == []
    with gpuguard.guard(allow=finding.accept):
        assert alarms(T.exp, mode=mode) == []


def test_a_python_linker_that_can_run_the_graph_is_no_alarm():
    a = T.fmatrix()
    assert gpuguard.predict([a], T.dot(a, a), mode="FAST_COMPILE").findings == []


def test_a_round_trip_is_a_note_that_inlining_cures():
    v = T.fmatrix()
    (note,) = gpuguard.predict(**between(theano.OpFromGraph([v], [T.exp(v)]))).findings
    assert (note.rule, note.severity) == ("host-copy", "note") and "inline=True" in note.help
    assert gpuguard.predict(**between(theano.OpFromGraph([v], [T.exp(v)], inline=True))).findings == []


@pytest.mark.theano10
def test_the_new_backend_cures_pooling_that_the_old_one_leaves():
    ends = [[Variable("TensorType", "float32", [False] * 4, origin)] for origin in ("input", "node")]
    (finding,) = Judgement([Node("Pool", *ends)], Target("old", "", False, False, False, False)).report.findings
    assert "use the new backend" in finding.help

    def overlapping(h):
        return pool_2d(images * h[0, 0], (3, 3), ignore_border=False, stride=(2, 2), mode="average_exc_pad").sum()

    assert alarms(overlapping, gradient=True) == []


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
}


@pytest.mark.theano10
@pytest.mark.parametrize("name", sorted(SILENT))
def test_silent(name):
    assert alarms(SILENT[name]) == []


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
    assert (finding.op, finding.accept) == ("SortOp", ["SortOp", "Det"])
    assert f"test_judging.py:{finding.line + 1}" in finding.why
    with gpuguard.guard(allow="SortOp"):
        assert [each.op for each in alarms(both)] == ["Det"]
    with gpuguard.guard(allow=[f"tests/test_judging.py:{finding.line}", "Det"]):
        assert alarms(both) == []
    with gpuguard.guard(allow=[f"judging.py:{finding.line}", "Det"]):
        assert [each.op for each in alarms(both)] == ["SortOp"]


def test_an_op_with_a_reason_of_its_own_does_not_merely_follow():
    with gpuguard.guard(allow="SortOp"):
        assert alarms(lambda h: T.exp(T.sort(h))) == []
        assert [each.op for each in alarms(lambda h: T.dot(T.sort(h), T.sort(h * mask)))] == ["Dot"]


def test_a_node_that_the_gpu_pass_builds_keeps_its_line():
    assert "categorical_crossentropy(T.clip" in alarms(lambda h: entropy(h, y), gradient=True)[0].source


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
