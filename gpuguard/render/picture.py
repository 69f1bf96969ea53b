"""Draw a finding with its neighbours, through the optional `graphviz` package."""

import re
from typing import Any

from .text import printable

COLOURS = {"gpu": "#cdeccd", "cpu": "#f8c9c4", "copy": "#ffe9a8", "bookkeeping": "#ececec", "input": "#ffffff"}
_LONGEST_LABEL = 44


class Unavailable(Exception):
    pass


def svg(picture: Any) -> str:
    try:
        import graphviz
    except ImportError:
        raise Unavailable("for pictures, install gpuguard's `pictures` extra")
    graph = graphviz.Digraph(
        graph_attr={"rankdir": "LR", "bgcolor": "transparent", "ranksep": "0.3"},
        node_attr={"fontname": "Helvetica", "fontsize": "10", "shape": "box", "height": "0.3"},
        edge_attr={"arrowsize": "0.7", "color": "#555555"},
    )
    boxes, arrows = picture
    for index, (name, place) in enumerate(boxes):
        label = printable(name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 3] + "...")
        # Graphviz reads entities and backslashes in a label, and `<...>` as HTML.
        label = graphviz.nohtml(label.replace("&", "&amp;").replace("\\", "\\\\").replace('"', "&quot;"))
        style = {"copy": "filled,dashed", "input": "filled,rounded"}.get(place, "filled")
        graph.node(str(index), label, style=style, fillcolor=COLOURS[place], penwidth="2" if place == "cpu" else "1")
    for start, end in arrows:
        graph.edge(str(start), str(end))
    try:
        drawing = graph.pipe(format="svg")
    except Exception:  # the package is there, but its `dot` program is not, or fails
        raise Unavailable("for pictures, install Graphviz's `dot` program")
    drawing = drawing if isinstance(drawing, str) else drawing.decode("utf-8")
    return re.sub(r"(?s)<title>.*?</title>|<!--.*?-->", "", drawing[drawing.index("<svg") :])
