"""Remembered graphs, on the CPU and with Python's linker, so that nothing is compiled."""

import contextlib
import functools
import logging
import os
import pickle
import random
import zlib

import numpy as np
import pytest
import theano
import theano.tensor as T
from sandbox import PRELUDE

import gpuguard
from gpuguard.graph import source_lines, walk
from gpuguard.speed import building
from gpuguard.speed.graphs import cache

pytestmark = pytest.mark.theano10
# fmt: off
USUAL = dict(
    constant=2.0, table=np.arange(3000.0), place=slice(0, 2), dtype="float64", pattern=(False, False), axis=0,
    function=T.tanh, inner=T.sin, tap=-1, backwards=False, name="x", updated=0, mutable=False, order=1, same=False,
    query=(), flags={}, value=1.0,
)
CHANGES = dict(
    constant=[2.0 + 1e-15, -2.0, 0.0, -0.0], table=[np.arange(3000.0) + (np.arange(3000) == 1500)],
    place=[slice(1, 3), slice(0, 3, 2)], dtype=["float32"], pattern=[(True, False)], axis=[1], function=[T.exp],
    inner=[T.cos], tap=[-2], backwards=[True], name=["y"], updated=[1], mutable=[True], order=[-1], same=[True],
    query=[("fusion",), ("inplace",), ("local_log1p",)], value=[3.0],
    flags=[{"cast_policy": "numpy+floatX"}, {"scan.allow_output_prealloc": False}, {"floatX": "float64"},
           {"tensor.insert_inplace_optimizer_validate_nb": 1}],
)
# fmt: on


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FOLDER", str(tmp_path / "graphs"))
    with gpuguard.guard(level="off"), theano.change_flags(cxx=""):
        yield tmp_path / "graphs"


@pytest.fixture
def hits(monkeypatch):
    found, install = [], cache._install
    monkeypatch.setattr(cache, "_install", lambda *arguments: found.append(install(*arguments)))
    return found


@contextlib.contextmanager
def forgetting():
    building.remember_graphs.changes.undo()
    try:
        yield
    finally:
        building.remember_graphs.apply()


def compiled(**changed):
    it = type("Choices", (), {name: staticmethod(value) for name, value in dict(USUAL, **changed).items()})
    x = T.TensorType(it.dtype, it.pattern)(it.name)
    shared = [theano.shared(np.full(3, it.value + each)) for each in range(2)]
    a, b = shared[:: it.order]
    h = T.log(1 + it.function(x * a) ** 2) / it.constant - (a if it.same else b) + T.constant(it.table)[1499:1502]
    first = {"initial": h[[0, 0]] if it.tap < -1 else h[0], "taps": [it.tap]}
    states, _ = theano.scan(lambda row, last: it.inner(last) + row.sum(), [h], [first], go_backwards=it.backwards)
    outputs = [h[:, it.place].sum(it.axis), states, T.grad(T.tanh(h).sum(), a), -x]
    mode = theano.Mode("py", "fast_run").excluding(*it.query)
    with theano.change_flags(**it.flags):
        inputs, updates = [theano.In(x, mutable=it.mutable)], [(shared[it.updated], a * b + 1)]
        return theano.function(inputs, outputs, mode, updates), shared


def observed(function, shared):
    """Return the graph with its lines, and the results of two calls."""
    nodes = walk.toposorted(function.maker.fgraph.outputs)
    graph = sorted(str((str(each.op), source_lines.of_node(each))) for each in nodes)
    kind = function.maker.inputs[0].variable.type
    x = np.linspace(0, 1, 3 if kind.broadcastable[0] else 12, dtype=kind.dtype).reshape(-1, 3)
    with np.errstate(all="ignore"):
        results = [function(x.copy()) for _ in range(2)] + [[each.get_value() for each in shared]]
    return graph, [[(each.dtype, each.tobytes()) for each in call] for call in results]


def test_one_change_at_a_time_always_gives_the_result_of_a_fresh_compile(hits):
    variants = [{name: value} for name in sorted(CHANGES) for value in CHANGES[name]]
    random.Random(0).shuffle(variants)
    for variant in [{}] + variants:
        results = []
        for manner in (forgetting, contextlib.ExitStack, contextlib.ExitStack):
            del hits[:]
            with manner():
                results.append(observed(*compiled(**variant)))
        assert results[0] == results[1] == results[2] and hits, variant


def test_shared_variables_stay_the_programs_own_and_their_values_are_not_stored(folder, hits):
    secret = 0.123456789
    with theano.change_flags(compute_test_value="ignore"):
        compiled(value=secret)
    stored = b"".join(zlib.decompress(each.read_bytes()) for each in folder.iterdir())
    assert b"TensorSharedVariable" in stored and np.float64(secret).tobytes() not in stored
    compiled()
    function, shared = compiled()
    shared[1].set_value(np.full(3, 5.0))
    for twin in (function, function.copy()):
        twin(np.ones((2, 3)))
    assert hits and shared[0].get_value().tolist() == [31] * 3
    assert observed(pickle.loads(pickle.dumps(function)), [])[1] == observed(function, [])[1]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + data[100:]])
