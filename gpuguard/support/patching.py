"""Replace attributes of other people's objects, for good or for a while."""

import functools
import logging
from typing import Any, Callable, List

__tracebackhide__ = True  # pytest shows the user's frames, not these


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """For good."""
    Patches().wrap(owner, name, wrapper)


class Patches:
    """Changes that are undone together, last first."""

    def __init__(self) -> None:
        self._undo: List[Callable[[], Any]] = []

    def on_undo(self, action: Callable[..., Any], *arguments: Any) -> None:
        self._undo.append(functools.partial(action, *arguments))

    def set(self, owner: Any, name: str, value: Any) -> None:
        if name in vars(owner):
            self.on_undo(setattr, owner, name, vars(owner)[name])
        else:
            self.on_undo(delattr, owner, name)
        setattr(owner, name, value)

    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """Route calls of `owner.name(...)` through `wrapper(original, ...)`."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        self.set(owner, name, staticmethod(wrapped) if isinstance(vars(owner).get(name), staticmethod) else wrapped)

    def set_item(self, mapping: Any, key: Any, value: Any) -> None:
        if key in mapping:
            self.on_undo(mapping.__setitem__, key, mapping[key])
        else:
            self.on_undo(mapping.pop, key, None)
        mapping[key] = value

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()

    def __enter__(self) -> "Patches":
        return self

    def __exit__(self, *error: Any) -> None:
        self.undo()


def filter_log(patches: Patches, name: str, passes: Callable[[logging.LogRecord], bool]) -> None:
    log_filter: Any = logging.Filter()  # Python 2 takes no plain function
    log_filter.filter = passes
    logging.getLogger(name).addFilter(log_filter)
    patches.on_undo(logging.getLogger(name).removeFilter, log_filter)
