"""When moves are made, and what is said of them. Placement is predicted."""

from textwrap import dedent

import numpy as np
import pytest
import theano
import theano.tensor as T
from models import hidden
from sandbox import PRELUDE
from theano.tensor.raw_random import RandomFunction
from theano.tensor.shared_randomstreams import RandomStreams

import gpuguard


def dropout():
    x, h = hidden()
    mask = RandomStreams(0).binomial(h.shape, p=0.5, dtype="float32")
    return {"inputs": [x], "outputs": h * mask}


def rules(report):
    return [finding.rule for finding in report.findings]


@pytest.mark.theano10
def test_it_is_off_until_asked_for_and_each_move_is_a_note(monkeypatch):
    assert rules(gpuguard.predict(**dropout())) == ["cpu-op"]
    (note,) = gpuguard.predict(move=True, **dropout()).findings
    assert (note.rule, note.severity, note.op, note.file) == ("moved", "note", "RandomFunction", __file__)
    assert note.source.startswith("mask = ") and "other numbers" in note.why
    with gpuguard.guard(move=True, predict=True, level="strict", allow="RandomFunction"):
        function = theano.function(**dropout())
    assert rules(gpuguard.inspect(function)) == ["moved"]
    monkeypatch.setenv("GPUGUARD_MOVE", "1")
    assert rules(gpuguard.predict(**dropout())) == ["moved"]
    assert rules(gpuguard.predict(move=False, **dropout())) == ["cpu-op"]


@pytest.mark.theano10
def test_a_mode_can_exclude_the_tag_and_a_light_one_moves_too():
    assert rules(gpuguard.predict(mode=theano.Mode().excluding("gpuguard"), move=True, **dropout())) == ["cpu-op"]
    assert rules(gpuguard.predict(mode=theano.Mode("cvm", "fast_compile"), move=True, **dropout())) == ["moved"]


@pytest.mark.theano10
@pytest.mark.parametrize("tag", ["gpuguard", "move_to_gpu"])
def test_excluding_the_moves_reaches_every_inner_graph(tag):
    (x, h), row, mode = hidden(), T.fmatrix(), theano.Mode().excluding(tag)
    inner = theano.OpFromGraph([row], [row * row.any()])

    def looped(step, start, **options):
        return theano.scan(lambda s: T.tanh(step(s)), outputs_info=start, n_steps=3, **options)[0][-1]

    for output in [inner(h), looped(lambda s: s * s.any(), h), looped(lambda s: looped(inner, s), h)]:
        assert set(rules(gpuguard.predict([x], output, move=True, mode=mode))) & {"moved", "cpu-op"} == {"cpu-op"}
        assert set(rules(gpuguard.predict([x], output, move=True))) & {"moved", "cpu-op"} == {"moved"}
    assert "moved" not in rules(gpuguard.predict([x], looped(inner, h, mode=mode), move=True))


@pytest.mark.theano10
def test_a_scan_that_stays_on_the_host_keeps_the_exclusion_and_its_values():
    from gpuguard.speed.moves import UnshareInnerGraphs

    x, mode = T.dvector(), theano.Mode("py", "fast_run").excluding("gpuguard")
    doubled, _ = theano.scan(lambda s: s * 2, outputs_info=x, n_steps=3, mode=theano.Mode("py", "fast_run"))
    with gpuguard.guard(level="off"):
        function = theano.function([x], doubled, mode.register((UnshareInnerGraphs().query(mode._optimizer), 48.4)))
    (scan,) = [node.op for node in function.maker.fgraph.apply_nodes if hasattr(node.op, "fn")]
    assert "gpuguard" in scan.fn.maker.mode._optimizer.exclude and function([1]).tolist() == [[2], [4], [8]]


@pytest.mark.theano10
def test_excluding_the_moves_keeps_the_repairs():
    x, k = T.ftensor4(), theano.shared(np.ones((1, 1, 2, 2), "float32"))
    with pytest.warns(UserWarning, match="conv2d"):
        legacy = T.nnet.conv.conv2d(x, k)
    assert gpuguard.predict([x], legacy, mode=theano.Mode().excluding("gpuguard"), move=True).ok


@pytest.mark.device
def test_a_moved_body_is_not_lent_to_a_function_without_moves(device):
    code = """
        x, mode = T.fvector(), theano.Mode().excluding("gpuguard")
        inner = theano.OpFromGraph([x], [T.extra_ops.diff(x)])
        for move, mode in (True, None), (True, mode), (False, None), (True, None):
            with gpuguard.guard(level="off", move=move):
                function = theano.function([x], inner(x), mode)
            print("moved" in [each.rule for each in gpuguard.inspect(function).findings], function([1, 4]))
    """
    result = device.python(PRELUDE, code)
    assert result.out == "True [3.]\nFalse [3.]\nFalse [3.]\nTrue [3.]\n", result


@pytest.mark.theano10
def test_within_a_scan_and_its_gradient():
    (x, h), streams, labels = hidden(), RandomStreams(0), T.imatrix()
    noisy, updates = theano.scan(lambda s: T.tanh(s + streams.normal(h.shape)), outputs_info=h, n_steps=3)
    picked, _ = theano.scan(lambda y, s: s * T.tanh(s[T.arange(16), y]), [labels], outputs_info=h)
    report = gpuguard.predict([x, labels], [noisy, T.grad(picked.sum(), x)], updates=updates, move=True)
    assert set(rules(report)) == {"moved"}
    assert {each.op for each in report.findings} == {"RandomFunction", "AdvancedSubtensor", "AdvancedIncSubtensor"}


