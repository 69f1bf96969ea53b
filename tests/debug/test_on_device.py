"""Cost and NaNs with real pygpu: on PoCL in CI, on CUDA under `make test-gpu`."""

import pytest
from sandbox import PRELUDE

pytestmark = pytest.mark.device


def test_profile_blames_the_fallback_and_changes_nothing(device):
    result = device.python(
        PRELUDE,
        """
        import json
        from theano.tensor.shared_randomstreams import RandomStreams
        gpuguard.configure(level="off")
        x, w = T.fmatrix(), theano.shared(np.ones((300, 300), "float32"))
        mask = RandomStreams(1).binomial((300, 300), dtype="float32")
        f, twin = (theano.function([x], (w * mask).sum(), updates=[(w, w * x * mask)]) for _ in range(2))
        data, state = np.ones((300, 300), "float32"), mask.rng.get_value().get_state()
        report = gpuguard.profile(f, data)
        assert w.get_value().sum() == 90000 and str(mask.rng.get_value().get_state()) == str(state)
        assert 40000 < f(data) == w.get_value().sum() < 50000
        small = gpuguard.profile(theano.function([x], T.tanh(x)), data[:2, :2])
        assert [each.rule for each in small.findings] == ["small-graph"] and "wall clock" in str(small)
        print(json.dumps(report.to_dict()))
    """,
    )
    cost, (finding,) = result.json["cost"], result.json["findings"]
    assert finding["op"] == "RandomFunction" and 0 < finding["share"] < 1 and cost["bytes_copied"] == 2 * 360000 + 4
    parts = [cost[name + "_seconds"] for name in ("gpu", "cpu", "copy")]
    assert min(parts) > 0 and sum(parts) == pytest.approx(cost["total_seconds"])


NANS = (
    PRELUDE
    + """
x, w = T.fvector("x"), theano.shared(np.full(4, 2.5, "float32"), name="w")
with gpuguard.guard(nans=True):
    root = %s
    train = theano.function([x], updates=[(w, w - 1 + 0 ** (root + 1))])
try:
    for _ in range(9):
        train(np.array(%s, "float32"))
except gpuguard.GpuGuardError as error:
    print(error, w.get_value(), type(train).__name__)
"""
)


@pytest.mark.parametrize(
    "root, data, words",
    [
        (
            "T.sqrt(w * x)",
            "[1] * 4",
            ["call 4 of `train`", "{sqrt} was the first", "script.py:6", "not finite either", "[-0.5 -0.5"],
        ),
        pytest.param(
            "theano.scan(lambda a, b: T.sqrt(b * 0.001 + a), [w], [x])[0][-1]",
            "[1] * 4",
            ["call 4", "sqrt} was", "not finite either"],
            marks=pytest.mark.cuda,
        ),  # a scan does not run on OpenCL
        ("abs(w) * x", "[1, 1, np.nan, 1]", ["call 1", "`x` held one before the call", "[2.5 2.5"]),
    ],
    ids=["model", "in a scan", "input"],
)
def test_a_nan_is_traced_and_the_parameters_are_kept(device, root, data, words):
    result = device.python(NANS % (root, data))
    assert all(each in result.out for each in words + ["Function"]), result


def test_a_nan_on_the_device_alone_is_blamed_on_the_set_up(device):
    result = device.python(
        PRELUDE,
        """
        class Faulty(theano.scalar.UnaryScalarOp):
            def c_code(self, node, name, inputs, outputs, sub):
                code = "\\n#ifdef KERNEL\\n{1} = sqrt(-{0});\\n#else\\n{1} = {0};\\n#endif\\n"
                return code.format(inputs[0], outputs[0])

        x = T.fvector()
        faulty = T.Elemwise(Faulty(theano.scalar.same_out))(x)
        gpuguard.guard(nans=True)(theano.function)([x], faulty)(np.ones(4, "float32"))
    """,
    )
    assert "on the CPU is finite, so the fault is in the GPU set-up" in result.err and "faulty = " in result.err, result


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_finite_check_agrees_with_numpy(device, dtype):
    result = device.python(
        PRELUDE,
        f"""
        import pygpu
        from gpuguard.debug.gpu_arrays import all_finite
        for bad in (np.nan, np.inf, -np.inf, np.finfo("{dtype}").max):
            data = np.zeros((1000, 700), "{dtype}")
            data[-1, -1] = bad
            array = pygpu.array(data, context=theano.gpuarray.get_context(None))
            for view in (np.s_[:], np.s_[1:], np.s_[:-1], np.s_[:0], np.s_[:, 1::2]):
                assert all_finite([array[view]]) == np.isfinite(data[view]).all(), (bad, view)
        print("agrees")
    """,
    )
    assert result.out == "agrees\n", result


def test_one_bad_array_is_found_among_many(device):
    result = device.python(
        PRELUDE,
        """
        import pygpu
        from gpuguard.debug.gpu_arrays import all_finite
        for bad in range(41):
            data = [np.zeros(1 + 97 * index, "float64" if index % 10 == 3 else "float32") for index in range(41)]
            data[bad][-1] = np.nan
            print(int(all_finite([pygpu.array(each, context=theano.gpuarray.get_context(None)) for each in data[:40]])))
    """,
    )
    assert result.out.split() == ["0"] * 40 + ["1"], result


def test_a_refreshed_snapshot_holds_the_latest_values(device):
    result = device.python(
        PRELUDE,
        """
        import pygpu
        from gpuguard.debug import replay
        random = np.random.RandomState(0)
        kinds = ["float32"] * 36 + ["float16", "float64", "int8", "int32"]
        saved = [([None], None) for _ in kinds]
        for view in (np.s_[1:], np.s_[1:], np.s_[:, ::2], np.s_[:0], np.s_[:0], "transposed", "transposed", np.s_[:]):
            data = [random.randint(99, size=(3 + 40 * index, 6)).astype(kind) for index, kind in enumerate(kinds)]
            seen = (lambda array: array.T) if view == "transposed" else (lambda array: array[view])
            arrays = [pygpu.array(each, context=theano.gpuarray.get_context(None)) for each in data]
            for (cell, _), array in zip(saved, arrays):
                cell[0] = seen(array)
            before = [spare for _, spare in saved]
            replay.refresh(saved)
            for array in arrays:
                array[...] = 0
            replay.restore(saved)
            assert all(np.array_equal(cell[0], seen(each)) for (cell, _), each in zip(saved, data)), view
            print(sum(old is new for old, (_, new) in zip(before, saved)))
    """,
    )
    assert result.status == 0 and result.out.split()[:3] == ["0", "40", "0"], result
