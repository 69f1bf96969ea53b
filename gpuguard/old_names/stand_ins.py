"""How a class of the old backend is imitated, so that graphs and pickles hold only Theano's own objects."""

from typing import Any, Callable


class Formula(object):
    """In place of an op: a call builds the same value from other ops. Its attributes are those that the op pickled."""

    def make_node(self, *inputs: Any) -> Any:
        return self(*inputs).owner

    def __call__(self, *inputs: Any) -> Any:
        raise NotImplementedError


class Descriptor(object):
    """In place of the variable of a cuDNN descriptor, whose options programs read as `owner.op`."""

    def __init__(self, op: Any) -> None:
        self.owner, self.op = self, op


def become(stand_in: Any, real: Any) -> None:
    """In place, since the unpickler may have handed the object out already."""
    stand_in.__class__, stand_in.__dict__ = type(real), vars(real)


def recognising(*class_names: str) -> Callable[[Any], Any]:
    """Make `isinstance(value, the class)` true of the new backend's counterparts."""

    def is_instance(cls: type, value: Any) -> bool:
        return type(value).__name__ in class_names

    def decorate(cls: Any) -> Any:
        metaclass = type("Recognising", (type(cls),), {"__instancecheck__": is_instance})
        return metaclass(cls.__name__, (cls,), {"__module__": cls.__module__})

    return decorate
