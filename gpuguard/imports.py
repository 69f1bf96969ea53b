"""Act when a module is imported, by whomever. All import machinery is here, for Python 2 and 3."""

import functools
import os
import sys
from typing import Any, Callable, Dict, Optional, Set

from .compat import PY2

Load = Callable[[], None]

_handlers: Dict[str, Callable[[Load], None]] = {}


def around(name: str, handler: Callable[[Load], None]) -> None:
    """Call `handler(load)` in place of each import of `name`; `load()` runs the module."""
    _handlers[name] = handler
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def after(name: str, action: Callable[[Any], None]) -> None:
    """Call `action(module)` once `name` is imported, or now if it has been."""

    def handler(load: Load) -> None:
        load()
        action(sys.modules[name])

    if sys.modules.get(name) is None:
        around(name, handler)
    else:
        action(sys.modules[name])


def location(name: str) -> Optional[str]:
    """The folder of a top-level package, or the file of a module, without importing it."""
    if PY2:
        try:
            return os.path.abspath(__import__("imp").find_module(name)[1])
        except ImportError:
            return None
    spec = _real_spec(name, None)
    if spec is None or not spec.has_location:
        return None
    return os.path.abspath(os.path.dirname(spec.origin) if spec.submodule_search_locations else spec.origin)


def _real_spec(name: str, path: Any, target: Any = None) -> Any:
    for finder in sys.meta_path:
        if finder is not _finder and hasattr(finder, "find_spec"):
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                return spec
    return None


class _Loader:
    """`find_spec` is also called just to probe, so the handler waits for `exec_module`."""

    def __init__(self, name: str, loader: Any) -> None:
        self._name, self._loader = name, loader

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._loader, attribute)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        _handlers[self._name](functools.partial(self._loader.exec_module, module))


class _Finder:
    def __init__(self) -> None:
        self._loading: Set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _handlers or name in self._loading:
            return None
        self._loading.add(name)  # another wrapping finder may ask this one in turn
        try:
            spec = _real_spec(name, path, target)
        finally:
            self._loading.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(name, spec.loader)
        return spec

    def find_module(self, name: str, path: Any = None) -> Any:
        if not PY2 or name not in _handlers or name in self._loading:
            return None
        try:
            __import__("imp").find_module(name.rpartition(".")[2], path)
        except ImportError:
            return None
        return self

    def load_module(self, name: str) -> Any:
        def load() -> None:
            __import__(name)

        self._loading.add(name)
        try:
            _handlers[name](load)
        except BaseException:
            sys.modules.pop(name, None)  # as Python 3 does
            raise
        finally:
            self._loading.discard(name)
        return sys.modules[name]


_finder: Any = _Finder()
