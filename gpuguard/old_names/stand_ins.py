"""How a class of the old backend is imitated, so that graphs and pickles hold only Theano's own objects."""

from typing import Any, Callable, List

import theano

from ..findings import Finding
from ..rules import ERROR
from . import refusals


class Formula(object):
    """In place of an op: a call builds the same value from other ops. Its attributes are those that the op pickled."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        _refuse_unused(cls, [name for name in _users_methods(cls) if name == "grad" or hasattr(theano.Op, name)])
        return object.__new__(cls)

    def make_node(self, *inputs: Any, **by_name: Any) -> Any:
        return self(*inputs, **by_name).owner

    def __call__(self, *inputs: Any, **by_name: Any) -> Any:
        as_list = by_name.pop("return_list", False)
        result = self._formula(*inputs, **by_name)
        return [result] if as_list else result

    _formula: Callable[..., Any]  # its parameters are those of the old op's `make_node`


class Descriptor(object):
    """In place of the variable of a cuDNN descriptor, whose options programs read as `owner.op`."""

    def __init__(self, op: Any) -> None:
        self.owner, self.op = self, op


def become(stand_in: Any, real: Any) -> None:
    """In place, since the unpickler may have handed the object out already."""
    _refuse_unused(type(stand_in), _users_methods(type(stand_in)))
    stand_in.__class__, stand_in.__dict__ = type(real), vars(real)


def recognising(*class_names: str) -> Callable[[Any], Any]:
    """Make `isinstance(value, the class)` true of the new backend's counterparts."""

    def is_instance(cls: type, value: Any) -> bool:
        return type(value).__name__ in class_names

    def decorate(cls: Any) -> Any:
        metaclass = type("Recognising", (type(cls),), {"__instancecheck__": is_instance})
        return metaclass(cls.__name__, (cls,), {"__module__": cls.__module__})

    return decorate


def _users_methods(cls: type) -> List[str]:
    users = [each for each in cls.__mro__ if each.__module__.partition(".")[0] not in ("theano", "gpuguard")]
    return sorted({name for each in users for name in vars(each) if name[0] != "_" and callable(getattr(each, name))})


def _refuse_unused(cls: type, methods: List[str]) -> None:
    """To pass over a subclass's `grad` or `perform` would give other numbers."""
    if methods:
        message = f"`{cls.__name__}` defines `{'`, `'.join(methods)}` on a class that Theano has removed"
        why = "gpuguard imitates that class with Theano's other ones, which would never call this code"
        cure = "call the old class from a function, in place of the subclass; for a gradient of your own, wrap the\n"
        cure += "result in `theano.OpFromGraph(inputs, [result], inline=True, grad_overrides=grad)`"
        refusals.fail(Finding("old-backend-import", ERROR, message, why, cure), TypeError)
