"""Every repair, by when it acts. Each has one safe cure, and none changes what a working program computes.

A row is the function, which returns whether it acted, then the message and the reason of its note.
"""

import functools
from typing import Any, Callable, Dict, List, Tuple

from ..backends import cudnn, devices, installs
from ..findings import Finding
from ..policy import enforcement, start_record
from ..rewrites.table import REWRITES
from ..rules import NOTE
from ..support import imports
from ..support.patching import Patches, wrap
from . import (
    architecture,
    cache_keys,
    compiling,
    copies,
    cross_entropy,
    cudnn_convolutions,
    cudnn_sizes,
    elementwise,
    folding,
    indexing,
    kernels,
    layout,
    normalisation,
    offsets,
    pooling,
    products,
    reductions,
    removals,
    rows,
    softmax,
    sparse_blocks,
    theano_start,
)

Repair = Tuple[Callable[..., bool], str, str]

# fmt: off
# These take the configuration, the chosen backend, and the flags that Theano will be given.
BEFORE_THEANO: List[Repair] = [
    (removals.restore_aliases, "`numpy.bool` and `numpy.complex` were put back",
     "NumPy 1.24 removed them, and Theano uses both"),
    (removals.restore_c_version, "`_get_ndarray_c_version` was put back into `numpy.core.multiarray`",
     "NumPy 1.16.0 left it out, and an older Theano calls it"),
    (removals.use_numpys_blas, "`blas.ldflags` was set to nothing, so the CPU uses NumPy's BLAS",
     "Theano's default reads `blas_opt_info`, which NumPy 1.22 removed"),
    (theano_start.turn_cudnn_off, "cuDNN was turned off",
     f"none of the old backend's cuDNN ops compiles against {cudnn.FROM_THEN_ON}"),
    (theano_start.find_condas_cudnn, "Theano was given the CUDA headers and the cuDNN of this conda environment",
     "it looks for them only in a toolkit that is laid out as NVIDIA's"),
    (theano_start.complete_cudnn_paths, "Theano was told the folder of cuDNN's library",
     "it looks only under `lib64`, and does not load the library from where it links it"),
    (theano_start.forget_parents_gpu, "THEANO_GPU_IS_ALREADY_ACTIVE, inherited from the parent process, was dropped",
     "it guards against `fork`, but would put this new process on the CPU"),
    (theano_start.hide_useless_warnings, "any warning from Theano about a recent cuDNN or `pkg_resources` is hidden",
     "the advice in those is wrong, or cannot be followed"),
]
# These take the `Install`.
AFTER_THEANO: List[Repair] = [
    (theano_start.loop_scans_in_python, "scan loops in Python; the body of the loop is compiled as usual",
     "the Cython output that Theano ships for scan does not compile on this Python"),
    (removals.restore_scipys_convolution, "a convolution's Python code was given `scipy.signal.convolve2d`",
     "it calls private functions, which SciPy 1.8 moved"),
    (copies.keep_order, "a copy of a function runs its ops in an order that is safe",
     "Theano's may overwrite a value that another op has yet to read"),
]
# These take nothing, and are for Theano 1.0.
COMPILING: List[Repair] = [
    (compiling.build_in_parallel, "a function's missing C modules are built on every core",
     "Theano builds them one at a time"),
    (folding.fold_in_python, "constants that are only moved or measured are folded by NumPy",
     "Theano builds a C module for each, while the optimiser waits"),
    (cache_keys.make_steady, "modules that Theano would build anew in each run are kept",
     "their keys in the cache are faulty"),
]
# These take a context that pygpu has just opened.
ON_CONTEXT: List[Repair] = [
    (architecture.name_one_that_fits, "kernels are built for capability 9.0, and the driver translates them",
     "libgpuarray cuts the name of a capability from 10.0 up short"),
]
# Likewise, once Theano 1.0 has started on it.
ON_DEVICE: List[Repair] = [
    (offsets.widen, "element-wise ops, copies and row lookups reach past 4 GiB",
     "libgpuarray addresses strided and broadcast arrays with 32 bits, and cuts indices down to them"),
]
# Once the new backend has started. These take what a rewrite takes; a prediction needs only the rewrites.
ON_GPU: List[Repair] = [
    (cudnn_convolutions.mend, "cuDNN's convolutions are built for {cudnn}, and choose fast algorithms", cudnn.WHY_LOST),
]
# Likewise, for Theano 1.0.
KERNELS: List[Repair] = [
    (indexing.mend, "indexing by arrays, and diagonals, agree with NumPy",
     "Theano reads another row for a negative index or one past the end, and refuses a diagonal past the edge"),
    (rows.mend, "an update of rows checks the shape of its values, and the last assignment to a row wins",
     "Theano reads past the values, and lets any assignment win"),
    (reductions.mend, "sums, products, maxima and minima have another kernel",
     "Theano's drops what follows 2**31 items, rounds 64-bit integers, and refuses some empty arrays"),
    (products.mend, "matrix products and convolutions take empty arrays",
     "cuBLAS refuses them, and Theano zeroes weights that were merged with their gradient"),
    (cross_entropy.mend, "the cross-entropy of a softmax gives the right argmax, and checks its labels",
     "Theano's kernel compares with a NaN, and gives a loss of 0 for a negative label or one past the end"),
    (cudnn_sizes.mend, "cuDNN is given a large batch in pieces", "it refuses the whole"),
    (softmax.mend, "the softmax of a row of -inf is NaN, as on the CPU", "cuDNN gives 0"),
    (normalisation.mend, "batch normalisation checks its shapes, and takes views, an empty batch and a million rows",
     "cuDNN's gradient misreads a view, and Theano lets it write past the running averages"),
    (pooling.mend, "pooling takes a window larger than the image, and the gradient of its sums and means is right",
     "Theano's kernels count windows in unsigned numbers, read the wrong channel, and always count the padding"),
    (elementwise.mend, "an element-wise op broadcasts only the axes that are declared so, and `maximum` is exact",
     "Theano also broadcasts a length of 1 in an earlier operand, and rounds 64-bit integers"),
    (kernels.mend_running_totals, "`cumsum` and `cumprod` are right for more than 65,535 rows or 2**31 items",
     "Theano's kernel mixes the rows' totals up, and counts items in 32 bits"),
    (kernels.mend_draws, "`choice` and `multinomial` take any view of their probabilities, with any number of rows",
     "Theano reads its copy of them with the strides of the original"),
    (kernels.mend_top_k, "`topk` builds on GPUs from capability 7.0 up", "its kernels vote in a way that those refuse"),
    (layout.mend, "`tri`, `eye`, `alloc`, slices, `reshape` and `images2neibs` are right at their edges",
     "Theano writes past an array's end, divides by 0, or refuses an empty result"),
    (sparse_blocks.mend, "`sparse_block_dot` checks its indices, and takes any view of its weights",
     "Theano reads outside the weights, and their float64 gradient is given to a kernel for float32"),
    (elementwise.build_when_needed, "an element-wise op builds a kernel for strided arrays only when it meets one",
     "Theano builds two for each axis, and uses one or none"),
]
# Before that module is imported. These take nothing.
BEFORE_IMPORT: Dict[str, Repair] = {
    "lasagne.layers.conv": (removals.hide_lasagnes_warning, "the warning about Lasagne 0.1's `image_shape` is hidden",
                            "Theano has renamed that keyword, and still takes it"),
    "keras.callbacks": (removals.restore_collections, "`collections.Iterable` and `collections.Mapping` were put back",
                        "Python 3.10 removed them, and Keras 2.3 uses both"),
}
# fmt: on


