"""Moved draws against their laws. Run as a script, it checks them on a device."""

import pickle

import numpy as np
from scipy import stats

if __name__ == "__main__":
    import gpuguard

import theano
import theano.tensor as T
from theano.compile.nanguardmode import NanGuardMode
from theano.tensor.shared_randomstreams import RandomStreams

SHAPE = (301, 251)  # more items than one digit of the counter holds
UNLIKELY = 1e-4


def follows(sample, law):
    assert stats.kstest(sample.ravel().astype("float64"), law.cdf).pvalue > UNLIKELY


def has_frequencies(sample, chances, lowest=0):
    counts = np.bincount(sample.ravel().astype("int64") - lowest, minlength=len(chances))
    assert stats.chisquare(counts, np.multiply(chances, sample.size)).pvalue > UNLIKELY


def are_independent(one, other):
    assert stats.pearsonr(one.ravel().astype("float64"), other.ravel().astype("float64"))[1] > UNLIKELY


def check_laws(compile, shared, has_maximum=True):
    streams, shape = RandomStreams(0), shared(np.zeros(SHAPE, "float32")).shape
    means = np.arange(SHAPE[1], dtype="float32")[None]  # a row that is not declared as one
    chances = np.tile(np.float32([0.1, 0, 0.6, 0.1]), (20000, 1))  # the last class has the rest
    draws = [
        streams.uniform(shape, -2, 5),
        streams.normal(SHAPE, shared(means), 3, dtype="float64"),
        streams.binomial(shape, p=0.3),
        streams.binomial(shape, n=5, p=0.6, dtype="float32"),
        streams.binomial(p=shared(np.float32([0, 1] * 500)), dtype="int8"),
        streams.random_integers(shape, -3, 3, dtype="int32"),
    ]
    if has_maximum:
        draws += [streams.multinomial(pvals=shared(chances)), streams.multinomial((9000,), 3, shared(chances[0]))]
    function = compile(draws)
    first, second = function(), function()
    assert [(each.dtype, each.ndim) for each in first] == [(each.dtype, each.ndim) for each in draws]
    assert [each.shape for each in first[:4]] == [SHAPE] * 4

    uniform, normal, once, five_times, certain, integers = first[:6]
    follows(uniform, stats.uniform(-2, 7))
    follows(normal - means, stats.norm(0, 3))
    has_frequencies(once, [0.7, 0.3])
    has_frequencies(five_times, stats.binom(5, 0.6).pmf(range(6)))
    assert certain.tolist() == [0, 1] * 500
    has_frequencies(integers, [1 / 7] * 7, -3)
    for counts, trials, rows in zip(first[6:], (1, 3), (20000, 9000)):
        assert counts.shape == (rows, 4) and (counts.sum(1) == trials).all() and not counts[:, 1].any()
        has_frequencies(counts[:, 0], stats.binom(trials, 0.1).pmf(range(trials + 1)))
        has_frequencies(counts[:, 3], stats.binom(trials, 0.3).pmf(range(trials + 1)))

    are_independent(uniform, second[0])
    are_independent(uniform, once)
    for lag in (1, SHAPE[1], 1 << 16):
        are_independent(uniform.ravel()[lag:], uniform.ravel()[:-lag])

    streams.seed(0)
    assert all((one == other).all() for one, other in zip(function(), first))
    streams.seed(1)
    assert (function()[0] != uniform).mean() > 0.99
    return function


def check_scan(compile, shared):
    streams, start = RandomStreams(0), shared(np.zeros((50, 40), "float32"))
    walk, updates = theano.scan(lambda x: x + streams.normal(start.shape), outputs_info=[start], n_steps=5)
    function = compile([walk], updates=updates)
    (first,), (second,) = function(), function()
    steps = np.diff(first, axis=0)
    follows(steps, stats.norm())
    are_independent(steps[1:], steps[:-1])
    are_independent(first[0], second[0])
    streams.seed()
    assert (function()[0] == first).all()


def check_counter(compile):
    """Against SplitMix64 in Python's integers."""
    streams = RandomStreams(3)
    draw = streams.uniform((T._shared(np.array(70000)),), dtype="float64")
    seed = int(draw.rng.get_value().random_sample() * 2**64)
    (got,) = compile([draw])()
    for position in (0, 1, 65535, 65536, 69999):
        bits = (seed + position) * 0x9E3779B97F4A7C15 % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        assert got[position] == (((bits ^ bits >> 31) >> 12) + 0.5) / 2**52


if __name__ == "__main__":
    gpuguard.configure(level="strict", move=True)

    def on_device(outputs, **options):
        return theano.function([], outputs, **options)

    drawing = check_laws(on_device, theano.shared, "cuda" in theano.config.device)
    if "cuda" in theano.config.device:  # scans do not run on OpenCL
        check_scan(on_device, theano.shared)
    check_counter(on_device)
    with theano.change_flags(warn_float64="raise"):
        on_device(RandomStreams(0).uniform(SHAPE))()
    if "cuda" in theano.config.device:
        on_device(RandomStreams(0).normal((9, 9)), mode=NanGuardMode(True, True, True))()
    with open("function.pkl", "wb") as file:
        pickle.dump((drawing, pickle.loads(pickle.dumps(drawing))()), file)
    print("checked")
