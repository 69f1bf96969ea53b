"""Run the programs that build an environment, and keep the parts that all environments share."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional

from .. import console
from . import store

_DISK = r"No space left on device|Disk quota exceeded"
_NETWORK = (
    r"Retrying \(Retry\(total=0|Max retries exceeded|ProxyError|SSLError|ReadTimeoutError|Connection broken|"
    r"ProtocolError|IncompleteRead|HTTP error 5|Could not resolve|fatal: unable to access|early EOF|"
    r"error sending request|error decoding response|status server error"
)


class Failed(OSError):
    """A step failed. `is_passing` if the disk or the network did, so that the same step may work later."""

    def __init__(self, what: str, output: str) -> None:
        self.output = output
        disk, network = re.search(f".*({_DISK}).*", output), re.search(f".*({_NETWORK}).*", output)
        lines = [line.strip() for line in output.splitlines() if line.strip()]
        errors = [line for line in lines if re.match(r"(?i)(\w*error|fatal)\b", line)]
        self.reason = "\n    ".join(line[:300] for line in (errors or lines)[-6:])
        self.is_passing = bool(disk or network)
        if disk:
            self.reason = "the disk is full. Free some space, or name another cache in XDG_CACHE_HOME\n    "
        elif network:
            self.reason = "the network failed. Try again, or check your proxy and mirrors\n    "
        self.reason += (disk or network)[0].strip()[:300] if self.is_passing else ""  # type: ignore[index]
        OSError.__init__(self, f"could not {what}: {self.reason}")


def say(words: str) -> None:
    console.say(console.without_passwords(words))


def run(what: str, *command: Any, variables: Optional[Dict[str, str]] = None, shows_errors: bool = False) -> str:
    """Run a step away from the project and from the user's Python, and return its output."""
    outcome = subprocess.run(
        [str(word) for word in command],
        cwd="/",
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=None if shows_errors else subprocess.STDOUT,
        close_fds=False,  # it holds the lock too
        encoding="utf-8",
        errors="replace",
    )
    if outcome.returncode:
        raise Failed(what, outcome.stdout or f"status {outcome.returncode}")
    return outcome.stdout


def variables_in(folder: Path, *more_bins: Path) -> Dict[str, str]:
    """Return the variables for pip in an environment. The user's index and proxy stay; where to install does not."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not re.match("PYTHON|THEANO|GPUGUARD|PIP_(TARGET|PREFIX)", name)
    }
    path = os.pathsep.join(map(str, [folder / "bin", os.environ.get("PATH", os.defpath), *more_bins]))
    pip = {"USER": "0", "REQUIRE_VIRTUALENV": "0", "NO_INPUT": "1", "DISABLE_PIP_VERSION_CHECK": "1"}
    kept.update({f"PIP_{name}": value for name, value in pip.items()}, PIP_NO_PYTHON_VERSION_WARNING="1")
    compilers = {"CC": "gcc", "CXX": "g++", "LDSHARED": "gcc -shared"}
    return dict(kept, PATH=path, PYTHONNOUSERSITE="1", GIT_TERMINAL_PROMPT="0", LC_ALL="C.UTF-8", **compilers)


def from_conda(folder: Path, what: str, specifications: List[str]) -> None:
    say(f"  {what}, from conda-forge")
    code = "import runpy; runpy.run_path(%r, run_name='__main__')" % str(Path(__file__).with_name("conda.py"))
    run(f"install {what}", sys.executable, "-c", code, folder, store.cache(), *specifications, shows_errors=True)


def shared(name: str, contents: Any, make: Callable[[Path], None]) -> Path:
    """Return a folder that all environments share, made once for these contents."""
    folder = store.cache() / "shared" / f"{name}-{store.digest(contents)}"
    if not store.is_ready(folder):
        with store.locked(folder):
            if not store.is_ready(folder):
                with store.making(folder):
                    make(folder)
    return folder


def git_folders() -> List[Path]:
    """Return what to add to PATH for git."""
    return [] if shutil.which("git") else [shared("git", [], lambda folder: from_conda(folder, "git", ["git"])) / "bin"]


def helper() -> Path:
    """Return an environment with pip and lib3to6, which does not run on the newest Pythons."""
    packages, lowering = ["python=3.11", "pip"], "lib3to6==202107.1047"

    def make(folder: Path) -> None:
        from_conda(folder, "a Python for gpuguard's own tools", packages)
        run(
            "install lib3to6",
            folder / "bin/python",
            "-m",
            "pip",
            "install",
            "-q",
            lowering,
            variables=variables_in(folder),
        )

    return shared("tools", [packages, lowering], make)
