"""One training step as written, with `move=True`, and as rewritten by hand. run.py reads the JSON on the last line.

usage: moves.py STEP

It compiles, and then waits for a line of input, so that many can compile at once and be timed in turn.
"""

import json
import statistics
import sys
import time

import gpuguard  # isort: skip
import numpy as np
import theano
import theano.tensor as T
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor.shared_randomstreams import RandomStreams

FORMS = ("left", "moved", "by hand")


class Data:
    def __init__(self, scale):
        self.random, self.scale, self.parameters = np.random.RandomState(0), scale, []

    def size(self, *large_small_and_tiny):
        return large_small_and_tiny[self.scale]

    def array(self, *shape):
        return theano.shared((self.random.randn(*shape) / shape[0] ** 0.5).astype("float32"))

    def parameter(self, *shape):
        self.parameters.append(self.array(*shape))
        return self.parameters[-1]

    def integers(self, end, count):
        return theano.shared(self.random.randint(0, end, count))

    def scores(self):
        batch, width, classes = self.size((2048, 512, 10000), (100, 64, 100), (32, 64, 10))
        return T.dot(self.array(batch, width), self.parameter(width, classes)), self.integers(classes, batch) + 0


def lookup(data, *item):
    words = data.size(50000, 1000, 100)
    return data.parameter(words, *item), data.integers(words, data.size(4096, 100, 32))


def embedding(data, by_hand):
    table, rows = lookup(data, data.size(300, 100, 16))
    return table[rows + 0 if by_hand else rows]


def embedding_3d(data, by_hand):
    """By hand it is the matrix, as for the vector."""
    if by_hand:
        return embedding(data, True)
    table, rows = lookup(data, *data.size((10, 30), (10, 10), (4, 4)))
    return table[rows + 0]


def embedding_vector(data, by_hand):
    if by_hand:
        return embedding(data, True)
    table, rows = lookup(data)
    return table[rows + 0]


def picking(data, by_hand):
    scores, labels = data.scores()
    p, rows = T.clip(T.nnet.softmax(scores), 1e-7, 1), T.arange(labels.shape[0])
    return T.log(p.reshape((-1, 1))[rows * p.shape[1] + labels][:, 0] if by_hand else p[rows, labels])


def dropout(data, by_hand):
    streams, (batch, width) = (
        (MRG_RandomStreams if by_hand else RandomStreams)(1),
        data.size((512, 2048), (100, 100), (32, 16)),
    )
    h = data.array(batch, width)
    for _ in range(2):
        h = T.tanh(T.dot(h, data.parameter(width, width)))
        h = h * streams.binomial(h.shape, p=0.5, dtype="float32")
    return h


def on_scores(formula):
    """These have no form by hand."""
    return lambda data, by_hand: None if by_hand else formula(*data.scores())


STEPS = {each.__name__: each for each in (embedding, embedding_3d, embedding_vector, picking, dropout)}
OTHERS = {
    "normal": lambda h, y: h + RandomStreams(1).normal(h.shape),
    "integers": lambda h, y: h[RandomStreams(1).random_integers(y.shape, 0, h.shape[0] - 1)],
    "multinomial": lambda h, y: h * RandomStreams(1).multinomial(pvals=softmax_of(h), dtype="float32"),
    "one_hot": lambda h, y: h - T.extra_ops.to_one_hot(y, h.shape[1]),
    "assignment": lambda h, y: h * constant(T.set_subtensor(h[y % h.shape[0], y], h[:, 0])),
    "mask": lambda h, y: h * constant(T.set_subtensor(h[h < 0], 0)),
    "any": lambda h, y: h * T.any(h > 0, 1, keepdims=True),
    "prod": lambda h, y: (1 + h / 100).prod(1),
    "bias_sum": lambda h, y: h.reshape((4, -1, 2, h.shape[1] // 2)).sum((0, 2)),
    "mixed_dot": lambda h, y: T.dot(y, h),
    "diff": lambda h, y: h[:, 1:] * constant(T.extra_ops.diff(h)),
    "fill_diagonal": lambda h, y: T.extra_ops.fill_diagonal(h, 0),
    "argmax": lambda h, y: h * T.eq(h.argmax(1), y)[:, None],
    "softmax": lambda h, y: T.nnet.softmax(h),
}
STEPS.update((name, on_scores(formula)) for name, formula in OTHERS.items())
constant = theano.gradient.disconnected_grad


def softmax_of(h):
    return constant(T.nnet.softmax(h) * np.float32(0.999))


def compiled(name, scale, form):
    data = Data(scale)
    result = STEPS[name](data, form == "by hand")
    if result is None:
        return None
    loss = T.sqr(result).mean()
    updates = [(w, w - np.float32(0.01) * g) for w, g in zip(data.parameters, T.grad(loss, data.parameters))]
    with gpuguard.guard(level="off" if form == "left" else "strict", move=form == "moved"):
        return theano.function([], loss, updates=updates)


def milliseconds(function, calls):
    """The median call, of as many as fit in a twentieth of a second."""
    times = []
    while len(times) < calls and sum(times) < 0.05:
        start = time.perf_counter()
        function()
        function.sync_shared()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def measured(forms):
    """For each form, the medians of 9 alternating rounds."""
    forms = {form: function for form, function in forms.items() if function}
    rounds = [[milliseconds(function, 30) for function in forms.values()] for _ in range(10)][1:]
    return dict(zip(forms, zip(*rounds)))


if __name__ == "__main__":
    sizes = [{form: compiled(sys.argv[1], scale, form) for form in FORMS} for scale in range(3)]
    print("compiled", flush=True)
    input()
    print(json.dumps([measured(forms) for forms in sizes]))
