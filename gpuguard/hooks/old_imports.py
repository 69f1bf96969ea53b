"""Decide, as a program asks for a name that Theano has removed, whether it is supplied. The names load only then."""

import functools
import importlib
import os
import sys
import types
from typing import Any, Callable, Optional, Tuple

from ..backends import devices, installs
from ..findings import Finding, Report
from ..policy import enforcement, settings
from ..policy.start_record import has_repairs
from ..rules import ERROR, NOTE
from ..support import frames, imports
from ..support.compat import PY2
from ..support.files import text_of
from ..support.patching import Patches

_OLD_BACKEND = "theano.sandbox.cuda"
_NEVER_SUPPLIED = ["theano.misc." + name for name in ("pycuda_init", "pycuda_utils", "gnumpy_utils", "cudamat_utils")]
_NEVER_SUPPLIED += ["theano.tensor.nnet." + name for name in ("Conv3D", "ConvGrad3D", "ConvTransp3D")]
_GONE_SINCE = {
    (0, 9): ["theano.tensor.signal.downsample", "theano.compat.python2x"],
    (1, 0): [_OLD_BACKEND, "theano.sandbox.gpuarray", "theano.compat.six"] + _NEVER_SUPPLIED,
}
_LASAGNES_LAYERS = ("lasagne.layers.dnn", "lasagne.layers.corrmm", "lasagne.layers.cuda_convnet")
# These cannot be imported at all without an old name, so a `try` around them is about something else.
_ALWAYS_SUPPLIED = ("lasagne.layers.pool", "pylearn2.utils")


def install(theano: installs.Install) -> None:
    for name in [name for series, names in _GONE_SINCE.items() if theano.series >= series for name in names]:
        imports.provide(name, _provide)
    if theano.series >= (0, 9) and has_repairs():
        imports.after("theano.tensor.signal", _import_on_use)
    if theano.series == (1, 0):
        for name in _LASAGNES_LAYERS:
            imports.around(name, functools.partial(_import_layers, name))
    if theano.series == (1, 0) and has_repairs():
        imports.after("theano.sandbox", _import_on_use)
        imports.around("pylearn2.space", _lend_old_backend)


def _provide(name: str) -> Optional[Callable[[], Any]]:
    from ..support import askers

    is_pickled = askers.is_unpickler_importing()
    is_inside_supplied = not imports.is_provided(name)
    if has_repairs() and (is_pickled or is_inside_supplied or not _is_withheld(name, ImportError, _ALWAYS_SUPPLIED)):
        return functools.partial(_supply, name, is_pickled)
    if name == _OLD_BACKEND:  # Theano's own stub would raise a `SkipTest`
        return functools.partial(_withhold, name)
    if name not in _NEVER_SUPPLIED:
        _say_withheld(name)
    return None


def _is_withheld(name: str, error: type, exempt: Tuple[str, ...] = ()) -> bool:
    """From a program that has a fallback, unless it is to be moved off that."""
    from ..support import fallbacks

    is_caught, options = fallbacks.would_catch(error, exempt), settings.current()
    if not (is_caught and options.move) or name in _NEVER_SUPPLIED:
        return is_caught
    why = "without `move` the program takes its fallback, which may compute something else"
    note = Finding("moved", NOTE, f"`{name}` was supplied within a `try`", why, at=frames.caller())
    enforcement.enforce(Report([note], checked=False), options)
    return False


def _supply(name: str, is_pickled: bool) -> Any:
    from ..old_names import modules, refusals

    module = modules.find(name, or_empty=is_pickled)
    if module is None:
        refusals.no_equivalent(name, ImportError)
    if imports.is_provided(name):
        _note_repair(name)
    return module


def _note_repair(name: str) -> None:
    from ..repairs import table

    table.note(f"`{name}` was put back", "Theano has removed it, or what it is built on")


def _say_withheld(name: str) -> Finding:
    if not has_repairs():
        message = f"`{name}` needs the old backend, which Theano 1.0 removed"
        return Finding("old-backend-import", ERROR, message, "", "leave `repairs` on, and gpuguard supplies it")
    why = "the program catches that failure, and its fallback may compute something else, as `Conv2DLayer` flips\n"
    why += "the filters that `Conv2DDNNLayer` does not"
    cure = "to have it supplied, run with `--move` (`move=True`), or import it once outside the `try`"
    message = f"the import of `{name}` fails, as it does without gpuguard"
    note = Finding("old-backend-import", NOTE, message, why, cure, at=frames.caller())
    enforcement.enforce(Report([note], checked=False), settings.current())
    return Finding(note.rule, ERROR, message, why, cure)


def _withhold(name: str) -> None:
    from ..old_names import refusals

    refusals.fail(_say_withheld(name), ImportError if PY2 else ModuleNotFoundError)


def _import_layers(name: str, load: imports.Load) -> None:
    from ..support import askers

    works = _work_as_they_are(name)
    if works and (devices.started() or not has_repairs()):
        return load()
    is_pickled = askers.is_unpickler_importing()
    if not has_repairs() or not (works or is_pickled) and _is_withheld(name, ImportError):
        _withhold(name)
    from ..old_names import lasagne_layers

    lasagne_layers.load_over_old_names(name, load)
    _note_repair(name)


def _work_as_they_are(name: str) -> bool:
    """The later of Lasagne's commits use the new backend, once it has started or is predicted."""
    backend, part = sys.modules.get("theano.gpuarray"), name.rpartition(".")[2]
    source = text_of(os.path.join(sys.modules["lasagne.layers"].__path__[0], part + ".py"))
    if not backend or not backend.pygpu_activated or "pygpu_activated" not in source:
        return False
    return part == "corrmm" or (part == "dnn" and backend.dnn.dnn_present())


def _lend_old_backend(load: imports.Load) -> None:
    """pylearn2 wants only a type for `isinstance`. Its guarded imports of the old backend go on failing."""
    from ..old_names import modules

    with Patches() as patches:
        modules.lend_old_backend(patches)
        load()


class _Package(types.ModuleType):
    """Older Theanos imported these modules themselves, so programs reach them as attributes."""

    def __getattr__(self, attribute: str) -> Any:
        name = f"{self.__name__}.{attribute}"
        if imports.is_provided(name):
            from ..support import askers

            if askers.of_attribute(attribute) == askers.READ:
                if not _is_withheld(name, AttributeError):
                    return importlib.import_module(name)
                _say_withheld(name)
        raise AttributeError(f"module '{self.__name__}' has no attribute '{attribute}'")


def _import_on_use(package: Any) -> None:
    if not PY2:
        package.__class__ = _Package
        return
    name = package.__name__
    sys.modules[name] = _Package(name)  # a module's class cannot be changed there
    vars(sys.modules[name]).update(vars(package))
    setattr(sys.modules[name.rpartition(".")[0]], name.rpartition(".")[2], sys.modules[name])
