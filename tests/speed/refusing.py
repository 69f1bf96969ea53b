"""Inputs at the edge of what the CPU takes. Run as a script, it compares the moved graphs on a device with the CPU."""

import sys
import warnings

import numpy as np

if __name__ == "__main__":
    import gpuguard

import theano
import theano.tensor as T
from theano.tensor.shared_randomstreams import RandomStreams

NAN, INF, MOST = np.nan, np.inf, 2**63 - 1
ONES, YES, NO = np.ones((3, 2)), True, False
s, t, u, v, m = T.fscalar(), T.fscalar(), T.fvector(), T.fvector(), T.fmatrix()
i, j, k, mask, grid = T.lscalar(), T.lscalar(), T.lvector(), T.vector(dtype="bool"), T.matrix(dtype="bool")


def draw(law, *args, **kwargs):
    return getattr(RandomStreams(0), law)(*args, **kwargs)


def each(*values):
    return [[value] for value in values]


# The inputs, the output, and the arguments of several calls. The CPU takes some and refuses others.
DRAWS = {
    "scalar chance": ([s], draw("binomial", (3,), p=s), each(0, 1, 0.5, -0.1, 1.1, NAN)),
    "chances": ([u], draw("binomial", p=u), each([0, 1], [0.5, -0.1], [2, 0], [0, NAN])),
    "scalar deviation": ([s], draw("normal", (3,), std=s), each(0, 1, INF, -1, -0.0)),
    "deviations": ([u], draw("normal", u.shape, u, u), each([0, 1], [1, -1], [INF, 1])),
    "scalar range": ([s, t], draw("uniform", (3,), s, t), [(0, 1), (1, 0), (0, INF), (NAN, 1), (-3e38, 3e38)]),
    "ranges": ([u, v], draw("uniform", (2,), u, v), [([0], [1, 2]), ([0, 0], [1, INF]), ([0] * 3, [1])]),
    "integers": (
        [i, j],
        draw("random_integers", (abs(i) % 3,), i, j),
        [(1, 1), (-MOST, MOST - 1), (2, 1), (0, -1), (1, MOST)],
    ),
    "cut floats": ([s, t], draw("random_integers", (3,), s, t), [(0, 0.5), (0, -0.5), (-1, -0.5), (NAN, 1), (0, 1e30)]),
    "bounds": ([k], draw("random_integers", k.shape, 0, k), each([0, 5], [3, -1])),
    "size": ([k], draw("uniform", k, ndim=2), each([2, 3], [-1, 3], [-1, -1], [2, 3, 4], [2])),
    "pvals": (
        [m],
        draw("multinomial", pvals=m),
        each([[0.2, 0.3]], [[0.5, 0.500005]], [[1.00003, 0]], [[0.5, 0.6]], [[-0.1, 1]], [[NAN, 0]]),
    ),
    "means": ([u], draw("poisson", (2,), u), each([0, 50], [1, -1], [NAN, 1], [1, INF])),
    "trials": ([k], draw("binomial", (2,), k), each([0, 500], [1, -1])),
    "items": ([i], draw("choice", (3,), i), each(1, 5, 0, -1)),
    "weights": ([u], draw("choice", (3,), 2, p=u), each([0, 1], [0.5, 0.6], [-1, 2], [1], [NAN, 1])),
    "no pvals": ([m], draw("multinomial", pvals=m), each(ONES / 2, ONES[:0])),
}
OTHERS = {
    "mask": (
        [m, mask],
        T.set_subtensor(m[mask], 7),
        [(ONES, [YES, NO, NO]), (ONES, [YES]), (ONES[:1], [YES] * 3), (ONES, [NO] * 4)],
    ),
    "later mask": ([m, mask], T.inc_subtensor(m[:, mask], 7), [(ONES, [NO, YES]), (ONES, [YES])]),
    "grid": ([m, grid], T.inc_subtensor(m[grid], 7), [(ONES, each > 0) for each in (ONES, ONES[:1], ONES[:, :1])]),
    "nonzero": (
        [m, v],
        T.set_subtensor(m[:, v.nonzero()[0]], 7),
        [(x, each) for x in (ONES, ONES[:, :1]) for each in ([1], [0, 1], [1, 0, 0], [0, 0, 1])],
    ),
    "rows permuted": (
        [m, k],
        T.permute_row_elements(m, k) + 10 * T.permute_row_elements(m, k, True),
        [(np.arange(6).reshape(2, 3), each) for each in ([1, 2, 0], [-1, 0, 1], [0, 1], [0, 1, 3])],
    ),
    "labels": (
        [m, k],
        T.nnet.crossentropy_categorical_1hot(m, k),
        [(ONES / 2, each) for each in ([0, 1, 0], [0], [0, 1, 0, 9], [0, 1, 2])],
    ),
}


def outcome(function, arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return np.asarray(function(*arguments)[0])
        except (ArithmeticError, AssertionError, IndexError, ValueError) as error:
            return type(error)


def compare(name, plainly, moving):
    """Both take what `theano.function` does."""
    inputs, output, calls = dict(DRAWS, **OTHERS)[name]
    functions = [compile(inputs, [output], allow_input_downcast=True) for compile in (plainly, moving)]
    pairs = [[outcome(function, arguments) for function in functions] for arguments in calls]
    assert {isinstance(wanted, type) for wanted, _ in pairs} == {True, False}, name
    for arguments, (wanted, got) in zip(calls, pairs):
        if isinstance(wanted, type):
            is_numpys = name in DRAWS and name not in ("size", "no pvals", "items", "weights")
            assert got is wanted if is_numpys else isinstance(got, type), (name, arguments, wanted, got)
        else:
            assert getattr(got, "shape", None) == wanted.shape, (name, arguments, got)
            assert name in DRAWS or np.allclose(got, wanted), (name, arguments, got)


if __name__ == "__main__":

    def on_host(*args, **kwargs):
        with gpuguard.guard(level="off"):
            return theano.function(*args, mode=theano.Mode("py", None), **kwargs)

    def on_device(*args, **kwargs):
        with gpuguard.guard(level="strict", move=True):
            return theano.function(*args, **kwargs).copy()

    has_maximum = "cuda" in theano.config.device
    left_out = [] if has_maximum else ["pvals", "no pvals", "weights"]
    names = sys.argv[1:] or [name for name in list(DRAWS) + list(OTHERS) if name not in left_out]
    for name in names:
        compare(name, on_host, on_device)
    print("compared", len(names))
