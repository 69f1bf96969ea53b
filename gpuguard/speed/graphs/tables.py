"""A graph as a flat table of plain rows, which can be hashed or pickled without recursion, and made a graph again."""

import sys
from typing import Any, Dict, List, Tuple

import numpy

from ...graph import source_lines, walk
from ...support import Op, Tensor

# Theano notes these on variables, nodes and ops as it works. None changes a result, and some hold data.
_PASSING_TAGS = {"test_value", "values_eq_approx", "imported_by", "removed_by", "fake_node", "connection_pattern"}
_PASSING_FIELDS = {"fn", "t_call", "t_fn", "mitmots_preallocated", "inps_is_tensor", "outs_is_tensor"}

Table = Tuple[List[Any], List[int]]  # the rows, and the number of each output


class Unvouched(Exception):
    """Something in a graph or its optimiser may mean another thing in another process."""


class Loans:
    """Numbers what an entry borrows from the graph at hand, and does not store.

    Those are stack traces, so that the lines are today's; types that equal only themselves; and the arrays of
    constants, which the program may still write to.
    """

    def __init__(self) -> None:
        self.all: List[Any] = []
        self.is_complete = False
        self.numbers: Dict[int, int] = {}  # by `id`

    def number(self, thing: Any) -> int:
        if id(thing) not in self.numbers:
            if self.is_complete:
                raise Unvouched("the optimiser made a stack trace")
            self.numbers[id(thing)] = len(self.all)
            self.all.append(thing)
        return self.numbers[id(thing)]

    def view_of(self, x: Any) -> Any:
        """If this array is a view of a borrowed one, return that one's number, and how to make the view again."""
        for number, lent in enumerate(self.all if x.base is not None else ()):
            if isinstance(lent, numpy.ndarray) and numpy.may_share_memory(x, lent):
                if not lent.flags.c_contiguous:
                    raise Unvouched("a constant is a view of a view")
                return number, x.shape, x.dtype, x.ctypes.data - lent.ctypes.data, x.strides
        return None

    def view(self, number: int, shape: Tuple[int, ...], dtype: Any, offset: int, strides: Tuple[int, ...]) -> Any:
        return numpy.ndarray(shape, dtype, self.all[number], offset, strides)


def numbered(inputs: List[Tensor], outputs: List[Tensor]) -> List[Tensor]:
    """List a graph's variables in the order in which a table numbers them."""
    nodes = walk.toposorted(outputs, set(inputs))
    return list(_unique(inputs + [each for node in nodes for each in node.inputs + node.outputs] + outputs))


def _unique(variables: List[Tensor]) -> Any:
    seen = set()
    for each in variables:
        if each not in seen:
            seen.add(each)
            yield each


def table_of(inputs: List[Tensor], outputs: List[Tensor], loans: Loans) -> Table:
    """Make a row for each variable: its class, type, name, tags and traces, and then its data or the node it ends."""
    variables, given, rows = numbered(inputs, outputs), set(inputs), []
    numbers = {each: number for number, each in enumerate(variables)}
    for each in variables:
        node = each.owner
        source: Any = None
        if each in given:
            pass
        elif isinstance(each, sys.modules["theano"].Constant):
            source = (each.data,)
        elif node is None:
            raise Unvouched("a variable is no input")
        elif each is node.outputs[-1]:
            source = node.op, [numbers[x] for x in node.inputs], len(node.outputs), _tags_of(node)
        traces = [loans.number(stack) for stack in source_lines.stacks_of(each) if stack]
        rows.append((type(each), each.type, each.name, _tags_of(each), traces, source))
    return rows, [numbers[each] for each in outputs]


def _tags_of(thing: Any) -> Dict[str, Any]:
    return {name: value for name, value in vars(thing.tag).items() if name != "trace" and name not in _PASSING_TAGS}


def variables_of(rows: List[Any], loans: Loans, inputs: Any = ()) -> List[Tensor]:
    """Make the variables of a table's rows. The first are these inputs, if any are given."""
    variables: List[Tensor] = []
    for kind, tensor_type, name, tags, traces, source in rows:
        if len(variables) < len(inputs):
            variable = inputs[len(variables)]
        elif source and len(source) == 1:
            variable = kind(tensor_type, source[0], name)
        else:
            variable = kind(tensor_type, name=name)
        vars(variable.tag).update(tags, trace=[loans.all[number] for number in traces])
        variables.append(variable)
        if source and len(source) > 1:
            op, operands, count, node_tags = source
            node = sys.modules["theano"].Apply(op, [variables[each] for each in operands], variables[-count:])
            vars(node.tag).update(node_tags)
    return variables


def has_body(thing: Any) -> bool:
    return type(thing).__name__ in ("Scan", "Composite")


def parts_of(op: Op, loans: Loans) -> Tuple[type, Dict[str, Any], int, Table]:
    """Take a scan or a fused op apart: its class, its other fields, the number of its inputs, and its body."""
    state = op.__getstate__() if "__getstate__" in vars(type(op)) else vars(op)
    fields = {name: value for name, value in state.items() if name not in _PASSING_FIELDS | {"inputs", "outputs"}}
    return type(op), fields, len(op.inputs), table_of(list(op.inputs), list(op.outputs), loans)


def op_of(parts: Tuple[Any, Dict[str, Any], int, Table], loans: Loans) -> Op:
    kind, fields, count, (rows, outputs) = parts
    op, variables = kind.__new__(kind), variables_of(rows, loans)
    op.__setstate__(dict(fields, inputs=variables[:count], outputs=[variables[each] for each in outputs]))
    return op
