"""usage: against_numpy.py ROUNDS FAMILY...: random cases on the device. It prints those that NumPy contradicts."""

import itertools
import sys
import warnings

import numpy as np

import gpuguard

gpuguard.configure(level="off")
warnings.simplefilter("ignore")
import theano  # noqa: E402
import theano.tensor as T  # noqa: E402

ROUNDS, random = int(sys.argv[1]), np.random.RandomState(0)
compared = []


def outcome(compute):
    try:
        return compute()
    except (IndexError, ValueError):
        return "refused"


def compare(label, on_device, with_numpy, tolerance=0):
    got, wanted = outcome(on_device), outcome(with_numpy)
    compared.append(label)
    if isinstance(got, str) or isinstance(wanted, str):
        agrees = isinstance(got, str) and isinstance(wanted, str)
    else:
        agrees = len(got) == len(wanted) and all(
            np.shape(a) == np.shape(b)
            and (np.allclose(a, b, tolerance, tolerance, equal_nan=True) if tolerance else is_same(np.asarray(a), b))
            for a, b in zip(got, wanted)
        )
    if not agrees:
        print("differs:", label, " ".join(f"{got} against {wanted}".split())[:300])


def is_same(a, b):
    return ((a == b) | (a != a) & (b != b)).all()


def function(inputs, outputs, op):
    compiled = theano.function(inputs, outputs)
    assert any(type(node.op).__name__ in op.split() for node in compiled.maker.fgraph.apply_nodes), op
    return compiled


def shared(dtype, ndim):
    return theano.gpuarray.gpuarray_shared_constructor(np.zeros([1] * ndim, dtype), target=None)


def with_ties_and_nans(shape, dtype):
    values = random.randint(-3, random.choice([4, 100]), shape).astype(dtype)
    if values.dtype.kind == "f":
        for special in (np.nan, -np.nan, np.inf, -np.inf):
            values[random.rand(*shape) < random.choice([0, 0, 0.002, 0.2])] = special
    elif random.rand() < 0.5:
        values = np.iinfo(dtype).max - np.abs(values.astype("int64") % 100).astype(dtype)
    return values


def indexing():
    """`i` and `j` are vectors, `m` is a matrix, `s` a scalar and `b` a mask."""
    forms = [
        "i, j",
        ":, i",
        "i, :, j",
        ":, i, j",
        "m, j",
        "s, :, i",
        "20:1:-2, i, s",
        "None, i, None, j",
        "1:19, None, m",
        "b",
    ]
    for form, dtype, index_type in zip(
        forms, ["float32", "int8", "float64"] * 4, ["int64", "int8", "uint8", "int32"] * 3
    ):
        x = shared(dtype, 3)
        names = {name: T.TensorType(index_type, [False] * ndim)() for name, ndim in zip("ijms", (1, 1, 2, 0))}
        names["b"] = T.matrix(dtype="bool")
        used = sorted(name for name in names if name in form.replace("None", ""))
        picked = eval(f"x[{form}]", dict(names, x=x))
        f = function(
            [names[name] for name in used],
            [picked],
            "GpuAdvancedSubtensor GpuAdvancedSubtensor1 GpuAdvancedBooleanSubtensor",
        )
        for _ in range(ROUNDS):
            values, count = (random.rand(*random.randint(15, 25, 3)) * 100).astype(dtype), random.randint(4)
            reach = random.choice([15, 15, 20])
            lowest = 0 if index_type == "uint8" else -reach
            given = {
                name: np.asarray(random.randint(lowest, reach, shape), index_type)
                for name, shape in zip("ijms", ([count], [count], [2, count], []))
            }
            given["b"] = random.rand(*values.shape[:2]) < 0.1
            if not count:
                given["s"] = given["s"] * 0  # whether NumPy checks the index of an empty result depends on its version
            x.set_value(values)
            compare(
                f"x[{form}] of {values.shape} by {[given[name] for name in used]}",
                lambda: f(*[given[name] for name in used]),  # noqa: B023
                lambda: [eval(f"x[{form}]", dict(given, x=values))],  # noqa: B023
            )


