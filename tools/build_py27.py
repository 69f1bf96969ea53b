"""Generate the Python 2.7 wheel from the Python 3 source.

usage: python tools/build_py27.py [OUTPUT_FOLDER]
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def build(output: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        tree = Path(temporary)
        shutil.copytree(ROOT / "gpuguard", tree / "gpuguard", ignore=shutil.ignore_patterns("__pycache__", "*.pyc"))
        for name in ("pytest_gpuguard.py", "gpuguard-run.pth", "README.rst", "LICENSE"):
            shutil.copy(ROOT / name, tree)
        subprocess.run([sys.executable, "-I", str(ROOT / "gpuguard/cli/env/lowering.py"), str(tree)], check=True)
        setup = (ROOT / "setup.py").read_text("utf-8")
        (tree / "setup.py").write_text(setup.replace('">=3.6"', '"==2.7.*"').replace("Python :: 3", "Python :: 2.7"))
        (tree / "setup.cfg").write_text("[bdist_wheel]\npython_tag = py2\n")
        pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--ignore-requires-python", "--use-pep517"]
        subprocess.run(pip + ["--wheel-dir", str(output), str(tree)], check=True)


if __name__ == "__main__":
    build(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "dist")
