"""Slices, indexing by arrays and masks, and updates through each."""

import theano.tensor as T
from cases import PAST_2_TO_THE_31, PAST_4_GIB, Case, Large
from operands import FLOATS, INTEGERS, LONG, Array, Index, Mask, Number, Weights
from theano.gpuarray import subtensor

SOME = ("float32", "float16", "int64", "uint8")
BOUND, STEP = Number([1, 0, -1, 2, -3, 5, -7, 2**32 + 1, -(2**63)]), Number([1, -1, 2, -2, 0, 2**32 + 1])
ROWS = {"m": (5, 1, 0, 2, 300), "i": (3, 1, 0, 5, 1100), "n": (3, 1, 0, 257)}
FEW_PICKS = {
    "i": (3, 1, 2, 7),
    "j": (2, 1),
}  # whether NumPy checks the indices of an empty result depends on its release
AT_ONCE, IN_A_LOOP = "GpuAdvancedIncSubtensor1_dev20 AdvancedIncSubtensor1", "GpuAdvancedIncSubtensor1"
CUBE, I, J = Array("abc"), Index("i", "a"), Index("i", "c", "int8")  # noqa: E741


def exact(*arguments, **options):
    return Case(*arguments, rounds=False, **options)


def by_name(op, key, **options):
    """Theano's optimiser never builds these ops."""
    return lambda x, y, *indices: op(**options)(x, y, *x[key(*indices)].owner.inputs[1:])


def update(name, key, operands, op=subtensor.GpuAdvancedIncSubtensor):
    for verb, change, sets in ("add to", T.inc_subtensor, False), ("assign to", T.set_subtensor, True):
        options = {"lengths": FEW_PICKS, "dtypes": ("float32", "int8", "bool")}

        def formula(x, y, *indices, change=change):
            return change(x[key(*indices)], y)

        yield Case(f"{verb} {name}", "", operands, formula, **options)
        yield Case(
            f"{verb} {name}, by the op's name",
            op.__name__,
            operands,
            formula,
            on_gpu=by_name(op, key, set_instead_of_inc=sets),
            quick=not sets,
            **options,
        )


# fmt: off
CASES = [
    exact("slice", "GpuSubtensor Subtensor", [Array("mn"), BOUND, BOUND, STEP], lambda x, a, b, c: x[a:b:c, ::-1],
          SOME[:2], quick=True),
    exact("item", "GpuSubtensor", [Array("mn"), BOUND, BOUND], lambda x, a, b: [x[a], x[a, b]]),
    exact("assign to a slice", "GpuIncSubtensor IncSubtensor", [Array("mn"), Array("1n"), BOUND, BOUND, STEP],
          lambda x, y, a, b, c: T.set_subtensor(x[a:b:c], y), SOME, in_c=True, quick=True),
    Case("add to a slice", "GpuIncSubtensor", [Array("bn"), Array("b2")], lambda x, y: T.inc_subtensor(x[:, 1:4:2], y),
         SOME + ("bool",), gradient=True, large=Large(PAST_4_GIB, n=1 << 14)),
    Case("add to an item", "GpuIncSubtensor", [Array("n"), Array(""), BOUND], lambda x, y, a: T.inc_subtensor(x[a], y),
         in_c=True),
    exact("rows", "GpuAdvancedSubtensor1 AdvancedSubtensor1", [Array("mn"), Index("i", "m")], lambda x, i: x[i], SOME,
          dict(ROWS, n=(3, 1, 257)), quick=True),
    exact("rows of three axes", "GpuAdvancedSubtensor1", [CUBE, Index("i", "a", "uint8")], lambda x, i: x[i],
          lengths={"b": (3, 1), "c": (2, 1, 33)}),
    exact("rows in turn", "GpuAdvancedSubtensor1", [Array("bn")], lambda x: x[T.arange(x.shape[0]) - x.shape[0]],
          large=[Large(PAST_4_GIB, n=1 << 14), Large(PAST_2_TO_THE_31, "uint8", "reversed", n=1 << 14),
          Large(70000 * 2, n=2)]),
    Case("embedding", AT_ONCE, [Array("mn"), Index("ij", "m", "int32")], lambda x, i: x[i.flatten()], FLOATS,
         {"n": (3, 1, 257)}, gradient=True),
    Case("add to rows", AT_ONCE, [Array("mn"), Array("in"), Index("i", "m")], lambda x, y, i: T.inc_subtensor(x[i], y),
         FLOATS[::2] + INTEGERS + ("bool",), ROWS, quick=True),
    exact("assign to rows", AT_ONCE, [Array("mn"), Array("in"), Index("i", "m")],
          lambda x, y, i: T.set_subtensor(x[i], y), FLOATS + INTEGERS[:5] + ("bool",), ROWS, quick=2),
    Case("update rows in turn", AT_ONCE, [Array("bn"), Array("1n")],
         lambda x, y: T.set_subtensor(T.inc_subtensor(x[T.arange(x.shape[0])], y)[T.arange(0, x.shape[0], 7)], y),
         large=Large(PAST_2_TO_THE_31, n=1 << 14)),
    Case("add a number to items", AT_ONCE, [Array("m"), Array(""), Index("i", "m", "int16")],
         lambda x, y, i: T.inc_subtensor(x[i], y), ("float32", "uint8")),
    Case("add to items", IN_A_LOOP, [Array("m"), Array("i"), Index("i", "m")],
         lambda x, y, i: T.inc_subtensor(x[i], y)),
    Case("add to rows of three axes", IN_A_LOOP, [CUBE, Array("ibc"), I], lambda x, y, i: T.inc_subtensor(x[i], y)),
    exact("assign one row to many", IN_A_LOOP, [Array("mn"), Array("n"), Index("i", "m")],
          lambda x, y, i: T.set_subtensor(x[i], y)),
    Case("add floats to rows of integers", "", [Array("mn", "int32"), Weights("in"), Index("i", "m")],
         lambda x, y, i: T.inc_subtensor(x[i], y), kinds=["ordinary"], in_c=True),
    exact("picks", "GpuAdvancedSubtensor AdvancedSubtensor", [CUBE, I, J],
          lambda x, i, j: [x[i, :, j], x[:, :, j], x[None, i, None, ::-2, j], x[i[:, None], 0, j]], SOME, FEW_PICKS,
          quick=True),
    exact("a pick from each row", "GpuAdvancedSubtensor", [Array("bn"), Index("b", "n")],
          lambda x, i: x[T.arange(x.shape[0]), i], lengths={"b": (3, 1, 300)},
          large=Large(PAST_2_TO_THE_31, n=1 << 14)),
    Case("gradient of picks", "", [CUBE, I, J], lambda x, i, j: x[i, :, j], lengths=FEW_PICKS, gradient=True),
    exact("mask", "GpuAdvancedBooleanSubtensor AdvancedBooleanSubtensor", [CUBE, Mask("ab"), Mask("c")],
          lambda x, both, last: [x[both], x[:, :, last]], SOME[:3], {"c": LONG}, quick=True),
    *update("picks", lambda i, j: (i, slice(None), j), [CUBE, Array("ib"), I, J]),
    *update("later picks", lambda j: (slice(None, None, -1), slice(None), j), [CUBE, Array("a1i"), J]),
    *update("a mask", lambda mask: (mask,), [CUBE, Array("c"), Mask("ab")], subtensor.GpuAdvancedBooleanIncSubtensor),
]
# fmt: on
