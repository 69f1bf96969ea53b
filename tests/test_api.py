"""Levels, scopes and the routes to a compiled function."""

import copy
import pickle
import sys
import threading

import numpy as np
import pytest
import theano
import theano.tensor as T
from sandbox import SORT
from theano import function as imported_early

import gpuguard
from gpuguard import CpuFallbackError, GpuGuardWarning, enforcement
from gpuguard.graph import walk

pytestmark = [pytest.mark.core, pytest.mark.filterwarnings("error::gpuguard.GpuGuardWarning")]

x = T.fmatrix("x")
SORTED, BEST, FINE = T.sort(x * x) * x, T.argmax(x * x, 1), x * x


@pytest.fixture(autouse=True)
def predicting():
    with gpuguard.guard(predict=True):
        yield


@pytest.fixture
def reports():
    seen = []
    enforcement.observers.append(lambda report, error: seen.append(report))
    yield seen
    enforcement.observers.pop()


def unguarded(output):
    with gpuguard.guard(level="off"):
        return theano.function([x], output)


ROUTES = {
    "theano.function": lambda out: theano.function([x], out),
    "imported early": lambda out: imported_early([x], out),
    "gpuguard.function": lambda out: gpuguard.function([x], out),
    "wrapped": lambda out: gpuguard.guard(theano.function)([x], out),
    "eval": lambda out: (out + 0).eval({x: np.eye(2, dtype="float32")}),
    "debug mode": lambda out: theano.function([x], out, mode="DebugMode"),
    "copy": lambda out: unguarded(out).copy(),
    "copy without updates": lambda out: unguarded(out).copy(delete_updates=True),
    "copy, by position": lambda out: unguarded(out).copy(False, None, True),
    "deepcopy": lambda out: copy.deepcopy(unguarded(out)),
    "unpickle": lambda out: pickle.loads(pickle.dumps(unguarded(out))),
    "check": lambda out: gpuguard.check(unguarded(out)),
}


@pytest.mark.parametrize("route", sorted(ROUTES))
def test_every_route_is_guarded(route, reports):
    ROUTES[route](FINE)
    assert [report.ok for report in reports] == [True]
    with pytest.raises(CpuFallbackError, match="SortOp"):
        ROUTES[route](SORTED)


def test_theanos_own_compiles_are_not_the_users(reports):
    noise = __import__("theano.sandbox.rng_mrg").sandbox.rng_mrg.MRG_RandomStreams(1).uniform((2,))
    looped = theano.scan(lambda row, total: total + row, sequences=[x], outputs_info=[noise])[0]
    assert reports == []
    stored = pickle.dumps(theano.function([x], looped))
    assert b"gpuguard." not in stored
    pickle.loads(stored)
    pickle.loads(pickle.dumps(theano.function([x], theano.OpFromGraph([x], [x * x])(x))))
    assert [report.ok for report in reports] == [True] * 4


@pytest.mark.parametrize(
    "level, on_error, on_warning",
    [
        ("off", None, None),
        ("warn", GpuGuardWarning, GpuGuardWarning),
        ("raise", CpuFallbackError, GpuGuardWarning),
        ("strict", CpuFallbackError, CpuFallbackError),
    ],
)
def test_levels(level, on_error, on_warning):
    for output, expected in ((SORTED, on_error), (BEST, on_warning), (FINE, None)):
        try:
            gpuguard.guard(level=level)(theano.function)([x], output)
            outcome = None
        except (CpuFallbackError, GpuGuardWarning) as error:
            outcome = type(error)
        assert outcome is expected


def test_the_innermost_level_wins_and_allow_adds_up():
    @gpuguard.guard(level="strict", allow="Argmax")
    def build():
        return theano.function([x], [SORTED, BEST])

    with gpuguard.guard(level="off", allow=["cpu-op"]):
        build()
    with gpuguard.guard(level="off"), pytest.raises(CpuFallbackError):
        build()
    with pytest.raises(CpuFallbackError):
        theano.function([x], SORTED)


def test_threads_that_compile_at_once_keep_their_own_settings():
    barrier, outcomes = threading.Barrier(4), {}

    def work(number):
        with gpuguard.guard(predict=True, allow=["SortOp"] * (number % 2)):
            barrier.wait()
            try:
                outcomes[number] = theano.function([x], SORTED)(np.eye(2, dtype="float32")).shape
            except CpuFallbackError:
                outcomes[number] = "raised"

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert outcomes == {0: "raised", 1: (2, 2), 2: "raised", 3: (2, 2)}


