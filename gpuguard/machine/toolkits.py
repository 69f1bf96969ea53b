"""Checks that CUDA's pieces fit each other, the driver and the GPU."""

import os
from typing import Iterator, List, Optional, Tuple

from ..devices import OLD
from ..findings import Finding
from ..rules import ERROR, NOTE, WARNING
from ..support import dotted
from . import cuda
from .cuda import TOOLKITS
from .driver import Driver, Gpu
from .inventory import Inventory


def check(inventory: Inventory, driver: Driver, gpu: Optional[Gpu]) -> List[Finding]:
    found = list(_mixed(inventory)) + list(_against_driver(inventory, driver))[:1]
    return found + list(_against_gpu(inventory, gpu)) + list(_unused(inventory))


def _mixed(inventory: Inventory) -> Iterator[Finding]:
    pieces, severity = inventory.toolkit_pieces(), ERROR if inventory.backend == OLD else WARNING
    root = cuda.named_root(inventory.config)
    release = root and cuda.header_release(root.path)
    if inventory.backend == OLD and root and release and not cuda.are_mixed(it.families for it in pieces):
        # The old backend takes only cuDNN's place and an rpath from the root, and can survive a wrong one.
        pieces, severity = pieces + [cuda.of_release("the CUDA root", root, release)], WARNING
    if cuda.are_mixed(piece.families for piece in pieces):
        releases = " and ".join(map(dotted, sorted({min(piece.families) for piece in pieces})))
        settings = ", ".join(sorted({piece.setting for piece in pieces if piece.setting}))
        why, cure = "\n".join(map(str, pieces)), f"keep one toolkit, and make all of these lead to it: {settings}"
        for folder, name, piece in list(_stand_ins(inventory))[:1]:
            why += f"\n{folder} has no {name}, so {piece.path} stands in its place"
            cure = f"install that toolkit's own {name}, or link it into {folder}; or {cure}"
        yield Finding("mixed-toolkits", severity, f"pieces of CUDA {releases} are mixed", why, cure)


def _stand_ins(inventory: Inventory) -> Iterator[Tuple[str, str, cuda.Piece]]:
    """The folder that is searched first, a library that it lacks, and the other toolkit's that is found instead."""
    used = [piece for piece in inventory.toolkit_pieces() if piece.soname]
    folders = [os.path.dirname(piece.path) for piece in used]
    meant = [each.path for each in cuda.library_folders(inventory.root)] if inventory.root else []
    for folder in [each for each in meant + inventory.loader.library_path if each in folders][:1]:
        own = used[folders.index(folder)]
        for piece in used:
            name = os.path.basename(piece.path)
            if not own.families & piece.families and not os.path.exists(os.path.join(folder, name)):
                yield folder, name, piece


def _against_driver(inventory: Inventory, driver: Driver) -> Iterator[Finding]:
    library = inventory.pieces.get("driver")
    limit = driver.release or (library and library.version > (100,) and cuda.newest_for(library.version))
    for piece in inventory.toolkit_pieces():
        # A driver runs any library of its own major release, but compiles no PTX newer than itself.
        needs = piece.version[:2] if piece.title == "NVRTC" else min(piece.families)
        oldest = cuda.driver_needed_by(needs) if piece.title == "NVRTC" else needs
        if limit and oldest > limit and (inventory.backend == OLD or piece.title in ("NVRTC", "cuBLAS")):
            paired = TOOLKITS.get((needs + (0,))[:2])
            message = f"{piece.title} {dotted(needs)} is newer than the driver, which runs CUDA {dotted(limit)}"
            cure = f"put CUDA {dotted(limit)} or older first ({piece.origin} chose this one)"
            cure += f", or update the driver to {dotted(paired.driver)} or newer" if paired else ""
            yield Finding("toolkit-newer-than-driver", ERROR, message, str(piece), cure)


def _against_gpu(inventory: Inventory, gpu: Optional[Gpu]) -> Iterator[Finding]:
    compiler = inventory.pieces.get("nvcc" if inventory.backend == OLD else "NVRTC")
    if compiler is None or not compiler.version or gpu is None:
        return
    release, chosen = compiler.version[:2], f"({compiler.origin} chose this one)"
    candidates = [toolkit for known, toolkit in TOOLKITS.items() if known[: len(release)] == release]
    name, card = f"{compiler.title} {dotted(release)}", f"{gpu.name} (compute capability {dotted(gpu.capability)})"
    needed = cuda.oldest_for(gpu.capability)
    if candidates and needed and all(toolkit.newest_gpu < gpu.capability for toolkit in candidates):
        cure = f"put CUDA {dotted(needed)} or newer first {chosen}"
        yield Finding("toolkit-older-than-gpu", ERROR, f"{name} is older than the {card}", str(compiler), cure)
    elif candidates and all(toolkit.oldest_gpu > gpu.capability for toolkit in candidates):
        last = max([known for known, toolkit in TOOLKITS.items() if toolkit.oldest_gpu <= gpu.capability] + [(6, 5)])
        cure = f"put CUDA {dotted(last)} or older first {chosen}"
        yield Finding("toolkit-newer-than-gpu", ERROR, f"{name} no longer supports the {card}", str(compiler), cure)


def _unused(inventory: Inventory) -> Iterator[Finding]:
    used = {family for piece in inventory.toolkit_pieces() for family in piece.families}
    roots = {os.path.realpath(root.path): cuda.header_release(root.path) for root in inventory.toolkits()}
    named = cuda.named_root(inventory.config)
    roots.pop(os.path.realpath(named.path) if named else "", None)  # if it is at odds, it is reported as a mix
    for path, release in sorted(roots.items()):
        if used and release and cuda.family(release) not in used:
            yield Finding("unused-toolkit", NOTE, f"CUDA {dotted(release)} is installed in {path}, and is not used")
