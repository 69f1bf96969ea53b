"""Decide when a command goes to `env`, which needs a Python with py-rattler. This module runs on every Python."""

import os
import re
import signal
import sys
from typing import Any, Callable, List

from ..machine import packages
from ..support import imports
from ..support.portable import shell_quote, which
from . import console, supervisor


def execute(given: Any, argv: List[str]) -> int:
    """Run `gpuguard env`. Within an environment, hand it to the gpuguard that made that."""
    maker = packages.env_maker()
    if which(maker) and not _can_build():
        # A run's variables would lead that Python to this copy of gpuguard, or hide one installed with `--user`.
        ours = "GPUGUARD_RUN|GPUGUARD_WORKER|PYTHONNOUSERSITE"
        variables = {name: value for name, value in os.environ.items() if not re.match(ours, name)}
        os.execve(maker, [maker, "-c", "import sys; del sys.path[0]; import gpuguard.__main__"] + argv, variables)
    if sys.version_info < (3, 10):
        raise ValueError("it needs Python 3.10 or newer: install gpuguard there too, and it makes the older Python")
    if not _can_build():
        install = f'{shell_quote(sys.executable)} -m pip install "py-rattler==0.30.*" PyYAML packaging'
        raise ValueError(f"it needs gpuguard's `env` extra: {install}")
    from .env import command

    return _interruptible(lambda: command.execute(given))


def enter(given: Any, argv: List[str]) -> None:
    """Go on in the project's environment if this Python has no Theano. Only a script or a module makes one."""
    if imports.location("theano") or not _can_build():
        return
    from . import env, run

    words = given.words
    is_python = given.command == "run" and run.resolve(words)[0] == sys.executable != words[0]
    if words and not is_python and os.path.dirname(words[0]) and os.path.basename(words[0]).startswith("python"):
        return  # the user has chosen a Python
    if words and re.match(r"python[\d.]*$", words[0]) and len(words) > 1 and os.path.isfile(words[1]):
        is_ours = os.path.dirname(which(words[0]) or "") == os.path.dirname(sys.executable)
        words, is_python = (words[1:], True) if is_ours else (words, is_python)
    script = words[0] if is_python and words[0] != "-m" else None
    _interruptible(lambda: env.enter(argv, script, may_build=is_python))


def _can_build() -> bool:
    return sys.version_info >= (3, 10) and all(map(imports.location, ("rattler", "yaml", "packaging")))


def _interruptible(action: Callable[[], Any]) -> Any:
    try:
        return action()
    except KeyboardInterrupt:
        console.say("gpuguard: interrupted; nothing half made is kept")
        sys.exit(supervisor.exit_status(-signal.SIGINT))
