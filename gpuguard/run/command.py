"""The program that the user's words name."""

import os
import re
import subprocess
import sys
from typing import List

from ..support import processes
from ..support.files import text_of

# The start of a binary, or of a script for another interpreter.
_NOT_PYTHON = r"\x7fELF|#!(?!.*python)"


def resolve(words: List[str]) -> List[str]:
    if words in ([], ["-m"]):
        raise ValueError("name a script, `-m MODULE` or a command to run")
    first = words[0]
    if first == "-m" or (os.path.isfile(first) and _is_python(first)):
        # Not the options that would keep the guard from loading.
        options = [it for it in vars(subprocess)["_args_from_interpreter_flags"]() if it not in ("-E", "-I", "-S")]
        return [sys.executable] + options + ["-u"] * getattr(sys.stdout, "write_through", False) + words
    if processes.which(first) and not os.path.dirname(first):
        return words
    if not os.path.isfile(first):
        raise ValueError(f"there is no file or command {first!r}")
    if not os.access(first, os.X_OK) or not re.match(_NOT_PYTHON, text_of(first, 256)):
        raise ValueError(f"{first!r} is not Python and cannot run by itself; name its interpreter: `bash {first}`")
    return [os.path.join(os.curdir, first)] + words[1:]


def _is_python(file: str) -> bool:
    return file.endswith(".py") or not (file.endswith(".sh") or re.match(_NOT_PYTHON, text_of(file, 256)))
