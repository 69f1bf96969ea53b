"""Turn the table's rows into modules. A name's code is loaded when the name is first used."""

import importlib
import sys
import types
from typing import Any, Dict, Optional

from ..support import askers
from ..support.patching import Patches
from . import refusals, table
from .table import MODULES, MOVED

_built: Dict[str, "_OldModule"] = {}


class _OldModule(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return sorted(
                set(_sources(self.__name__)) | {each for each in _moved_names(self.__name__) if each[0] != "_"}
            )
        if name == "__file__":  # not in `vars`, by which the real old backend is known
            return table.__file__
        if name.startswith("__"):
            raise AttributeError(name)
        sources, whole_name = _sources(self.__name__), f"{self.__name__}.{name}"
        use = askers.of_attribute(name)
        if use in (askers.UNPICKLED, askers.PROBED):  # a statement may both probe and unpickle
            from . import pickles

            pickles.watch_graphs()
        if name in sources:
            return _load(self.__name__, *sources[name])
        if whole_name in MODULES:
            return find(whole_name)
        if name in _moved_names(self.__name__):
            return getattr(_moved(self.__name__), name)
        if use == askers.UNPICKLED:
            return pickles.placeholder(self.__name__, name)
        if use == askers.READ:
            refusals.no_equivalent(whole_name, AttributeError)
        raise AttributeError(f"module '{self.__name__}' has no attribute '{name}'")


def find(name: str, or_empty: bool = False) -> Optional[Any]:
    moved = _moved(name)
    if moved and moved.__name__.startswith("six"):
        return moved
    if not (name in MODULES or moved or or_empty):
        return None
    if name not in _built:
        _built[name] = _OldModule(name)
        _built[name].__path__ = []
    return _built[name]


def lend(patches: Patches, name: str, module: Any) -> None:
    """As if it had been imported."""
    package, _, attribute = name.rpartition(".")
    patches.set_item(sys.modules, name, module)
    if package:
        patches.set(sys.modules[package], attribute, module)


def lend_old_backend(patches: Patches) -> None:
    importlib.import_module("theano.sandbox")
    for name in sorted(MODULES):
        if name.startswith("theano.sandbox.cuda"):
            lend(patches, name, find(name))


def _sources(module: str) -> Dict[str, Any]:
    rows = MODULES.get(module, {}).items()
    return {each.split("=")[0]: (source, each.split("=")[-1]) for source, names in rows for each in names.split()}


def _load(old_module: str, source: str, name: str) -> Any:
    value = getattr(importlib.import_module(source, __name__.rpartition(".")[0]), name.rstrip("()"))
    if name.endswith("()"):
        return value()
    if source.startswith(".") and value.__module__.startswith("gpuguard") and value.__name__ in _sources(old_module):
        value.__module__ = old_module  # so that a pickle gives the name that the program used
    return value


def _moved(name: str) -> Any:
    for old, new in MOVED.items():
        if (name + ".").startswith(old + "."):
            try:
                return importlib.import_module(new + name[len(old) :])
            except ImportError:
                return None
    return None


def _moved_names(name: str) -> Any:
    return getattr(_moved(name), "__dict__", ())