def test_the_error_says_what_where_why_and_the_cure_and_pickles():
    with pytest.raises(CpuFallbackError) as caught:
        train = theano.function([x], SORTED)  # noqa: F841
    error = pickle.loads(pickle.dumps(caught.value))
    lines = str(error).splitlines()
    assert type(error) is CpuFallbackError and error.report.to_dict() == caught.value.report.to_dict()
    assert lines[0] == "1 op of `train` runs on the CPU (predicted for a CUDA GPU without cuDNN)"
    assert [line.split()[0] for line in lines[2:]] == ["error[cpu-op]:", "-->", "why:", "help:", "to"]
    assert not isinstance(error.report.findings[0], tuple)


def test_inspect_does_not_raise_and_check_does_at_any_level():
    compiled = unguarded(SORTED)
    with gpuguard.guard(level="off"):
        assert not gpuguard.inspect(compiled).ok
        with pytest.raises(CpuFallbackError):
            gpuguard.check(compiled)
    with gpuguard.guard(predict=False), pytest.raises(gpuguard.BackendError, match="device=cpu"):
        gpuguard.check(unguarded(FINE))


def test_a_bug_in_the_analysis_warns_and_raises_only_under_strict(monkeypatch):
    monkeypatch.setattr(walk, "toposorted", None)
    with pytest.warns(GpuGuardWarning, match="was not checked"):
        assert theano.function([x], FINE)(np.eye(2, dtype="float32")).sum() == 2
    with gpuguard.guard(level="strict"), pytest.raises(gpuguard.GpuGuardError, match="unchecked"):
        theano.function([x], FINE)


def test_a_call_adds_no_python_frame():
    def frames_of(compiled):
        entered = []
        sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code))
        try:
            compiled(np.eye(2, dtype="float32"))
        finally:
            sys.setprofile(None)
        return entered

    entered = frames_of(theano.function([x], FINE))
    assert entered == frames_of(unguarded(FINE))
    assert not any(code.co_filename.startswith(gpuguard.__path__[0]) for code in entered)


def test_the_walk_needs_no_recursion():
    output = x
    for _ in range(sys.getrecursionlimit() + 100):
        output = T.DimShuffle((False, False), (1, 0)).make_node(output).outputs[0]
    assert len(walk.toposorted([output])) == sys.getrecursionlimit() + 100


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: gpuguard.guard(allow="cpu-ops"), ValueError, "did you mean 'cpu-op'"),
        (lambda: gpuguard.guard(allow="host_parameter"), ValueError, "did you mean 'host-parameter'"),
        (lambda: gpuguard.guard(allow="model.py"), ValueError, "file.py:line"),
        (lambda: gpuguard.guard(allow=[T.sort]), TypeError, "takes strings"),
        (lambda: gpuguard.guard(level="error"), ValueError, "off, warn, raise, strict"),
        (lambda: gpuguard.guard("warn"), TypeError, "keyword options"),
        (lambda: gpuguard.guard(unguarded(FINE)), TypeError, "gpuguard.check"),
        (lambda: gpuguard.guard(dict), TypeError, "class, generator"),
        (lambda: gpuguard.guard(lambda: (yield)), TypeError, "class, generator"),
        (lambda: gpuguard.guard(allow="nans"), ValueError, "did you mean 'nan'"),
        (lambda: gpuguard.guard(predict="no"), TypeError, "True or False"),
        (lambda: gpuguard.configure(device=0), TypeError, "cuda0"),
        (lambda: gpuguard.configure(device="cuda1"), gpuguard.BackendError, "before anything imports Theano"),
        (lambda: gpuguard.inspect(len), TypeError, "compiled by"),
    ],
)
def test_misuse_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_the_environment_wins_over_configure_and_loses_to_guard(monkeypatch):
    monkeypatch.setenv("GPUGUARD", "off")
    theano.function([x], SORTED)
    with gpuguard.guard(level="raise"):
        with pytest.raises(CpuFallbackError):
            theano.function([x], SORTED)
        monkeypatch.setenv("GPUGUARD_ALLOW", "mrg_uniform, SortOp")
        theano.function([x], SORTED)
    monkeypatch.setenv("GPUGUARD", "loud")
    with pytest.raises(ValueError, match="GPUGUARD: "):
        theano.function([x], FINE)


def test_the_import_reads_the_projects_file(sandbox):
    sandbox.write("gpuguard-allow.txt", b"\xef\xbb\xbf# reviewed\r\nSortOp  # tiny arrays\r\n")
    assert sandbox.python(SORT, GPUGUARD_PREDICT=1).status == 0
    sandbox.write("gpuguard-allow.txt", "\ncpu-opp\n")
    assert "gpuguard-allow.txt:2: 'cpu-opp'" in sandbox.python(SORT, GPUGUARD_PREDICT=1).err