def test_a_broken_entry_is_made_again(folder, hits, damage):
    wanted = observed(*compiled())
    for each in folder.iterdir():
        each.write_bytes(damage(each.read_bytes()))
    del hits[:]
    assert observed(*compiled())[1] == wanted[1] and not hits
    assert observed(*compiled())[1] == wanted[1] and hits


def test_a_folder_that_cannot_be_written_stops_no_compile(folder):
    folder.write_text("a file")
    assert observed(*compiled())[1] == observed(*compiled())[1]


def chain(function=T.sin, mode=None):
    x = h = T.dvector()
    for _ in range(12):
        h = function(h)
    return theano.function([x], h, mode or theano.Mode("py", "fast_run"))


def test_the_entries_that_were_used_longest_ago_are_deleted(folder, hits, monkeypatch):
    chain(T.sin), chain(T.cos)
    for each in folder.iterdir():
        os.utime(str(each), (1, 1))
    monkeypatch.setattr(cache, "_MOST_BYTES", 1.2 * sum(each.stat().st_size for each in folder.iterdir()))
    chain(T.sin), chain(T.tan), chain(T.sin), chain(T.tan)
    assert len(hits) == 3 and len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("in_a_scan", [False, True])
def test_draws_follow_the_programs_own_streams(hits, in_a_scan):
    def draws(seed):
        streams, x = T.shared_randomstreams.RandomStreams(seed), T.dvector()

        def step(h):
            return functools.reduce(lambda h, _: T.sin(h) + streams.normal((2,), dtype="float64"), range(4), h)

        result, updates = theano.scan(step, outputs_info=[x], n_steps=3) if in_a_scan else (step(x), ())
        function = theano.function([x], result, theano.Mode("py", "fast_run"), updates)
        return [function([1, 2]).tolist() for _ in range(2)]

    first = draws(1)
    assert first == draws(1) != draws(2) and first[0] != first[1] and hits


def test_a_constant_stays_the_programs_array(hits):
    for _ in range(2):
        mask, x = np.arange(2.0, 5), T.dmatrix()
        h = functools.reduce(lambda h, _: T.sin(h), range(12), x)
        function = theano.function([x], [h[0] * mask, h * mask], theano.Mode("py", "fast_run"))
        mask[1] = 0
        assert [(each != 0).ravel().tolist() for each in function([[1, 1, 1]])] == [[True, False, True]] * 2
    assert hits


class Doubling(theano.Op):
    __props__, itypes, otypes = (), [T.dvector], [T.dvector]

    def perform(self, node, inputs, outputs):
        outputs[0][0] = 2 * inputs[0]


@theano.gof.local_optimizer([T.sin])
def own_pass(node):
    return [T.cos(node.inputs[0])] if node.op == T.sin else None


def test_code_of_the_programs_own_means_no_entry(folder, monkeypatch):
    chain(Doubling())
    chain(theano.compile.ops.as_op([T.dvector], [T.dvector])(lambda x: x))
    chain(mode=theano.Mode("py", "fast_run").register((T.opt.in2out(own_pass), 0.5)))
    monkeypatch.setattr(type(T.sin.scalar_op), "impl", lambda op, x: x)
    chain()
    assert not folder.exists()


def test_a_pass_that_is_made_of_theanos_parts_is_in_the_key():
    for target, wanted in ((T.neg, 0.5), (T.floor, 0)):
        swap = T.opt.in2out(theano.gof.PatternSub((T.sin, "x"), (target, "x"), name="swap"))
        assert chain(mode=theano.Mode("py", "fast_run").register((swap, 0.5)))([0.5]) == wanted


def test_a_compile_in_which_a_pass_failed_leaves_no_entry(folder, monkeypatch):
    def fail(*arguments):
        raise MemoryError()

    monkeypatch.setattr(logging.getLogger("theano.gof.opt"), "disabled", True)
    monkeypatch.setattr(theano.scalar, "Composite", type("Composite", (), {"__init__": fail}))
    chain()
    assert not folder.exists()


FINDING = """
import sys
from gpuguard.speed.graphs import cache
install, cache._install = cache._install, lambda *arguments: (print("remembered"), install(*arguments))
x = h = T.fmatrix()
for _ in range(12):
    h = h * x
h = T.sort(h)
try:
    theano.function([x], T.tanh(h * x))
except gpuguard.CpuFallbackError as error:
    print(*[(each.op, each.line, each.source) for each in error.report.findings])
"""


@pytest.mark.device
def test_another_process_gets_the_findings_with_the_lines_of_its_own_file(device):
    first = device.python(PRELUDE, FINDING, PYTHONHASHSEED=1)
    second = device.python(PRELUDE, "# a new line\n", FINDING, PYTHONHASHSEED=2)
    assert first.out.endswith("('SortOp', 10, 'h = T.sort(h)')\n"), first
    assert second.out == "remembered\n('SortOp', 11, 'h = T.sort(h)')\n", second
