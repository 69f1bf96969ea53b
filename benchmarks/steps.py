"""Training steps with and without replayed scans, and compiles with and without remembered graphs.

usage: steps.py replay NETWORK | drift NETWORK | shapes | resnet | torch | compile NETWORK [forgetting]

Those that time steps print a line once they have compiled, and wait for one. run.py reads the JSON on the last line.
"""

import json
import statistics
import sys
import time

import networks
import numpy as np


def started():
    import gpuguard  # noqa: F401, I001
    import theano

    return theano


def with_and_without_replay(build, ordinary=1):
    """Compile a network with replay and then without, with equal weights of its own each time."""
    theano = started()
    from gpuguard.speed.launches import replay_scans

    replayed = theano.function(**build())
    replay_scans.changes.undo()
    others = [theano.function(**build()) for _ in range(ordinary)]
    replay_scans.apply()
    return [replayed] + others


def wait_for_turn():
    print("compiled", flush=True)
    sys.stdin.readline()


def timed(step, batch):
    start = time.perf_counter()
    loss = float(step(*batch))
    if hasattr(step, "sync_shared"):
        step.get_shared()[0].container.data.sync()
    return loss, 1e3 * (time.perf_counter() - start)


def in_turns(pair, batches):
    """Return the losses and the milliseconds of each function. They take turns, and turns at going first."""
    rows = [[timed(step, batch) for step in pair[::order]][::order] for batch, order in zip(batches, [1, -1] * 9999)]
    return np.transpose(rows, (2, 1, 0))


def replay(network):
    pair = with_and_without_replay(lambda: networks.in_theano(network))
    wait_for_turn()
    return np.median(in_turns(pair, [networks.BATCHES[network]() for _ in range(200)])[1], 1).tolist()


def drift(network):
    """How far training with replay ends from training without, and how far two runs without end from each other."""
    functions = with_and_without_replay(lambda: networks.in_theano(network), ordinary=2)
    sys.modules["gpuguard.speed.scans.replays"]._TRIALS = 0  # or a busy GPU would end the replays
    replayed, ordinary, again = functions

    def gap(step):
        a, b = [np.concatenate([each.get_value().ravel() for each in it.get_shared()]) for it in (step, ordinary)]
        return float(np.linalg.norm(a - b) / np.linalg.norm(b))

    def train(steps):
        batches = [networks.BATCHES[network]() for _ in range(steps)]
        losses = np.array([[float(step(*batch)) for batch in batches] for step in functions])
        errors = np.abs(losses / losses[1] - 1).max(1)
        return {"losses": [errors[0], errors[2]], "weights": [gap(replayed), gap(again)]}

    result = {"200 steps": train(200)}
    for step in (replayed, again):
        for own, other in zip(step.get_shared(), ordinary.get_shared()):
            own.set_value(other.get_value())
    result["one more, from equal weights"] = train(1)
    assert not any(each.why_not_replayed() for each in replayed.fn.thunks if hasattr(each, "why_not_replayed"))
    return result


def shapes():
    """Whole runs, with their recording, on shapes that change or that do not suit a replay."""
    theano, random = started(), np.random.RandomState(0)
    T = theano.tensor

    def plain(has_product):
        sizes, weights = T.lvector(), theano.shared(random.randn(2048, 2048).astype("float32") / 50)
        steps = T.alloc(weights[0, : sizes[2]], sizes[0], sizes[1], sizes[2])
        square = weights[: sizes[2], : sizes[2]]
        states, _ = theano.scan(lambda x, h: T.tanh(x + (h.dot(square) if has_product else h)), [steps], [steps[0]])
        return {"inputs": [sizes], "outputs": states.sum()}

    def text(rows, length):
        return random.randint(100, size=(rows, length)), random.randint(100, size=rows * length)

    lstm = with_and_without_replay(lambda: networks.in_theano("lstm"))
    runs = {
        "lstm, lengths from 10 to 100": (lstm, [text(64, random.randint(10, 101)) for _ in range(500)]),
        "lstm, a new batch size each time": (lstm, [text(rows, 10) for rows in range(65, 265)]),
    }
    for name, has_product, sizes in [
        ("each batch size left once it is recorded", True, [(20, 2 + each // 4, 64) for each in range(2000)]),
        ("4 steps", True, [(4, 8, 64)] * 2000),
        ("3 steps", True, [(3, 8, 64)] * 2000),
        ("large products", True, [(20, 512, 2048)] * 200),
        ("large element-wise steps", False, [(20, 4096, 2048)] * 200),
    ]:
        runs["plain, " + name] = with_and_without_replay(lambda it=has_product: plain(it)), [[each] for each in sizes]
    for pair, batches in runs.values():  # the first call builds kernels
        in_turns(pair, [text(2, 3)] if pair is lstm else [[(3,) + batches[0][0][1:]]])
    wait_for_turn()
    return {name: in_turns(*run)[1].sum(1).tolist() for name, run in runs.items()}


def median_step(step):
    batch = networks.BATCHES["resnet"]()
    timed(step, batch)
    wait_for_turn()
    return statistics.median([timed(step, batch)[1] for _ in range(105)][5:])


def resnet():
    return median_step(started().function(**networks.in_theano("resnet")))


def torch():
    return median_step(networks.resnet_in_torch())


def compile(network, forgetting=""):
    theano = started()
    from gpuguard.speed.building import remember_graphs

    if forgetting:
        remember_graphs.changes.undo()
    arguments, start = networks.in_theano(network), time.perf_counter()
    theano.function(**arguments)
    return time.perf_counter() - start


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
