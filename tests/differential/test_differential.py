"""Every GPU op against the CPU. `run.py` does the comparing, in a process that has the device."""

import json
import os

import pytest
from sandbox import DEVICE

FOLDER = os.path.dirname(os.path.abspath(__file__))
FAMILIES = sorted(name[3:-3] for name in os.listdir(FOLDER) if name.startswith("of_"))
SHARES = 4  # of each family, so that many cores have work


def assert_agrees(device, *arguments, **options):
    result = device.run(os.path.join(FOLDER, "run.py"), *arguments, **options)
    lines = [json.loads(line) for line in result.out.splitlines() if line.startswith("{")]
    problems = [f"{each['case']}, {each['dtype']}: {each['problem']}" for each in lines if each["problem"]]
    assert not problems, "\n\n".join(problems)
    assert result.status == 0 and lines and all(each["examples"] for each in lines), result
    print(result.out)


@pytest.mark.device
@pytest.mark.skipif(DEVICE.startswith("cuda"), reason="the whole runs instead")
def test_the_quick_part(device):
    assert_agrees(device, "quick", ",".join(FAMILIES))


@pytest.mark.cuda
@pytest.mark.parametrize("share", range(2 * SHARES))
def test_large_arrays(device, share):
    # Without its pool, pygpu gives the memory back for the next test.
    assert_agrees(device, "large", ",".join(FAMILIES), f"{share}/{2 * SHARES}", flags="gpuarray.preallocate=-1")


@pytest.mark.cuda
@pytest.mark.parametrize("share", range(SHARES))
@pytest.mark.parametrize("family", FAMILIES)
def test_values_gradients_and_refusals(device, family, share):
    assert_agrees(device, "whole", family, f"{share}/{SHARES}")


@pytest.mark.device
def test_every_gpu_op_has_a_case_or_a_reason_for_none(device):
    result = device.run(os.path.join(FOLDER, "registry.py"), *FAMILIES)
    assert result.status == 0, result
    ops = result.json
    assert {"GpuGemm", "GpuDnnConv", "Scan"} <= set(ops["registered"])
    assert set(ops["registered"]) - set(ops["covered"]) == set(ops["excused"])