def apply(repairs: List[Repair], *arguments: Any) -> None:
    for repair, message, why in repairs:
        if repair(*arguments):
            note(message.format(cudnn=cudnn.in_words(cudnn.loaded())), why)


def note(message: str, why: str) -> None:
    finding = Finding("repair", NOTE, message, why)
    start_record.write(notes=start_record.read().notes + [finding])
    enforcement.logger.info("%s", finding)


def after_import(install: installs.Install) -> None:
    is_newest = install.series == (1, 0)
    apply(AFTER_THEANO, install)
    apply(COMPILING if is_newest else [])
    for module, repair in BEFORE_IMPORT.items():
        imports.around(module, functools.partial(_before_import, repair))

    def on_gpu(known: List[str]) -> None:
        for device, context in devices.contexts().items():
            apply(ON_DEVICE if is_newest and device not in known else [], context)
        if devices.contexts() and not known:
            apply(ON_GPU + REWRITES + (KERNELS if is_newest else []), Patches(), cudnn.loaded())

    def start_by_hand(start: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        before = list(devices.contexts())
        start(*args, **kwargs)
        on_gpu(before)

    on_gpu([])
    # The program may call `theano.gpuarray.use`.
    imports.after("theano.gpuarray", lambda backend: wrap(backend, "init_dev", start_by_hand))


def watch_contexts() -> None:
    def open_context(initialise: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        context = initialise(*args, **kwargs)
        apply(ON_CONTEXT, context)
        return context

    imports.after("pygpu", lambda pygpu: wrap(pygpu, "init", open_context) if hasattr(pygpu, "init") else None)


def _before_import(repair: Repair, load: imports.Load) -> None:
    apply([repair])
    load()
