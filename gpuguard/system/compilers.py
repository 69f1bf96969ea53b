"""Checks on the C++ compiler and on nvcc."""

import os
import re
from typing import List, Optional, Tuple

from ..findings import ERROR, NOTE, WARNING, Finding
from ..theanos import OLD, version_tuple
from . import libraries, processes, tables
from .config import Configuration
from .survey import Survey
from .tables import Version, dotted

_TO_NEW_BACKEND = "move to the new backend (Theano 1.0.5 and pygpu), which does not use nvcc"


def find_cxx(config: Configuration) -> Optional[str]:
    name = config.get("cxx") if "cxx" in config.settings else "g++"
    return name and (processes.which(name.strip('"')) or processes.which(name.split()[0])) or None


def check_cxx(config: Configuration) -> List[Finding]:
    if find_cxx(config) or (os.name == "nt" and "cxx" not in config.settings):
        return []
    if "cxx" in config.settings:
        return [
            Finding(
                "host-compiler",
                ERROR,
                f"`cxx={config.get('cxx')}` names no C++ compiler",
                f"it is set in {config.origin('cxx')}, and both GPU backends need one",
                "remove that setting",
            )
        ]
    return [
        Finding(
            "host-compiler",
            ERROR,
            "there is no g++ on PATH",
            "both GPU backends compile C++ as they run",
            "install it, as with `apt install g++`",
        )
    ]


def check_nvcc(survey: Survey) -> List[Finding]:
    answer, is_old = survey.nvcc_answer, survey.backend == OLD
    if survey.nvcc is None or answer is None:
        return [_no_nvcc(survey)] if is_old else []
    path, release = survey.nvcc.path, survey.pieces["nvcc"].version
    if answer.status != 0 or not release:
        outcome = processes.ending(answer) if answer.status != 0 else "named no release"
        return [
            Finding(
                "nvcc",
                ERROR if is_old else NOTE,
                f"`{path} --version` {outcome}",
                processes.last_line(answer) if is_old else "the new backend does not use nvcc",
                "repair that toolkit, or put another first on PATH" if is_old else "",
            )
        ]
    if not is_old:
        return []
    if "release" not in processes.last_line(answer):
        return [
            Finding(
                "nvcc",
                ERROR,
                f"nvcc {dotted(release)} is too new for the old backend",
                f"{path} is found, through {survey.nvcc.origin}, but Theano cannot parse its `--version`, "
                "and reports it as not found",
                _TO_NEW_BACKEND + ", or put CUDA 10.2 or older first on PATH",
            )
        ]
    return _rejected_compiler(survey, path, release) + _string_header(survey, release)


def _no_nvcc(survey: Survey) -> Finding:
    folders = [os.path.join(root.path, "bin") for root in survey.toolkits()]
    folders = [folder for folder in folders if os.path.exists(os.path.join(folder, "nvcc"))]
    sudo = '; sudo resets PATH, so use `sudo env PATH="$PATH" ...`' if "SUDO_USER" in os.environ else ""
    return Finding(
        "nvcc",
        ERROR,
        "nvcc is not on PATH, nor under `cuda.root`",
        "the old backend compiles every op with it",
        (f"add {folders[0]} to PATH" if folders else "install CUDA 10.2 or older") + sudo,
    )


def _host_compiler(config: Configuration) -> Optional[Tuple[str, Version]]:
    option = re.search(r"-ccbin[= ](\S+)", config.get("nvcc.flags"))
    named = config.get("nvcc.compiler_bindir") or (option.group(1) if option else "")
    names = [named] if named and not os.path.isdir(named) else [os.path.join(named, each) for each in ("gcc", "g++")]
    for path in filter(None, map(processes.which, names)):
        return path, version_tuple(processes.run([path, "-dumpversion"]).output.strip())
    return None


def _rejected_compiler(survey: Survey, nvcc: str, release: Version) -> List[Finding]:
    include = os.path.join(survey.nvcc_root or libraries.toolkit_root(nvcc), "include")
    text = "".join(
        libraries.header_text(os.path.join(include, name)) for name in ("crt/host_config.h", "host_config.h")
    )
    # The toolkit's own test is the truth. People comment its `#error` out, and the table then only warns.
    own = re.search(r"(?m)^\s*#\s*if\s+__GNUC__\s*>\s*(\d+).*\s+#\s*error", text)
    toolkit, compiler = tables.TOOLKITS.get(release), _host_compiler(survey.config)
    newest = int(own.group(1)) if own else toolkit.newest_gcc if toolkit else None
    if newest is None or compiler is None or compiler[1][:1] <= (newest,):
        return []
    package = "g++-4.9" if newest == 4 else f"g++-{newest}"
    if "allow-unsupported-compiler" in survey.config.get("nvcc.flags") or "clang" in os.path.realpath(compiler[0]):
        return []
    return [
        Finding(
            "host-compiler",
            ERROR if own else WARNING,
            f"nvcc {dotted(release)} accepts gcc up to {newest}, and this is gcc {dotted(compiler[1])}",
            f"{nvcc} hands host code to {compiler[0]}",
            f"install {package}, and set `nvcc.compiler_bindir=/usr/bin/{package}`",
        )
    ]


def _string_header(survey: Survey, release: Version) -> List[Finding]:
    try:
        glibc = version_tuple((os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2])
    except (AttributeError, ValueError, OSError):
        return []
    if release > (7, 5) or glibc < (2, 23) or "_FORCE_INLINES" in survey.config.get("nvcc.flags"):
        return []
    return [
        Finding(
            "host-compiler",
            WARNING,
            f"nvcc {dotted(release)} cannot compile the string.h of glibc {dotted(glibc)}",
            "it stops with `memcpy was not declared in this scope`",
            "set `nvcc.flags=-D_FORCE_INLINES`",
        )
    ]
