"""usage: against_scipy.py FAMILY...: each supplied function, in value and gradient. It prints those that differ.

With no device, the ops' Python code runs, and each function's placement is predicted. It runs on Python 2 as well.
"""

import itertools
import sys
import warnings

import numpy as np
import scipy.signal

import gpuguard

warnings.simplefilter("ignore")
warnings.simplefilter("error", gpuguard.GpuGuardWarning)
import lasagne  # noqa: E402
import theano  # noqa: E402
import theano.tensor as T  # noqa: E402
from theano.sandbox import cuda  # noqa: E402
from theano.sandbox.cuda import basic_ops, blas, dnn  # noqa: E402
from theano.tensor.signal import downsample  # noqa: E402

from gpuguard import devices  # noqa: E402

random, compared = np.random.RandomState(0), []
IMAGES, FILTERS, VOLUMES, CUBES = (2, 3, 7, 8), (4, 3, 3, 2), (1, 2, 4, 5, 4), (2, 2, 2, 3, 2)
BORDERS, STRIDES, MODES = ["valid", "full", "half", 1, (np.int64(2), 0)], [(1, 1), (2, 3)], ["conv", "cross"]


def compare(name, options, build, reference, *shapes):
    """The gradient is held against the reference's slope, in a random direction for each input."""
    values = [random.permutation(np.prod(shape)).reshape(shape) * 4.0 / np.prod(shape) - 2 for shape in shapes]
    variables = [theano.shared(each.astype("float32")) for each in values]
    wanted = reference(*values)
    weights = random.randn(*wanted.shape)
    output = T.as_tensor_variable(build(*variables))
    outputs = [output] + T.grad((output * theano.shared(weights.astype("float32"))).sum(), variables)
    got = evaluate(outputs, name not in compared)
    compared.append(name)
    agrees = got[0].shape == wanted.shape and got[0].dtype == "float32" and np.allclose(got[0], wanted, 1e-4, 1e-4)
    for index, gradient in enumerate(got[1:]):
        step = random.randn(*shapes[index]) * 1e-6
        ends = [reference(*[x + sign * step if i == index else x for i, x in enumerate(values)]) for sign in (1, -1)]
        slope = ((ends[0] - ends[1]) * weights).sum() / 2
        agrees = agrees and abs((gradient * step).sum() - slope) <= 1e-4 * np.abs(gradient * step).sum() + 1e-12
    if not agrees:
        print("differs: %s %s" % (name, options))


def evaluate(outputs, is_first):
    if devices.started():
        return [np.asarray(each) for each in theano.function([], outputs)()]
    for has_cudnn in (True, False) if is_first else ():
        report = gpuguard.predict([], outputs, cudnn=has_cudnn)
        assert report.checked and all(each.severity == "note" for each in report.findings), report
    with gpuguard.guard(level="off"):
        return theano.function([], outputs, theano.Mode("py", None))()


