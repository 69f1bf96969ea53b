"""What only a CUDA GPU can show. `make test-gpu` runs these; see docs/contributing.rst for the variables."""

import os

import pytest
from recorded import RECORDED
from sandbox import CACHE, CLEAN, OLD_THEANO, PRELUDE, TESTS
from verdicts import assert_verdict, cases

pytestmark = pytest.mark.cuda
# Folders, each with a libnvrtc.so, in subfolders `newer` (than the driver), `older` (than the GPU) and `mixed`.
NVRTCS = os.environ.get("GPUGUARD_TEST_NVRTCS", "")

JUDGE = """
    import json, sys, warnings, gpuguard, theano
    sys.path.insert(0, {tests!r})
    import models
    arguments = models.MODELS[{name!r}]()
    warnings.simplefilter("error", gpuguard.GpuGuardWarning)
    try:
        with gpuguard.guard(level="strict"):
            report = gpuguard.inspect(theano.function(**arguments))
    except gpuguard.CpuFallbackError as error:
        report = error.report
    print(json.dumps(report.to_dict()))
"""


def on_old_backend(sandbox):
    sandbox.on_device("gpu").prefix = OLD_THEANO.split()
    # Theano's own test of sums fails on recent GPUs, where placement is still real.
    sandbox.flags += ",enable_initial_driver_test=False"
    sandbox.flags += f",base_compiledir={CACHE}-old"  # two Theanos cannot share a cache
    return sandbox


def seconds(case):
    return RECORDED[case[0]][case[1]]["compile_seconds"]


def test_a_recurrent_network_trains_wholly_on_the_gpu_with_no_flag_but_floatx(sandbox):
    sandbox.on_device("").flags = "floatX=float32"
    result = sandbox.python(
        PRELUDE,
        f"""
        import json, sys
        sys.path.insert(0, {TESTS!r})
        import models
        train = theano.function(**models.bigru_conv_attention())
        random = np.random.RandomState(0)
        x, y = random.randn(32, 12, 8).astype("float32"), random.randint(0, 10, 32).astype("int32")
        losses = [float(train(x, y)) for _ in range(200)]
        print(json.dumps(dict(gpuguard.inspect(train).to_dict(), losses=losses)))
    """,
    )
    assert_verdict(result.json, "new-cudnn", "bigru_conv_attention")
    assert result.json["counts"]["cpu"] == 0 and result.json["losses"][-1] < 0.8 * result.json["losses"][0]
    assert "GpuGuardWarning" not in result.err and "cuDNN" in result.err
    print(result.err, result.json["counts"], result.json["losses"][::199])


@pytest.mark.parametrize(
    "set_up, name",
    sorted(
        [case for case in cases("new", "new-cudnn") if case != ("new-cudnn", "bigru_conv_attention")],
        key=seconds,
        reverse=True,
    ),
)
def test_verdict_on_the_new_backend(sandbox, set_up, name):
    result = sandbox.on_device().python(
        JUDGE.format(tests=TESTS, name=name), flags="dnn.enabled=False" * (set_up == "new")
    )
    assert_verdict(result.json, set_up, name)
    assert "GpuGuardWarning" not in result.err


@pytest.mark.old_cuda
@pytest.mark.parametrize("name", [case[1] for case in cases("old") if seconds(case) < 60])
def test_verdict_on_the_old_backend(sandbox, name):
    result = on_old_backend(sandbox).python(JUDGE.format(tests=TESTS, name=name))
    assert_verdict(result.json, "old", name)
    assert "GpuGuardWarning" not in result.err and result.json["device"].startswith("gpu0")


@pytest.mark.old_cuda
def test_casting_cures_the_old_backend(sandbox):
    result = on_old_backend(sandbox).python(
        CLEAN,
        """
        gpuguard.configure(level="off")
        for scale in (np.ones(3), np.ones(3).astype("float32")):
            print([each.help for each in gpuguard.inspect(theano.function([x], x * w * scale)).findings])
    """,
    )
    assert "astype" in result.out.splitlines()[0] and result.out.splitlines()[1] == "[]", result


