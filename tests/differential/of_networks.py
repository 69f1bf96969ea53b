"""Softmax, cross-entropy, pooling and batch normalisation."""

import theano.tensor as T
from cases import PAST_2_TO_THE_31, PAST_4_GIB, Case, Large, widened
from operands import FLOATS, LONG, Array, Distinct, Index, Number, Weights
from theano.gpuarray import dnn
from theano.tensor.nnet import bn, neighbours
from theano.tensor.signal import pool

CLASSES = {"n": (3, 1, 2, 33, 257, 1100, 9000)}
SCORES, LABELS = Array("bn", None, -9, 9), Index("b", "n", may_be_negative=False)
FUSED = "CrossentropySoftmaxArgmax1HotWithBias CrossentropySoftmax1HotWithBiasDx"
IMAGES = {"b": (2, 1, 0), "c": (2, 1, 0), "d": (4, 2, 1), "h": (5, 3, 1, 8), "w": (4, 2, 1, 9)}
MANY_ROWS = [Large(70000 * 3, n=3), Large(PAST_2_TO_THE_31, n=1 << 14)]
MANY_IMAGES = [Large(70000 * 32, c=2, h=4, w=4), Large(PAST_2_TO_THE_31, c=4, h=64, w=64)]
MODES = ("max", "sum", "average_inc_pad", "average_exc_pad")
CHANNELS = {"b": (3, 2, 0, 33), "c": (2, 1, 5), "h": (3, 1), "w": (2, 1)}
# With a longer step, the CPU reads outside an image that is smaller than a patch.
PATCHES = [
    ("valid", [1, 2], [1, 2]),
    ("ignore_borders", [2, 1], [1]),
    ("half", [3, 1], [1, 2]),
    ("full", [2, 3], [1, 2]),
]
PATCHES += [("wrap_centered", [3, 1], [1, 2])]
SPREAD = Distinct("bchw")
EPSILON = 0.25  # exact in each dtype, and so large that equal rows do not magnify the rounding


def pooling(mode, axes, ignore_border, **options):
    def formula(x, window, stride, pad, mode=mode):
        pad = T.minimum(pad, window - 1) if ignore_border else (0,) * len(axes)
        return pool.Pool(ignore_border, mode, len(axes))(x, window, stride, pad)

    def by_sums(x, *numbers):
        """The CPU has no gradient for a mean that leaves the padding out."""
        return formula(x, *numbers, mode="sum") / formula(T.ones_like(x), *numbers, mode="sum")

    count = str(len(axes))
    numbers = [Number(each, axes=count) for each in ([2, 1, 3, 4], [2, 1, 3], [0, 1, 2])]
    ops = "GpuPool Pool " + ("GpuMaxPoolGrad MaxPoolGrad" if mode == "max" else "GpuAveragePoolGrad AveragePoolGrad")
    ops += " GpuDnnPoolGrad" * (ignore_border and mode != "sum") + " GpuDnnPool" * (ignore_border and mode != "max")
    name = f"{mode} pooling in {count}-D, {'without' if ignore_border else 'with'} the border"
    operands = [(Distinct if mode == "max" else Array)("bc" + axes)] + numbers
    options.update(lengths=IMAGES, gradient=True, misfits=False, in_c=True, on_gpu=formula)
    return Case(name, ops, operands, widened(by_sums if mode == "average_exc_pad" else formula), **options)


def gradient_of_gradient(x, direction):
    pooled = pool.pool_2d(x, (2, 2), ignore_border=True)
    return T.Rop(pooled, x, direction)


def softmaxes(x):
    powers = [(T.exp(x - x.max(axes, keepdims=True)), axes) for axes in (1, (1, 2, 3))]
    return [each / each.sum(axes, keepdims=True) for each, axes in powers]


def normalised_by_hand(x, gain, bias):
    mean, variance = x.mean((0, 2, 3), keepdims=True), x.var((0, 2, 3), keepdims=True)
    return (x - mean) * (gain * T.inv(T.sqrt(variance + 0.125))) + bias


