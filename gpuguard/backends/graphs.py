"""GPU variables, inner graphs and linkers, in every Theano."""

from typing import Any, Dict, List, Optional, Tuple

GPU_TYPES = ("GpuArrayType", "CudaNdarrayType")
FEW = 16  # items of a constant, which then count as scalars
_COMPUTING = {"perform", "c_code", "make_thunk", "impl"}
_kinds: Dict[type, str] = {}


def kind_of(op: Any) -> str:
    """The name of its class, if Theano's code computes it. Another op may bear the same name, and do anything."""
    if type(op) not in _kinds:
        others = [each for each in type(op).__mro__ if not each.__module__.startswith("theano.")]
        _kinds[type(op)] = "" if any(_COMPUTING & set(vars(each)) for each in others) else type(op).__name__
    return _kinds[type(op)]


def is_gpu_type(variable_type: Any) -> bool:
    return type(variable_type).__name__ in GPU_TYPES


def has_gpu_variables(fgraph: Any) -> bool:
    return any(is_gpu_type(variable.type) for variable in fgraph.variables)


def inner_function(op: Any) -> Any:
    """The function that a scan or an `OpFromGraph` calls, once the outer function is linked."""
    function = getattr(op, "fn", None)
    return function if hasattr(function, "maker") else None


def inner_source(op: Any) -> Optional[Tuple[List[Any], List[Any], Any]]:
    """The inputs, outputs and mode that the inner function will be compiled from."""
    if hasattr(op, "mode_instance"):
        return op.inputs, op.outputs, op.mode_instance
    if hasattr(op, "local_outputs"):
        return op.local_inputs, op.local_outputs, op.kwargs.get("mode")
    return None


def is_loop(op: Any) -> bool:
    return hasattr(op, "n_seqs")


def inner_arguments(op: Any, count: int) -> List[Optional[int]]:
    """For each inner input, the index of the outer input that it always comes from."""
    if not is_loop(op):
        return list(range(count))
    outer = op.var_mappings["outer_inp_from_inner_inp"]
    states = range(op.n_seqs, count - len(op.inner_non_seqs(op.inputs)))
    return [None if index in states else outer[index] for index in range(count)]


def runs_c(linker: Any) -> bool:
    return type(linker).__name__ != "PerformLinker" and getattr(linker, "c_thunks", True) is not False
