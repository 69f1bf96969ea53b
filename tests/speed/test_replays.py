"""Replayed scans. replaying.py has the checks, which need a process with a CUDA context."""

import os

import pytest
from sandbox import CACHE

SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "replaying.py")


def assert_all_hold(result):
    with open(SCRIPT) as file:
        assert result.status == 0 and len(result.out.splitlines()) == file.read().count("\ndef check_"), result


@pytest.mark.pygpu
def test_on_an_emulated_gpu(sandbox, cuda):
    kernels = os.path.join(CACHE, "emulator")
    os.makedirs(kernels, exist_ok=True)
    del sandbox.env["CUDA_VISIBLE_DEVICES"]
    sandbox.env.update(FAKE_GPUS="Emulator:80:8000:0", EMULATOR_CACHE=kernels, EMULATOR_MIB="300")
    sandbox.add_to_path("LD_LIBRARY_PATH", cuda.emulator())
    flags = f"device=cuda0,dnn.enabled=False,gpuarray.cache_path={kernels}/binaries"
    assert_all_hold(sandbox.run(SCRIPT, flags=flags))


@pytest.mark.cuda
def test_on_a_real_gpu(device):
    assert_all_hold(device.run(SCRIPT))
