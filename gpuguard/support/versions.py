"""Version numbers, as tuples."""

import re
from typing import Optional, Tuple

Version = Tuple[int, ...]


def version_tuple(text: str) -> Version:
    numbers = re.match(r"\d+(\.\d+)*", text)
    return tuple(int(part) for part in numbers.group().split(".")) if numbers else ()


def dotted(version: Optional[Version]) -> str:
    return ".".join(str(part) for part in version) if version else "unknown"
