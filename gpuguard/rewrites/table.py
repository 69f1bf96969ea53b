"""Every rewrite, as rows like those of `repairs.table`. A real start and a prediction both apply them."""

from typing import Callable, List, Tuple

from ..backends import cudnn
from . import convolutions

# Each function takes the `Patches` through which it must make every change, and cuDNN's release.
REWRITES: List[Tuple[Callable[..., bool], str, str]] = [
    (
        convolutions.use_cublas,
        "convolutions use cuBLAS instead of {cudnn}; the rest of cuDNN is still used",
        cudnn.WHY_LOST,
    )
]
