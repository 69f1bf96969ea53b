"""A program's tests for "gpu" in `config.device`."""

import re

import pytest
from sandbox import PLAIN_CLEAN, PRELUDE

pytestmark = pytest.mark.theano10

# Each line with a comment holds a test that fails for the name `cuda0`.
TESTS = """
import re
from theano import config
name = config.device

def current():
    return theano.config.device.lower()

def is_gpu(device):
    return device.startswith("gpu")  # an argument

def unrelated(name="gpu"):
    return name == "gpu"

class Model(object):
    def __init__(self):
        self.device = config.device
    def is_fast(self):
        return self.device[:3] == "gpu"  # an attribute

def chain():
    if config.device == "gpu":
        return False
    elif config.device == "cpu":
        return False
    elif "cuda" in config.device:
        return True

def in_turn():
    device = config.device
    if device.startswith("gpu"):
        return False
    if device.startswith("cuda"):
        return True

def passed():
    yield "gpu" in theano.config.device  # in
    yield config.device.startswith("gpu")  # startswith
    yield not config.device != "gpu"  # equality
    yield config.device[:3] in ("gpu", "tpu")  # a slice
    yield bool(re.match(r"^gpu", config.device))  # a pattern
    yield name.find("gpu") >= 0  # a variable
    yield current() == "gpu"  # a result
    yield is_gpu(config.device)
    yield Model().is_fast()

assert config.device.startswith("gpu") or config.device.startswith("cuda")
print("gpu: %s" % (lambda: config.device)())
assert config.device.startswith(("gpu", "cuda")) and type(config.device) is str
assert chain() and in_turn() and unrelated()
print(set(passed()) == {MOVED})
"""


@pytest.mark.parametrize("moves", [False, True])
def test_each_is_reported_at_its_line_or_passes_under_move(sandbox, each_python, moves):
    code = PLAIN_CLEAN + TESTS.replace("MOVED", str(moves))
    result = sandbox.guarded(code, "--predict", *["--move"] * moves)
    assert (result.status, result.out) == (0, "gpu: cuda0\nTrue\n"), result
    lines = [number for number, line in enumerate(code.splitlines(), 1) if "  # " in line]
    assert sorted(map(int, re.findall(r"train\.py:(\d+)", result.err))) == lines, result
    assert result.err.count("note[moved]" if moves else "warning[cpu-branch]") == len(lines)
    assert ("no errors or warnings" in result.err) == moves


@pytest.mark.device
def test_on_a_device(device):
    result = device.python(PRELUDE, "print('gpu' in theano.config.device)")
    assert result.out == "False\n" and result.err.count("warning[cpu-branch]") == 1, result
