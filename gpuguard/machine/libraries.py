"""Checks that CUDA's libraries can be found and opened."""

import os
from collections import OrderedDict
from typing import Dict, Iterator, List, Tuple

from ..devices import OLD
from ..findings import Finding
from ..rules import ERROR, WARNING
from ..support import dotted
from ..support.python2 import shell_quote
from .cuda import Piece, name_version
from .driver import NO_LIBRARY, Driver
from .inventory import Inventory, Missing, is_stub
from .packages import MAKE_GPU

_WHY_NOT_SEARCHED = {
    "LD_PATH": "its folder is in LD_PATH, which nothing reads",
    "LD_LIBRARY_PATH": "LD_LIBRARY_PATH was changed after Python started, which is too late for the loader",
}


def check(inventory: Inventory, driver: Driver) -> List[Finding]:
    missing = inventory.missing
    if driver.problem == NO_LIBRARY:  # with no GPU, a toolkit that is simply absent is not news
        missing = [each for each in missing if each.installed and not each.name.startswith("libcuda.")]
    by_cure: Dict[str, Finding] = OrderedDict()
    for each in missing:
        message, why, cure = _not_found(each, inventory)
        if cure in by_cure:
            by_cure[cure].message += f"; likewise {each.name}"
        else:
            by_cure[cure] = Finding("library-not-found", ERROR, message, why, cure)
    damage = [finding for piece in inventory.pieces.values() for finding in _damage(piece)]
    return damage + list(by_cure.values()) + list(_stale_libcuda(inventory))


def unreadable(inventory: Inventory) -> Iterator[Finding]:
    for path, reason in sorted(inventory.loader.obstacles.items()):
        cure = "repair that link or its permissions, or take it off the path"
        yield Finding("unreadable", WARNING, f"{path} cannot be read, so no library is found there", reason, cure)


def _stale_libcuda(inventory: Inventory) -> Iterator[Finding]:
    """pygpu opens libcuda.so, and nearly everything else libcuda.so.1."""
    opened, usual = inventory.pieces.get("driver"), inventory.loader.resolve("libcuda.so.1")
    version = name_version(os.path.realpath(usual.path)) if usual else ()
    if opened and usual and (100,) < opened.version < version:
        message = f"libcuda.so is {dotted(opened.version)}, but the driver is {dotted(version)}"
        cure = f"make it a link to the driver's own: ln -sf {shell_quote(usual.path)} {shell_quote(opened.path)}"
        yield Finding("driver", ERROR, message, f"{opened}, and pygpu opens that name", cure)


def _damage(piece: Piece) -> Iterator[Finding]:
    named, actual = name_version(piece.path), name_version(piece.soname)
    if piece.damage:
        why, cure = f"{piece.path} is found first, through {piece.origin}", "reinstall it, or remove that file"
        yield Finding("broken-library", ERROR, f"{piece.title} cannot be loaded: {piece.damage}", why, cure)
    elif piece.setting == "LD_LIBRARY_PATH" and is_stub(piece.path):
        cure = f"take {os.path.dirname(piece.path)} off LD_LIBRARY_PATH"
        yield Finding("broken-library", ERROR, f"{piece.title} is a stub, meant only for linking", str(piece), cure)
    elif piece.families and named and actual and named[: len(actual)] != actual[: len(named)]:
        why, cure = "one version has been linked under another's name", "install the version that is asked for"
        yield Finding("broken-library", WARNING, f"{piece.path} is really {piece.soname}", why, cure)


def _not_found(missing: Missing, inventory: Inventory) -> Tuple[str, str, str]:
    (name, copy), is_old = missing, inventory.backend == OLD
    if copy is None:
        why = "the old backend links it" if is_old else "the new backend opens it by that exact name"
        why += inventory.other_release(name)
        cure = "install a CUDA toolkit, and put its lib64 folder on LD_LIBRARY_PATH"
        return f"{name} is not installed", why, cure if is_old else f"{MAKE_GPU}; or {cure}"
    folder, file = os.path.split(copy.path)
    if file != name:
        why = f"it is opened by its unversioned name, and {copy.path} ({copy.origin}) has no such link"
        link = f"mkdir -p ~/cuda-links && ln -s {shell_quote(copy.path)} ~/cuda-links/{name} && "
        return f"{name} is installed only as {file}", why, link + _prepend("~/cuda-links:" + shell_quote(folder))
    there = f"{name} is installed, as {copy.path}, but"
    if is_old and name.endswith(".so"):
        why = f"it is not in nvcc's toolkit, {inventory.nvcc_root}, and the linker does not search {copy.origin}"
        return f"{there} the linker cannot find it", why, f"add {folder} to LIBRARY_PATH"
    why = f"its folder is known through {copy.origin}, which the dynamic loader does not search"
    cure = "before starting Python: " + _prepend(shell_quote(folder))
    return f"{there} cannot be found", _WHY_NOT_SEARCHED.get(copy.setting, why), cure


def _prepend(folders: str) -> str:
    return "export LD_LIBRARY_PATH=" + folders + "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
