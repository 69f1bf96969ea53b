"""Verdicts on the graphs that an NVIDIA H200 compiled for models.py.

A recorded variable is [number, type, dtype, broadcastable, origin]. The set-ups are Theano 1.0.5 without cuDNN
(`new`) and with cuDNN 9 (`new-cudnn`), and Theano 0.9's old backend (`old`).
"""

import gzip
import json
import os
import re

import pytest
from verdicts import DATA, assert_verdict, cases

from gpuguard.graph.causes import Target
from gpuguard.graph.judge import Judgement
from gpuguard.graph.walk import Node, Variable

with gzip.open(os.path.join(DATA, "recorded.json.gz")) as file:
    RECORDED = json.loads(file.read().decode())


def nodes_of(recorded):
    variables, nodes = {}, []
    for entry in recorded:
        ends = [[variables.setdefault(each[0], Variable(*each[1:])) for each in entry[end]] for end in ("in", "out")]
        node = Node(entry["op"], *ends)
        if entry["op"].endswith("Elemwise"):
            name = re.match(r"(?:\w*Elemwise\{)?(\w+)", entry["text"]).group(1)
            node.scalar_ops = frozenset([name.upper() if name in ("eq", "neq") else name.capitalize()])
        if "inner" in entry:
            node.inner, node.is_loop = nodes_of(entry["inner"]), entry["op"] == "Scan"
        nodes.append(node)
    return nodes


def judge(set_up, name, allow=(), fastmath=False):
    record = RECORDED[set_up][name]
    target = Target(set_up[:3], "recorded", False, set_up == "new-cudnn", False, fastmath)
    return Judgement(nodes_of(record["nodes"]), target, allow, name=name, runs_c=record.get("c_thunks", True)).report


@pytest.mark.parametrize("set_up, name", cases("new", "new-cudnn", "old"))
def test_verdict_and_that_the_accept_line_is_enough(set_up, name):
    report = judge(set_up, name)
    assert_verdict(report.to_dict(), set_up, name, lines=False)
    accepted = judge(set_up, name, [entry for finding in report.findings for entry in finding.accept])
    assert [finding for finding in accepted.findings if finding.severity != "note"] == []


def test_one_stretch_is_one_finding_named_by_its_first_op():
    (finding,) = judge("old", "int_times_float").findings
    assert (finding.op, finding.ops, finding.accept) == ("Elemwise", ["Elemwise", "Dot", "Sum"], ["Elemwise"])
    assert "float32 only" in finding.why


def test_fastmath_matters_only_on_the_old_backend():
    assert [finding.rule for finding in judge("old", "scalar_schedule", fastmath=False).findings] == []
    assert [finding.rule for finding in judge("new", "scalar_schedule", fastmath=True).findings] == []
    base, power = (Variable("CudaNdarrayType", "float32", [False], origin) for origin in ("input", "node"))
    node = Node("GpuElemwise", [base], [power])
    node.scalar_ops = frozenset(["Pow"])
    for backend, rules in (("old", ["fastmath-pow"]), ("new", [])):
        report = Judgement([node], Target(backend, "", False, False, False, True)).report
        assert [finding.rule for finding in report.findings] == rules
