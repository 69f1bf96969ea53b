"""Checks that cuDNN's header, its library, the toolkit and Theano agree."""

import os
from typing import List, Optional

from ..findings import ERROR, NOTE, WARNING, Finding
from ..theanos import OLD, Install
from . import libraries, tables
from .config import Configuration
from .libraries import Piece
from .mismatches import describe, in_use
from .survey import Survey
from .tables import dotted

_WITHOUT = "without it, `argmax` and the gradient of a softmax run on the CPU"


def check(survey: Survey, install: Optional[Install], repairs: bool) -> List[Finding]:
    if survey.config.get("dnn.enabled") == "False":
        return []
    header, library = survey.pieces.get("cuDNN header"), survey.pieces.get("cuDNN")
    if survey.backend == OLD and repairs and stops_old_backend(survey.config):
        return []  # start-up turns it off
    if header is None or library is None:
        return [_missing(survey, header, library)]
    shared = min(len(header.version), len(library.version))
    if header.version[:shared] != library.version[:shared]:
        return [_header_differs(header, library)]
    cudnn = header if header.version else library
    if not cudnn.version:
        return []
    return _against_toolkit(survey, cudnn) + _against_theano(survey, cudnn, install, repairs)


def stops_old_backend(config: Configuration) -> bool:
    """cuDNN 8 and newer pass the old backend's probe, and then none of its cuDNN ops compiles."""
    header = libraries.cudnn_header(config)
    return header is not None and header.version >= (8,) and config.get("dnn.enabled") in ("", "auto")


def _home(path: str) -> str:
    return os.path.dirname(os.path.dirname(path))


def _missing(survey: Survey, header: Optional[Piece], library: Optional[Piece]) -> Finding:
    severity = ERROR if survey.config.get("dnn.enabled") == "True" else WARNING
    copy = survey.cudnn_link or survey.installed("libcudnn.so")
    folders = [os.path.dirname(header.path)] if header else []
    folders += [os.path.join(_home(copy.path), "include")] if copy else []
    folders += [os.path.join(root.path, "include") for root in survey.toolkits()]
    includes = [folder for folder in folders if os.path.isfile(os.path.join(folder, "cudnn.h"))]
    if copy and includes and os.path.basename(copy.path) == "libcudnn.so":
        lost = (
            "its header is not on the compiler's include path"
            if library
            else (f"{copy.path} is known through {copy.origin}, which the linker does not search")
        )
        return Finding(
            "cudnn-missing",
            severity,
            "cuDNN is installed, but Theano cannot find it",
            lost,
            f"set `dnn.include_path={includes[0]}` and `dnn.library_path={os.path.dirname(copy.path)}`, "
            "and add the latter to LIBRARY_PATH",
        )
    named = [name for name in ("dnn.base_path", "dnn.include_path", "dnn.library_path") if survey.config.get(name)]
    absent = " and ".join(name for name, piece in (("cudnn.h", header), ("libcudnn.so", library)) if not piece)
    where = "".join(f"; {name} is {survey.config.get(name)}, in {survey.config.origin(name)}" for name in named)
    where += f"; there is {copy.path}" if copy else ""
    return Finding(
        "cudnn-missing",
        severity if named or severity == ERROR else NOTE,
        "cuDNN is not installed where Theano looks",
        f"{absent} not found{where}; {_WITHOUT}",
        "install cuDNN with its header, and name its folder in `dnn.base_path`",
    )


def _header_differs(header: Piece, library: Piece) -> Finding:
    beside = os.path.join(_home(library.path), "include")
    matches = libraries.cudnn_header_version(beside)[: len(library.version)] == library.version
    cure = f"put the header's own library first ({library.origin} chose this one)"
    if matches:
        cure = f"set `dnn.include_path={beside}`, the library's own header, or {cure}"
    elif _home(header.path) == _home(library.path):
        cure = f"install one whole cuDNN, header and library, into {_home(header.path)}"
    message = f"cuDNN's header is {dotted(header.version)}, but its library is {dotted(library.version)}"
    return Finding("cudnn-mismatch", ERROR, message, describe(header) + "\n" + describe(library), cure)


def _against_toolkit(survey: Survey, cudnn: Piece) -> List[Finding]:
    builds = tables.cudnn_builds(cudnn.version[:2])
    pieces = [piece for piece in in_use(survey) if piece.title != "headers"]
    # From CUDA 11 on a family has no minor release, and any of them will do.
    releases = [(family + (50,))[:2] for piece in pieces for family in piece.families]
    if not builds or not releases or any(builds[0] <= release <= builds[1] for release in releases):
        return []
    release = dotted(min(pieces[0].families))
    return [
        Finding(
            "cudnn-mismatch",
            WARNING,
            f"cuDNN {dotted(cudnn.version)} has no build for CUDA {release}",
            describe(cudnn) + "\n" + describe(pieces[0]),
            f"install a cuDNN that was built for CUDA {release}",
        )
    ]


def _against_theano(survey: Survey, cudnn: Piece, install: Optional[Install], repairs: bool) -> List[Finding]:
    name, major = f"cuDNN {dotted(cudnn.version)}", cudnn.version[0]
    oldest = 4 if survey.backend == OLD else 5
    if major < oldest:
        stops_backend = survey.backend != OLD and install is not None and install.series == (0, 9)
        return [
            Finding(
                "cudnn-mismatch",
                ERROR if stops_backend else WARNING,
                f"{name} is too old for this Theano",
                describe(cudnn),
                f"install cuDNN {oldest} or newer, or set `dnn.enabled=False`",
            )
        ]
    if survey.backend == OLD and major >= 6:
        return [
            Finding(
                "cudnn-mismatch",
                WARNING,
                f"{name} is too new for the old backend",
                describe(cudnn) + "; cuDNN 6 and 8 removed functions that it calls",
                "install cuDNN 5.1, set `dnn.enabled=False`, or move to Theano 1.0",
            )
        ]
    if major >= 8:
        return [
            Finding(
                "cudnn-convolution",
                NOTE if repairs else WARNING,
                f"Theano's cuDNN convolutions do not compile against {name}",
                "gpuguard runs them through cuBLAS instead" if repairs else "and repairs are off",
                "" if repairs else "leave repairs on, or set `optimizer_excluding=conv_dnn`",
            )
        ]
    return []
