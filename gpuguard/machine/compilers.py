"""Checks on the C++ compiler and on nvcc."""

import os
import re
from typing import Iterator, List, Optional, Tuple

from ..devices import OLD
from ..findings import ERROR, NOTE, WARNING, Finding
from ..support import Version, dotted, processes, version_tuple
from ..support.portable import read_text, which
from . import cuda
from .configuration import Configuration
from .inventory import Inventory


def check_cxx(config: Configuration) -> Iterator[Finding]:
    if find_cxx(config):
        return
    if "cxx" in config.settings:
        message = f"`cxx={config.get('cxx')}` names no C++ compiler"
        why = f"it is set in {config.origin('cxx')}, and both GPU backends need one"
        yield Finding("host-compiler", ERROR, message, why, "remove that setting")
    elif os.name != "nt":
        why, cure = "both GPU backends compile C++ as they run", "install it, as with `apt install g++`"
        yield Finding("host-compiler", ERROR, "there is no g++ on PATH", why, cure)


def check_nvcc(inventory: Inventory) -> List[Finding]:
    nvcc, answer, is_old = inventory.pieces.get("nvcc"), inventory.nvcc_answer, inventory.backend == OLD
    if nvcc is None or answer is None:
        return [_no_nvcc(inventory)] if is_old else []
    if answer.status != 0 or not nvcc.version:
        outcome = "named no release" if answer.status == 0 else processes.describe_exit(answer)
        message = f"`{nvcc.path} --version` {outcome}"
        if not is_old:
            return [Finding("nvcc", NOTE, message, "the new backend does not use nvcc")]
        cure = "repair that toolkit, or put another first on PATH"
        return [Finding("nvcc", ERROR, message, processes.last_line(answer), cure)]
    if is_old and "release" not in processes.last_line(answer):
        why = f"{nvcc.path} is found, through {nvcc.origin}, but Theano cannot parse its `--version`, "
        why += "and reports it as not found"
        cure = "move to the new backend (Theano 1.0.5 and pygpu), which does not use nvcc, "
        cure += "or put CUDA 10.2 or older first on PATH"
        return [Finding("nvcc", ERROR, f"nvcc {dotted(nvcc.version)} is too new for the old backend", why, cure)]
    return _rejected_compiler(inventory, nvcc) + _string_header(inventory.config, nvcc.version) if is_old else []


def find_cxx(config: Configuration) -> Optional[str]:
    name = config.get("cxx") if "cxx" in config.settings else "g++"
    return name and (which(name.strip('"')) or which(name.split()[0])) or None


def _no_nvcc(inventory: Inventory) -> Finding:
    folders = [os.path.join(root.path, "bin") for root in inventory.toolkits()]
    folders = [folder for folder in folders if os.path.exists(os.path.join(folder, "nvcc"))]
    cure = f"add {folders[0]} to PATH" if folders else "install CUDA 10.2 or older"
    cure += '; sudo resets PATH, so use `sudo env PATH="$PATH" ...`' if "SUDO_USER" in os.environ else ""
    why = "the old backend compiles every op with it"
    return Finding("nvcc", ERROR, "nvcc is not on PATH, nor under `cuda.root`", why, cure)


def _rejected_compiler(inventory: Inventory, nvcc: cuda.Piece) -> List[Finding]:
    include = os.path.join(inventory.nvcc_root or cuda.toolkit_root(nvcc.path), "include")
    text = "".join(read_text(os.path.join(include, name)) for name in ("crt/host_config.h", "host_config.h"))
    # The toolkit's own `#error` decides. If someone has commented it out, the table gives only a warning.
    own = re.search(r"(?m)^\s*#\s*if\s+__GNUC__\s*>\s*(\d+).*\s+#\s*error", text)
    toolkit, compiler = cuda.TOOLKITS.get(nvcc.version), _host_compiler(inventory.config)
    newest = int(own.group(1)) if own else toolkit.newest_gcc if toolkit else None
    if newest is None or compiler is None or compiler[1][:1] <= (newest,):
        return []
    if "allow-unsupported-compiler" in inventory.config.get("nvcc.flags") or "clang" in os.path.realpath(compiler[0]):
        return []
    package = "g++-4.9" if newest == 4 else f"g++-{newest}"
    message = f"nvcc {dotted(nvcc.version)} accepts gcc up to {newest}, and this is gcc {dotted(compiler[1])}"
    why = f"{nvcc.path} hands host code to {compiler[0]}"
    cure = f"install {package}, and set `nvcc.compiler_bindir=/usr/bin/{package}`"
    return [Finding("host-compiler", ERROR if own else WARNING, message, why, cure)]


def _string_header(config: Configuration, release: Version) -> List[Finding]:
    try:
        glibc = version_tuple((os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2])
    except (AttributeError, ValueError, OSError):
        return []
    if release > (7, 5) or glibc < (2, 23) or "_FORCE_INLINES" in config.get("nvcc.flags"):
        return []
    message = f"nvcc {dotted(release)} cannot compile the string.h of glibc {dotted(glibc)}"
    why = "it stops with `memcpy was not declared in this scope`"
    return [Finding("host-compiler", WARNING, message, why, "set `nvcc.flags=-D_FORCE_INLINES`")]


def _host_compiler(config: Configuration) -> Optional[Tuple[str, Version]]:
    option = re.search(r"-ccbin[= ](\S+)", config.get("nvcc.flags"))
    named = config.get("nvcc.compiler_bindir") or (option.group(1) if option else "")
    names = [named] if named and not os.path.isdir(named) else [os.path.join(named, each) for each in ("gcc", "g++")]
    for path in filter(None, map(which, names)):
        return path, version_tuple(processes.run([path, "-dumpversion"]).output.strip())
    return None
