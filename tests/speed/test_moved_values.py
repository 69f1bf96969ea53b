"""A moved graph equals the unmoved one, and draws keep their laws. `movable.py` and `drawing.py` hold the cases."""

import functools
import os

import drawing
import movable
import numpy as np
import pytest
import refusing
import theano
import theano.tensor as T
from on_host import moving_mode

import gpuguard

HERE = os.path.dirname(os.path.abspath(__file__))
pytestmark = pytest.mark.theano10


@pytest.fixture(autouse=True)
def unguarded():
    with gpuguard.guard(level="off"):
        yield


@pytest.fixture
def without_compiler(monkeypatch):
    monkeypatch.setattr(vars(type(theano.config))["cxx"], "val", "")


@pytest.fixture
def without_hash(monkeypatch, without_compiler):
    """The hash needs C's integers, and a test that reads no drawn number need not wait for g++."""
    monkeypatch.setattr("gpuguard.speed.hashing.mixed", lambda bits: bits)


@pytest.mark.parametrize("kind", sorted(movable.KINDS))
def test_values_and_gradients_are_equal_and_nothing_is_left_on_the_cpu(kind, without_compiler):
    moved = []
    for seed in range(30 if kind in ("picking", "scattering") else 10):
        outputs = movable.outputs(kind, seed)
        wanted = theano.function([], outputs, theano.Mode("py", None))()
        movable.assert_equal(theano.function([], outputs, moving_mode("py", moved))(), wanted, f"seed {seed}")
        assert {each.rule for each in gpuguard.predict([], outputs, move=True).findings} <= {"moved"}, seed
    assert len(moved) > 5


@pytest.mark.parametrize("count, rows", [(1024, 3), (1025, 200), (70000, 5)])
def test_the_last_of_many_assignments_to_a_row_wins(count, rows, without_compiler):
    index, x, moved = np.random.RandomState(0).randint(-rows, rows, count), np.zeros(rows), []
    new = T.set_subtensor(theano.shared(x)[theano.shared(index) + 0], theano.shared(np.arange(count) + 0.5))
    x[index] = np.arange(count) + 0.5
    assert (theano.function([], new, moving_mode("py", moved))() == x).all() and moved


@pytest.mark.parametrize(
    "i, j, length", [([0, 3], [0, 0], 2), ([0, 0], [4, 0], 2), ([0, 1], [-5, 0], 2), ([0], [0], 3)]
)
def test_what_numpy_refuses_is_refused(i, j, length, without_compiler):
    x, indices, y, moved = T.fmatrix(), [T.lvector(), T.lvector()], T.fvector(), []
    function = theano.function([x, y] + indices, T.inc_subtensor(x[tuple(indices)], y), moving_mode("py", moved))
    with pytest.raises((IndexError, ValueError)):
        function(np.ones((3, 4), "float32"), np.ones(length, "float32"), i, j)
    assert moved and function(np.zeros((3, 4), "float32"), [1], [-1], [-4, 0])[2, 0] == 2


def test_only_indices_whose_lengths_may_differ_are_broadcast(without_compiler):
    x, i, j, value = T.fmatrix(), T.lvector(), T.lvector(), np.arange(12, dtype="float32").reshape(3, 4)
    for rows, wanted in [(T.arange(j.shape[0]), [0, 1]), (j % 2, [1, 0]), (i, [2]), (T.arange(1, j.shape[0]), [1])]:
        new = T.inc_subtensor(x[rows, j], 1)
        function = theano.function([x, i, j], new, moving_mode("py", []), on_unused_input="ignore")
        assert (np.argwhere(function(value, [2], [3, 0]) != value) == sorted(np.broadcast(wanted, [3, 0]))).all()
        assert any(isinstance(node.op, T.Alloc) for node in function.maker.fgraph.apply_nodes) == (len(wanted) == 1)


