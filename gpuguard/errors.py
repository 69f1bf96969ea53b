"""The exceptions, and the warning."""

from typing import Any, Dict, Optional, Tuple, Type

from .findings import Report


class GpuGuardError(Exception):
    """The base of gpuguard's errors, and the error for a NaN. ``report`` holds the findings. It pickles."""

    def __init__(self, report: Report) -> None:
        Exception.__init__(self, report)
        self.report = report

    def __str__(self) -> str:
        return str(self.report)  # not `args`, because Theano appends to them

    def __reduce__(self) -> "Tuple[Any, ...]":
        return _rebuild, (getattr(self, "_kinds", (type(self), None)), self.report)


class BackendError(GpuGuardError):
    """The GPU backend did not start, or is not in use. :func:`diagnose` looks at the whole machine."""


class CudaMismatchError(BackendError):
    """The backend did not start because CUDA's pieces do not fit each other, the driver or the GPU."""


class CpuFallbackError(GpuGuardError):
    """A compiled function does work on the CPU. Cure it as its ``help`` says, or ``allow`` it."""


class CompileError(GpuGuardError):
    """A module failed to compile or load. It is also an instance of the class that Theano raised."""


class GpuGuardWarning(UserWarning):
    """A finding that does not stop the program at the current level."""


for _public in (GpuGuardError, BackendError, CudaMismatchError, CpuFallbackError, CompileError, GpuGuardWarning):
    _public.__module__ = "gpuguard"  # so that tracebacks and pickles show the public name

_blends: "Dict[Tuple[type, type], Type[GpuGuardError]]" = {}


def blend(kind: "Type[GpuGuardError]", other: Optional[type]) -> "Type[GpuGuardError]":
    """Return a subclass of `kind` that `except other:` catches too."""
    if other is None or issubclass(kind, other):
        return kind
    if issubclass(other, kind):
        return other
    if (kind, other) not in _blends:
        _blends[kind, other] = type(kind.__name__, (kind, other), {"__module__": "gpuguard", "_kinds": (kind, other)})
    return _blends[kind, other]


def _rebuild(kinds: "Tuple[Type[GpuGuardError], Optional[type]]", report: Report) -> GpuGuardError:
    return blend(*kinds)(report)
