"""Convolutions and their gradients. The values are finite, since a transform spreads one NaN over a whole tile."""

import theano.tensor as T
from cases import PAST_2_TO_THE_31, PAST_4_GIB, Case, Large, widened
from operands import FLOATS, Number, Weights

LENGTHS = {"b": (2, 1, 0, 5), "c": (2, 1, 0, 3), "f": (2, 1, 0, 4), "h": (5, 1, 3, 9), "w": (4, 2, 8), "d": (3, 1, 4)}
LENGTHS.update(r=(3, 1, 2), s=(2, 1, 3))
IMAGES, FILTERS = Weights("bchw"), Weights("fcrs", None, -0.5, 0.5)
_DIRECTIONS = ("", "_gradWeights", "_gradInputs")
CUDNN = "GpuDnnConv GpuDnnConvGradW GpuDnnConvGradI GpuDnnConvDesc "
FLAT = CUDNN + " ".join(f"GpuCorrMM{each} AbstractConv2d{each}" for each in _DIRECTIONS)
DEEP = CUDNN + " ".join(f"GpuCorr3dMM{each} AbstractConv3d{each}" for each in _DIRECTIONS)


def convolution(name, ops, operands, formula, **options):
    options.setdefault("gradient", True)
    options.setdefault("lengths", LENGTHS)
    return Case(name, ops, operands, formula, kinds=["ordinary"], in_c=True, needs="cuda", **options)


def flat(**options):
    return lambda images, filters: T.nnet.conv2d(images, filters, **options)


def step(images, filters, rate):
    """The optimiser merges each update into the convolution that gives its gradient."""
    cost = T.sqr(T.nnet.conv2d(images, filters)).sum()
    return [each + rate * T.grad(cost, each) for each in (filters, images)]


def legacy(images, filters):
    return T.nnet.conv.conv2d(images, filters)


# fmt: off
CASES = [
    convolution("valid", FLAT, [IMAGES, FILTERS], flat(), dtypes=FLOATS[::2],
                large=Large(70000 * 32, c=2, f=2, h=4, w=4, r=3, s=3)),
    convolution("half, with strides", FLAT, [IMAGES, FILTERS],
                flat(border_mode="half", subsample=(2, 1), filter_flip=False)),
    convolution("full, dilated", CUDNN, [IMAGES, FILTERS], flat(border_mode="full", filter_dilation=(1, 2))),
    convolution("uneven padding", "GpuCorrMM", [IMAGES, FILTERS], flat(border_mode=((0, 2), (1, 0)))),
    convolution("groups", FLAT, [Weights("b4hw"), Weights("62rs")], flat(num_groups=2)),
    convolution("in float16", "GpuDnnConv", [IMAGES, FILTERS], widened(flat()), dtypes=["float16"], on_gpu=flat()),
    convolution("of many images", "", [IMAGES, FILTERS], flat(), gradient=False,
                large=[Large(each, c=4, f=4, h=256, w=256, r=1, s=2) for each in (PAST_4_GIB, PAST_2_TO_THE_31)]),
    convolution("a step of training", FLAT, [IMAGES, FILTERS, Number([0.5, -1], None)], step, gradient=False),
    convolution("added to an array", "GpuDnnConv",
                [Weights("bc33"), Weights("fc22"), Weights("bf22"), Number([2], None)],
                lambda x, w, y, factor: factor * (T.nnet.conv2d(x, w) + y), gradient=False),
    convolution("in 3-D", DEEP, [Weights("bcdhw"), Weights("fc2rs")], T.nnet.conv3d),
    convolution("the legacy op", "ConvOp", [IMAGES, FILTERS], legacy, gradient=False, misfits=False,
                lengths=dict(LENGTHS, b=(2, 1), c=(2, 1), f=(2, 1), h=(5, 3), w=(4, 3))),
]
# fmt: on
