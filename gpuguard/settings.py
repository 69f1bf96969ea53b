"""The settings in force. From weakest: the project's file, `configure`, the environment, `gpuguard run`, `guard`."""

import os
import threading
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

from . import allowlist
from .compat import STRING_TYPES, native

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


class _Blocks(threading.local):
    def __init__(self) -> None:
        self.layers: List[Layer] = []


armed = True  # False when only the pytest plugin has loaded the package
configured: Layer = {}
process_layers: List[Layer] = []  # from `gpuguard run` and the fixture; they reach every thread
blocks = _Blocks()
_project_allow: Optional[Tuple[str, ...]] = None


def layer(**options: Any) -> Layer:
    """The options that were given, validated."""
    given = {name: value for name, value in options.items() if value is not None}
    for name, choices in (("level", LEVELS), ("backend", BACKENDS)):
        if name in given and given[name] not in choices:
            raise ValueError(f"`{name}` must be one of {', '.join(choices)}, not {given[name]!r}")
    for name in ("repairs", "predict", "cudnn", "nans"):
        if given.get(name, True) not in (True, False):
            raise TypeError(f"`{name}` must be True or False, not {given[name]!r}")
    if "device" in given:
        if not isinstance(given["device"], STRING_TYPES):
            raise TypeError(f"`device` must be a name such as 'cuda0', not {given['device']!r}")
        given["device"] = native(given["device"])
    if "allow" in given:
        given["allow"] = allowlist.entries(given["allow"])
    return given


def current(*extra: Layer) -> Settings:
    return _merged(process_layers + blocks.layers + list(extra))


def process_wide() -> Settings:
    return _merged(process_layers)


def _merged(inner: List[Layer]) -> Settings:
    values: Layer = {
        "device": None,
        "backend": "auto",
        "repairs": True,
        "level": "raise",
        "predict": False,
        "cudnn": None,
        "nans": False,
    }
    allow = _accepted_by_project()
    for options in [configured, _environment()] + inner:
        values.update(options)
        allow += options.get("allow", ())
    if not armed and not inner:
        values.update(level="off", predict=False)
    values["allow"] = allow
    return Settings(**values)


def use_project_file(path: Optional[str]) -> None:
    global _project_allow
    _project_allow = allowlist.read_file(path) if path else ()


def _accepted_by_project() -> Tuple[str, ...]:
    if _project_allow is None:
        use_project_file(allowlist.find_file())
    return _project_allow or ()


def _environment() -> Layer:
    readers: List[Tuple[str, str, Any]] = [
        ("GPUGUARD", "level", str.lower),
        ("GPUGUARD_ALLOW", "allow", lambda text: [entry for entry in text.split(",") if entry.strip()]),
        ("GPUGUARD_PREDICT", "predict", _truth),
        ("GPUGUARD_CUDNN", "cudnn", _truth),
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


def _truth(text: str) -> bool:
    if text.lower() not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError(f"use 1 or 0, not {text!r}")
    return text.lower() in ("1", "true", "yes", "on")