def maxima():
    kinds = [("float32", 1), ("float32", None), ("float64", 0), ("int32", 2), ("float16", 2)]
    for dtype, axis in kinds[: ROUNDS // 20]:
        x = shared(dtype, 3)
        f = function([], T.max_and_argmax(x, axis), "GpuMaxAndArgmax GpuDnnReduction")
        for _ in range(ROUNDS):
            values = with_ties_and_nans(random.choice([1, 2, 7, 40, 130], 3), dtype)
            x.set_value(values)
            compare(f"max_and_argmax {dtype} {values.shape} {axis}", f, lambda: [values.max(axis), values.argmax(axis)])  # noqa: B023


def cross_entropy():
    x, bias, labels = shared("float32", 2), shared("float32", 1), T.ivector()
    results = T.nnet.crossentropy_softmax_argmax_1hot_with_bias(x, bias, labels)
    f = function(
        [labels], [results[0], results[2], T.grad(results[0].sum(), x)], "GpuCrossentropySoftmax1HotWithBiasDx"
    )

    def expected(scores, y):
        p = np.exp(scores - scores.max(1, keepdims=True))
        p /= p.sum(1, keepdims=True)
        return [-np.log(p[np.arange(len(y)), y]), scores.argmax(1), p - np.eye(p.shape[1])[y]]

    for _ in range(ROUNDS):
        classes = random.choice([1, 10, 256, 257, 1000])
        scores, reach = random.randint(-9, 3, (5, classes)).astype("float32"), classes + random.choice([0, 0, classes])
        y = random.randint(-reach, reach, 5).astype("int32")
        x.set_value(scores - 1), bias.set_value(np.ones(classes, "float32"))
        compare(f"cross-entropy of {classes} classes, {y}", lambda: f(y), lambda: expected(scores, y), 1e-4)  # noqa: B023


def top_k(*dtypes):
    for dtype in dtypes:
        x, k = shared(dtype, 2), T.lscalar()
        f = function([k], list(T.topk_and_argtopk(x, k, sorted=False)), "GpuTopKOp")

        def found(values, count, f=f):
            largest, where = f(count)
            different = [len(set(row)) for row in where]
            return [np.sort(largest), np.sort(values[np.arange(len(values))[:, None], where]), different]

        for _ in range(ROUNDS):
            values = with_ties_and_nans((3, random.choice([1, 33, 1024, 1025, 2000, 5003])), dtype)
            count = random.randint(1, values.shape[1] + 1) * random.choice([-1, 1])
            wanted = np.sort(values)[:, -count:] if count > 0 else np.sort(values)[:, :-count]
            x.set_value(values)
            label = f"topk {count} of {dtype} {values.shape}"
            compare(label, lambda: found(values, count), lambda: [wanted, wanted, [abs(count)] * 3])  # noqa: B023


def edges():
    x, (start, stop, step) = shared("float32", 2), T.lscalars(3)
    triangle = T.tri(x.shape[0], x.shape[1], start) + x
    f = function([start, stop, step], [x[start:stop:step] + 1, triangle], "GpuTri")
    for _ in range(ROUNDS * 5):
        values = random.rand(*random.randint(1, 6, 2)).astype("float32")
        (a, b), c = random.randint(-8, 8, 2), random.choice([-2, -1, 1])
        x.set_value(values)
        wanted = [values[a:b:c] + 1, np.tri(*values.shape, a, "float32") + values]
        compare(f"[{a}:{b}:{c}] and tri of {values.shape}", lambda: f(a, b, c), lambda: wanted)  # noqa: B023


def pooling():
    for axes, mode in itertools.product((2, 3), ("sum", "average_inc_pad", "average_exc_pad")):
        x, top, window = shared("float32", axes + 2), shared("float32", axes + 2), T.lvectors(3)
        spread = theano.gpuarray.pool.GpuAveragePoolGrad(True, mode, axes)(x, top, *window)
        f = function(window, [T.as_tensor_variable(spread)], "GpuAveragePoolGrad")
        for _ in range(ROUNDS):
            size, stride, pad = random.randint(2, 4, axes), random.randint(1, 4, axes), random.randint(0, 2, axes)
            shape = random.randint(3, 6, axes)
            gradient = random.rand(2, 3, *(shape + 2 * pad - size) // stride + 1).astype("float32")
            wanted = np.zeros((2, 3, *shape), "float32")
            x.set_value(wanted)
            top.set_value(gradient)
            for at in np.ndindex(*gradient.shape[2:]):
                starts = at * stride - pad
                items = wanted[(..., *map(slice, starts.clip(0), starts + size))]
                count = {"sum": 1, "average_inc_pad": size.prod(), "average_exc_pad": items[0, 0].size}[mode]
                items += gradient[(..., *at) + (None,) * axes] / count
            compare(f"{mode} {size} {stride} {pad}", lambda: f(size, stride, pad), lambda: [wanted], 1e-5)  # noqa: B023


def beyond_4_gib():
    rows, width = 5000, 1 << 18
    x, i = shared("float32", 2), T.lvector()
    values = np.zeros((rows, width), "float32")
    values[:, 1] = np.arange(rows)
    x.set_value(values)
    f = function([i], [x[i][:, 1], x[i, i * 0 + 1], x[4500:][i % 500][:, 1]], "GpuAdvancedSubtensor1")
    for picks in [random.randint(-rows, rows, 9) for _ in range(ROUNDS)] + [np.array([rows])]:
        compare(f"rows {picks}", lambda: f(picks), lambda: [np.arange(rows)[picks]] * 2 + [4500 + picks % 500])  # noqa: B023


for family in sys.argv[2:]:
    name, *arguments = family.split(":")
    globals()[name](*arguments)
print("compared", len(compared))
