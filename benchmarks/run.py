"""Every benchmark, each beside its baseline, in one run. Those that need a GPU run only when a device is named.

usage: python benchmarks/run.py [--device cuda0] [NAME...]
"""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

HERE = os.path.dirname(os.path.abspath(__file__))
LASAGNE_MODELS = ["bigru_conv_attention", "embedding_lstm", "cnn", "mlp_dropout_adam"]
METHODS = ["assert_no_cpu_op=raise", "the same, with its optimisation included", "any host Elemwise", "gpuguard"]


class Bench:
    def __init__(self, device, folder, width):
        self.device, self.folder, self.width = device, folder, width
        self.pool = ThreadPoolExecutor(os.cpu_count())
        self.compiles = {}
        with open(os.path.join(HERE, "..", "tests", "data", "expected.json")) as file:
            self.expected = json.load(file)["new"]

    def environment(self, cache, flags):
        flags = f"floatX=float32,blas.ldflags=,base_compiledir={os.path.join(self.folder, cache)},{flags}"
        return dict(os.environ, THEANO_FLAGS=flags, THEANORC="", PYTHONDONTWRITEBYTECODE="")  # as an installed package

    def case(self, name, *arguments, cache="common", flags="device=cpu"):
        done = subprocess.run(
            [sys.executable, os.path.join(HERE, "cases.py"), name, json.dumps(arguments)],
            env=self.environment(cache, flags),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        if done.returncode:
            raise RuntimeError(done.stderr.decode()[-3000:])
        return json.loads(done.stdout.decode().splitlines()[-1])

    def compiled(self, names):
        """Cold compiles without cuDNN, one for each core at a time. All start at once, the longest first."""
        for name in LASAGNE_MODELS + sorted(self.expected):
            if name not in self.compiles:
                self.compiles[name] = self.pool.submit(
                    self.case, "find_ops", name, cache=name, flags=f"device={self.device},dnn.enabled=False"
                )
        return [self.compiles[name].result() for name in names]


def ratio(label, measured, baseline, unit="s"):
    print(f"{label}: {measured:.4g} {unit} / {baseline:.4g} {unit} = {measured / baseline:.3f}", flush=True)


def imports(bench):
    bench.case("start", True)
    pairs = [(bench.case("import_gpuguard"), bench.case("start", False)) for _ in range(21)]
    ratio("import gpuguard / import theano", *map(median, zip(*pairs)))


def run(bench):
    """A script that does nothing, and one that imports gpuguard itself, and compiles and calls a function."""
    work = "import gpuguard, theano\nx = theano.tensor.fvector()\ntheano.function([x], x * x)([1])"
    environment = dict(bench.environment("common", f"device={bench.device or 'cpu'}"), GPUGUARD_ALLOW="nothing-checked")
    environment["GPUGUARD_PREDICT"] = "0" if bench.device else "1"

    def seconds(*arguments):
        start = time.perf_counter()
        subprocess.run((sys.executable,) + arguments, env=environment, stderr=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    for name, code in (("an empty script", ""), ("a script that compiles", work)):
        script = os.path.join(bench.folder, "script.py")
        with open(script, "w") as file:
            file.write(code)
        pairs = [(seconds("-m", "gpuguard", "run", script), seconds(script)) for _ in range(22)][1:]
        under_run, plain = map(median, zip(*pairs))
        print(f"run adds to {name}: {under_run:.3f} s - {plain:.3f} s = {under_run - plain:.3f} s", flush=True)


def frames(bench):
    print("Python frames added to a call:", bench.case("added_frames"), flush=True)


def walk(bench):
    small, large = bench.case("walk", [5000, 50000])
    ratio(f"walk time, {large[0]} nodes / {small[0]}", large[1], small[1])
    ratio("walk memory", large[2] / 1e6, small[2] / 1e6, "MB")


def doctor(bench):
    """The full cache holds 10,000 names for one real module."""
    bench.case("added_frames")
    modules = [
        os.path.join(folder, name)
        for folder, _, names in os.walk(os.path.join(bench.folder, "common"))
        for name in names
        if name.startswith("m") and name.endswith(".so")
    ]
    for number in range(10000):
        folder = os.path.join(bench.folder, "full", "compiledir_bench", f"tmp{number}")
        os.makedirs(folder)
        os.link(modules[0], os.path.join(folder, "m.so"))

    def seconds(cache):
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "gpuguard", "doctor"],
            stdout=subprocess.DEVNULL,
            env=bench.environment(cache, f"device={bench.device}" if bench.device else ""),
        )
        return time.perf_counter() - start

    with ThreadPoolExecutor(2) as pool:
        ratio("doctor, 10,000 cached modules / none", *pool.map(seconds, ["full", "empty"]))