@pytest.mark.old_cuda
@pytest.mark.parametrize(
    "square, fastmath, is_nan",
    [("(1 - x) ** 2.", True, True), ("T.sqr(1 - x)", True, False), ("(1 - x) ** 2.", False, False)],
)
def test_fastmath_pow_is_warned_of_and_its_nan_is_traced(sandbox, square, fastmath, is_nan):
    result = on_old_backend(sandbox).python(
        PRELUDE,
        f"""
        x = theano.shared(np.float32([0.8, 0.5]))
        loss = {square}
        train = gpuguard.guard(nans=True)(theano.function)([], loss, updates=[(x, x + np.float32(0.1024))])
        for _ in range(3):
            train()
    """,
        flags=f"nvcc.fastmath={fastmath},optimizer=fast_compile",
    )
    assert ("warning[fastmath-pow]" in result.err) == is_nan and result.status == is_nan, result
    message = result.err.rpartition("GpuGuardError: ")[2]
    assert not is_nan or all(
        each in message for each in ("call 3", "{pow}", "loss = (1 - x)", "on the CPU is finite")
    ), result
    print(message)


@pytest.mark.old_cuda
def test_the_old_backends_wrong_sums_are_named(sandbox):
    result = on_old_backend(sandbox).gpuguard("doctor", "--json")
    if "capability 9." not in result.out:
        pytest.skip("the sums are known to be wrong on Hopper")
    assert (
        result.status == 1
        and "sum" in result.findings()[0]["message"]
        and "predates Volta" in result.findings()[0]["why"]
    )
    assert len(result.findings()) == 1 and "convolution" in result.json["facts"][-1]["value"], result


@pytest.mark.parametrize(
    "flags, variables, outcome",
    [
        ("device=cuda*", {}, "gpuguard: cuda,"),
        ("device=gpu", {}, "gpuguard: cuda,"),
        ("device=cuda77,force_device=True", {}, "error[no-such-device]"),
        ("device=cuda,force_device=True", {"CUDA_VISIBLE_DEVICES": ""}, "error[no-gpu]"),
    ],
)
def test_no_set_up_ends_on_the_cpu_in_silence(sandbox, flags, variables, outcome):
    result = sandbox.on_device("").python(CLEAN, flags=flags, **variables)
    assert outcome in result.err and result.status == outcome.startswith("error"), result


@pytest.mark.skipif(not NVRTCS, reason="needs GPUGUARD_TEST_NVRTCS")
@pytest.mark.parametrize(
    "which, outcome",
    [
        ("newer", "error[toolkit-newer-than-driver]"),
        ("older", "error[toolkit-older-than-gpu]"),
        ("mixed", "warning[mixed-toolkits]"),
    ],
)
@pytest.mark.parametrize("kernels_are_cached", [False, True])
def test_another_nvrtc_first(sandbox, which, outcome, kernels_are_cached):
    sandbox.on_device().flags += f",gpuarray.cache_path={sandbox.folder}/kernels"
    if kernels_are_cached:
        assert sandbox.python(PRELUDE).status == 0
    sandbox.add_to_path("LD_LIBRARY_PATH", os.path.join(NVRTCS, which))
    result = sandbox.python(CLEAN, "print(f(np.zeros((3, 3), 'float32')).sum())")
    assert outcome in result.err and os.path.join(NVRTCS, which) in result.err, result
    assert result.out == ("0.0\n" if which == "mixed" else "")
    print(result.err[-700:])


def test_cudnns_convolutions_without_the_repair_fail_in_one_screen(sandbox):
    result = sandbox.on_device().python(
        "import gpuguard; gpuguard.configure(repairs=False)\n",
        PRELUDE,
        """
        x = T.ftensor4()
        convolved = T.nnet.conv2d(x, x)
        try:
            theano.function([x], convolved)
        except gpuguard.CompileError as error:
            print(error)
    """,
    )
    if "cuDNN 7" in result.err:
        pytest.skip("needs cuDNN 8 or newer")
    assert all(each in result.out for each in ("GpuDnnConv", "convolved = ", "was not declared", "conv_dnn")), result
    assert len(result.text.splitlines()) <= 20
    print(result.text)
