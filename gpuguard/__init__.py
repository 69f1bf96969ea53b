"""Your Theano program runs on the GPU, or you get one message that says why not."""

# These modules quote their generic annotations: Python 3.6 builds a class for each, a seventh of this import.
from . import hooks as _hooks
from .api import check, configure, diagnose, function, guard, inspect, predict, profile
from .errors import BackendError, CompileError, CpuFallbackError, CudaMismatchError, GpuGuardError, GpuGuardWarning
from .findings import Finding, Report

__version__ = "0.1.0"
__all__ = [
    "BackendError",
    "CompileError",
    "CpuFallbackError",
    "CudaMismatchError",
    "Finding",
    "GpuGuardError",
    "GpuGuardWarning",
    "Report",
    "check",
    "configure",
    "diagnose",
    "function",
    "guard",
    "inspect",
    "predict",
    "profile",
]

_hooks.arm()
