"""Where gpuguard meets Theano's import and its compiles. These wire the other parts together."""

import sys
from typing import Any, Callable, List

from ..support import files, imports  # noqa: F401 (`files` notes the working folder, which the program may leave)

# Told of the known cause of which a program dies. One that returns True shows it.
death_listeners: "List[Callable[[Any], bool]]" = []


def arm() -> None:
    """Act when Theano is imported. This never raises, and loads nothing until there is work."""
    try:
        if "theano" in sys.modules:
            _startup().adopt(sys.modules["theano"])
        else:
            imports.around("theano", lambda load: _startup().import_theano(load))
        for successor in ("aesara", "pytensor"):
            imports.after(successor, _say_not_guarded)
        show = sys.excepthook
        sys.excepthook = lambda kind, error, trace: _die(show, kind, error, trace)
    except Exception as error:
        sys.stderr.write(f"gpuguard: nothing is guarded, because of {type(error).__name__}: {error}\n")


def _startup() -> Any:
    from . import startup

    return startup


def _die(show: "Callable[..., None]", kind: type, error: BaseException, trace: Any) -> None:
    show(kind, error, trace)
    try:
        from . import dying

        dying.explain(error, trace, death_listeners)
    except Exception as failure:  # or Python would print the program's traceback again
        sys.stderr.write(f"gpuguard: no cause was looked for, because of {type(failure).__name__}: {failure}\n")


def _say_not_guarded(module: Any) -> None:
    from ..diagnosis import packages
    from ..findings import Report
    from ..policy import enforcement, settings

    enforcement.enforce(Report([packages.not_guarded(module.__name__)], checked=False), settings.current())
