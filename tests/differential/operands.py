"""The operands of a case: their symbolic types, and their values."""

import numpy as np
import theano
import theano.tensor as T
from theano.gpuarray import GpuArrayType, get_context

FLOATS = ("float32", "float16", "float64")
INTEGERS = ("int64", "uint8", "int8", "int32", "uint64", "int16", "uint16", "uint32")
SHORT = (3, 2, 1, 0, 5, 4)
LONG = SHORT + (33, 257, 1100)  # past a warp, and past a block of threads
VIEWS = ("whole", "transposed", "sliced", "reversed", "broadcast")


class Example:
    """What the operands of one example share."""

    def __init__(self, seed, dtype, lengths, kind, choose):
        self.random = np.random.RandomState(seed)
        self.dtype, self.lengths, self.kind, self.choose = dtype, lengths, kind, choose


class Array:
    """An array on the GPU. `axes` names each length, as in `einsum`. A digit is a fixed length, and 1 broadcasts."""

    is_on_gpu = True

    def __init__(self, axes, dtype=None, low=-2, high=2):
        self.axes, self.own_dtype, self.low, self.high = axes, dtype, low, high

    def dtype(self, of_case):
        return self.own_dtype or of_case

    def variable(self, dtype, on_gpu):
        kind = GpuArrayType if on_gpu and self.is_on_gpu else T.TensorType
        return kind(self.dtype(dtype), [axis == "1" for axis in self.axes])()

    def shape(self, example):
        return [int(axis) if axis.isdigit() else example.lengths[axis] for axis in self.axes]

    def values(self, example, shape):
        random, dtype = example.random, np.dtype(self.dtype(example.dtype))
        if dtype.kind == "b":
            return np.asarray(random.rand(*shape) < 0.6)
        if dtype.kind == "f":
            values = np.array(random.uniform(self.low, self.high, shape))
            values = np.array(values.round() if example.kind == "ties" else values, dtype)
            specials = [np.nan, np.inf, -np.inf]
        else:
            values = random.randint(0 if dtype.kind == "u" else 3 * self.low, 3 * self.high + 1, shape).astype(dtype)
            limits = np.iinfo(dtype)
            specials = [limits.min, limits.min + 1, limits.max, limits.max - 1]
        if example.kind == "extreme":
            for special in specials:
                values[np.asarray(random.rand(*shape) < random.choice([0, 0, 0.01, 0.3, 1]))] = special
        return values


class Weights(Array):
    """Always ordinary numbers."""

    def values(self, example, shape):
        return np.array(example.random.uniform(self.low, self.high, shape), self.dtype(example.dtype))


class Distinct(Array):
    """No two items tie, since the gradient of a maximum may go to any of those that do."""

    def values(self, example, shape):
        if example.kind == "extreme":
            return super().values(example, shape)
        size = int(np.prod(shape))
        return ((example.random.permutation(size) - size // 2) / 64).reshape(shape).astype(self.dtype(example.dtype))


class Probabilities(Array):
    """Each row is multiples of 1/1024 that add up to 1, so that no sum is rounded."""

    def values(self, example, shape):
        rows, outcomes = shape
        counts = example.random.multinomial(1024 - outcomes, [1 / outcomes] * outcomes, rows) if outcomes else 0
        return ((np.ones(shape) + counts) / 1024).astype(self.dtype(example.dtype))


class Index(Array):
    """Positions along the axis `within`. They repeat and count from either end, and an extreme one is out of bounds."""

    is_on_gpu = False

    def __init__(self, axes, within, dtype="int64", may_be_negative=True):
        super().__init__(axes, dtype)
        self.within, self.may_be_negative = within, may_be_negative and not dtype.startswith("u")

    def values(self, example, shape):
        length, limits = example.lengths[self.within], np.iinfo(self.own_dtype)
        reach = max(1, min(length, limits.max))
        values = example.random.randint(-reach * self.may_be_negative, reach, shape)
        if example.kind == "extreme" and values.size and example.random.rand() < 0.5:
            wrong = [length, -length - 1, -1, 2**32 + 1, -(2**32), 2**63 - 1, -(2**63)]
            values.flat[-1] = example.random.choice([each for each in wrong if limits.min <= each <= limits.max] or [0])
        return values.astype(self.own_dtype)


class Mask(Array):
    is_on_gpu = False

    def __init__(self, axes):
        super().__init__(axes, "bool")


class Number(Array):
    """A scalar on the host, or a vector of them, each one of the choices."""

    is_on_gpu = False

    def __init__(self, choices, dtype="int64", axes=""):
        super().__init__(axes, dtype)
        self.choices = list(choices)

    def values(self, example, shape):
        count = int(np.prod(shape))
        chosen = [example.choose(self.choices) for _ in range(count)]
        return np.array(chosen, self.dtype(example.dtype)).reshape(shape)


def as_view(values, view):
    """Return the values, which a broadcast view changes, and a GPU array that holds them in that layout."""
    upload = theano.gpuarray.pygpu.array
    context = get_context(None)
    if view == "whole" or not values.ndim or not values.size:
        return values, upload(values, context=context)
    if view == "transposed":
        return values, upload(values.T.copy(), context=context).T
    if view == "reversed":
        backwards = (slice(None, None, -1),) * values.ndim
        return values, upload(values[backwards].copy(), context=context)[backwards]
    if view == "sliced":
        inside = (slice(1, -1),) * (values.ndim - 1) + (slice(1, -1, 2),)
        around = np.full([length + 2 for length in values.shape[:-1]] + [2 * values.shape[-1] + 1], 77, values.dtype)
        around[inside] = values
        return values, upload(around, context=context)[inside]
    array = upload(values, context=context)
    array.strides = (0,) + array.strides[1:]
    return np.repeat(values[:1], len(values), 0), array
