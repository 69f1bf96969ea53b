"""Select a device, repair the stack and start Theano."""

import sys
from typing import Any

from .. import imports


def arm() -> None:
    """Act when Theano is imported. This never raises, and loads nothing until there is work."""
    try:
        if "theano" in sys.modules:
            from . import start

            start.adopt(sys.modules["theano"])
        else:
            imports.around("theano", _import_theano)
        for successor in ("aesara", "pytensor"):
            imports.after(successor, _say_not_guarded)
    except Exception as error:
        sys.stderr.write(f"gpuguard: nothing is guarded, because of {type(error).__name__}: {error}\n")


def _import_theano(load: imports.Load) -> None:
    from . import start

    start.import_theano(load)


def _say_not_guarded(module: Any) -> None:
    from .. import policy, settings
    from ..findings import Report
    from ..system import stack

    policy.enforce(Report([stack.not_guarded(module.__name__)], checked=False), settings.current())
