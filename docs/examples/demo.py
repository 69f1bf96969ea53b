"""Guard train.py twice: as it is, when its dropout mask is drawn on the CPU, and with `--move`."""

import os
import subprocess
import sys

import gpuguard

has_gpu = not {"no-gpu", "pygpu"} & {finding.rule for finding in gpuguard.diagnose().findings}
environment = dict(os.environ, THEANO_FLAGS="floatX=float32," + os.environ.get("THEANO_FLAGS", ""))
statuses = []
for options in ([], ["--move"]):
    arguments = ["run"] + ([] if has_gpu else ["--predict"]) + options + ["train.py"]
    print("\n$ gpuguard " + " ".join(arguments), flush=True)
    statuses.append(
        subprocess.call(
            [sys.executable, "-m", "gpuguard"] + arguments,
            env=environment,
            cwd=os.path.dirname(os.path.abspath(__file__)),
        )
    )
sys.exit(0 if statuses == [1, 0] else "the first run should fail, and the second pass")
