"""Collect the few nodes around each finding, as plain data to draw."""

from collections import OrderedDict
from typing import Any, Dict, List, NamedTuple, Tuple

from ..findings import Finding
from .placement import COPY, GPU
from .walk import COMPUTED, CONSTANT, Node

_MOST_NODES, _MOST_NEIGHBOURS = 8, 3


class Picture(NamedTuple):
    """The boxes and arrows to draw. Pickled reports name this class, so it must stay in this module."""

    boxes: List[Tuple[str, str]]  # label, and placement or "input"
    arrows: List[Tuple[int, int]]


def attach(nodes_of: Dict[Finding, List[Node]], place: Dict[Node, str]) -> None:
    readers: Dict[Any, List[Node]] = {}
    shown = {node for nodes in nodes_of.values() for node in nodes}
    for node in place if shown else ():
        for variable in node.inputs:
            if variable.owner is None or place[variable.owner] != GPU or variable.owner in shown:
                readers.setdefault(variable, []).append(node)
    for finding, nodes in nodes_of.items():
        finding._picture = _around(nodes[:_MOST_NODES], place, readers) if nodes else None


def _around(centre: List[Node], place: Dict[Node, str], readers: Dict[Any, List[Node]]) -> Picture:
    def before(node: Node) -> List[Any]:
        arrays = [each for each in node.inputs if each.origin != CONSTANT]
        return [each.owner if each.origin == COMPUTED else each for each in arrays][:_MOST_NEIGHBOURS]

    def after(node: Node) -> List[Node]:
        return [reader for output in node.outputs for reader in readers.get(output, [])[:_MOST_NEIGHBOURS]]

    links = []
    for node in centre:
        for each in before(node):
            links += [(each, node)] + [(far, each) for far in (before(each) if place.get(each) == COPY else [])]
        for each in after(node):
            links += [(node, each)] + [(each, far) for far in (after(each) if place[each] == COPY else [])]
    shown: List[Any] = list(OrderedDict.fromkeys(centre + [end for link in links for end in link]))
    boxes = [(str(it), place[it]) if it in place else (str(it.source.name or it.origin), "input") for it in shown]
    return Picture(boxes, sorted({(shown.index(start), shown.index(end)) for start, end in links}))
