"""Replace attributes of other people's objects, for good or for a while."""

import functools
from typing import Any, Callable, List, Tuple

__tracebackhide__ = True  # pytest shows the user's frames, not these
_ABSENT = object()


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Route calls of `owner.name(...)` through `wrapper(original, ...)`."""
    entry = vars(owner)[name]
    static = isinstance(entry, staticmethod)
    original = entry.__func__ if static else entry

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, staticmethod(wrapped) if static else wrapped)


class Patches:
    """Changes that are undone together, last first."""

    def __init__(self) -> None:
        self._undo: List[Tuple[Callable[..., None], Any, Any, Any]] = []

    def set(self, owner: Any, name: str, value: Any) -> None:
        self._undo.append((_put_attribute, owner, name, vars(owner).get(name, _ABSENT)))
        setattr(owner, name, value)

    def set_item(self, mapping: Any, key: Any, value: Any) -> None:
        self._undo.append((_put_item, mapping, key, mapping.get(key, _ABSENT)))
        mapping[key] = value

    def undo(self) -> None:
        while self._undo:
            put, owner, key, value = self._undo.pop()
            put(owner, key, value)

    def __enter__(self) -> "Patches":
        return self

    def __exit__(self, *error: Any) -> None:
        self.undo()


def _put_attribute(owner: Any, name: str, value: Any) -> None:
    if value is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, value)


def _put_item(mapping: Any, key: Any, value: Any) -> None:
    if value is _ABSENT:
        mapping.pop(key, None)
    else:
        mapping[key] = value
