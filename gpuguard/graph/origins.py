"""Where a compiled function came from."""

import re
import weakref
from typing import Any, List, NamedTuple, Optional

from ..policy.settings import Settings
from ..render.text import short_path
from ..support.frames import Place


class Source(NamedTuple):
    """A function's graph before it was optimised."""

    inputs: List[Any]
    outputs: List[Any]
    mode: Any


def source_of(inputs: List[Any], outputs: Any, mode: Any) -> Source:
    """From the arguments of a `FunctionMaker`, whose outputs may also be None, or one alone."""
    return Source(inputs, [] if outputs is None else outputs if isinstance(outputs, list) else [outputs], mode)


class Origin(NamedTuple):
    name: str
    place: Optional[Place]
    source: Source
    predicted_with: Optional[Settings]


# Kept beside the functions, not on them, so that their pickles never need gpuguard.
_origins: Any = weakref.WeakKeyDictionary()


def remember(function: Any, origin: Origin) -> None:
    _origins[function] = origin


def of(function: Any) -> Origin:
    source = Source(function.maker.inputs, function.maker.outputs, function.maker.mode)
    return _origins.get(function) or Origin(name_of(function.name, None), None, source, None)


def name_of(given: Optional[str], place: Optional[Place]) -> str:
    """The name that the user gave, else the one assigned on that line, else the line."""
    if given and not re.search(r":\d+( copy)?$", given):
        return given
    if place is None:
        return given or "function"
    assigned = re.match(r"([\w.]+)\s*=\s*[\w.]*function\(", place.source)
    return assigned.group(1) if assigned else f"{short_path(place.file)}:{place.line}"
