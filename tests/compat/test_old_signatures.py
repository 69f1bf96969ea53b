"""The supplied names take what Theano 0.8.2's and 0.9's took, by position and by keyword."""

import pytest
from sandbox import PRELUDE

pytestmark = pytest.mark.theano10

OPENING = """
from theano.sandbox import cuda
from theano.sandbox.cuda import basic_ops, blas, dnn
from theano.sandbox.gpuarray import dnn as later_dnn
from theano.tensor.signal import downsample

gpuguard.configure(level="off")
x, k, top, out = T.ftensor4s("x", "k", "top", "out")
cube, scale, desc = T.ftensor5(), T.fscalar(), dnn.GpuDnnConvDesc("valid")(x.shape, k.shape)
"""
SIGNATURES = """
def agrees(function, names, *values):
    by_position, by_keyword = function(*values), function(**dict(zip(names.split(), values)))
    assert len(names.split()) == len(values), names
    assert theano.printing.debugprint(by_position, file="str") == theano.printing.debugprint(by_keyword, file="str")
    return by_position

OPTIONS = "border_mode subsample conv_mode"
for module in dnn, later_dnn:
    for suffix, a, steps in ("", x, (2, 1)), ("3d", cube, (2, 1, 1)):
        named, options = lambda name: getattr(module, name + suffix), ("full", steps, "cross")
        agrees(named("dnn_conv"), "img kerns " + OPTIONS + " direction_hint", a, a, *options + ("forward",))
        named("dnn_conv")(a, a, algo="none", precision="float32")
        options += ("float32",)
        agrees(named("dnn_gradinput"), "kerns topgrad img_shp " + OPTIONS + " precision", a, a, a.shape, *options)
        agrees(named("dnn_gradweight"), "img topgrad kerns_shp " + OPTIONS + " precision", a, a, a.shape, *options)
    agrees(module.dnn_pool, "img ws stride mode pad", x, (3, 3), (2, 2), "max", (1, 1))
    names = "inputs gamma beta mode epsilon running_average_factor running_mean running_var"
    assert len(agrees(module.dnn_batch_normalization_train, names, x, k, k, "spatial", 0.01, 0.5, top, out)) == 5
    names = "inputs gamma beta mean var mode epsilon"
    agrees(module.dnn_batch_normalization_test, names, x, k, k, top, out, "spatial", 0.01)

for suffix, names in ("", "img kern"), ("GradI", "kern topgrad"), ("GradW", "img topgrad"):
    op = getattr(dnn, "GpuDnnConv" + suffix)
    agrees(op(workmem=None, inplace=False, algo="none"), names + " output desc alpha beta", x, k, out, desc, 2, scale)
    (listed,) = op()(x, k, out, desc, return_list=True)
    assert op().make_node(x, k, out, desc, alpha=scale).outputs[0].type == listed.type
agrees(dnn.GpuDnnPool(mode="max"), "img ws stride pad", x, (3, 3), (2, 2), (1, 1))
agrees(dnn.GpuDnnPoolGrad(mode="max"), "inp out inp_grad ws stride pad", x, out, top, (3, 3), (2, 2), (1, 1))
agrees(dnn.GpuDnnSoftmax(tensor_format="bc01", algo="fast", mode="channel"), "x", x)
agrees(blas.GpuCorrMM(), "img kern", x, k)
agrees(blas.GpuCorrMM_gradInputs(), "kern topgrad shape", k, top, (4, 5))
agrees(blas.GpuCorrMM_gradWeights(), "img topgrad shape", x, top, (2, 3))
assert blas.GpuCorrMM("full", (2, 2), (0, 0)) == blas.GpuCorrMM("full", (2, 2))
assert blas.GpuCorrMM("valid", (2, 2), (0, 1)) == blas.GpuCorrMM((0, 1), (2, 2))
assert blas.GpuCorrMM("valid", (1, 1), (2, 1)).filter_dilation == (2, 1)
agrees(downsample.max_pool_2d, "input ds ignore_border st padding mode", x, (3, 3), True, (2, 2), (1, 1), "sum")
agrees(downsample.DownsampleFactorMax(ds=(2, 2), ignore_border=True, st=None, padding=(0, 0), mode="max"), "x", x)
for each in basic_ops.GpuFromHost(), basic_ops.HostFromGpu(), cuda.gpu_from_host, cuda.host_from_gpu:
    agrees(each, "x", x)
for each in basic_ops.GpuContiguous(), cuda.gpu_contiguous:
    agrees(each, "input", x)

names, row = "value name strict allow_downcast borrow broadcastable target", np.ones((1, 2), "float32")
w = agrees(cuda.float32_shared_constructor, names, row, "w", False, None, True, (True, False), "gpu")
assert (w.name, w.type) == ("w", T.frow) and w.get_value(borrow=True) is row
twin = cuda.CudaNdarraySharedVariable("twin", w.type, None, None, container=w.container)
twin.set_value(row * 2)
print(w.get_value().tolist())
"""
BLENDS = """
ones, soiled = np.ones((1, 1, 1, 1), "float32"), np.float32([[[[np.nan]]]])
for op in dnn.GpuDnnConv(), dnn.GpuDnnConvGradI(), dnn.GpuDnnConvGradW():
    betas = [scale, theano.scalar.as_scalar(scale), 0, np.float32(0), theano.shared(np.float32(0))]
    outputs = [op(x, k, out, desc, 3, beta) for beta in betas]
    function = theano.function([x, k, out, scale], outputs, theano.Mode("py", None))
    print([each.item() for each in function(ones, ones, soiled, 0) + function(ones, ones, ones, 2)[:2]])
    assert np.isnan(function(ones, ones, soiled, 2)[0]) and gpuguard.predict([x, k, out, scale], outputs).ok
"""


def test_every_argument_has_its_old_place_and_name(sandbox, each_python):
    result = sandbox.python(PRELUDE, OPENING, SIGNATURES, GPUGUARD_PREDICT=1)
    assert result.out == "[[2.0, 2.0]]\n", result


def test_the_output_buffer_is_not_read_where_beta_is_zero(sandbox):
    result = sandbox.python(PRELUDE, OPENING, BLENDS, GPUGUARD_PREDICT=1)
    assert result.out == "[3.0, 3.0, 3.0, 3.0, 3.0, 5.0, 5.0]\n" * 3 and result.status == 0, result
