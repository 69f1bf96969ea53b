"""Your Theano program runs on the GPU, or you get one message that says why not.

Importing this package arms the guard: `start` then takes over Theano's import, and `compiles` checks each function.
"""

# The modules that load here quote their generic annotations, since Python 3.6 would build a class for each.
from . import api as _api
from .api import check, configure, diagnose, function, guard, inspect, predict, profile
from .errors import BackendError, CompileError, CpuFallbackError, CudaMismatchError, GpuGuardError, GpuGuardWarning
from .findings import Finding, Report

__version__ = "0.1.0"
__all__ = ["check", "configure", "diagnose", "function", "guard", "inspect", "predict", "profile", "Finding", "Report"]
__all__ += ["BackendError", "CompileError", "CpuFallbackError", "CudaMismatchError", "GpuGuardError", "GpuGuardWarning"]

_api.arm()
