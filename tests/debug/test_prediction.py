import logging
import os
import pickle
import sys

import models
import numpy as np
import pytest
import theano
import theano.tensor as T
from sandbox import PRELUDE
from theano import typed_list
from theano.compile.ops import as_op
from verdicts import assert_verdict, cases

import gpuguard
from gpuguard.debug import mock_gpu

pytestmark = [pytest.mark.core, pytest.mark.filterwarnings("ignore:.*(DEPRECATION|image_shape)")]
WITHOUT_REPAIRS = "import gpuguard; gpuguard.configure(level='%s', repairs=False)\n"


@pytest.mark.parametrize("set_up, name", [case for case in cases("new", "new-cudnn") if case[1] != "parameter_on_host"])
def test_prediction_gives_the_gpus_verdict_and_the_users_line(set_up, name):
    if (set_up, name) == ("new-cudnn", "validation_accuracy") and theano.__version__ < "1":
        set_up = "new"  # cuDNN moves argmax from Theano 1.0 on
    report = gpuguard.predict(cudnn=set_up == "new-cudnn", **models.MODELS[name]())
    assert_verdict(report.to_dict(), set_up, name)
    assert report.predicted and "predicted" in str(report)


def global_state():
    import theano.gpuarray

    modules = {name: dict(vars(module)) for name, module in sys.modules.items() if name.startswith("theano.gpuarray")}
    return (
        modules,
        {tag: list(passes) for tag, passes in theano.compile.optdb.__db__.items() if passes},
        dict(theano.gpuarray.type._context_reg),
        theano.config.cxx,
        theano.config.device,
        sys.modules.get("pygpu"),
        dict(vars(theano.tensor.opt.constant_folding)),
        list(logging.getLogger("theano.gof.opt").filters),
    )


def test_theano_is_left_as_it_was_found():
    gpuguard.predict(**models.sort_in_scan())  # the first may import modules
    before = global_state()
    gpuguard.predict(cudnn=True, **models.sort_in_scan())
    with gpuguard.guard(predict=True):
        theano.function(**models.tutorial_exp())
    assert global_state() == before


def test_nothing_is_compiled_or_linked(monkeypatch):
    arguments = models.int_times_float()
    monkeypatch.delattr(theano.gof.cc.CLinker, "cthunk_factory")
    assert gpuguard.predict(arguments["inputs"], arguments["outputs"], "FAST_RUN").findings[0].op == "Dot"


def test_a_failed_pass_is_the_predictions_failure_and_not_a_fallback(monkeypatch):
    monkeypatch.setattr(mock_gpu.GpuContext, "kind", property(lambda self: 1 / 0))
    report = gpuguard.predict(**models.ultra_fast_sigmoid())
    assert [finding.rule for finding in report.findings] == ["unchecked"]
    assert not report.ok and "ZeroDivisionError" in report.findings[0].why


def test_a_pass_that_fails_in_any_compile_is_skipped(monkeypatch):
    failed = []

    def fail(self, fgraph):
        failed.append(fgraph)
        raise theano.gof.InconsistencyError("Trying to reintroduce a removed node")

    monkeypatch.setattr(theano.scan_module.scan_opt.PushOutScanOutput, "apply", fail)
    report = gpuguard.predict(**models.sort_last())
    assert failed and report.checked and [finding.op for finding in report.findings] == ["SortOp"]


def test_test_values_do_not_disturb_it(monkeypatch):
    arguments = models.sort_last()
    monkeypatch.setattr(theano.config, "compute_test_value", "raise")
    assert gpuguard.predict(**arguments).findings[0].op == "SortOp" and theano.config.compute_test_value == "raise"


def test_theanos_own_complaints_about_arguments_come_through():
    with pytest.raises(theano.gof.MissingInputError):
        gpuguard.predict([], T.fvector("absent") * 2)


def test_a_predicted_function_is_theanos_own_and_gives_the_same_numbers():
    data = np.random.RandomState(0).rand(4, 16).astype("float32")
    with gpuguard.guard(predict=True):
        guarded = theano.function(**models.cumsum())
    with gpuguard.guard(level="off"):
        plain = theano.function(**models.cumsum())
    assert type(guarded) is type(plain) is theano.compile.function_module.Function
    assert type(guarded.fn) is type(plain.fn)
    assert guarded(data) == plain(data)
    assert gpuguard.inspect(guarded).predicted


@pytest.mark.pygpu
def test_the_stand_in_has_pygpus_type_codes():
    import pygpu

    for dtype in theano.tensor.all_dtypes:
        assert mock_gpu.dtype_to_typecode(dtype) == pygpu.gpuarray.dtype_to_typecode(dtype)


def test_the_old_backend_cannot_be_predicted(sandbox):
    result = sandbox.python("""
        import gpuguard
        gpuguard.configure(backend="old", predict=True)
        import theano.tensor as T
        x = T.fvector()
        gpuguard.predict([x], x * 2)
    """)
    assert result.status == 1 and "BackendError" in result.err and "old backend cannot be" in result.err


GPU_ONLY = """
    import numpy as np, theano, theano.tensor as T
    import theano.gpuarray, pygpu
    from theano.gpuarray import dnn
    from theano.gpuarray.basic_ops import gpu_contiguous
    assert theano.config.device.startswith("cuda") and theano.gpuarray.pygpu_activated and dnn.dnn_available(None)
    w, x = theano.shared(np.ones((2, 2), "float32")), T.fmatrix()
    theano.function([], updates=[(w, gpu_contiguous(w * 2))])()
    f = theano.function([x], T.argmax(gpu_contiguous(x * w) + %s, axis=1))
    f(np.ones((2, 2), "float32"))
    print("went on")
"""


