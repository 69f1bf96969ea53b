"""Scans of every form, long enough to be replayed."""

import theano
import theano.tensor as T
from cases import Case
from operands import FLOATS, Array, Index, Number, Weights

LENGTHS = {"t": (90, 5, 23, 1), "b": (3, 1), "n": (4, 1, 33), "s": (3, 2)}
STEPS, STATE, WEIGHTS = Array("tbn"), Array("bn"), Weights("nn", None, -0.2, 0.2)


def scan(name, operands, formula, dtypes=("float32",), gradient=True, ops="Scan replayed", kinds=("ordinary",)):
    options = {"gradient": gradient, "misfits": False, "in_c": True, "needs": "cuda"}
    return Case("scan, " + name, ops, operands, formula, dtypes, LENGTHS, kinds, **options)


def recurrence(steps, first, weights, **options):
    return theano.scan(lambda x, h: T.tanh(x + h.dot(weights)), [steps], [first], **options)[0]


def with_taps(steps, first):
    def step(before, now, oldest, last):
        return T.tanh(before - now + 0.5 * oldest - 0.25 * last)

    return theano.scan(step, [{"input": steps, "taps": [-1, 0]}], [{"initial": first, "taps": [-3, -1]}])[0]


def gated(steps, first, weights):
    def step(x, h, cell):
        gates = T.nnet.sigmoid(T.concatenate([x, h.dot(weights)], 1))
        cell = gates[:, : x.shape[1]] * cell + x
        return gates[:, x.shape[1] :] * T.tanh(cell), cell, cell.mean(0)

    return theano.scan(step, [steps], [first, first, None])[0]


def sliced_by_a_shape(steps, first, weights):
    def step(x, h):
        both, width = T.concatenate([x, h.dot(weights)], 1), weights.shape[1]
        return T.tanh(both[:, :width] - both[:, width : 2 * width])

    return theano.scan(step, [steps], [first])[0]


def attending(steps, first, weights, words):
    def step(x, h):
        scores = T.tanh(words + h.dot(weights)).dot(weights).mean(2)
        return T.tanh(x + (words * T.nnet.softmax(scores.T).T[:, :, None]).sum(0))

    return theano.scan(step, [steps], [first])[0]


def nested(steps, weights):
    return theano.scan(lambda rows: recurrence(rows, rows[0], weights)[-1], [steps.dimshuffle(1, 0, 2)])[0]


def until_large(steps, first):
    return theano.scan(lambda x, h: (h + abs(x), theano.scan_module.until(h.max() > 40)), [steps], [first])[0]


def looking_up(table, rows):
    return theano.scan(lambda row, h: T.tanh(h + table[row]), [rows], [T.zeros_like(table[0])])[0]


def reshaping(steps, width):
    return theano.scan(lambda x: T.tanh(x).reshape((width, -1)).T + T.ones((1, width), x.dtype), [steps])[0]


# fmt: off
CASES = [
    scan("plain", [STEPS, STATE, WEIGHTS], recurrence, FLOATS[::2]),
    scan("backwards", [STEPS, STATE, WEIGHTS], lambda *operands: recurrence(*operands, go_backwards=True)),
    scan("last state", [STEPS, STATE, WEIGHTS], lambda *operands: recurrence(*operands)[-1], gradient=False),
    scan("last states", [STEPS, STATE, WEIGHTS], lambda *operands: recurrence(*operands)[-3:], gradient=False),
    scan("truncated", [STEPS, STATE, WEIGHTS], lambda *operands: recurrence(*operands, truncate_gradient=20)),
    scan("taps", [STEPS, Array("3bn")], with_taps),
    scan("last of taps", [STEPS, Array("3bn")], lambda *operands: with_taps(*operands)[-2:], gradient=False),
    scan("gates", [STEPS, STATE, WEIGHTS], gated),
    scan("sliced by a shape", [STEPS, STATE, WEIGHTS], sliced_by_a_shape),
    scan("attention", [STEPS, STATE, WEIGHTS, Array("sbn")], attending),
    scan("vectors", [Array("tn"), Array("n"), WEIGHTS], recurrence),
    scan("scalars", [Array("t"), Array("")], lambda x, first: theano.scan(lambda x, h: T.tanh(x + h), [x], [first])[0]),
    scan("integers", [STEPS, STATE], lambda x, first: theano.scan(lambda x, h: h ^ x, [x], [first])[0],
         ["int64", "uint8", "int16"], False, kinds=["ordinary", "extreme"]),
    scan("NaNs", [STEPS, STATE], lambda x, first: theano.scan(T.maximum, [x], [first])[0], gradient=False,
         kinds=["extreme"]),
    scan("a length from the host", [Array("t2n"), Number([2, 1, 3])], reshaping),
    scan("nested", [STEPS, WEIGHTS], nested, ops="Scan"),
    scan("stop condition", [STEPS, STATE], until_large, gradient=False, ops="Scan"),
    scan("indices", [Array("sn"), Index("t", "s")], looking_up, ops="Scan"),
]
# fmt: on
