"""The one table that names the guard's extras. Each is loaded when an event or a function of its own is needed.

An extra subscribes to an event by declaring patches for it, or with `listen`. Events skip one that is absent.
"""

import importlib
import os
import pkgutil
from typing import Any, Callable, Dict, List, Optional

from .support import patches
from .support.patches import BEFORE_THEANO, COMPILING, GPU_OR_MOCK, GPU_STARTED, ON_CPU, THEANO_IMPORTED, Changes
from .support.portable import source_path

__tracebackhide__ = True  # pytest shows the user's frames, not these

JUDGED, COMPILED, SETTINGS_CHANGED = "a function is judged", "a function is compiled", "the settings have changed"

# Where two patches enclose one op's C code, the later one goes outside.
_GPU_REPAIRS = "compat.arrays compat.indexing compat.reductions compat.products compat.cudnn compat.layers"
_GPU_REPAIRS += " speed.launches"
# The event, the setting that must be on, and the modules.
_SUBSCRIBERS = [
    (BEFORE_THEANO, "repairs", "compat.stack"),
    (THEANO_IMPORTED, "repairs", "compat.stack speed.building"),
    (THEANO_IMPORTED, None, "compat.old_imports"),
    (ON_CPU, None, "debug.shared_indices"),
    (GPU_OR_MOCK, "repairs", _GPU_REPAIRS),
    (GPU_STARTED, "repairs", _GPU_REPAIRS),
    (SETTINGS_CHANGED, "predict", "debug.prediction"),
    (COMPILING, "move", "speed.moves"),
    (COMPILED, "nans", "debug.nans"),
]
_FUNCTIONS = {
    "can_move": "speed.moves",
    "predict_report": "debug.prediction",
    "capture_source": "debug.prediction",
    "profile_report": "debug.cost",
    "html_fragment": "debug.page",
    "Workers": "cli.workers",
}
_INSTALLED = {each[1] for each in pkgutil.iter_modules([os.path.dirname(source_path(__file__))])}
_listeners: Dict[str, List[Callable[..., None]]] = {}


def listen(event: str, listener: Callable[..., None]) -> None:
    """Call `listener(options, **context)` at each such event."""
    _listeners.setdefault(event, []).append(listener)


def emit(event: str, options: Any, scope: Optional[Changes] = None, **context: Any) -> None:
    """Load the event's subscribers, apply its patches, and call its listeners."""
    for subscribed, setting, modules in _SUBSCRIBERS:
        if subscribed == event and (setting is None or getattr(options, setting)):
            for module in filter(_is_installed, modules.split()):
                importlib.import_module("gpuguard." + module)
    patches.apply(event, options, scope, **context)
    for listener in _listeners.get(event, ()):
        listener(options, **context)


def has(name: str) -> bool:
    return _is_installed(_FUNCTIONS[name])


def call(name: str, *arguments: Any) -> Any:
    """Call a function that belongs to an extra."""
    return getattr(importlib.import_module("gpuguard." + _FUNCTIONS[name]), name)(*arguments)


def _is_installed(module: str) -> bool:
    """Tell by the extra's folder, so that an `ImportError` from within it is never mistaken for its absence."""
    return module.partition(".")[0] in _INSTALLED