@pytest.mark.theano10
@pytest.mark.parametrize("term, status, summary", [("x", 0, "no errors or warnings"), ("T.sort(x)", 1, "1 error")])
def test_code_that_needs_a_gpu_is_judged_without_one(sandbox, term, status, summary):
    result = sandbox.gpuguard("run", "--predict", sandbox.write("script.py", GPU_ONLY % term))
    assert result.status == status and "went on" not in result.out, result
    assert f"checked 2 functions (predicted for a CUDA GPU with cuDNN): {summary}" in result.err
    assert "cannot run on the CPU" in result.err


def test_outside_run_a_call_that_needs_a_gpu_raises(sandbox):
    result = sandbox.python("import gpuguard\n", GPU_ONLY % "x", GPUGUARD_PREDICT=1)
    assert "BackendError" in result.err and "error[gpu-only]" in result.err and "GpuContiguous" in result.err


def test_a_program_is_told_of_no_cudnn_when_the_user_says_so(sandbox):
    result = sandbox.python(
        PRELUDE,
        "import theano.gpuarray; print(theano.gpuarray.dnn.dnn_available(None))",
        GPUGUARD_PREDICT=1,
        GPUGUARD_CUDNN=0,
        flags="device=cuda7",
    )
    assert (result.out, result.err) == ("False\n", "")


def test_a_function_may_start_from_an_intermediate_variable():
    x, h = models.hidden()
    halves = T.split(h, [8, 8], 2, axis=1)
    sorted_code = T.sort(h)
    assert gpuguard.predict([sorted_code], T.tanh(sorted_code * models.weights(16))).ok
    report = gpuguard.predict([x, halves[0]], T.sort(halves[0] + halves[1]))
    assert [finding.op for finding in report.findings] == ["SortOp"], report


def test_a_type_without_a_dtype_is_judged():
    (x, h), items = models.hidden(), typed_list.TypedListType(T.fmatrix)()
    assert gpuguard.predict([x, items], typed_list.append(items, T.sort(h))).findings[0].op == "SortOp"


@pytest.mark.theano10
@pytest.mark.parametrize(
    "index, is_slow",
    [
        (lambda w, rows: w[rows], True),
        (lambda w, rows: w[:, rows], True),
        (lambda w, rows: w[theano.shared(np.eye(5, dtype="int32"))], True),
        (lambda w, rows: theano.scan(lambda s: T.tanh((w * s)[rows]).sum(), outputs_info=w[0, 0], n_steps=2)[0], True),
        (lambda w, rows: w.take(rows, 0) + w[rows], True),
        (lambda w, rows: T.set_subtensor(w[:, rows], T.tanh(w[:, :5])), True),
        (lambda w, rows: w[rows + 0], False),
        (lambda w, rows: T.inc_subtensor(w.take(rows, 0), w[:5]), False),
        (lambda w, rows: w[rows[1:]], False),
        (lambda w, rows: w.take(rows, 0) + w[rows].shape[0], False),
    ],
)
def test_an_index_that_is_a_shared_variable_builds_what_it_would_on_a_gpu(index, is_slow):
    w, rows = models.weights(16, 16), theano.shared(np.arange(5))
    report = gpuguard.predict([], T.grad(T.sqr(index(w, rows)).sum(), w))
    assert {each.op for each in report.findings} == ({"AdvancedIncSubtensor"} if is_slow else set())


@pytest.mark.theano10
def test_a_shared_index_builds_and_compiles_as_it_does_without_gpuguard(sandbox):
    code = """
        import numpy as np, theano, theano.tensor as T
        w, rows = theano.shared(np.eye(3, dtype="float32")), theano.shared(np.array([1, 0]))
        outputs = [w[rows], w.take(rows, 0), T.inc_subtensor(w[:, rows], 1), T.grad(w[rows].sum(), w)]
        theano.printing.debugprint(outputs)
        for optimizer in "fast_run", None:
            theano.printing.debugprint(theano.function([], outputs, mode=theano.Mode("py", optimizer)))
    """
    plain, off, warn = [
        sandbox.python("import numpy; numpy.bool = bool\n", start, code, flags="blas.ldflags=,cxx=,device=cpu").out
        for start in ("", WITHOUT_REPAIRS % "off", WITHOUT_REPAIRS % "warn")
    ]
    assert plain == off == warn and "AdvancedIncSubtensor1" in plain


def test_a_graph_that_is_built_for_prediction_does_not_name_the_package():
    indexed = models.weights(16, 16)[theano.shared(np.arange(5))][3]
    assert (os.path.dirname(gpuguard.__file__) + os.sep).encode() not in pickle.dumps(indexed)


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_the_users_op_on_constants_is_not_run_and_is_no_fallback(is_wrapped):
    calls, size = [], T.lscalar()
    load = as_op([T.lscalar], [T.fvector])(lambda n: calls.append(n) or np.ones(n, "float32"))
    op = theano.OpFromGraph([size], [load(size)]) if is_wrapped else load
    x, h = models.hidden()
    report = gpuguard.predict([x], h * T.sort(op(T.constant(16, dtype="int64"))))
    assert (report.findings, calls) == ([], []) and report.ok


def test_the_verdict_comes_before_the_cpu_compile_and_once(monkeypatch):
    with gpuguard.guard(predict=True, level="warn"), pytest.warns(gpuguard.GpuGuardWarning) as warned:
        theano.function(**models.sort_last())
    assert [each.category for each in warned].count(gpuguard.GpuGuardWarning) == 1
    monkeypatch.delattr(theano.FunctionMaker, "create")
    with gpuguard.guard(predict=True), pytest.raises(gpuguard.CpuFallbackError):
        theano.function(**models.sort_last())
    with gpuguard.guard(predict=True, level="strict"), pytest.raises(theano.gof.MissingInputError):
        theano.function([], T.fvector("absent") * 2)