@pytest.mark.theano10
def test_computed_parameters_are_checked_within_a_scan_with_no_finding():
    (x, h), streams, p = hidden(), RandomStreams(0), T.fscalar()

    def step(s):
        noise = streams.binomial(s.shape, p=p * s.mean(), dtype="float32") + streams.normal(s.shape, std=s)
        picked = streams.multinomial(pvals=s, dtype="float32") * streams.binomial(p=s, dtype="float32")
        return T.set_subtensor((noise + picked)[s[::-1].nonzero()], p)

    noisy, updates = theano.scan(step, outputs_info=h, n_steps=3)
    assert set(rules(gpuguard.predict([x, p], noisy, updates=updates, move=True))) == {"moved"}


@pytest.mark.theano10
def test_a_function_that_only_draws_is_moved_whole():
    assert rules(gpuguard.predict([], RandomStreams(0).uniform((theano.shared(3), 4)), move=True)) == ["moved"]


@pytest.mark.theano10
def test_shapes_and_scalars_stay_on_the_host():
    x, h = hidden()
    scale = T.all(h.shape > 0) * RandomStreams(0).uniform((), dtype="float32")
    assert gpuguard.predict([x], h * scale, move=True).findings == []


@pytest.mark.theano10
@pytest.mark.parametrize("move, wanted", [(False, ["cpu-op"] * 2), (True, ["moved"] * 2)])
def test_a_program_that_forbids_float64_is_not_blamed_for_a_moves(move, wanted):
    (x, h), i = hidden(), T.ivector()
    with theano.change_flags(warn_float64="raise"):
        outputs = [T.set_subtensor(h[i, i], h[0]), h * RandomStreams(0).uniform(h.shape)]
        assert rules(gpuguard.predict([x, i], outputs, move=move)) == wanted
        assert theano.config.warn_float64 == "raise"


def uniform(state, low, high, size):
    return np.full(size, high)


@pytest.mark.theano10
@pytest.mark.parametrize(
    "draw",
    [
        lambda h: RandomStreams(0).binomial(h.shape, p=1.5),
        lambda h: RandomStreams(0).normal(h.shape, std=-1),
        lambda h: RandomFunction(uniform, T.fmatrix)(theano.shared(np.random.RandomState(0)), h.shape, 0, 1)[1],
        lambda h: RandomFunction("uniform", T.fmatrix)(theano.shared(np.random.RandomState(0)), h.shape)[1],
        lambda h: RandomFunction(np.random.RandomState.uniform, T.fmatrix)(RandomStreams(0).normal(()).rng, h.shape)[1],
    ],
)
def test_a_draw_that_numpy_refuses_or_that_is_the_users_own_is_left(draw):
    x, h = hidden()
    assert rules(gpuguard.predict([x], h * draw(h), move=True)) == ["cpu-op"]


@pytest.mark.theano09
@pytest.mark.core
def test_theano_09_has_no_moves_and_is_offered_none():
    for move in (False, True):
        (finding,) = gpuguard.predict(move=move, **dropout()).findings
        assert finding.rule == "cpu-op" and "move" not in finding.help


@pytest.mark.core
@pytest.mark.theano10
def test_guarded_imports_are_supplied_and_no_move_is_loaded_unasked(sandbox, each_python):
    code = """
        import sys
        x = T.fmatrix()
        theano.function([x], x * x)
        assert "gpuguard.speed.moves" not in sys.modules
        gpuguard.configure(move=True)
        def tried(load):
            try:
                return load().__name__
            except (ImportError, AttributeError):
                return "fallback"
        print(tried(lambda: theano.tensor.signal.downsample.max_pool_2d))
        print(tried(lambda: __import__("theano.sandbox.cuda.dnn").sandbox.cuda.dnn.dnn_conv))
        print(tried(lambda: __import__("lasagne.layers.dnn").layers.dnn.Conv2DDNNLayer))
        print(tried(lambda: __import__("theano.misc.pycuda_init")))
        i, streams = T.ivector(), T.shared_randomstreams.RandomStreams(0)
        report = gpuguard.predict([x, i], T.set_subtensor(x[i, i], streams.multinomial(pvals=x)[0]))
        print(" ".join(sorted(each.rule + ":" + each.op for each in report.findings)))
    """
    result = sandbox.guarded(PRELUDE + dedent(code), "--predict")
    moved = "moved:AdvancedIncSubtensor moved:RandomFunction"
    assert result.out.splitlines() == ["max_pool_2d", "dnn_conv", "Conv2DDNNLayer", "fallback", moved], result
    assert "note[moved]: `lasagne.layers.dnn` was supplied within a `try`" in result.err


@pytest.mark.theano10
def test_pytests_option(sandbox):
    test = """
        def test_any(gpu_guard):
            import theano
            x = theano.tensor.fmatrix()
            theano.function([x], x.any(), theano.Mode("cvm", "fast_compile"))
            assert [each.rule for each in gpu_guard.reports[0].findings] == ["moved"]
    """
    result = sandbox.run("-m", "pytest", "--gpuguard=predict", "--gpuguard-move", sandbox.write("test_it.py", test))
    assert "1 passed" in result.out, result
