"""usage: replaying.py [NAME...]: checks of replayed scans, on a CUDA GPU or on the emulator."""

import ctypes
import os
import pickle
import sys
import threading
from unittest import mock

import gpuguard  # isort: skip
import numpy as np
import pygpu
import pytest
import theano
import theano.tensor as T
from theano.sandbox.rng_mrg import MRG_RandomStreams

from gpuguard.speed import launches
from gpuguard.speed.scans import body, recorder, replays, taping

IS_EMULATED = "EMULATOR_CACHE" in os.environ
TRIALS, replays._TRIALS = replays._TRIALS, 0  # nothing here may depend on timing
random, x = np.random.RandomState(0), T.ftensor3("x")
weights = theano.shared(random.randn(4, 4).astype("float32") / 3, "weights")
CONTEXT = weights.type.context


def steps(count, rows=3):
    return random.randn(count, rows, 4).astype("float32")


def states_of(x, step=lambda now, h: T.tanh(now + h.dot(weights))):
    return theano.scan(step, [x], [x[0]])[0]  # the scan


def in_numpy(x):
    states = [x[0]]
    for now in x:
        states.append(np.tanh(now + states[-1].dot(weights.get_value())))
    return np.array(states[1:])


def refusals(function):
    return [each.why_not_replayed() for each in function.fn.thunks if hasattr(each, "why_not_replayed")]


def assert_replays(function, count=90, rows=3):
    given = steps(count, rows)
    np.testing.assert_allclose(np.squeeze(function(given)), in_numpy(given), atol=1e-4)  # a copy gives a list
    assert refusals(function) == [""], refusals(function)


def assert_refused(function, why, given):
    np.testing.assert_allclose(function(given), in_numpy(given), atol=1e-4)
    assert why in refusals(function)[0], refusals(function)


def without_replay(function, *arguments):
    with mock.patch.object(replays.Loop, "_replayed", return_value=None):
        return function(*arguments)


def counting_recordings():
    return mock.patch.object(body.Body, "record", autospec=True, side_effect=body.Body.record)


def check_one_recording_serves_every_length_and_new_weights():
    function = theano.function([x], states_of(x))
    with counting_recordings() as record:
        for count in (90, 4, 31):
            assert_replays(function, count)
            weights.set_value(random.randn(4, 4).astype("float32").T / 3)
        assert record.call_count == 1
        assert_refused(function, "fewer than 4 steps", steps(3))
        assert_refused(function, "not come often enough", steps(10, rows=2))
        assert_replays(function, 70, rows=2)
        assert_replays(function, 5)
        assert record.call_count == 2


def check_gradients_and_the_last_states():
    gradients = T.grad(states_of(x).sum(), [x, weights])
    for outputs in (gradients, [states_of(x)[-3:]]):
        function = theano.function([x], outputs)
        for given in (steps(85), steps(6), steps(7)):
            wanted = [np.array(each) for each in without_replay(function, given)]
            for each, other in zip(function(given), wanted):
                np.testing.assert_allclose(each, other, rtol=1e-4, atol=1e-4)
            assert set(refusals(function)) == {""}


def check_shapes_from_the_host_are_part_of_the_key():
    width = T.lscalar()
    states = states_of(x, lambda now, h: T.tanh(now + h.reshape((width, -1)).T.reshape(h.shape)))
    function, given = theano.function([x, width], states), steps(80)
    for each in (2, 4, 2):
        np.testing.assert_allclose(without_replay(function, given, each), function(given, each), atol=1e-5)
        assert refusals(function) == [""]


def check_draws_are_fresh_and_are_theanos_own():
    streams = MRG_RandomStreams(1)
    draws, updates = theano.scan(lambda now: streams.uniform((3, 4), nstreams=4) + now, [x])
    function, given = theano.function([x], draws, updates=updates), 0 * steps(80)
    runs = []
    for call in (function, lambda it: without_replay(function, it)):
        streams.seed(2)
        runs.append([call(given), call(given)])
    assert refusals(function) == [""] and np.array_equal(*runs) and np.unique(runs[0]).size == 2 * given.size


def check_givens_copies_and_pickles():
    function, other = theano.function([x], states_of(x)), x.type()
    assert_replays(function)
    assert b"gpuguard." not in pickle.dumps(function).replace(b"gpuguard.py", b"")
    given = theano.function([other], states_of(x), givens={x: other})
    for twin in (function.copy(), pickle.loads(pickle.dumps(function)), given, function):
        assert_replays(twin)


def check_threads():
    functions, failures = [theano.function([x], states_of(x)) for _ in range(3)], []

    # libgpuarray makes its context current in one thread only, so a program with several must do that itself.
    driver, current = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(current), 0)

    def work(function):
        try:
            driver.cuCtxPushCurrent_v2(current)
            for rows in range(2, 10):
                given = steps(80, rows)
                np.testing.assert_allclose(function(given), in_numpy(given), atol=1e-4)
                weights.container.data.sync()
        except Exception as error:
            failures.append(error)

    sys.setswitchinterval(1e-5)
    threads = [threading.Thread(target=work, args=[each]) for each in functions]
    with counting_recordings() as record:
        [each.start() for each in threads], [each.join() for each in threads]
    sys.setswitchinterval(5e-3)
    assert not failures and record.call_count >= 2, failures


