"""What `gpuguard env` costs. Run it with a Python that has gpuguard and no Theano; it builds one environment.

usage: python benchmarks/environments.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

FILES, RUNS = 2000, 21
GPUGUARD = str(Path(sys.executable).with_name("gpuguard"))
FUNCTION = '''
def layer_{0}(incoming, width=256):
    """A dense layer, with dropout."""
    weights = np.random.randn(width, width) * 0.01  # small, as the paper says
    hidden = lasagne.layers.DenseLayer(incoming, num_units=width, W=weights, name="dense_{0}")
    return lasagne.layers.dropout(hidden, p=0.5)
'''


def seconds(*command):
    began = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def main(project):
    os.chdir(project)
    source = "import numpy as np\nimport lasagne\n" + "".join(map(FUNCTION.format, range(50)))
    for number in range(FILES):
        Path(f"part_{number // 50}").mkdir(exist_ok=True)
        Path(f"part_{number // 50}", f"model_{number}.py").write_text(source)
    Path("empty.py").write_text("print 1")
    reading = median(seconds(GPUGUARD, "env", "--dry-run") for _ in range(3))
    print(f"reading {FILES} files of {source.count(chr(10))} lines: {reading:.2f} s")
    print(f"making its environment: {seconds(GPUGUARD, 'env', '--with', 'Lasagne==0.1', '--prefix', '.env'):.0f} s")
    try:
        run, plain = (GPUGUARD, "run", "--allow", "nothing-checked", "empty.py"), (".env/bin/python", "empty.py")
        guarded, bare = map(median, zip(*[(seconds(*run), seconds(*plain)) for _ in range(RUNS)]))
        print(f"a later run adds {guarded - bare:.3f} s ({guarded:.3f} s against {bare:.3f} s)")
    finally:
        seconds(GPUGUARD, "env", "--remove")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
