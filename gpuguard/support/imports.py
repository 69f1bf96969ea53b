"""Import hooks for Python 2 and 3: run code around a module's import, or supply a module."""

import functools
import os
import sys
from typing import Any, Callable, Dict, List, Optional, Set

from .portable import PY2

Load = Callable[[], None]

_handlers: "Dict[str, List[Callable[[Load], None]]]" = {}
_providers: "Dict[str, Callable[[str], Optional[Callable[[], Any]]]]" = {}


def around(name: str, handler: "Callable[[Load], None]") -> None:
    """Call `handler(load)` in place of each import of `name`. `load()` calls any later handler, and runs the module."""
    _handlers.setdefault(name, []).append(handler)
    _finder.install()


def after(name: str, action: "Callable[[Any], Any]") -> None:
    """Call `action(module)` once `name` is imported, or now if it has been."""

    def handler(load: Load) -> None:
        load()
        action(sys.modules[name])

    if sys.modules.get(name) is None:
        around(name, handler)
    else:
        action(sys.modules[name])


def provide(package: str, provider: "Callable[[str], Optional[Callable[[], Any]]]") -> "Callable[[], Any]":
    """Supply a package's modules: `provider(name)` returns a module factory or None. Return an undo function."""
    _providers[package] = provider
    _finder.install()
    return lambda: _providers.pop(package)


def is_provided(package: str) -> bool:
    return package in _providers


def location(name: str) -> Optional[str]:
    """Return the folder of a top-level package, or the file of a module, without importing it."""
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


def _provided(name: str) -> "Optional[Load]":
    package = next((each for each in _providers if (name + ".").startswith(each + ".")), None)
    make = _providers[package](name) if package else None
    return make and (lambda: sys.modules.update({name: make()}))


def _load_through_handlers(name: str, load: "Callable[[], Any]") -> None:
    for handler in reversed(_handlers.get(name, [])):
        load = functools.partial(handler, load)
    load()


class _Loader:
    """Run the handlers from `exec_module`, since programs also call `find_spec` only to probe."""

    def __init__(self, name: str, loader: Any, provided: "Optional[Load]" = None) -> None:
        self._name, self._loader, self._provided = name, loader, provided

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._loader, attribute)

    def create_module(self, spec: Any) -> Any:
        return self._loader and self._loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        _load_through_handlers(self._name, self._provided or (lambda: self._loader.exec_module(module)))
        if self._provided and getattr(sys.modules[self._name], "__spec__", True) is None:
            sys.modules[self._name].__spec__ = module.__spec__  # or `find_spec` would raise


class _Finder:
    def __init__(self) -> None:
        self._loading: Set[str] = set()
        self._found: Dict[str, Optional[Load]] = {}

    def install(self) -> None:
        if _finder not in sys.meta_path:
            sys.meta_path.insert(0, _finder)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        provided = _provided(name)
        if provided:
            return __import__("importlib.machinery").machinery.ModuleSpec(name, _Loader(name, None, provided))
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
        if not PY2 or name in self._loading:
            return None
        provided = _provided(name)
        if not provided:
            if name not in _handlers:
                return None
            try:
                __import__("imp").find_module(name.rpartition(".")[2], path)
            except ImportError:
                return None
        self._found[name] = provided
        return self

    def load_module(self, name: str) -> Any:
        self._loading.add(name)
        try:
            _load_through_handlers(name, self._found[name] or (lambda: __import__(name)))
        except BaseException:
            sys.modules.pop(name, None)  # as Python 3 does
            raise
        finally:
            self._loading.discard(name)
        return sys.modules[name]


_finder: Any = _Finder()