def check_errors_are_theanos():
    count, first = T.lscalar(), T.fmatrix()
    states, _ = theano.scan(lambda now, h: T.tanh(now + h.dot(weights)), [x], [first], n_steps=count)
    function = theano.function([x, first, count], states)
    function(steps(90), steps(1)[0], 90)
    for arguments in ([steps(50), steps(1)[0], 90], [steps(90), steps(1, 5)[0], 90]):
        with pytest.raises(ValueError) as wanted:
            without_replay(function, *arguments)
        with pytest.raises(ValueError) as got:
            function(*arguments)
        assert str(got.value).splitlines()[0] == str(wanted.value).splitlines()[0]
    function(steps(9), steps(1)[0], 9)
    assert refusals(function) == [""]


def check_a_bad_index_raises_even_if_its_op_is_taken_for_safe():
    rows = T.lmatrix()
    for added, why in (([], "GpuAdvancedSubtensor1"), (["GpuAdvancedSubtensor1"], "copies to the host")):
        with mock.patch.object(taping, "_SAFE_ON_GPU", taping._SAFE_ON_GPU + added):
            function = theano.function([rows], theano.scan(lambda at: weights[at], [rows])[0])
        assert np.array_equal(function([[1, 3]] * 90)[-1], weights.get_value()[[1, 3]])
        assert why in refusals(function)[0], refusals(function)
        with pytest.raises(IndexError):
            function([[1, 3]] * 90 + [[1, 4]])


def check_a_recording_that_lacks_a_launch_is_dropped():
    def skip_products(self, node, thunk, record=taping.Tape._record_node):
        record(self, node, thunk)
        if "Gemm" in str(node.op):
            thunk.outputs[0][0] = thunk.inputs[0][0]

    with mock.patch.object(taping.Tape, "_record_node", skip_products):
        assert_refused(theano.function([x], states_of(x)), "differed", steps(90))


def check_another_build_of_libgpuarray_is_left_alone():
    with mock.patch.dict(recorder._attached, clear=True), mock.patch.object(recorder, "_KNOWN_ABI", (2, 0)):
        assert_refused(theano.function([x], states_of(x)), "unknown layout", steps(90))


def check_shapes_that_do_not_return_are_seldom_recorded():
    with counting_recordings() as record, mock.patch.object(replays, "_FIRST_CREDIT", 0):
        function = theano.function([x], states_of(x))
        for rows in range(2, 52):
            [function(steps(5, rows)) for _ in range(16)]
    assert 1 <= record.call_count <= 3


def check_a_replay_that_is_no_faster_is_given_up():
    function, run = theano.function([x], states_of(x)), body.Body.run_and_time
    with mock.patch.object(replays, "_TRIALS", TRIALS):
        with mock.patch.object(body.Body, "run_and_time", lambda *arguments: (run(*arguments)[0], 0.0)):
            [assert_replays(function) for _ in range(TRIALS)]
        assert_refused(function, "no faster", steps(90))


def check_profile_and_nans_see_every_node():
    notes = gpuguard.profile(theano.function([x], states_of(x)), steps(90)).findings
    (note,) = [each for each in notes if each.rule == "scan-replay"]
    assert note.message == "this scan is replayed as a CUDA graph" and "# the scan" in note.source
    with theano.change_flags(deterministic="more"):
        text = str(gpuguard.profile(theano.function([x], states_of(x)), steps(90)))
    assert "this scan is not replayed" in text and "`deterministic` is set" in text
    with gpuguard.guard(nans=True):
        function = theano.function([x], states_of(x, lambda now, h: T.sqrt(now + h)))
    function(abs(steps(90)))
    assert refusals(function) == [""]
    with pytest.raises(gpuguard.GpuGuardError, match="sqrt} was the first"):
        function(np.concatenate([abs(steps(50)), -9 - abs(steps(1))]))


def check_memory_is_given_back_before_an_allocation_fails():
    function = theano.function([x], states_of(x))
    assert_replays(function)
    if IS_EMULATED:  # on a real GPU, other processes would feel it
        live_graphs = ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), "live_graphs")
        assert live_graphs.value
        pygpu.empty((CONTEXT.free_gmem + (8 << 20),), "int8", context=CONTEXT)
        assert not live_graphs.value
        for _ in range(2):
            assert_refused(function, "", steps(90))
        assert "memory" in refusals(function)[0]


def check_a_large_function_gives_the_same_on_the_optimised_machine():
    def run():
        total = theano.shared(steps(1) * 0)
        function = theano.function([x], x[0] + total[0], updates=[(total, total + x)])
        return type(function.fn), [function(np.ones((1, 3, 4), "float32")).sum() for _ in range(3)]

    usual = run()
    with mock.patch.object(launches, "_LARGE", 0):
        optimised = run()
    assert optimised[0] is not usual[0] and optimised[1] == usual[1] == [12, 24, 36]


CHECKS = {name[6:]: check for name, check in globals().items() if name.startswith("check_")}
if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(CHECKS, key=lambda name: name.startswith("memory")):
        CHECKS[name]()
        print(name, flush=True)
