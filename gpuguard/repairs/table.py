"""Every repair, by when it acts. Each has one safe cure, and none changes what a working program computes.

A row is the function, which returns whether it acted, then the message and the reason of its note.
"""

import functools
from typing import Any, Callable, Dict, List, Tuple

from ..backends import cudnn
from ..findings import Finding
from ..policy import enforcement, start_record
from ..rewrites.table import REWRITES
from ..rules import NOTE
from ..support import imports
from ..support.patching import Patches
from . import numpy_removals, old_names, theano_start

Repair = Tuple[Callable[..., bool], str, str]

# fmt: off
# These take the configuration, the chosen backend, and the flags that Theano will be given.
BEFORE_THEANO: List[Repair] = [
    (numpy_removals.restore_aliases, "`numpy.bool` and `numpy.complex` were put back",
     "NumPy 1.24 removed them, and Theano uses both"),
    (numpy_removals.use_numpys_blas, "`blas.ldflags` was set to nothing, so the CPU uses NumPy's BLAS",
     "Theano's default reads `blas_opt_info`, which NumPy 1.22 removed"),
    (theano_start.turn_cudnn_off, "cuDNN was turned off",
     f"none of the old backend's cuDNN ops compiles against {cudnn.FROM_THEN_ON}"),
    (theano_start.forget_parents_gpu, "THEANO_GPU_IS_ALREADY_ACTIVE, inherited from the parent process, was dropped",
     "it guards against `fork`, but would put this new process on the CPU"),
    (theano_start.hide_useless_warnings, "any warning from Theano about a recent cuDNN or `pkg_resources` is hidden",
     "the advice in those is wrong, or cannot be followed"),
]
# These take the `Install`.
AFTER_THEANO: List[Repair] = [
    (theano_start.loop_scans_in_python, "scan loops in Python; the body of the loop is compiled as usual",
     "the Cython output that Theano ships for scan does not compile on this Python"),
]
# Once the new backend has started, for real or in a prediction. These take what a rewrite takes.
ON_GPU: List[Repair] = list(REWRITES)
# Before that module is imported. These take `Patches` that are undone after it.
BEFORE_IMPORT: Dict[str, Repair] = {
    "lasagne.layers.pool": (old_names.restore_downsample, "`theano.tensor.signal.downsample` was put back",
                            "Theano 0.9 removed it, and Lasagne 0.1 imports it; warnings of old keywords are hidden"),
    "keras.callbacks": (old_names.restore_collections, "`collections.Iterable` and `collections.Mapping` were put back",
                        "Python 3.10 removed them, and Keras 2.3 uses both"),
    "pylearn2.utils": (old_names.restore_six, "`theano.compat.six` was put back",
                       "Theano removed its copy of six, and pylearn2 imports it"),
    "pylearn2.space": (old_names.lend_gpu_type, "pylearn2 was given `GpuArrayType` for `CudaNdarrayType`",
                       "Theano 1.0 removed the old backend"),
}
# fmt: on


def apply(repairs: List[Repair], *arguments: Any) -> None:
    for repair, message, why in repairs:
        if repair(*arguments):
            note = Finding("repair", NOTE, message.format(cudnn=cudnn.in_words(cudnn.loaded())), why)
            start_record.write(notes=start_record.read().notes + [note])
            enforcement.logger.info("%s", note)


def watch_imports() -> None:
    def handler(repair: Repair, load: imports.Load) -> None:
        with Patches() as during_import:
            apply([repair], during_import)
            load()

    for module, repair in BEFORE_IMPORT.items():
        imports.around(module, functools.partial(handler, repair))