@pytest.mark.parametrize("name", sorted(refusing.DRAWS) + sorted(refusing.OTHERS))
def test_a_move_takes_and_refuses_what_the_cpu_does(name, without_hash):
    moved, (inputs, output, _) = [], dict(refusing.DRAWS, **refusing.OTHERS)[name]
    modes = theano.Mode("py", None), moving_mode("py", moved).excluding("crossentropy_to_crossentropy_with_softmax")
    refusing.compare(name, *[functools.partial(theano.function, mode=mode) for mode in modes])
    assert moved and {each.rule for each in gpuguard.predict(inputs, output, move=True).findings} == {"moved"}


def test_checking_a_parameter_does_not_advance_the_stream(without_hash):
    for law, fixed in [("binomial", 1), ("normal", 0), ("uniform", 0), ("random_integers", 0)]:
        draws, moved = [refusing.draw(law, (9,), fixed, each) for each in (1, theano.shared(1))], []
        states = theano.function([], [each.owner.outputs[0] for each in draws] + draws, moving_mode("py", moved))()
        assert len(moved) == 2 and states[0].random_sample() == states[1].random_sample()


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_argmax_at_the_ends_of_the_integers(dtype):
    least, most, x, moved = np.iinfo(dtype).min, np.iinfo(dtype).max, T.matrix(dtype=dtype), []
    ends = [least, least + 1, least + 2**32, 0, 5, most // 2, most // 2 + 1, most - 2**32, most - 1, most]
    rows = np.array([[one, other] for one in ends for other in ends], dtype)
    function = theano.function([x], T.argmax(x, 1), moving_mode("cvm", moved).including("fusion"))
    assert (function(rows) == rows.argmax(1)).all() and moved


def test_a_difference_of_negative_order_is_left_to_be_refused(without_compiler):
    x = T.fvector()
    with pytest.raises(ValueError):
        theano.function([x], T.extra_ops.diff(x, -1), moving_mode("py", []))([1, 2])


def test_draws_keep_their_laws():
    moved = []

    def on_host(outputs):
        return theano.function([], outputs, moving_mode("cvm", moved))

    drawing.check_laws(on_host, theano.shared)
    drawing.check_counter(on_host)
    assert moved.count("RandomFunction") == 9


@pytest.mark.parametrize("check", [drawing.check_orders, drawing.check_counts])
def test_orders_and_counts_keep_their_laws(check):
    moved = []

    def on_host(outputs):
        assert {each.rule for each in gpuguard.predict([], outputs, move=True).findings} == {"moved"}
        return theano.function([], outputs, moving_mode("cvm", moved))

    check(on_host, theano.shared)
    assert moved.count("RandomFunction") > 1


def assert_agrees(result):
    assert result.status == 0 and result.out.startswith("compared ") and int(result.out.split()[1]) > 0, result


@pytest.mark.device
def test_on_a_device(device):
    assert_agrees(device.run(os.path.join(HERE, "movable.py"), 0, 2, "scattering", "masking", "products"))


@pytest.mark.device
def test_refusals_of_a_copy_on_a_device(device):
    assert_agrees(device.run(os.path.join(HERE, "refusing.py"), *["chances", "nonzero"] * ("cuda" not in device.flags)))


@pytest.mark.device
def test_draws_on_a_device_and_from_a_pickle_without_gpuguard(device):
    result = device.run(os.path.join(HERE, "drawing.py"))
    assert result.out == "checked\n", result
    code = """
        import pickle, sys, numpy
        vars(numpy).setdefault("bool", bool)
        function, wanted = pickle.load(open("function.pkl", "rb"))
        twin = pickle.load(open("function.pkl", "rb"))[0].copy()
        assert all((one == other).all() for one, other in zip(twin(), wanted))
        print(all((one == other).all() for one, other in zip(function(), wanted)), "gpuguard" in sys.modules)
    """
    result = device.python(code)
    assert result.out == "True False\n", result


@pytest.mark.cuda
def test_orders_and_counts_on_cuda(device):
    result = device.run(os.path.join(HERE, "drawing.py"), "orders and counts")
    assert result.out == "checked\n", result


@pytest.mark.cuda
@pytest.mark.parametrize("kind", sorted(movable.KINDS))
def test_on_cuda(device, kind):
    flags = "dnn.enabled=False" * (kind in ("argmax", "softmax"))
    assert_agrees(device.run(os.path.join(HERE, "movable.py"), 0, 8, kind, flags=flags))
