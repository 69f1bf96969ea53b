"""The settings in force. From weakest: the project's file, `configure`, the environment, `gpuguard run`, `guard`."""

import os
import threading
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Tuple, Union

from . import allow
from .support.portable import STRING_TYPES, native

LEVELS = ("off", "warn", "raise", "strict")
BACKENDS = ("auto", "old", "new")
WITHOUT_GPU = "without-gpu"  # the pytest plugin's `predict`: only when Theano is on the CPU

Layer = Dict[str, Any]


class Settings(NamedTuple):
    device: Optional[str]
    backend: str
    repairs: bool
    level: str
    allow: Tuple[str, ...]
    predict: Any
    cudnn: Optional[bool]
    nans: bool
    tf32: bool
    move: bool


class _ThreadBlocks(threading.local):
    def __init__(self) -> None:
        self.layers: List[Layer] = []


_DEFAULTS = Settings(None, "auto", True, "raise", (), predict=False, cudnn=None, nans=False, tf32=False, move=False)
_is_armed = True
_configured: Layer = {}
_process_layers: List[Any] = []  # from `gpuguard run` and the fixture; they reach every thread
_blocks = _ThreadBlocks()
_open_blocks: Dict[int, Layer] = {}  # the open blocks of all threads, by `id`
_project: Dict[str, Any] = {}  # the `file` of accepted findings, and once it is read, its entries in `allow`


def layer(**options: Any) -> Layer:
    """Validate the options, and return those that are not None."""
    given = {name: value for name, value in options.items() if value is not None}
    for name, choices in (("level", LEVELS), ("backend", BACKENDS)):
        if name in given and given[name] not in choices:
            raise ValueError(f"`{name}` must be one of {', '.join(choices)}, not {given[name]!r}")
    for name in ("repairs", "predict", "cudnn", "nans", "tf32", "move"):
        if given.get(name, True) not in (True, False):
            raise TypeError(f"`{name}` must be True or False, not {given[name]!r}")
    if "device" in given:
        if not isinstance(given["device"], STRING_TYPES):
            raise TypeError(f"`device` must be a name such as 'cuda0', not {given['device']!r}")
        given["device"] = native(given["device"])
    if "allow" in given:
        given["allow"] = allow.entries(given["allow"])
    return given


def configure(options: Layer) -> None:
    _configured.update(options)


def disarm() -> None:
    """Turn the guard off outside fixtures and `guard` blocks, for when only the pytest plugin imported gpuguard."""
    global _is_armed
    _is_armed = False


def add_to_process(options: "Union[Layer, Callable[[], Layer]]") -> None:
    """Apply options to every thread. Pass a function if another process may change them."""
    _process_layers.append(options)


def remove_from_process(options: Layer) -> None:
    _process_layers[:] = [each for each in _process_layers if each is not options]


def enter_block(options: Layer) -> None:
    _blocks.layers.append(options)
    _open_blocks[id(options)] = options


def leave_block() -> None:
    del _open_blocks[id(_blocks.layers.pop())]


def use_project_file(path: Optional[str]) -> None:
    _project.clear()
    _project["file"] = path


def current(*extra: Layer) -> Settings:
    return _merged(_process_layers + _blocks.layers + list(extra))


def predicts_anywhere() -> bool:
    """Return whether the process, a test, or a block in any thread asks for prediction."""
    layers = [each for each in _process_layers + list(_open_blocks.values()) if not callable(each)]
    return any(each.get("predict") for each in layers) or _merged(_process_layers).predict is True


def _merged(inner: List[Layer]) -> Settings:
    if "allow" not in _project:
        file = _project["file"] if _project else allow.find_file()
        _project["allow"] = allow.read_file(file) if file else ()
    values: Layer = {}
    entries = _project["allow"]
    for options in [_configured, _environment()] + [each() if callable(each) else each for each in inner]:
        values.update(options)
        entries += tuple(options.get("allow", ()))
    if not _is_armed and not inner:
        values.update(level="off", predict=False)
    return _DEFAULTS._replace(**dict(values, allow=entries))


def _environment() -> Layer:
    readers: List[Tuple[str, str, Any]] = [
        ("GPUGUARD", "level", str.lower),
        ("GPUGUARD_ALLOW", "allow", allow.split),
        ("GPUGUARD_PREDICT", "predict", _parse_bool),
        ("GPUGUARD_CUDNN", "cudnn", _parse_bool),
        ("GPUGUARD_MOVE", "move", _parse_bool),
    ]
    options: Layer = {}
    for variable, name, read in readers:
        text = os.environ.get(variable, "").strip()
        try:
            if text:
                options.update(layer(**{name: read(text)}))
        except ValueError as error:
            raise ValueError(f"{variable}: {error}")
    return options


def _parse_bool(text: str) -> bool:
    if text.lower() not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError(f"use 1 or 0, not {text!r}")
    return text.lower() in ("1", "true", "yes", "on")
