"""The manual's examples run, and its table of rules is that of the code."""

import glob
import importlib
import os
import re

import pytest
from sandbox import ROOT

from gpuguard import rules

EXAMPLES = os.path.join(ROOT, "docs", "examples")


def read_text(*patterns):
    text = ""
    for path in [path for pattern in patterns for path in glob.glob(os.path.join(ROOT, pattern), recursive=True)]:
        with open(path, encoding="utf-8") as file:
            text += file.read()
    return text


def test_the_demo_shows_the_error_in_the_readme_and_then_trains(sandbox):
    result = sandbox.run(os.path.join(EXAMPLES, "demo.py"))
    assert result.status == 0, result
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", result.out)]
    assert losses[-1] < losses[0] / 2
    shown = re.findall(r"(?s)(?:error\[cpu-op|note\[moved).*?(?=gpuguard: checked)", result.err)
    assert len(shown) == 2
    assert all(line.strip() in read_text("README.rst") for line in "".join(shown).splitlines())


@pytest.mark.parametrize(
    "name, variables, words",
    [
        ("predict.py", {}, ""),
        ("nans.py", {"GPUGUARD_PREDICT": 1}, "call 3 of `step`"),
        pytest.param("cost.py", {}, "of a call", marks=pytest.mark.device),
    ],
)
def test_examples(sandbox, name, variables, words):
    result = (sandbox.on_device() if name == "cost.py" else sandbox).run(os.path.join(EXAMPLES, name), **variables)
    assert result.status == 0 and words in result.out, result


def test_the_pytest_example(sandbox):
    copy = sandbox.write("test_model.py", read_text("docs/examples/test_model.py"))
    assert "2 passed" in sandbox.run("-m", "pytest", copy).out


def test_every_rule_is_used_and_every_used_rule_is_listed():
    source = read_text("gpuguard/**/*.py").replace(read_text("gpuguard/rules.py"), "")
    assert [rule for rule in rules.RULES if f'"{rule}"' not in source] == []
    assert set(re.findall(r'(?:Finding|Template|Pattern|Guess|Broad|Symptom)\(\s*"([\w-]+)"', source)) <= set(
        rules.RULES
    )


def test_the_path_in_the_design_names_functions_that_exist():
    path = read_text("docs/design.rst").partition("Layout")[0]
    steps = re.findall(r"(?m)^\w+ +`([\w.]+)\.(\w+)`", path)
    assert len(steps) == 6 and all(hasattr(importlib.import_module("gpuguard." + it), name) for it, name in steps)