def start(bench):
    """With gpuguard no device is set, so choosing one is included."""
    plain = f"device={bench.device}"
    guarded = "" if bench.device.startswith("cuda") else plain
    bench.case("start", True, flags=guarded)
    pairs = [(bench.case("start", True, flags=guarded), bench.case("start", False, flags=plain)) for _ in range(7)]
    ratio("start on the GPU, with gpuguard / without", *map(median, zip(*pairs)))


def nans(bench):
    for network, width in [("deep", bench.width // 4), ("deep", bench.width // 2), ("wide", bench.width)]:
        plain, watched, peer = bench.case("nans", network, width, flags=f"device={bench.device}")
        ratio(f"step of the {network} network at {width}, nans=True / plain", watched * 1e3, plain * 1e3, "ms")
        ratio(f"step of the {network} network at {width}, NanGuardMode / nans=True", peer * 1e3, watched * 1e3, "ms")


def profile(bench):
    cost = bench.case("profile", bench.width // 2, flags=f"device={bench.device}")
    ratio("profile's total / wall clock of the dropout step", cost["total_seconds"] * 1e3, cost["outside"] * 1e3, "ms")
    print(f"share of the CPU op and its copies: {cost['share']:.3f}", flush=True)


def predict(bench):
    for name, result in zip(LASAGNE_MODELS, bench.compiled(LASAGNE_MODELS)):
        ratio(f"cold compile / predict, {name}", result["cold"], result["predict"])


def finding(bench):
    on_cpu = [name for name, case in bench.expected.items() if case["ops"] or name == "optimizer_none"]
    clean = [name for name, case in bench.expected.items() if case["verdict"] == "clean"]
    for index, method in enumerate(METHODS):
        found, alarms = (sum(each["objects"][index] for each in bench.compiled(names)) for names in (on_cpu, clean))
        print(f"{method}: found {found} of {len(on_cpu)}, false alarms {alarms} of {len(clean)}", flush=True)


def warm(bench):
    """Guarded and unguarded compiles run side by side, each with its own copy of the filled cache."""
    bench.compiled(LASAGNE_MODELS[:1])
    runs = [(f"warm{index}", index % 2 == 0) for index in range(max(2, os.cpu_count() // 4 * 2))]
    for cache, _ in runs:
        shutil.copytree(os.path.join(bench.folder, LASAGNE_MODELS[0]), os.path.join(bench.folder, cache))
    seconds = [
        each
        for _ in range(2)
        for each in bench.pool.map(
            lambda run: bench.case(
                "warm_compile", run[1], cache=run[0], flags=f"device={bench.device},dnn.enabled=False"
            ),
            runs,
        )
    ]
    ratio("warm compile of bigru_conv_attention, guarded / not", median(seconds[0::2]), median(seconds[1::2]))


ANYWHERE = [imports, run, frames, walk, doctor]
ON_GPU = [start, nans, profile, predict, finding, warm]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="")
    parser.add_argument("--width", type=int, default=4096, help="the width of the widest network")
    parser.add_argument("names", nargs="*", help=", ".join(each.__name__ for each in ANYWHERE + ON_GPU))
    arguments = parser.parse_args()
    chosen = [
        each
        for each in ANYWHERE + (ON_GPU if arguments.device else [])
        if each.__name__ in arguments.names or not arguments.names
    ]
    print(
        f"Python {platform.python_version()}, {os.cpu_count()} cores, device {arguments.device or 'none'}", flush=True
    )
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.device, folder, arguments.width)
        if {predict, finding, warm} & set(chosen):
            # The two recurrent models go on compiling, on one core each, while the rest is measured.
            bench.compiled(sorted(set(bench.expected) - set(LASAGNE_MODELS[:2])))
        for benchmark in chosen:
            benchmark(bench)


if __name__ == "__main__":
    main()
