"""Verdicts on graphs that a real GPU compiled."""

import pytest
import recorded
from verdicts import assert_verdict, cases


def judge(set_up, name, allow=(), fastmath=False):
    record = recorded.RECORDED[set_up][name]
    return recorded.judge(record["nodes"], set_up, allow, fastmath, record.get("c_thunks", True))


@pytest.mark.parametrize("set_up, name", cases("new", "new-cudnn", "old"))
def test_verdict_and_that_the_accept_line_is_enough(set_up, name):
    report = judge(set_up, name)
    assert_verdict(report.to_dict(), set_up, name, lines=False)
    accepted = judge(set_up, name, [entry for finding in report.findings for entry in finding.accept])
    assert [finding for finding in accepted.findings if finding.severity != "note"] == []


def test_one_stretch_is_one_finding_named_by_its_first_op():
    (finding,) = judge("old", "int_times_float").findings
    assert (finding.op, finding.ops, len(finding.accept)) == ("Elemwise", ["Elemwise", "Dot", "Sum"], 1)
    assert "float32 only" in finding.why


def test_fastmath_matters_only_on_the_old_backend():
    assert [finding.rule for finding in judge("old", "scalar_schedule", fastmath=False).findings] == []
    assert [finding.rule for finding in judge("new", "scalar_schedule", fastmath=True).findings] == []
    base, power = (
        [[index, "CudaNdarrayType", "float32", [False], kind]] for index, kind in enumerate(["input", "node"])
    )
    for backend, rules in (("old", ["fastmath-pow"]), ("new", [])):
        report = recorded.judge(
            [{"op": "GpuElemwise", "text": "pow", "in": base, "out": power}], backend, fastmath=True
        )
        assert [finding.rule for finding in report.findings] == rules