def normalised(axes):
    def formula(x, gain, bias, mean, variance):
        *results, variance = bn.batch_normalization_train(x, gain, bias, axes, EPSILON, 0.125, mean, variance)
        return results + [variance.astype("float32")]  # the CPU corrects its bias by a factor in `floatX`

    return formula


def statistics(axes):
    return [Weights(axes), Weights(axes), Weights(axes), Weights(axes, None, 0.5, 2)]


# fmt: off
CASES = [
    Case("softmax", "GpuSoftmax GpuDnnSoftmax GpuDnnSoftmaxGrad Softmax SoftmaxGrad", [SCORES], T.nnet.softmax, FLOATS,
         CLASSES, gradient=True, needs="cuda", large=MANY_ROWS),
    Case("softmax with a bias", "GpuSoftmaxWithBias SoftmaxWithBias", [SCORES, Weights("n")], T.nnet.softmax_with_bias,
         FLOATS, CLASSES, in_c=True, needs="cuda", large=MANY_ROWS),
    Case("logarithm of a softmax", "LogSoftmax", [SCORES], T.nnet.logsoftmax, FLOATS, CLASSES, gradient=True,
         needs="cuda"),
    Case("softmax by cuDNN's name", "GpuDnnSoftmax", [Array("bnhw")], softmaxes, lengths=dict(CHANNELS, n=(3, 1, 33)),
         on_gpu=lambda x: [dnn.GpuDnnSoftmax("accurate", mode)(x) for mode in ("channel", "instance")], needs="cudnn"),
    Case("cross-entropy of a softmax", FUSED + " Gpu" + FUSED.replace(" ", " Gpu"),
         [Weights("bn", None, -9, 9), LABELS],
         lambda x, y: T.nnet.categorical_crossentropy(T.nnet.softmax(x), y), FLOATS[::2], CLASSES, gradient=True,
         in_c=True, quick=True, large=MANY_ROWS),
    Case("cross-entropy and the best class", "", [SCORES, Array("n"), Index("b", "n", "int32", may_be_negative=False)],
         T.nnet.crossentropy_softmax_argmax_1hot_with_bias, FLOATS, CLASSES, ("ordinary", "ties"), quick=True),
    Case("cross-entropy of probabilities", "CrossentropyCategorical1Hot CrossentropyCategorical1HotGrad",
         [Weights("bn", None, 0.1, 1), Index("b", "n")], T.nnet.categorical_crossentropy, lengths=CLASSES,
         gradient=True, misfits=False),
    pooling("max", "hw", True, dtypes=FLOATS, quick=True, large=MANY_IMAGES),
    pooling("average_exc_pad", "hw", True, dtypes=FLOATS, quick=True, large=MANY_IMAGES),
    pooling("average_inc_pad", "hw", True),
    pooling("sum", "hw", True),
    *[pooling(mode, "hw", False, dtypes=FLOATS[:2]) for mode in MODES],
    *[pooling(mode, "dhw", True) for mode in MODES],
    pooling("max", "dhw", False),
    Case("pooling of sequences", "GpuPool", [Distinct("bhw")], lambda x: pool.pool_2d(x, (2, 1), ignore_border=True),
         lengths=IMAGES, gradient=True, misfits=False, in_c=True),
    Case("max pooling by cuDNN's name", "", [SPREAD], widened(lambda x: pool.pool_2d(x, (2, 2), ignore_border=True)),
         FLOATS[:2],
         IMAGES, gradient=True, misfits=False, in_c=True, on_gpu=lambda x: dnn.dnn_pool(x, (2, 2), (2, 2)),
         needs="cudnn"),
    Case("R-operator of max pooling", "GpuDownsampleFactorMaxGradGrad DownsampleFactorMaxGradGrad",
         [SPREAD, Weights("bchw")], gradient_of_gradient, lengths=IMAGES, misfits=False, in_c=True),
    Case("R-operator of max pooling, by its op", "GpuMaxPoolRop MaxPoolRop", [SPREAD, Weights("bchw")],
         lambda x, direction: pool.MaxPoolRop(True)(x, direction, (2, 2)), lengths=IMAGES, misfits=False, in_c=True),
    *[Case(f"{mode} patches", "GpuImages2Neibs Images2Neibs",
           [Array("bchw"), Number(sizes, axes="2"), Number(steps, axes="2")],
           lambda x, size, step, mode=mode: neighbours.images2neibs(x, size, step, mode), ("float32", "int64"),
           IMAGES, rounds=False, in_c=True, needs="cuda")
      for mode, sizes, steps in PATCHES],
    Case("patches of many images", "GpuImages2Neibs", [Array("bc44")],
         lambda x: neighbours.images2neibs(x, (2, 2)).reshape((x.shape[0], -1)), lengths={"b": (2, 1)}, in_c=True,
         needs="cuda", large=[Large(70000 * 32, c=2), Large(PAST_2_TO_THE_31, c=1024)]),
    Case("batch normalisation", "GpuDnnBatchNorm GpuDnnBatchNormGrad AbstractBatchNormTrain AbstractBatchNormTrainGrad",
         [SPREAD] + statistics("c"), normalised("spatial"), FLOATS, CHANNELS, ["ordinary"], gradient=True,
         needs="cuda"),
    Case("batch normalisation by hand", "", [Array("bchw"), Array("1c11"), Array("1c11")], normalised_by_hand,
         FLOATS[::2], CHANNELS, ["ordinary"], gradient=True, misfits=False, in_c=True, needs="cuda"),
    Case("batch normalisation of each feature", "GpuDnnBatchNorm", [Distinct("bc")] + statistics("c"),
         normalised("per-activation"), lengths=dict(CHANNELS, c=LONG), gradient=True, needs="cuda"),
    Case("batch normalisation of many images", "", [Weights("bchw")] + statistics("c")[:2],
         lambda *operands: bn.batch_normalization_train(*operands, "spatial", EPSILON)[0], lengths=CHANNELS,
         gradient=True, needs="cuda",
         large=[Large(70000 * 16, c=4, h=2, w=2), Large(1000000 * 16, c=4, h=2, w=2),
                Large(PAST_4_GIB, c=16, h=32, w=32),
                Large(PAST_2_TO_THE_31, refusal="too large for cuDNN", c=16, h=32, w=32)]),
    Case("batch normalisation of many rows", "", [Weights("bc")] + statistics("c")[:2],
         lambda *operands: bn.batch_normalization_train(*operands, epsilon=EPSILON)[0], lengths=CHANNELS, gradient=True,
         needs="cuda", large=[Large(70000 * 4, c=4), Large(1000000 * 4, c=4)]),
    Case("batch normalisation of each pixel", "", [Weights("bchw")] + statistics("chw")[:2],
         lambda *operands: bn.batch_normalization_train(*operands, epsilon=EPSILON)[0], lengths=CHANNELS, gradient=True,
         needs="cuda", large=Large(1000000 * 24, c=4, h=3, w=2)),
    Case("batch normalisation by stored statistics", "GpuDnnBatchNormInference AbstractBatchNormInference",
         [Array("bchw")] + statistics("c"), lambda *operands: bn.batch_normalization_test(*operands, axes="spatial"),
         FLOATS, CHANNELS, needs="cuda", large=MANY_IMAGES),
    Case("batch normalisation with a broadcast gain", "", [Weights("bchw")] + statistics("c11"),
         lambda *operands: [bn.batch_normalization_test(*operands),
                            bn.batch_normalization_train(*operands[:3], epsilon=EPSILON)[0]],
         lengths=CHANNELS, needs="cuda"),
    Case("batch normalisation of rows by stored statistics", "GpuDnnBatchNormInference",
         [Array("bc")] + statistics("c"),
         bn.batch_normalization_test, lengths=CHANNELS, gradient=True, needs="cuda", large=Large(1000000 * 4, c=4)),
]
# fmt: on
