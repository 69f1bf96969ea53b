"""Checks that CUDA's libraries can be opened, and fit each other, the driver and the GPU."""

import os
from collections import OrderedDict
from typing import Dict, List, Optional

from ..compat import shell_quote
from ..findings import ERROR, NOTE, WARNING, Finding
from ..theanos import OLD
from . import libraries, tables
from .driver import NO_LIBRARY, Driver, Gpu
from .libraries import Piece
from .survey import Missing, Survey
from .tables import Version, dotted


def check(survey: Survey, driver: Driver, gpu: Optional[Gpu]) -> List[Finding]:
    missing = [each for each in survey.missing if not each.name.startswith("libcuda.") or driver.problem != NO_LIBRARY]
    return (
        [finding for piece in survey.pieces.values() for finding in _damage(piece)]
        + _one_for_each_cure(missing, survey)
        + _mixed(survey)
        + _against_driver(survey, driver)
        + _against_gpu(survey, gpu)
        + _unused(survey)
    )


def describe(piece: Piece) -> str:
    return f"{piece.title} {dotted(piece.version)} is {piece.path}, from {piece.origin}"


def unreadable(survey: Survey) -> List[Finding]:
    return [
        Finding(
            "unreadable",
            WARNING,
            f"{path} cannot be read, so no library is found there",
            reason,
            "repair that link or its permissions, or take it off the path",
        )
        for path, reason in sorted(survey.loader.obstacles.items())
    ]


def _damage(piece: Piece) -> List[Finding]:
    if piece.damage:
        return [
            Finding(
                "broken-library",
                ERROR,
                f"{piece.title} cannot be loaded: {piece.damage}",
                f"{piece.path} is found first, through {piece.origin}",
                "reinstall it, or remove that file",
            )
        ]
    if "stubs" in os.path.realpath(piece.path).split(os.sep) and piece.origin == "LD_LIBRARY_PATH":
        return [
            Finding(
                "broken-library",
                ERROR,
                f"{piece.title} is a stub, meant only for linking",
                describe(piece),
                f"take {os.path.dirname(piece.path)} off LD_LIBRARY_PATH",
            )
        ]
    named, actual = libraries.name_version(piece.path), libraries.name_version(piece.soname)
    if piece.families and named and actual and named[: len(actual)] != actual[: len(named)]:
        return [
            Finding(
                "broken-library",
                WARNING,
                f"{piece.path} is really {piece.soname}",
                "one version has been linked under another's name",
                "install the version that is asked for",
            )
        ]
    return []


def _one_for_each_cure(missing: List[Missing], survey: Survey) -> List[Finding]:
    found: Dict[str, Finding] = OrderedDict()
    for each in missing:
        finding = _not_found(each, survey)
        if found.setdefault(finding.help, finding) is not finding:
            found[finding.help].message += f"; likewise {each.name}"
    return list(found.values())


def _not_found(missing: Missing, survey: Survey) -> Finding:
    name, copy = missing
    if copy is None:
        opener = "the old backend links it" if survey.backend == OLD else "the new backend opens it by that exact name"
        return Finding(
            "library-not-found",
            ERROR,
            f"{name} is not installed",
            opener,
            "install a CUDA toolkit, and put its lib64 folder on LD_LIBRARY_PATH",
        )
    if survey.backend == OLD and name.endswith(".so") and os.path.basename(copy.path) == name:
        return Finding(
            "library-not-found",
            ERROR,
            f"{name} is installed, as {copy.path}, but the linker cannot find it",
            f"it is not in nvcc's toolkit, {survey.nvcc_root}, and the linker does not search {copy.origin}",
            f"add {os.path.dirname(copy.path)} to LIBRARY_PATH",
        )
    if os.path.basename(copy.path) != name:
        return Finding(
            "library-not-found",
            ERROR,
            f"{name} is installed only as {os.path.basename(copy.path)}",
            f"it is opened by its unversioned name, and {copy.path} ({copy.origin}) has no such link",
            f"mkdir -p ~/cuda-links && ln -s {shell_quote(copy.path)} ~/cuda-links/{name} && "
            + _prepend("~/cuda-links:" + shell_quote(os.path.dirname(copy.path))),
        )
    why = {
        "LD_PATH": "its folder is in LD_PATH, which nothing reads",
        "LD_LIBRARY_PATH": "LD_LIBRARY_PATH was changed after Python started, which is too late for the loader",
    }.get(copy.origin, f"its folder is known through {copy.origin}, which the dynamic loader does not search")
    return Finding(
        "library-not-found",
        ERROR,
        f"{name} is installed, as {copy.path}, but cannot be found",
        why,
        "before starting Python: " + _prepend(shell_quote(os.path.dirname(copy.path))),
    )


def _prepend(folders: str) -> str:
    return "export LD_LIBRARY_PATH=" + folders + "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"


