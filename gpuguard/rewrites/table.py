"""Every rewrite, as rows like those of `repairs.table`. A real start and a prediction both apply them."""

from typing import Callable, List, Tuple

from . import maxima

# Each function takes the `Patches` through which it must make every change, and cuDNN's release.
REWRITES: List[Tuple[Callable[..., bool], str, str]] = [
    (maxima.agree_with_numpy, "`max_and_argmax` agrees with NumPy on NaN and -inf", "libgpuarray and cuDNN do not")
]
