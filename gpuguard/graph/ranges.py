"""Tell work from bookkeeping among ops that read no array data: only ranges, fills, integer constants and scalars."""

from typing import Dict, List, Set

from .walk import CONSTANT, Node, Variable

# How long an array can be: as a shape, as an axis of the data, or as the caller likes.
FEW, AN_AXIS, ANY = range(3)
_LARGE_CONSTANT = 4096

READS_SHAPE = {"Shape", "Shape_i"}
FILLS = {"Alloc", "AllocEmpty", "MakeVector", "ARange", "Eye", "Tri"}


class Ranges:
    def __init__(self) -> None:
        self._lengths: Dict[Variable, int] = {}
        self._from_shapes: Set[Variable] = set()  # their values follow from shapes and constants

    def pass_in(self, inner: Variable, outer: Variable) -> None:
        if self._is_made(outer):
            self._lengths[inner] = self._length(outer)
        if self._is_known(outer):
            self._from_shapes.add(inner)

    def work_among(self, nodes: List[Node], is_inner: bool) -> Set[Node]:
        """Those that are work if they compute on the host."""
        on_ranges = {node for node in nodes if self._follow(node) > FEW}
        if not on_ranges:
            return on_ranges
        read = {variable for node in nodes for variable in node.inputs}
        handed_on = {each for node in nodes for each in node.outputs if each not in read} if is_inner else set()
        work, has_data = set(), any(node.on_gpu for node in nodes)
        for node in reversed(nodes):
            is_handed_on = any(each in handed_on and not each.is_scalar for each in node.outputs)
            if node in on_ranges and self._is_work(node, is_handed_on, has_data):
                work.add(node)
            if is_handed_on or node not in on_ranges or node.on_gpu or node.inner is not None:
                handed_on.update(() if node.kind in READS_SHAPE else node.inputs)
        return work

    def _is_work(self, node: Node, is_handed_on: bool, has_data: bool) -> bool:
        """What is handed on is an index, a mask or a weight for the data."""
        if max(map(self._length, node.inputs)) == ANY:
            return not ((is_handed_on or has_data) and node.kind == "Elemwise" and node.outputs[0].is_integer)
        return not is_handed_on and not all(each.is_integer or each.is_scalar for each in node.inputs + node.outputs)

    def _follow(self, node: Node) -> int:
        """The length of its longest operand, if it reads no data."""
        if node.kind in READS_SHAPE:
            self._from_shapes.update(node.outputs)
            self._lengths.update(dict.fromkeys(node.outputs, FEW))
        if node.kind in READS_SHAPE or not all(map(self._is_made, node.inputs)):
            return FEW
        longest = length = max([FEW] + [self._length(each) for each in node.inputs])
        if all(map(self._is_known, node.inputs)):
            self._from_shapes.update(node.outputs)
        if node.kind in FILLS - {"MakeVector"}:
            sizes = node.inputs[node.kind == "Alloc" :]
            length = max(longest, AN_AXIS if all(map(self._is_known, sizes)) else ANY)
        elif node.kind == "Subtensor" and node.inputs[0].origin == CONSTANT:
            length = min(longest, AN_AXIS)  # a batch of labels
        self._lengths.update((each, length) for each in node.outputs if not each.is_scalar)
        return longest

    def _is_made(self, variable: Variable) -> bool:
        return variable.is_scalar or variable.origin == CONSTANT or variable in self._lengths

    def _is_known(self, variable: Variable) -> bool:
        return variable.origin == CONSTANT or variable in self._from_shapes

    def _length(self, variable: Variable) -> int:
        if variable.origin != CONSTANT:
            return self._lengths.get(variable, FEW)
        if variable.is_few:
            return FEW
        return ANY if variable.size > _LARGE_CONSTANT else AN_AXIS