def in_use(survey: Survey) -> List[Piece]:
    """The toolkit's pieces. To the new backend nvcc matters only as the sign of which toolkit was meant."""
    uses_nvcc = survey.backend == OLD or ("NVRTC" not in survey.pieces and "headers" in survey.pieces)
    return [
        piece for _, piece in sorted(survey.pieces.items()) if piece.families and (uses_nvcc or piece.title != "nvcc")
    ]


def _mixed(survey: Survey) -> List[Finding]:
    pieces, severity = in_use(survey), ERROR if survey.backend == OLD else WARNING
    root = libraries.named_root(survey.config)
    release = root and libraries.header_release(root.path)
    if survey.backend == OLD and root and release and _agree(pieces):
        # The old backend takes only cuDNN's place and an rpath from the root, and can survive a wrong one.
        pieces.append(
            Piece("the CUDA root", root.path, root.origin, release, frozenset([tables.family(release)]), "", "")
        )
        severity = WARNING
    if _agree(pieces):
        return []
    releases = sorted({min(piece.families) for piece in pieces})
    settings = sorted({piece.origin.replace("nvcc on ", "") for piece in pieces if piece.origin != "nvcc's own"})
    return [
        Finding(
            "mixed-toolkits",
            severity,
            "pieces of CUDA " + " and ".join(dotted(each) for each in releases) + " are mixed",
            "\n".join(describe(piece) for piece in pieces),
            "keep one toolkit, and make all of these lead to it: " + ", ".join(settings),
        )
    ]


def _agree(pieces: List[Piece]) -> bool:
    return not pieces or bool(frozenset.intersection(*[piece.families for piece in pieces]))


def _compiler(survey: Survey) -> Optional[Piece]:
    piece = survey.pieces.get("nvcc" if survey.backend == OLD else "NVRTC")
    return piece if piece and piece.version else None


def _against_driver(survey: Survey, driver: Driver) -> List[Finding]:
    library = survey.pieces.get("driver")
    limit = driver.release or (
        tables.newest_release_for(library.version) if library and library.version > (100,) else None
    )
    for piece in in_use(survey) if limit else []:
        assert limit is not None
        # A driver runs any library of its own major release, but compiles no PTX newer than itself.
        needs: Version = piece.version[:2] if piece.title == "NVRTC" else min(piece.families)
        oldest = tables.driver_needed_by(needs) if piece.title == "NVRTC" else needs
        if oldest > limit and (survey.backend == OLD or piece.title in ("NVRTC", "cuBLAS")):
            paired = tables.TOOLKITS.get((needs + (0,))[:2])
            return [
                Finding(
                    "toolkit-newer-than-driver",
                    ERROR,
                    f"{piece.title} {dotted(needs)} is newer than the driver, which runs CUDA {dotted(limit)}",
                    describe(piece),
                    f"put CUDA {dotted(limit)} or older first ({piece.origin} chose this one)"
                    + (f", or update the driver to {dotted(paired.driver)} or newer" if paired else ""),
                )
            ]
    return []


def _against_gpu(survey: Survey, gpu: Optional[Gpu]) -> List[Finding]:
    compiler = _compiler(survey)
    if compiler is None or gpu is None:
        return []
    release = compiler.version[:2]
    candidates = [toolkit for known, toolkit in tables.TOOLKITS.items() if known[: len(release)] == release]
    name = f"{compiler.title} {dotted(release)}"
    card = f"{gpu.name} (compute capability {dotted(gpu.capability)})"
    needed = tables.oldest_release_for(gpu.capability)
    if candidates and needed and all(toolkit.newest_gpu < gpu.capability for toolkit in candidates):
        return [
            Finding(
                "toolkit-older-than-gpu",
                ERROR,
                f"{name} is older than the {card}",
                describe(compiler),
                f"put CUDA {dotted(needed)} or newer first ({compiler.origin} chose this one)",
            )
        ]
    if candidates and all(toolkit.oldest_gpu > gpu.capability for toolkit in candidates):
        last = max([known for known, toolkit in tables.TOOLKITS.items() if toolkit.oldest_gpu <= gpu.capability] + [()])
        return [
            Finding(
                "toolkit-newer-than-gpu",
                ERROR,
                f"{name} no longer supports the {card}",
                describe(compiler),
                f"put CUDA {dotted(last or (6, 5))} or older first ({compiler.origin} chose this one)",
            )
        ]
    return []


def _unused(survey: Survey) -> List[Finding]:
    used = {family for piece in in_use(survey) for family in piece.families}
    roots = {os.path.realpath(root.path): libraries.header_release(root.path) for root in survey.toolkits()}
    named = libraries.named_root(survey.config)
    roots.pop(os.path.realpath(named.path) if named else "", None)  # if it is at odds, it is reported as a mix
    return [
        Finding("unused-toolkit", NOTE, f"CUDA {dotted(release)} is installed in {path}, and is not used")
        for path, release in sorted(roots.items())
        if used and release and tables.family(release) not in used
    ]
