"""Each piece of advice, applied. Placement is Theano's own, predicted."""

import numpy as np
import pytest
import theano
import theano.tensor as T
from models import between, hidden
from placing import alarms, flip, images, load, mask, ramp, rows, softmax, y
from recorded import judge
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor.nlinalg import det
from theano.tensor.shared_randomstreams import RandomStreams
from theano.tensor.signal.pool import pool_2d

import gpuguard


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
    "all": (lambda h: T.all(h < 9), "T.neq(x, 0).min()", lambda h: T.neq(h < 9, 0).min()),
    "any": (lambda h: T.any(h < 9), "T.neq(x, 0).max()", lambda h: T.neq(h < 9, 0).max()),
    "shuffle": (lambda h: h[RandomStreams(1).permutation(n=h.shape[0])], "pass the result in", lambda h: h[rows]),
    "one-hot": (lambda h: h * T.extra_ops.to_one_hot(y, 16), "T.eye(n)[y]", lambda h: h * T.eye(16)[y]),
    "cumsum": (lambda h: T.cumsum(h * mask, 1), "astype", lambda h: T.cumsum((h * mask).astype("float32"), 1)),
    "loader": (lambda h: T.dot(load(h.shape[0]).astype("float32"), h), "`theano.tensor` ops", lambda h: T.dot(h, h)),
    "table": (
        lambda h: T.exp(ramp(h)[:, None] - ramp(h)),
        "on the GPU",
        lambda h: h * T.exp(ramp(h)[:, None] - ramp(h)),
    ),
    "entropy": (lambda h: entropy(h, y), "one-hot targets", lambda h: entropy(h, T.eye(16)[y])),
    "python": (lambda h: flip(h) * h, "`theano.tensor` ops", lambda h: h[::-1] * h),
    "repeat": (lambda h: T.repeat(h, y, axis=0), "x[rows]", lambda h: h[rows]),
    "softmax": (lambda h: (T.nnet.softmax(h) * h).sum(), "write the softmax out", lambda h: (softmax(h) * h).sum()),
    "pick": (
        lambda h: (h[T.arange(h.shape[0]), y] + h.sum(1)).sum(),
        "p.flatten()",
        lambda h: (h.flatten()[T.arange(h.shape[0]) * h.shape[1] + T.arange(h.shape[1])[y]] + h.sum(1)).sum(),
    ),
    "mixed": (lambda h: T.dot(h * mask, h), 'mask.astype("float32")', lambda h: T.dot(h * mask.astype("float32"), h)),
    "integers": (
        lambda h: h * T.dot(mask, mask),
        "cast both",
        lambda h: h * T.dot(mask.astype("float32"), mask.astype("float32")),
    ),
    "complex": (lambda h: abs(T.complex(h, h) ** 2), "two real arrays", lambda h: h * h + h * h),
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


@pytest.mark.theano10
def test_the_helps_own_expressions_give_the_same_values():
    p = x = theano.shared(np.float32([[0.5, -2, 0], [3, 0, -1]]))
    names = {"T": T, "p": p, "x": x, "n": 2, "y": y}
    helps = [alarms(CURES[name][0], gradient=name == "pick")[0].help for name in ("all", "any", "pick")]
    with gpuguard.guard(level="off"):
        f = theano.function([y], [eval(each.split("`")[1], names) for each in helps], mode="FAST_COMPILE")
    assert [each.tolist() for each in f([-2, 0])] == [False, True, [-2, 3]]
    with pytest.raises(IndexError):
        f([3, 0])


# The faulty op, words of its help, and what NumPy does to the result in its place.
AFTER_THE_CALL = {
    "sort": (lambda h: T.sort(h), "to the result after it", np.sort),
    "argsort": (lambda h: T.argsort(h), "to the result after it", np.argsort),
    "inverse": (lambda h: T.nlinalg.matrix_inverse(h), "to the result after it", np.linalg.inv),
    "unknown": (lambda h: det(h), "to the result after it", np.linalg.det),
    "argmax": (lambda h: T.argmax(h, 1), "np.argmax", lambda scores: np.argmax(scores, 1)),
}


@pytest.mark.theano10
@pytest.mark.parametrize("name", sorted(AFTER_THE_CALL))
def test_numpy_after_the_call_cures_and_gives_the_same_values(name):
    faulty, words, with_numpy = AFTER_THE_CALL[name]
    (finding,) = alarms(faulty)
    assert words in finding.help and finding.file == __file__
    x, h = hidden()
    with eval(str(finding).partition("to accept it: ")[2]), gpuguard.guard(predict=True, level="strict"):
        accepted = theano.function([x], faulty(h))
    with gpuguard.guard(predict=True, level="strict"):
        cured = theano.function([x], h)
    data = np.random.RandomState(0).randn(16, 16).astype("float32")
    np.testing.assert_allclose(with_numpy(cured(data)), accepted(data), rtol=1e-4)


@pytest.mark.parametrize("faulty, gradient", [(CURES["softmax"][0], True), (AFTER_THE_CALL["argmax"][0], False)])
def test_cudnn_cures(faulty, gradient):
    assert "cudnn=True" in alarms(faulty, gradient=gradient)[0].help
    assert alarms(faulty, cudnn=True, gradient=gradient) == []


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


def test_a_round_trip_is_a_note_that_inlining_cures():
    v = T.fmatrix()
    (note,) = gpuguard.predict(**between(theano.OpFromGraph([v], [T.exp(v)]))).findings
    assert (note.rule, note.severity) == ("host-copy", "note") and "inline=True" in note.help
    assert gpuguard.predict(**between(theano.OpFromGraph([v], [T.exp(v)], inline=True))).findings == []


@pytest.mark.theano10
def test_the_new_backend_cures_pooling_that_the_old_one_leaves():
    ends = [[[number, "TensorType", "float32", [False] * 4, origin]] for number, origin in enumerate(["input", "node"])]
    (finding,) = judge([{"op": "Pool", "text": "Pool", "in": ends[0], "out": ends[1]}], "old").findings
    assert "use the new backend" in finding.help

    def overlapping(h):
        return pool_2d(images * h[0, 0], (3, 3), ignore_border=False, stride=(2, 2), mode="average_exc_pad").sum()

    assert alarms(overlapping, gradient=True) == []


def test_a_node_that_the_gpu_pass_builds_keeps_its_line():
    assert "categorical_crossentropy(T.clip" in alarms(lambda h: entropy(h, y), gradient=True)[0].source
