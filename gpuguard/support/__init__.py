"""Utilities that know nothing of findings. This module holds the shared type aliases and version helpers."""

import re
from typing import Any, Optional, Tuple

# Theano and pygpu have no annotations, so these names only tell the reader what a value is.
Op = Any
Apply = Any
Tensor = Any
FunctionGraph = Any
Function = Any
GpuArray = Any
Version = Tuple[int, ...]


def version_tuple(text: str) -> Version:
    numbers = re.match(r"\d+(\.\d+)*", text)
    return tuple(int(part) for part in numbers.group().split(".")) if numbers else ()


def dotted(version: Optional[Version]) -> str:
    return ".".join(str(part) for part in version) if version else "unknown"
