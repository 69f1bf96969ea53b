"""usage: registry.py FAMILY...: print the ops that Theano has for the GPU, and those that the families cover."""

import importlib
import json
import pkgutil
import sys

import cases
import theano.gpuarray


def descendants(kind):
    return {kind}.union(*map(descendants, kind.__subclasses__()))


def gpu_ops():
    """Find the classes that the backend defines, other than mere bases."""
    for module in pkgutil.iter_modules(theano.gpuarray.__path__):
        if module.name not in ("tests", "nerv"):  # the second only raises
            importlib.import_module("theano.gpuarray." + module.name)
    own = [each for each in descendants(theano.Op) if each.__module__.startswith("theano.gpuarray.")]
    return [each for each in own if "Base" not in each.__name__ and each.__name__ != "BlasOp"]


def lifted_ops():
    """Find the classes that the optimiser's GPU passes are registered for."""
    passes = theano.gpuarray.opt.gpu_optimizer.query(theano.gof.Query(["gpuarray"])).get_local_optimizers()
    tracked = [op for each in passes for op in each.tracks() or ()]
    return [op if isinstance(op, type) else type(op) for op in tracked]


registered = {each.__name__ for each in gpu_ops() + lifted_ops()}
covered = {op for family in sys.argv[1:] for case in cases.of_family(family) for op in case.ops}
excused = " ".join(cases.WITHOUT_A_CASE.values()).split()
print(json.dumps({"registered": sorted(registered), "covered": sorted(covered), "excused": excused}))
