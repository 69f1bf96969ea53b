"""Keep, and find, the user's line behind each node.

Theano records a short stack on each variable. Three things lose the user's line: a library's frames fill the stack,
a gradient is built far from its forward op, and an optimisation replaces the variable. `keep_traces` mends all three.
"""

import os
import sys
from collections import deque
from typing import Any, Callable, List, Optional

from ..support import frames
from ..support.frames import Place
from ..support.patching import wrap

_MOST_NEIGHBOURS = 200
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep


def keep_traces(theano: Any) -> None:
    wrap(theano.gof.utils, "simple_extract_stack", _stack_with_users_line)
    wrap(theano.gof.FunctionGraph, "replace", _replace_keeping_trace)


def _stacks(variable: Any) -> List[Any]:
    trace = getattr(variable.tag, "trace", None) or []
    return [trace] if trace and isinstance(trace[0], tuple) else trace


def _stack_with_users_line(
    extract: Callable[..., Any], f: Any = None, limit: Optional[int] = None, skips: Any = ()
) -> Any:
    if limit == 0:
        return []
    start = f or sys._getframe(2)
    stack = [entry for entry in extract(start, limit, skips) if _OURS not in entry[0]]  # a graph may be pickled
    for frame in frames.outwards(start):
        file, function = frame.f_code.co_filename, frame.f_code.co_name
        if function == "access_term_cache" and frames.in_package(file, "theano"):  # building one op's gradient
            forward = _stacks(frame.f_locals["node"].outputs[0])
            return list(forward[0]) if forward else stack
        if frames.owner(file) == frames.USER:
            return stack if any(entry[0] == file for entry in stack) else extract(frame, 1) + stack
    return stack


def _replace_keeping_trace(
    replace: Callable[..., Any], fgraph: Any, r: Any, new_r: Any, *args: Any, **kwargs: Any
) -> Any:
    """A new node with no trace takes that of its nearest reader."""
    pending, seen = [(new_r, _stacks(r))], set()
    while pending:
        variable, trace = pending.pop()
        node = getattr(variable, "owner", None)
        if node is not None and node not in fgraph.apply_nodes and node not in seen:
            seen.add(node)
            twin = _twin(node)
            for output in node.outputs:
                if twin or not getattr(output.tag, "trace", None):
                    output.tag.trace = (_stacks(twin.outputs[0]) if twin else trace)[:1]
            pending.extend((each, _stacks(variable)) for each in node.inputs)
    return replace(fgraph, r, new_r, *args, **kwargs)


def _twin(node: Any) -> Any:
    """The node that this one repeats on another first input, as when an increment is moved into a sum."""
    if len(node.inputs) < 3 or hasattr(node.op, "scalar_op") or node.inputs[1].owner is None:
        return None
    for reader, _ in getattr(node.inputs[1], "clients", ()):
        if reader != "output" and type(reader.op) is type(node.op) and reader.inputs[1:] == node.inputs[1:]:
            return reader if _stacks(reader.outputs[0]) else None
    return None


def of_variable(variable: Any) -> Optional[Place]:
    for stack in _stacks(variable):
        place = frames.users_place(entry for entry in reversed(stack) if entry[2] != "make_node")
        # A gradient built before `keep_traces` points at `T.grad`, which says nothing.
        if place and not any(entry[2] == "access_term_cache" for entry in stack):
            return place
    return None


def of_first_use(variable: Any) -> Optional[Place]:
    """The line that built a variable or, where that is lost, the nearest line that uses it."""
    pending = deque([variable])
    for _ in range(_MOST_NEIGHBOURS):
        place = of_variable(pending[0]) if pending else None
        if place or not pending:
            return place
        pending.extend(
            output for reader, _ in pending.popleft().clients if reader != "output" for output in reader.outputs
        )
    return None


def of_node(node: Any) -> Optional[Place]:
    """The line that built this node or, where that is lost, the nearest node that it reads."""
    pending, seen = deque([node]), {node}
    while pending and len(seen) < _MOST_NEIGHBOURS:
        node = pending.popleft()
        for output in node.outputs:
            place = of_variable(output)
            if place:
                return place
        # A gradient op takes the forward result after the incoming gradient.
        for variable in reversed(node.inputs):
            if variable.owner and variable.owner not in seen:
                seen.add(variable.owner)
                is_copy = type(variable.owner.op).__name__ == "HostFromGpu" and variable is node.inputs[-1]
                (pending.appendleft if is_copy else pending.append)(variable.owner)
    return None
