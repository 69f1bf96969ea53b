"""Every old name that is supplied, and what is said of the rest."""

from typing import Dict, List, Tuple

from ..diagnosis.patterns.programs import USE_CONV3D

# Each old module lists its names by the module that holds them now. `old=new` renames one, and `old=new()` computes it.
Names = Dict[str, str]

_TRANSFERS = (
    "as_cuda_ndarray_variable gpu_contiguous host_from_gpu=as_cuda_ndarray_variable "
    "gpu_from_host gpu_alloc gpu_alloc_empty GpuAllocEmpty GpuContiguous GpuFromHost HostFromGpu CudaNdarrayType"
)
_VARIABLES = (
    "CudaNdarrayType CudaNdarrayVariable CudaNdarrayConstant CudaNdarraySharedVariable float32_shared_constructor"
)
_CUDA_NDARRAY = {".arrays": "CudaNdarray", ".device": "mem_info synchronize active_device_name active_device_number"}

MODULES: Dict[str, Names] = {
    "theano.sandbox.cuda": {
        ".arrays": f"{_TRANSFERS} {_VARIABLES} CudaNdarray shared_constructor=float32_shared_constructor",
        ".device": "use cuda_available=is_on() cuda_enabled=is_on() dnn_available dnn_version mem_info synchronize "
        "active_device_name active_device_number",
        ".streams": "CURAND_RandomStreams",
    },
    "theano.sandbox.cuda.basic_ops": {".arrays": _TRANSFERS, "theano.sandbox.cuda": "cuda_ndarray"},
    "theano.sandbox.cuda.blas": {
        ".arrays": _TRANSFERS,
        ".correlations": "GpuCorrMM GpuCorrMM_gradInputs GpuCorrMM_gradWeights GpuCorr3dMM",
    },
    "theano.sandbox.cuda.cuda_ndarray": _CUDA_NDARRAY,
    "theano.sandbox.cuda.cuda_ndarray.cuda_ndarray": _CUDA_NDARRAY,
    "theano.sandbox.cuda.dnn": {
        ".arrays": _TRANSFERS,
        ".convolutions": "dnn_conv dnn_conv3d dnn_gradinput dnn_gradinput3d dnn_gradweight dnn_gradweight3d "
        "GpuDnnConvDesc GpuDnnConv GpuDnnConvGradI GpuDnnConvGradW "
        "GpuDnnConv3d=GpuDnnConv GpuDnnConv3dGradI=GpuDnnConvGradI GpuDnnConv3dGradW=GpuDnnConvGradW",
        ".device": "dnn_available dnn_version version=dnn_version",
        ".normalising": "dnn_batch_normalization_train dnn_batch_normalization_test GpuDnnSoftmax",
        ".pooling": "dnn_pool GpuDnnPool GpuDnnPoolDesc GpuDnnPoolGrad",
    },
    "theano.sandbox.cuda.rng_curand": {".streams": "CURAND_RandomStreams"},
    "theano.sandbox.cuda.type": {".arrays": "CudaNdarrayType CudaNdarray_unpickler"},
    "theano.sandbox.cuda.var": {".arrays": _VARIABLES},
    "theano.sandbox.gpuarray.dnn": {
        ".convolutions": "dnn_conv dnn_conv3d dnn_gradinput dnn_gradinput3d dnn_gradweight dnn_gradweight3d",
        ".normalising": "dnn_batch_normalization_train dnn_batch_normalization_test",
        ".pooling": "dnn_pool",
    },
    "theano.tensor.signal.downsample": {
        ".pooling": "max_pool_2d DownsampleFactorMax",
        "theano.tensor.signal.pool": "max_pool_2d_same_size",
    },
    "theano.compat.python2x": {
        "collections": "Counter OrderedDict defaultdict deque",
        "functools": "partial",
        "itertools": "combinations product",
        "six.moves.builtins": "all any",
        "sys": "maxsize",
        "theano.compat": "DictMixin",
    },
}
# Packages that have only moved. A row above comes first.
MOVED = {"theano.sandbox.gpuarray": "theano.gpuarray", "theano.compat.six": "six"}

# For a name that is not supplied: a pattern, why, and the cure. The first row that matches is taken.
# fmt: off
NO_EQUIVALENT: List[Tuple[str, str, str]] = [
    (r"^pylearn2\.sandbox\.cuda_convnet", "its kernels are written for the old backend's arrays",
     "use `lasagne.layers.cuda_convnet`, which gpuguard supplies, or `theano.tensor.nnet.conv2d` with\n"
     "`filter_flip=False`, on arrays shuffled from c01b to bc01"),
    (r"pycuda|gnumpy|cudamat", "it shares the old backend's arrays with another CUDA library",
     "write that work with Theano's ops, or as a kernel of a `theano.gpuarray.basic_ops.GpuKernelBase`"),
    (r"\.(GpuOp|nvcc_compiler|register_opt)\b", "it serves ops whose CUDA code is written for the old backend's arrays",
     "write the op with Theano's own, or port its kernel to `theano.gpuarray.basic_ops.GpuKernelBase`"),
    (r"\.Conv(Grad|Transp)?3D\b", "Theano 1.0 removed its first 3-D convolution", USE_CONV3D),
    (r"\.downsample\.", "gpuguard supplies only part of that module",
     "use `theano.tensor.signal.pool.pool_2d`, and `theano.grad` for its gradient"),
    (r"^theano\.compat\.", "gpuguard supplies only part of that module", "take it from Python's own library"),
    (r"", "gpuguard supplies only part of the old backend",
     "use the op of `theano.tensor` that does the same, which Theano moves to the GPU; or look in `theano.gpuarray`"),
]
# fmt: on
