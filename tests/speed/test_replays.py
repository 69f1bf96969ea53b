"""Replayed scans. replaying.py has the checks, which need a process with a CUDA context."""

import os

import pytest
import theano
import theano.tensor as T
from sandbox import CACHE

from gpuguard import settings
from gpuguard.debug import prediction

SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "replaying.py")


def assert_all_hold(result):
    with open(SCRIPT) as file:
        assert result.status == 0 and len(result.out.splitlines()) == file.read().count("\ndef check_"), result


@pytest.mark.pygpu
def test_on_an_emulated_gpu(sandbox, cuda):
    kernels = os.path.join(CACHE, "emulator")
    os.makedirs(kernels, exist_ok=True)
    del sandbox.env["CUDA_VISIBLE_DEVICES"]
    sandbox.env.update(FAKE_GPUS="Emulator:90:8000:0", EMULATOR_CACHE=kernels, EMULATOR_MIB="300")
    sandbox.add_to_path("LD_LIBRARY_PATH", cuda.emulator())
    flags = f"device=cuda0,dnn.enabled=False,gpuarray.cache_path={kernels}/binaries"
    assert_all_hold(sandbox.run(SCRIPT, flags=flags))


@pytest.mark.cuda
def test_on_a_real_gpu(device):
    assert_all_hold(device.run(SCRIPT))


@pytest.mark.theano10
def test_a_body_reads_no_shape_back_from_the_gpu():
    words, weights, width = T.ftensor3(), T.fmatrix(), T.lscalar()

    def step(word, h):
        return T.tanh(word + (words + h).dot(weights).mean(0)).reshape((width, -1))

    states, _ = theano.scan(step, [words], [words[0]])

    def reads_of_the_body(mode):
        source = prediction.capture_source(([words, weights, width], states, mode), {})
        (scan,) = [each for each in prediction._place(source, False, settings.current())[0] if each.is_loop]
        return [each for each in scan.inner if each.kind == "HostFromGpu"]

    assert not reads_of_the_body(None)
    assert reads_of_the_body(theano.compile.get_default_mode().excluding("local_keep_shapes_on_host"))
