"""Seeded, random graphs that `move=True` rewrites. Run as a script, it compares them on a device and on the host.

usage: movable.py FIRST_SEED END_SEED [KIND...]
"""

import sys

import numpy as np

if __name__ == "__main__":
    import gpuguard

import theano
import theano.tensor as T

FLOATS = ["float32", "float32", "float64"]
INTEGERS = ["int8", "uint8", "int16", "int32", "int64"]


class Case:
    def __init__(self, seed, shared):
        self.random, self.shared, self.floats = np.random.RandomState(seed), shared, []

    def choose(self, options):
        return options[self.random.randint(len(options))]

    def shape(self, least_axes=1, most_axes=4, shortest=1):
        return tuple(self.random.randint(shortest, 6, self.random.randint(least_axes, most_axes + 1)))

    def variable(self, value):
        """An axis of length 1 is declared as such, or is broadcast only when the function runs."""
        variable = self.shared(value)
        self.floats += [variable] * variable.dtype.startswith("float")
        ones = [axis for axis, length in enumerate(value.shape) if length == 1 and self.random.rand() < 0.5]
        return T.addbroadcast(variable, *ones) if ones else variable

    def array(self, shape, dtypes=FLOATS):
        """Small whole numbers, so there are ties and zeros, and sums are exact in any order."""
        return self.variable(np.asarray(self.random.randint(-3, 4, shape)).astype(self.choose(dtypes)))

    def axes(self, ndim):
        return [int(axis) for axis in self.random.permutation(ndim)[: self.random.randint(1, ndim + 1)]]

    def broadcasting_to(self, shape):
        return tuple(1 if self.random.rand() < 0.2 else each for each in shape[self.choose([0, 0, 1, len(shape)]) :])

    def indices(self, shape):
        """For Theano and for NumPy: arrays with repeated and negative items, ranges, scalars, slices and new axes."""
        picks, pairs = self.shape(1, 2, self.choose([0] + [1] * 9)), []
        for axis in range(self.random.randint(1, len(shape) + 1)):
            length, kind = shape[axis], self.choose(["array", "array", "array", "range", "slice", "slice"])
            if self.random.rand() < 0.1:
                pairs.append((None, None))
            if kind == "slice":
                pairs.append(
                    (self.choose([slice(None), slice(None), slice(length // 2, None), slice(-1, -9, -2)]),) * 2
                )
            elif kind == "range" and picks[-1] <= length:
                pairs.append((T.arange(self.shared(np.array(picks[-1]))), np.arange(picks[-1])))
            else:
                value = self.random.randint(-length, length, self.broadcasting_to(picks))
                value = np.asarray(value, self.choose(["int8", "int32", "int64"]))
                pairs.append((self.variable(value), value))
        if not any(np.ndim(value) for _, value in pairs):
            return self.indices(shape)
        return tuple(zip(*pairs))


def picking(case):
    shape = case.shape()
    return T.subtensor.advanced_subtensor(case.array(shape), *case.indices(shape)[0])


def scattering(case):
    shape, dtypes = case.shape(), case.choose([FLOATS, FLOATS, INTEGERS])
    x, (indices, values) = case.array(shape, dtypes), case.indices(shape)
    picked, is_whole = np.empty(shape)[values].shape, case.choose([True, False])
    y = case.array(picked if is_whole else case.broadcasting_to(picked), [x.dtype])
    op = T.subtensor.AdvancedIncSubtensor(set_instead_of_inc=case.choose([True, False]))
    # Theano's gradient fails for many a `y` that is broadcast.
    return op(x, y, *map(T.subtensor.as_index_variable, indices)), [x, y] * (is_whole and min(picked) > 1)


def rows(case):
    """Of a vector, or of three axes or more."""
    shape = case.choose([case.shape(1, 1, 2), case.shape(3, 4, 2)])
    x, index = case.array(shape), case.variable(case.random.randint(-shape[0], shape[0], 20)) + 0
    return case.choose(
        [lambda part: part, lambda part: T.set_subtensor(part, case.array((20,) + shape[1:], [x.dtype]))]
    )(x[index])


def masking(case):
    shape = case.shape(shortest=2)
    x, change = case.array(shape, FLOATS + ["int32"]), case.choose([T.set_subtensor, T.inc_subtensor])
    first, end = sorted(case.random.choice(len(shape) + 1, 2, replace=False))
    mask = case.array(shape[first:end], ["int8"]) > 0
    before = (slice(None),) * first
    part = case.choose(
        [
            T.subtensor.advanced_boolean_subtensor(x, *before, mask),
            T.subtensor.advanced_subtensor(x, *before, *mask[:-1].nonzero()),
        ]
    )
    y = case.array(case.broadcasting_to(shape[end:]), [x.dtype])
    return change(part, y), [x] * (change is T.inc_subtensor and y.ndim == 0)


def truth(case):
    x = case.array(case.shape(1, 5, 0), FLOATS + INTEGERS + ["bool"])
    return case.choose([T.all, T.any])(x, case.axes(x.ndim))


def products(case):
    x = case.array(case.shape(1, 3, 2))
    return x.prod(case.axes(x.ndim))


def alternating(case):
    x = case.array(case.shape(4, 5, 2))
    return case.choose([T.sum, T.max, T.min])(x, case.choose([[0, 2], [0, 2, 4]][: x.ndim - 3]))


def argmax(case):
    value = case.random.randint(-3, 4, case.shape()).astype(case.choose(FLOATS + ["int8", "int64", "uint64", "bool"]))
    if value.dtype.kind == "f":
        value[case.random.rand(*value.shape) < 0.2] = case.choose([np.nan, np.inf, -np.inf])
    elif value.itemsize == 8:
        value += value.dtype.type(case.choose([0, 2**62]))  # beyond what float64 holds
    return T.argmax(case.variable(value), case.axes(value.ndim))


def softmax(case):
    x = case.array(case.shape(2, 2, 2))
    return case.choose([T.nnet.softmax, T.nnet.logsoftmax])(x) * x


def entropy(case):
    rows, classes = case.shape(2, 2, 2)
    labels = case.variable(case.random.randint(-classes, classes, rows))
    return T.nnet.categorical_crossentropy(abs(case.array((rows, classes)) + 0.5), labels)


def mixed(case):
    inner, dtypes = case.random.randint(2, 6), [["float32"], ["float64", "int32", "int8"]]
    left, right = case.choose([dtypes, dtypes[::-1]])
    if case.random.rand() < 0.2:
        return T.batched_dot(case.array((2, 3, inner), left), case.array((2, inner, 4), right))
    return T.dot(case.array(case.shape(0, 1, 2) + (inner,), left), case.array((inner,) + case.shape(0, 1, 2), right))


def differences(case):
    x = case.array(case.shape(2, 3, 3), FLOATS + ["int8", "bool"])
    return T.extra_ops.diff(x, case.random.randint(1, 3), case.random.randint(-x.ndim, x.ndim)), []


def diagonals(case):
    x = case.array(case.shape(2, 2), FLOATS + ["int32"])
    return T.extra_ops.fill_diagonal(x, case.array((), [x.dtype]))


INDEXING = [picking, scattering, rows, masking, entropy]
OTHERS = [truth, products, alternating, argmax, softmax, mixed, differences, diagonals]
KINDS = {each.__name__: each for each in INDEXING + OTHERS}


def outputs(kind, seed, shared=theano.shared):
    """The value and its gradients. A kind names the operands that have one, if Theano lacks any."""
    case = Case(seed, shared)
    result = KINDS[kind](case)
    value, operands = result if isinstance(result, tuple) else (result, case.floats)
    if value.dtype not in T.float_dtypes:
        return [value]
    operands = [each for each in operands if each.dtype in T.float_dtypes]
    gradients = T.grad(T.sqr(value).sum(), operands, disconnected_inputs="ignore")
    return [value] + [gradient.astype(each.dtype) for gradient, each in zip(gradients, operands)]


def assert_equal(got, wanted, label):
    assert len(got) == len(wanted)
    for one, other in zip(map(np.asarray, got), wanted):
        assert (one.dtype, one.shape) == (other.dtype, other.shape), label
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-5, err_msg=label)


if __name__ == "__main__":
    compared = 0
    for kind in sys.argv[3:] or KINDS:
        for seed in range(int(sys.argv[1]), int(sys.argv[2])):
            print(kind, seed, file=sys.stderr)
            with gpuguard.guard(level="off"):
                wanted = theano.function([], outputs(kind, seed, T._shared), theano.Mode("py", None))()
            with gpuguard.guard(level="strict", move=True):
                assert_equal(theano.function([], outputs(kind, seed))(), wanted, f"{kind} {seed}")
            compared += 1
    print("compared", compared)
