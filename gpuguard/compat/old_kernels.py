"""Placeholders for the old backend's names that have no equivalent, so that only their use stops a program.

Libraries import, subclass and register their CUDA ops as they load, whether or not the program goes on to use them.
"""

import re
from typing import Any, Callable, Dict, Tuple

import theano

from .old_stand_ins import no_equivalent

_OPS = r"Gpu|Dnn|Conv|\w*Op$|Base"
_DECORATORS = r"register_\w+|(alpha|output)_merge|inplace_allocempty"
_DATABASES = {"gpu_seqopt": "SequenceDB", "gpu_optimizer": "EquilibriumDB", "gpu_cut_copies": "EquilibriumDB"}
_USES_OF_AN_OP = ("make_node", "make_thunk")

_classes: Dict[Tuple[str, str], type] = {}


class Unknown(object):
    """The base of every placeholder."""


class _Op(Unknown, theano.Op):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __getattribute__(self, name: str) -> Any:
        """Catch the use here, since a subclass overrides the methods."""
        if name in _USES_OF_AN_OP:
            return lambda *args, **kwargs: _refuse(type(self))
        return object.__getattribute__(self, name)


def _refuse(cls: Any, *args: Any, **kwargs: Any) -> None:
    old = next(each for each in cls.__mro__ if each in _classes.values())
    no_equivalent(f"{old.__module__}.{old.__name__}", NotImplementedError, subclass=cls if cls is not old else None)


class _Unusable(type):
    """The type of a placeholder for a function or a value."""

    __call__ = __bool__ = __nonzero__ = __iter__ = __getitem__ = _refuse

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        _refuse(cls)


_Other = _Unusable("_Other", (Unknown,), {})


def placeholder(module: str, name: str) -> type:
    """Return a class that is refused only when it is used. It is cached, so that its objects can be pickled."""
    if (module, name) not in _classes:
        kind: Any = _Op if re.match(_OPS, name) else _Other
        kind = type(name, (Unknown, Exception), {}) if name.endswith("Error") else kind
        _classes[module, name] = type(kind)(name, (kind,), {"__module__": module})
    return _classes[module, name]


def find(module: str, name: str) -> Any:
    """Return what a program gets for this name. Rewrites for the old backend are taken, and never run."""
    if name in _DATABASES:
        return getattr(theano.gof, _DATABASES[name])()
    return _ignoring if re.match(_DECORATORS, name) else placeholder(module, name)


def _ignoring(*args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    return lambda rewrite: rewrite
