"""The graphs that an NVIDIA H200 compiled for models.py, rebuilt from Theano's own nodes.

A recorded variable is [number, type, dtype, broadcastable, origin]. The set-ups are Theano 1.0.5 without cuDNN
(`new`) and with cuDNN 9 (`new-cudnn`), and Theano 0.9's old backend (`old`).
"""

import gzip
import json
import os
import re
from types import SimpleNamespace

import theano
from verdicts import DATA

from gpuguard import enforcement, settings
from gpuguard.graph import walk
from gpuguard.graph.placement import Target
from gpuguard.graph.source_lines import Origin
from gpuguard.graph.verdicts import Judgement

with gzip.open(os.path.join(DATA, "recorded.json.gz")) as file:
    RECORDED = json.loads(file.read().decode())


def _named(name, base, **attributes):
    """The GPU's classes cannot be imported without one, and only their names are read."""
    return type(name, (base,), attributes)()


def _variable(type_name, dtype, broadcastable, origin):
    variable = theano.Variable(_named(type_name, theano.Type, dtype=dtype, broadcastable=broadcastable))
    vars(variable).update({"shared": {"container": None}, "constant": {"data": None}}.get(origin, {}), clients=[])
    return variable


def _op(entry):
    op = _named(entry["op"], theano.Op, __str__=lambda op: entry["text"], recorded_inner=entry.get("inner"))
    if entry["op"].endswith("Elemwise"):
        name = re.match(r"(?:\w*Elemwise\{)?(\w+)", entry["text"]).group(1)
        op.scalar_op = _named(name.upper() if name in ("eq", "neq") else name.capitalize(), theano.Op)
        if name == "Composite":  # its inside was not recorded
            op.scalar_op = _named("Fused", theano.Op)
    return op


def _nodes(entries):
    variables, outputs = {}, []
    for entry in entries:
        ends = [[variables.setdefault(each[0], _variable(*each[1:])) for each in entry[end]] for end in ("in", "out")]
        outputs += theano.Apply(_op(entry), *ends).outputs
    nodes = walk.walk(SimpleNamespace(outputs=outputs))
    for node in nodes:
        if node.source.op.recorded_inner is not None:
            node.inner, node.is_loop = _nodes(node.source.op.recorded_inner), node.op == "Scan"
    return nodes


def judge(entries, set_up, allow=(), fastmath=False, runs_c=True):
    target = Target(set_up[:3], "recorded", cudnn=set_up == "new-cudnn", fastmath=fastmath)
    target.runs_c = runs_c
    accepts = enforcement.acceptance(settings.current()._replace(allow=allow))
    return Judgement(_nodes(entries), target, accepts, Origin("recorded", None, None, None)).report