def padding(border, size):
    named = {"valid": [0] * len(size), "full": [n - 1 for n in size], "half": [n // 2 for n in size]}
    return named.get(border) or np.broadcast_to(border, len(size))


def padded(x, pads, value=0):
    return np.pad(x, [(0, 0)] * 2 + [(n, n) for n in pads], "constant", constant_values=value)


def convolved(x, k, border, stride, mode):
    x, single = (
        padded(x, padding(border, k.shape[2:])),
        {"conv": scipy.signal.convolve, "cross": scipy.signal.correlate}[mode],
    )
    whole = np.array([[sum(single(a, b, "valid") for a, b in zip(image, kernel)) for kernel in k] for image in x])
    return whole[(Ellipsis,) + tuple(slice(None, None, n) for n in stride)]


def adjoint(linear, shape, top):
    """From the definition: how far each unit input moves the output along `top`."""
    units = np.eye(int(np.prod(shape))).reshape((-1,) + shape)
    return np.array([(linear(unit) * top).sum() for unit in units]).reshape(shape)


def pooled(x, size, stride, mode, pads, keeps_border=False):
    x = padded(x, pads, np.nan)
    starts = [range(0, n - k + (s if keeps_border else 1), s) for n, k, s in zip(x.shape[2:], size, stride)]
    reduce = {"max": np.nanmax, "average_exc_pad": np.nanmean}.get(mode, np.nansum)
    windows = [x[(Ellipsis,) + tuple(slice(a, a + k) for a, k in zip(at, size))] for at in itertools.product(*starts)]
    found = np.stack([reduce(each, tuple(range(2, x.ndim))) for each in windows], -1)
    return found.reshape(x.shape[:2] + tuple(map(len, starts))) / (
        np.prod(size) if mode in ("average", "average_inc_pad") else 1
    )


def each(*choices):
    """Calls the function below it with every combination."""
    return lambda check: [check(*options) for options in itertools.product(*choices)]


def convolutions():
    def forward(name, shapes, *options):
        supplied = getattr(dnn, name)
        compare(name, options, lambda x, k: supplied(x, k, *options), lambda x, k: convolved(x, k, *options), *shapes)

    each(["dnn_conv"], [(IMAGES, FILTERS)], BORDERS, STRIDES, MODES)(forward)
    each(["dnn_conv3d"], [(VOLUMES, CUBES)], ["valid", "full", (1, 0, 1)], [(1, 1, 1), (2, 1, 2)], MODES[:1])(forward)
    compare("dnn_conv", "defaults", dnn.dnn_conv, lambda x, k: convolved(x, k, 0, (1, 1), "conv"), IMAGES, FILTERS)
    compare(
        "dnn_conv3d", "defaults", dnn.dnn_conv3d, lambda x, k: convolved(x, k, 0, (1, 1, 1), "conv"), VOLUMES, CUBES
    )

    def accumulated(x, k, out):
        desc = dnn.GpuDnnConvDesc(1, (2, 2), "cross")(x.shape, k.shape)
        assert dnn.GpuDnnConv.get_out_shape(IMAGES, FILTERS, desc.owner.op.border_mode, desc.owner.op.subsample) == (
            2,
            4,
            4,
            5,
        )
        return dnn.GpuDnnConv(algo="small")(x, k, out, desc, 0.3, np.float32(2))

    compare(
        "GpuDnnConv",
        "",
        accumulated,
        lambda x, k, out: 0.3 * convolved(x, k, 1, (2, 2), "cross") + 2 * out,
        IMAGES,
        FILTERS,
        (2, 4, 4, 5),
    )


def transposed():
    flat = list(itertools.product(["valid", "full", (1, 1)], STRIDES, MODES))

    @each(flat + [("half", (2, 1, 2), "cross"), ("valid", (1, 1, 1), "conv")])
    def both(options):
        images, filters, suffix = (
            ((1, 2, 4, 5), (2, 2, 3, 2), "") if options in flat else ((1, 1, 3, 3, 3), (2, 1, 3, 2, 2), "3d")
        )
        top = convolved(np.zeros(images), np.zeros(filters), *options).shape

        def of_images(k, top):
            return adjoint(lambda x: convolved(x, k, *options), images, top)

        def of_filters(x, top):
            return adjoint(lambda k: convolved(x, k, *options), filters, top)

        def by_name(k, top):
            out = basic_ops.gpu_alloc_empty(*images)
            return getattr(dnn, "GpuDnnConv%sGradI" % suffix)()(
                k, top, out, dnn.GpuDnnConvDesc(*options)(out.shape, k.shape)
            )

        compare("GpuDnnConvGradI" + suffix, options, by_name, of_images, filters, top)
        compare(
            "dnn_gradinput" + suffix,
            options,
            lambda k, top: getattr(dnn, "dnn_gradinput" + suffix)(k, top, images, *options),
            of_images,
            filters,
            top,
        )
        compare(
            "dnn_gradweight" + suffix,
            options,
            lambda x, top: getattr(dnn, "dnn_gradweight" + suffix)(x, top, filters, *options),
            of_filters,
            images,
            top,
        )
        if options[2] == "cross" and not suffix:
            sizes = [None, None] if options[1] == (1, 1) else [images[2:], filters[2:]]
            ops = blas.GpuCorrMM_gradInputs(*options[:2]), blas.GpuCorrMM_gradWeights(*options[:2])
            compare("GpuCorrMM_gradInputs", options, lambda k, top: ops[0](k, top, sizes[0]), of_images, filters, top)
            compare("GpuCorrMM_gradWeights", options, lambda x, top: ops[1](x, top, sizes[1]), of_filters, images, top)


def correlations():
    @each(BORDERS, STRIDES)
    def forward(*options):
        compare(
            "GpuCorrMM",
            options,
            blas.GpuCorrMM(*options),
            lambda x, k: convolved(x, k, *options + ("cross",)),
            IMAGES,
            FILTERS,
        )

    def dilated(x, k):
        return convolved(x, np.kron(k, [[1, 0], [0, 0]])[:, :, :-1, :-1], 1, (1, 1), "cross")

    compare("GpuCorrMM", "dilated", blas.GpuCorrMM(filter_dilation=(2, 2), pad=(1, 1)), dilated, IMAGES, FILTERS)
    compare(
        "GpuCorr3dMM",
        "",
        blas.GpuCorr3dMM("half", (1, 2, 1)),
        lambda x, k: convolved(x, k, "half", (1, 2, 1), "cross"),
        VOLUMES,
        CUBES,
    )


def legacy():
    from theano.tensor.nnet import conv
    from theano.tensor.signal.conv import conv2d

    @each(["valid", "full"], STRIDES, [(None, None), (IMAGES, FILTERS)])
    def of_nnet(border, stride, shapes):
        def build(x, k):
            return conv.conv2d(x, k, shapes[0], shapes[1], border, stride)

        compare(
            "conv.conv2d",
            (border, stride, shapes),
            build,
            lambda x, k: convolved(x, k, border, stride, "conv"),
            IMAGES,
            FILTERS,
        )

    @each(["valid", "full"])
    def of_signal(border):
        def reference(x, k):
            return convolved(x[:, None], k[None, None], border, (1, 1), "conv")[:, 0]

        compare(
            "signal.conv2d",
            border,
            lambda x, k: conv2d(x, k, border_mode=border).reshape((2, 5 if border == "valid" else 9, -1)),
            reference,
            (2, 7, 8),
            (3, 2),
        )


def pooling():
    windows = [((2, 2), (2, 2), (0, 0)), ((3, 2), (2, 1), (1, 1)), ((2, 3, 2), (1, 2, 2), (1, 0, 0))]

    @each(windows, ["max", "average", "average_inc_pad", "average_exc_pad", "sum"])
    def forward(window, mode):
        size, stride, pads = window
        shape = IMAGES if len(size) == 2 else VOLUMES
        compare(
            "dnn_pool " + mode,
            window,
            lambda x: dnn.dnn_pool(x, size, stride, mode, pads),
            lambda x: pooled(x, size, stride, mode, pads),
            shape,
        )

    compare(
        "dnn_pool",
        "defaults",
        lambda x: dnn.dnn_pool(x, (2, 3)),
        lambda x: pooled(x, (2, 3), (1, 1), "max", (0, 0)),
        IMAGES,
    )

    @each(windows[:2], ["max", "average_inc_pad", "average_exc_pad"])
    def backward(window, mode):
        size, stride, pads = window
        x = random.permutation(20).reshape(1, 1, 4, 5).astype("float32")
        image, base = theano.shared(x), pooled(x.astype(float), size, stride, mode, pads)

        def build(top):
            if mode == "max":  # as up to Theano 0.7
                desc = dnn.GpuDnnPoolDesc(size, stride, mode, pads)()
                return dnn.GpuDnnPoolGrad()(image, dnn.GpuDnnPool()(image, desc), top, desc)
            return dnn.GpuDnnPoolGrad(mode)(image, dnn.GpuDnnPool(mode)(image, *window), top, *window)

        def reference(top):
            return adjoint(lambda unit: (pooled(x + unit / 4, size, stride, mode, pads) - base) * 4, x.shape, top)

        compare("GpuDnnPoolGrad " + mode, window, build, reference, base.shape)

    @each([(2, 2), (3, 2)], [None, (2, 1)], [None, True])
    def down(size, stride, ignores):
        def reference(x):
            return pooled(x, size, stride or size, "max", (0, 0), not ignores)

        options = size, stride, ignores
        compare(
            "max_pool_2d",
            options,
            lambda x: downsample.max_pool_2d(x, ds=size, ignore_border=ignores, st=stride),
            reference,
            IMAGES,
        )
        compare(
            "DownsampleFactorMax",
            options,
            downsample.DownsampleFactorMax(size, bool(ignores), stride),
            reference,
            IMAGES,
        )


def normalising():
    @each([("per-activation", (0,), (1, 3, 7, 8)), ("spatial", (0, 2, 3), (1, 3, 1, 1))], [1e-5, 0.1])
    def batches(options, epsilon):
        (mode, axes, scales), fixed = options, random.rand(*IMAGES).astype("float32")

        def train(x, gamma, beta):
            _, mean, inverse = dnn.dnn_batch_normalization_train(theano.shared(fixed), gamma, beta, mode, epsilon)
            statistics = theano.gradient.disconnected_grad(mean + 1 / inverse)  # cuDNN gave them no gradient
            return dnn.dnn_batch_normalization_train(x, gamma, beta, mode, epsilon)[0] + statistics

        def trained(x, gamma, beta):
            out = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon) * gamma + beta
            return out + fixed.mean(axes, keepdims=True) + np.sqrt(fixed.var(axes, keepdims=True) + epsilon)

        def test(x, gamma, beta, mean):
            return dnn.dnn_batch_normalization_test(x, gamma, beta, mean, T.exp(mean), mode=mode, epsilon=epsilon)

        def tested(x, gamma, beta, mean):
            return (x - mean) / np.sqrt(np.exp(mean) + epsilon) * gamma + beta

        compare("batch_normalization_train", mode, train, trained, (6,) + IMAGES[1:], scales, scales)
        compare("batch_normalization_test", mode, test, tested, IMAGES, scales, scales, scales)

    @each(["accurate", "log"], [("channel", 1), ("instance", (1, 2, 3))])
    def softmax(algo, over):
        def reference(x):
            return (np.log if algo == "log" else np.array)(np.exp(x) / np.exp(x).sum(over[1], keepdims=True))

        compare("GpuDnnSoftmax " + algo, over, dnn.GpuDnnSoftmax("bc01", algo, over[0]), reference, IMAGES)


def transfers():
    def through_all(x):
        for name in "as_cuda_ndarray_variable gpu_contiguous gpu_from_host host_from_gpu".split():
            x = getattr(basic_ops, name)(x)
        x = cuda.HostFromGpu()(cuda.GpuContiguous()(cuda.GpuFromHost()(x)))
        return x * basic_ops.gpu_alloc(3, *basic_ops.GpuAllocEmpty()(2, 3).shape)

    compare("transfers", "", through_all, lambda x: 3 * x, (2, 3))


def layers():
    from lasagne.layers import corrmm, cuda_convnet
    from lasagne.layers import dnn as dnn_layers

    def output(kind, x, *args, **kwargs):
        incoming = lasagne.layers.InputLayer(x.get_value().shape, T.as_tensor_variable(x))
        return lasagne.layers.get_output(kind(incoming, *args, **kwargs))

    kinds = [dnn_layers.Conv2DDNNLayer, corrmm.Conv2DMMLayer, cuda_convnet.Conv2DCCLayer]

    @each(kinds, [("valid", 1), ("same", 2), ("full", 1), (2, 3)], [{}, {"flip_filters": True}])
    def convolving(kind, window, flips):
        def build(x, k, b):
            return output(kind, x, 16, 3, stride=window[1], pad=window[0], W=k, b=b, nonlinearity=None, **flips)

        def reference(x, k, b):
            border = "half" if window[0] == "same" else window[0]
            return convolved(x, k, border, window[1:] * 2, "conv" if flips else "cross") + b[:, None, None]

        compare(kind.__name__, (window, flips), build, reference, (2, 1, 6, 7), (16, 1, 3, 3), (16,))

    def unshuffled(x, k):
        return output(cuda_convnet.Conv2DCCLayer, x, 16, 3, W=k, b=None, nonlinearity=None, dimshuffle=False)

    def shuffled(x, k):
        return convolved(np.rollaxis(x, 3), np.rollaxis(k, 3), 0, (1, 1), "cross").transpose(1, 2, 3, 0)

    compare("Conv2DCCLayer in c01b", "", unshuffled, shuffled, (2, 5, 6, 3), (2, 3, 3, 16))

    @each([(2, 2), (3, 2)])
    def pools(window):
        size, stride = window[:1] * 2, window[1:] * 2
        compare(
            "MaxPool2DCCLayer",
            window,
            lambda x: output(cuda_convnet.MaxPool2DCCLayer, x, *window),
            lambda x: pooled(x, size, stride, "max", (0, 0), True),
            IMAGES,
        )
        compare(
            "MaxPool2DDNNLayer",
            window,
            lambda x: output(dnn_layers.MaxPool2DDNNLayer, x, *window),
            lambda x: pooled(x, size, stride, "max", (0, 0)),
            IMAGES,
        )
        mode = "average_exc_pad"
        compare(
            "Pool2DDNNLayer",
            window,
            lambda x: output(dnn_layers.Pool2DDNNLayer, x, *window, pad=1, mode=mode),
            lambda x: pooled(x, size, stride, mode, (1, 1)),
            IMAGES,
        )


for family in sys.argv[1:]:
    globals()[family]()
print("compared %d" % len(compared))
