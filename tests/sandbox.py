"""A child Python with its own home and environment."""

import json
import os
import re
import subprocess
import sys
import textwrap

TESTS = os.path.dirname(os.path.abspath(__file__))
ROOT = os.path.dirname(TESTS)
DEVICE = os.environ.get("GPUGUARD_TEST_DEVICE", "")
# A command prefix that runs Python with Theano 0.9 and an nvcc that it accepts.
OLD_THEANO = os.environ.get("GPUGUARD_TEST_OLD_THEANO", "")
# A folder with one folder for each release of Theano, such as `1.0.0`.
THEANOS = os.environ.get("GPUGUARD_TEST_THEANOS", "")
# Theano locks its cache, so each worker has one. It lasts from run to run.
CACHE = os.path.join(
    os.environ.get("GPUGUARD_TEST_CACHE", os.path.join(ROOT, "build", "cache")),
    os.environ.get("PYTEST_XDIST_WORKER", "gw0"),
)
FLAGS = f"floatX=float32,cmodule.remove_gxx_opt=True,{os.environ.get('GPUGUARD_TEST_FLAGS', '')}".rstrip(",")
_KEPT = ("PYTHONPATH", "LANG", "LC_ALL", "TMPDIR", "OCL_ICD_VENDORS")
_KEPT += ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS")
_PROGRESS = r"gpuguard: (?:starting Theano|optimising|compiling), \d+ s.*\n"
# Under conda, on some machines. The second line follows if there is no other BLAS.
_THEANOS_BLAS_ADVICE = r"WARNING \(theano.configdefaults\): install mkl.*\n(?:WARNING \(theano.tensor.blas\).*\n)?"

PRELUDE = "import gpuguard\nimport numpy as np, theano, theano.tensor as T\n"
# Without the repairs, Theano needs this and `blas.ldflags=` to start on a recent NumPy.
UNREPAIRED = "import gpuguard, numpy; numpy.bool = bool; gpuguard.configure(repairs=False, predict=True)\n"
SORT = (
    PRELUDE
    + """x = T.fmatrix("x")
w = theano.shared(np.eye(3, dtype="float32"), name="w")
h = T.sort(x * w)
f = theano.function([x], T.tanh(h * w))
"""
)
CLEAN = (
    PRELUDE
    + """x = T.fmatrix("x")
w = theano.shared(np.eye(3, dtype="float32"), name="w")
f = theano.function([x], T.tanh(x * w))
"""
)
# As a published program is: without gpuguard.
PLAIN_CLEAN, PLAIN_SORT = (each.replace("import gpuguard\n", "") for each in (CLEAN, SORT))


class Result(str):
    """As a string, it is what pytest shows when an assertion fails."""

    def __new__(cls, done):
        return super().__new__(cls, f"status {done.returncode}\n{(done.stdout + done.stderr)[-5000:]}")

    def __init__(self, done):
        self.status, self.out, self.err = done.returncode, done.stdout, done.stderr
        self.progress = re.findall(_PROGRESS, self.err)  # whether there is any depends on the machine's speed
        self.err = re.sub(f"{_PROGRESS}|{_THEANOS_BLAS_ADVICE}", "", self.err)
        self.text = self.out + self.err

    @property
    def json(self):
        assert self.out.strip(), self
        return json.loads(self.out)

    def findings(self, *severities):
        return [each for each in self.json["findings"] if each["severity"] in (severities or ("error", "warning"))]

    def finding(self, rule):
        found = [each for each in self.json["findings"] if each["rule"] == rule]
        assert len(found) == 1, self
        return dict(found[0], text="\n".join(str(value) for value in found[0].values()))


class Sandbox:
    def __init__(self, folder):
        self.folder, self.home = folder, folder / "home"
        self.home.mkdir()
        os.makedirs(CACHE, exist_ok=True)
        (self.home / ".theano").symlink_to(CACHE)
        self.env = {name: os.environ[name] for name in _KEPT if name in os.environ}
        self.env.update(
            HOME=str(self.home),
            PATH="/usr/bin:/bin",
            POCL_CACHE_DIR=os.path.join(CACHE, "pocl"),
            CUDA_VISIBLE_DEVICES="",
            PYTHONDONTWRITEBYTECODE="",
        )
        self.flags = FLAGS
        self.prefix, self.interpreter = [], sys.executable

    def on_device(self, device=DEVICE):
        """Give the child this machine's real device and libraries."""
        del self.env["CUDA_VISIBLE_DEVICES"]
        self.env.update(
            {
                name: os.environ[name]
                for name in ("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")
                if name in os.environ
            }
        )
        self.flags += f",device={device}" if device else ""
        return self

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return path

    def add_to_path(self, name, *folders):
        self.env[name] = os.pathsep.join([str(each) for each in folders] + list(filter(None, [self.env.get(name)])))

    def environment(self, flags="", **variables):
        environment = dict(self.env, THEANO_FLAGS=",".join(filter(None, [self.flags, flags])))
        environment.update(variables)
        return {name: str(value) for name, value in environment.items() if value is not None}

    def run(self, *arguments, flags="", stdin=None, **variables):
        return Result(
            subprocess.run(
                self.prefix + [self.interpreter] + [str(each) for each in arguments],
                input=stdin or "",
                cwd=str(self.folder),
                env=self.environment(flags, **variables),
                timeout=580,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
            )
        )

    def python(self, *code, **options):
        return self.run(self.write("script.py", "".join(textwrap.dedent(part) for part in code)).name, **options)

    def gpuguard(self, *arguments, **options):
        return self.run("-m", "gpuguard", *arguments, **options)

    def guarded(self, code, *options, arguments=(), **variables):
        """`gpuguard run` on this script."""
        self.write("project/train.py", code)
        return self.gpuguard("run", *options, "project/train.py", *arguments, **variables)

    def diagnose(self, **options):
        return self.run("-c", "import gpuguard, json; print(json.dumps(gpuguard.diagnose().to_dict()))", **options)


def assert_stops(result, error, *words):
    assert result.status == 1 and f"gpuguard.{error}: " in result.err, result
    message = result.err.rpartition(f"gpuguard.{error}: ")[2]
    assert all(each in message for each in words), result
    assert "Could not initialize pygpu" not in message and "device=cuda*" not in message.partition("help:")[2][:200]
