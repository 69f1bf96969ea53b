"""Compile a case for the CPU and for the GPU, and compare what the two give."""

import re

import hypothesis
import numpy as np
import theano
import theano.tensor as T
from hypothesis import strategies as st
from operands import SHORT, VIEWS, Example, as_view
from theano.gpuarray import as_gpuarray_variable

import gpuguard

TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-10}
MOST_ITEMS = 400000
# Without fusion the CPU's Python code is NumPy's own.
_ON_CPU = theano.gof.Query(["fast_run"], exclude=["gpuarray", "fusion", "inplace", "c_blas", "scipy_blas"])


class Pair:
    """The two functions of a case."""

    def __init__(self, case, dtype, moves=False, reference=None):
        self.case, self.dtype, self.ops, self.examples = case, dtype, set(), 0
        mode = theano.Mode("cvm", _ON_CPU) if case.in_c else theano.Mode("py", _ON_CPU.excluding("cxx_only"))
        self.on_cpu = reference or self._compile(case.formula, False, mode)
        with gpuguard.guard(level="off", move=moves):
            self.on_gpu = self._compile(case.on_gpu, True, None)

    def _compile(self, formula, on_gpu, mode):
        inputs = [each.variable(self.dtype, on_gpu) for each in self.case.operands]
        arguments = [T.as_tensor_variable(each) for each in inputs]
        outputs = formula(*arguments)
        outputs = [
            T.as_tensor_variable(each) for each in (outputs if isinstance(outputs, (list, tuple)) else [outputs])
        ]
        self.values = len(outputs)
        if self.case.gradient and self.dtype.startswith("float"):
            floats = [x for x, each in zip(inputs, self.case.operands) if x.dtype == self.dtype and each.is_on_gpu]
            known = {outputs[0]: T.cos(outputs[0])}
            gradients = T.grad(None, floats, known_grads=known, disconnected_inputs="ignore")
            outputs += [T.as_tensor_variable(each).astype(self.dtype) for each in gradients]
        self.ops.update(type(node.op).__name__ for node in theano.gof.graph.io_toposort(inputs, outputs))
        outputs = [theano.Out(as_gpuarray_variable(each, None), borrow=True) if on_gpu else each for each in outputs]
        function = theano.function(inputs, outputs, mode, on_unused_input="ignore")
        self.ops.update(type(node.op).__name__ for node in function.maker.fgraph.apply_nodes)
        self.ops.update(
            type(getattr(node.op, "scalar_op", node.op)).__name__ for node in function.maker.fgraph.apply_nodes
        )
        return function

    def problems(self, examples):
        """Describe the smallest example of each way in which the two differ."""

        @hypothesis.seed(0)
        @hypothesis.settings(
            max_examples=examples,
            database=None,
            deadline=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
        )
        @hypothesis.given(st.data())
        def check_example(data):
            self._check_example(data.draw(st.integers(0, 2**32 - 1)), lambda each: data.draw(st.sampled_from(each)))

        self.computed, self.found = 0, {}
        check_example()
        found = [f"{min(each)[1]} ({len(each)} such)" for each in self.found.values()]
        return found if self.computed else ["the CPU refused every example"]

    def _check_example(self, seed, choose):
        case = self.case
        letters = sorted({axis for each in case.operands for axis in each.axes if axis.isalpha()})
        lengths = {axis: choose(case.lengths.get(axis, SHORT)) for axis in letters}
        example = Example(seed, self.dtype, lengths, choose(case.kinds), choose)
        shapes = [each.shape(example) for each in case.operands]
        hypothesis.assume(all(np.prod(shape) <= MOST_ITEMS for shape in shapes))
        named = [(shape, *pair) for shape, each in zip(shapes, case.operands) for pair in enumerate(each.axes)]
        named = [each for each in named if each[-1].isalpha()]
        # For float16 the CPU has only Python code, which broadcasts whatever NumPy does.
        if case.misfits and named and self.dtype != "float16" and example.random.rand() < 0.2:
            shape, at, axis = choose(named)
            wrong = [shape[at] + 1, 1] + [0] * (0 in case.lengths.get(axis, SHORT))
            shape[at] = choose(wrong if shape[at] > 1 else [2])  # the Python code lets 1 meet 0

        on_host, on_gpu, views = [], [], []
        for each, shape in zip(case.operands, shapes):
            values = each.values(example, shape)
            views.append(choose(VIEWS) if each.is_on_gpu else "host")
            values, array = as_view(values, views[-1]) if each.is_on_gpu else (values, values)
            on_host.append(values), on_gpu.append(array)

        wanted, got = outcome(self.on_cpu, on_host), outcome(self.on_gpu, on_gpu)
        self.examples += 1
        if any(not each.why_not_replayed() for each in self.on_gpu.fn.thunks if hasattr(each, "why_not_replayed")):
            self.ops.add("replayed")
        self.computed += not isinstance(wanted, Exception)
        problem = self._difference(got, wanted, example.kind)
        if any(difference(np.asarray(a), b, 0) for a, b in zip(on_gpu, on_host)):
            problem = "an operand was changed"
        if problem:
            shown = [(view, x.shape, x.tolist() if 0 < x.size < 9 else "") for view, x in zip(views, on_host)]
            smallest_first = sum(each.size for each in on_host), f"{problem}; {example.kind} {shown}"
            self.found.setdefault(re.sub(r"[^a-zA-Z]|nan|inf", "", problem), []).append(smallest_first)

    def _difference(self, got, wanted, kind):
        if isinstance(got, Exception) or isinstance(wanted, Exception):
            agrees = isinstance(got, Exception) and isinstance(wanted, Exception)
            return None if agrees else f"the GPU {summary(got)}, and the CPU {summary(wanted)}"
        count = self.values if kind == "extreme" else len(wanted)
        problems = [difference(a, b, self.tolerance(b)) for a, b in zip(got[:count], wanted[:count])]
        return next((f"result {number}: {each}" for number, each in enumerate(problems) if each), None)

    def tolerance(self, result):
        rounded = [TOLERANCES[each] for each in (self.dtype, result.dtype.name) if each in TOLERANCES]
        return max(rounded) if self.case.rounds and result.dtype.kind == "f" else 0


def outcome(function, arguments, fetch=np.array):
    try:
        return [fetch(each) for each in function(*arguments)]
    except Exception as error:
        return error


def summary(outcome):
    if isinstance(outcome, Exception):
        return f"raises {type(outcome).__name__}: {str(outcome).splitlines()[:1]}"[:200]
    return f"gives shapes {[each.shape for each in outcome]}"


def difference(got, wanted, tolerance):
    """Rounding is judged against the item itself, and against a typical one, whose terms may have cancelled here."""
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return f"{got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
    if got.dtype == bool:  # a true of 2 would equal one of 1
        got, wanted = got.view("uint8"), wanted.view("uint8")
    wrong = ~((got == wanted) | ((got != got) & (wanted != wanted)))
    if tolerance and wrong.any():
        got, wanted = got.astype("float64"), wanted.astype("float64")
        sizes = np.abs(wanted[np.isfinite(wanted)])
        typical = max(1, np.median(sizes) if sizes.size else 0)
        wrong &= ~(np.isfinite(wanted) & (np.abs(got - wanted) <= tolerance * (np.abs(wanted) + typical)))
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0]) if wrong.ndim else ()
        return f"{wrong.sum()} of {wrong.size} differ, such as {got[at]} for {wanted[at]} at {at}"
