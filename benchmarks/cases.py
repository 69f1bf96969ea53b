"""One measurement in one fresh process. run.py starts these, and reads the JSON on the last line."""

import gc
import json
import os
import statistics
import sys
import time
import tracemalloc
import types

sys.path.insert(0, os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "tests"))


def timed(action):
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def load(guarded):
    """Theano. Without gpuguard, it gets by hand the two repairs that it needs to run at all."""
    if guarded:
        import gpuguard  # noqa: F401
    import numpy

    vars(numpy).setdefault("bool", bool)
    vars(numpy).setdefault("complex", complex)
    import theano

    if sys.version_info >= (3, 11):
        sys.modules["theano.scan_module.scan_perform_ext"] = None
    return theano


def import_gpuguard():
    return timed(lambda: __import__("gpuguard"))[0]


def start(guarded):
    return timed(lambda: load(guarded))[0]


def compile_model(name, guarded, predicts):
    """The seconds that it takes, and if asked those of a prediction."""
    theano = load(guarded)
    import models

    arguments, again = models.MODELS[name](), models.MODELS[name]()
    seconds = timed(lambda: theano.function(**arguments))[0]
    return [seconds, predicts and timed(lambda: sys.modules["gpuguard"].predict(cudnn=True, **again))[0]]


def added_frames():
    theano = load(True)
    import gpuguard

    x, entered = theano.tensor.fscalar(), {}
    for level in ("off", "raise"):
        function = gpuguard.guard(level=level, predict=True)(theano.function)([x], x * x)
        events = entered[level] = []
        sys.setprofile(lambda frame, event, _, events=events: events.append(event))
        function(1)
        sys.setprofile(None)
    return entered["raise"].count("call") - entered["off"].count("call")


def walk(sizes):
    """A chain of GPU nodes with a sort in every hundredth place, walked and judged."""
    theano = load(True)
    import gpuguard
    from gpuguard.graph import placement, source_lines, verdicts, walk

    target, results = placement.Target("new", "", cudnn=False), []
    origin = source_lines.Origin("chain", None, None, None)
    with gpuguard.guard(predict=True):
        backend = theano.gpuarray
        tanh = backend.GpuElemwise(theano.scalar.tanh)
        for size in sizes:
            value = backend.GpuArrayType("float32", [False])()
            for index in range(size * 100 // 102):
                value = (
                    tanh(value) if index % 100 else backend.GpuFromHost(None)(theano.tensor.sort(value.transfer("cpu")))
                )
            graph = types.SimpleNamespace(outputs=[value])

            def judged(graph=graph):
                with walk.gc_paused():
                    return verdicts.Judgement(walk.walk(graph), target, lambda names, place: False, origin).report

            seconds = []
            for _ in range(9):
                gc.collect()
                seconds.append(timed(judged)[0])
            tracemalloc.start()
            counts = judged().counts
            results.append([sum(counts.values()), statistics.median(seconds), tracemalloc.get_traced_memory()[1]])
            tracemalloc.stop()
    return results


def find_ops(name):
    """Whether each method objects to this model."""
    theano = load(True)
    import models

    import gpuguard

    gpuguard.configure(level="off")
    theano.config.assert_no_cpu_op = "raise"

    def compiled(arguments):
        try:
            return theano.function(**arguments)
        except AssertionError:
            return None

    function, second = compiled(models.MODELS[name]()), models.MODELS[name]()
    second["mode"] = theano.compile.mode.get_mode(second.get("mode")).including("assert_no_cpu_op")
    ops = [node.op for node in function.maker.fgraph.apply_nodes]
    return [
        function is None,
        compiled(second) is None,
        any(isinstance(op, theano.tensor.Elemwise) and "Gpu" not in type(op).__name__ for op in ops),
        any(finding.severity != "note" for finding in gpuguard.inspect(function).findings),
    ]


def perceptron(theano, width, layers, batch, streams=None):
    import numpy

    T, random = theano.tensor, numpy.random.RandomState(0)
    weights = [theano.shared((random.randn(width, width) / width**0.5).astype("float32")) for _ in range(layers)]
    h = theano.shared(random.randn(batch, width).astype("float32"))
    for w in weights:
        h = T.tanh(T.dot(h, w))
        h = h * streams.binomial(h.shape, p=0.5, dtype="float32") if streams else h
    loss = T.sqr(h).mean(axis=1).mean()
    return {
        "inputs": [],
        "outputs": loss,
        "updates": [(w, w - numpy.float32(0.01) * g) for w, g in zip(weights, T.grad(loss, weights))],
    }


def step_seconds(function, calls):
    def step():
        function()
        function.sync_shared()

    step()
    return statistics.median(timed(step)[0] for _ in range(calls))


def deep_network(theano, width):
    """Twelve Lasagne layers with dropout, trained by Adam: many more ops and parameters than `perceptron`."""
    import models
    import numpy

    lasagne, random = models.import_lasagne(), numpy.random.RandomState(0)
    net = lasagne.layers.InputLayer((width, width), theano.shared(random.randn(width, width).astype("float32")))
    for _ in range(12):
        net = lasagne.layers.dropout(lasagne.layers.DenseLayer(net, width), p=0.1)
    loss = theano.tensor.sqr(lasagne.layers.get_output(net)).mean(axis=1).mean()
    return {"inputs": [], "outputs": loss, "updates": lasagne.updates.adam(loss, lasagne.layers.get_all_params(net))}


def nans(network, width):
    theano = load(True)
    from theano.compile.nanguardmode import NanGuardMode

    import gpuguard

    arguments = deep_network(theano, width) if network == "deep" else perceptron(theano, width, 4, width // 4)
    plain, watched = theano.function(**arguments), gpuguard.guard(nans=True)(theano.function)(**arguments)
    peer = theano.function(mode=NanGuardMode(True, True, True), **arguments)
    rounds = [[step_seconds(function, 10) for function in (plain, watched)] for _ in range(5)]
    return [statistics.median(column) for column in zip(*rounds)] + [step_seconds(peer, 5)]


def profile(width):
    theano = load(True)
    import gpuguard

    gpuguard.configure(level="off")
    function = theano.function(
        **perceptron(theano, width, 2, width // 4, theano.tensor.shared_randomstreams.RandomStreams(1))
    )
    report = gpuguard.profile(function)
    return dict(
        report.cost, share=sum(finding.share for finding in report.findings), outside=step_seconds(function, 30)
    )


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
