"""Reports as HTML, for Jupyter or as one page. Pictures need the optional `graphviz` package."""

import re
from typing import Any, List
from xml.sax.saxutils import escape

from .. import text
from ..text import Report, printable

OPENING = '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><title>gpuguard run '
_MOST_PICTURES, _LONGEST_LABEL = 12, 44
_STYLE = """<style>
.gpuguard{font:14px/1.45 system-ui,sans-serif;color:#1c1c1c;background:#fff;max-width:62em;padding:.2em 1em .6em}
.gpuguard h3{margin:.7em 0 .3em;font-size:1.15em}
.gpuguard code{font:.92em ui-monospace,monospace;background:#f1f1f1;color:inherit;padding:0 .2em;overflow-wrap:anywhere}
.gpuguard section{border-left:4px solid #999;margin:.9em 0;padding:0 0 0 .9em}
.gpuguard .error{border-color:#c62828}.gpuguard .warning{border-color:#d98e00}
.gpuguard p{margin:.25em 0;white-space:pre-line}
.gpuguard td,.gpuguard th{text-align:left;vertical-align:top;padding:.1em 1em .1em 0;white-space:pre-line}
.gpuguard th{color:#555;font-weight:400;white-space:nowrap}
.gpuguard svg{max-width:100%;height:auto;margin-top:.4em}
.gpuguard .key{padding:.1em .5em;margin-right:.4em;border:1px solid #999;font-size:.9em}
</style>"""
_KEY = (("gpu", "on the GPU"), ("cpu", "on the CPU"), ("copy", "copies"), ("bookkeeping", "shapes and scalars"))
_COLOURS = {"gpu": "#cdeccd", "cpu": "#f8c9c4", "copy": "#ffe9a8", "bookkeeping": "#ececec", "input": "#ffffff"}


def html_fragment(report: Report) -> str:
    return _STYLE + _body(report)


def page(command: str, summary: str, reports: List[Report]) -> str:
    return (
        f"{OPENING}{_escaped(command)}</title>"
        f'<meta name="viewport" content="width=device-width">{_STYLE}</head><body>'
        f'<div class="gpuguard"><h2>gpuguard run {_escaped(command)}</h2><p>{_prose(summary)}</p></div>'
        + "\n".join(_body(report) for report in reports)
        + "</body></html>\n"
    )


def _body(report: Report) -> str:
    parts = [f"<h3>{_prose(text.headline(report))}</h3>"]
    if report.counts:
        key = '<span class="key" style="background:%s">%d %s</span>'
        parts += ["<p>"] + [key % (_COLOURS[place], report.counts[place], name) for place, name in _KEY] + ["</p>"]
    parts.append(_table(text.table(report)))
    for index, group in enumerate(text.grouped(report.findings)):
        first = group[0]
        severity, rule, message = _escaped(first.severity), _escaped(first.rule), _prose(first.message)
        parts.append(f'<section class="{severity}"><p><b>{severity}[{rule}]:</b> {message}</p>')
        parts += [f"<p><code>{_escaped(place)}</code></p>" for place in text.places(group)]
        drawing = _drawing(first._picture) if first._picture and index < _MOST_PICTURES else ""
        parts += [_table(text.details(group)), drawing, "</section>"]
    return '<div class="gpuguard">' + "".join(parts) + "</div>"


def _table(rows: List[List[str]]) -> str:
    cells = [
        "<tr><th>" + _escaped(row[0]) + "</th>" + "".join(f"<td>{_prose(cell)}</td>" for cell in row[1:]) + "</tr>"
        for row in rows
    ]
    return "<table>" + "".join(cells) + "</table>" if rows else ""


def _drawing(picture: Any) -> str:
    """Draw the picture as SVG, or say what must be installed for that."""
    try:
        import graphviz
    except ImportError:
        return _hint("for pictures, install gpuguard's `pictures` extra")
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
        graph.node(str(index), label, style=style, fillcolor=_COLOURS[place], penwidth="2" if place == "cpu" else "1")
    for start, end in arrows:
        graph.edge(str(start), str(end))
    try:
        drawing = graph.pipe(format="svg")
    except Exception:  # the package is there, but its `dot` program is not, or fails
        return _hint("for pictures, install Graphviz's `dot` program")
    drawing = drawing if isinstance(drawing, str) else drawing.decode("utf-8")
    return re.sub(r"(?s)<title>.*?</title>|<!--.*?-->", "", drawing[drawing.index("<svg") :])


def _hint(words: str) -> str:
    return f"<p><small>{_prose(words)}</small></p>"


def _prose(words: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", _escaped(words))


def _escaped(words: str) -> str:
    return escape(printable(words), {'"': "&quot;"})
