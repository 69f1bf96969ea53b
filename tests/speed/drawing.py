"""Moved draws against their laws. Run as a script, it checks them on a device."""

import pickle
import sys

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


def has_law(sample, law):
    """Compare counts in up to 20 bins of about equal chance."""
    edges = np.unique(law.ppf(np.linspace(0.002, 0.998, 20)))
    edges = edges[law.sf(edges) > 1e-3]
    has_frequencies(np.searchsorted(edges, sample.ravel()), np.diff(np.r_[0, law.cdf(edges), 1]))


def check_orders(compile, shared, has_cumsum=True):
    streams, items = RandomStreams(0), np.arange(70000, dtype="float32")
    rows, chances = shared(items.reshape(-1, 4)), np.float32([0, 0.1, 0, 0.6, 0.3, 0])
    shuffled = streams.shuffle_row_elements(rows)
    draws = [streams.shuffle_row_elements(shared(items)), shuffled, T.grad((shuffled**2).sum(), rows)]
    draws += [streams.choice((50, 40), shared(items[:2001] + 5), False), streams.choice(SHAPE, 7)]
    draws += [streams.choice(SHAPE, 6, p=shared(chances))] * has_cumsum
    function = compile(draws)
    first, second = function(), function()
    assert [(each.dtype, each.ndim) for each in first] == [(each.dtype, each.ndim) for each in draws]

    long, short, gradient, distinct, repeated = first[:5]
    assert (np.sort(long) == items).all() and (long == items).sum() < 10
    for other in items, second[0], np.roll(long, 1):
        are_independent(long, other)
    follows((np.diff(long) % len(items)) / len(items), stats.uniform())
    assert (np.sort(short).ravel() == items).all()
    assert (np.asarray(gradient).ravel() == 2 * items).all()  # a shared variable's gradient is where the variable is
    has_frequencies(np.unique((short % 4).dot([64, 16, 4, 1]), return_inverse=True)[1], [1 / 24] * 24)
    assert distinct.shape == (50, 40) and len(set(distinct.ravel()) & set(items[:2001] + 5)) == 2000
    has_frequencies(repeated, [1 / 7] * 7)
    for weighted in first[5:]:
        assert set(weighted.ravel()) == {1, 3, 4}
        has_frequencies(np.searchsorted([1, 3, 4], weighted), [0.1, 0.6, 0.3])
    streams.seed(0)
    assert (function()[0] == long).all()


def check_counts(compile, shared):
    streams, means = RandomStreams(0), np.float32([0, 0.1, 3, 9.9, 10, 47, 1e6])
    trials, chances = np.array([0, 7, 7, 40, 20, 100, 500, 10**6]), np.float32([0.5, 0, 1, 0.2, 0.5, 0.97, 0.7, 0.01])
    draws = [streams.poisson((30000, 7), shared(means)), streams.binomial((30000, 8), shared(trials), shared(chances))]
    events, successes = compile(draws)()
    assert not events[:, 0].any() and (successes[:, :3] == [0, 0, 7]).all() and (successes <= trials).all()
    for sample, mean in zip(events.T[1:], means[1:].tolist()):
        has_law(sample, stats.poisson(mean))
    for sample, n, p in zip(successes.T[3:], trials[3:], chances[3:].tolist()):
        has_law(sample, stats.binom(n, p))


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

    if sys.argv[1:] == ["orders and counts"]:
        check_orders(on_device, theano.shared, "cuda" in theano.config.device)
        check_counts(on_device, theano.shared)
        sys.exit(print("checked"))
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
