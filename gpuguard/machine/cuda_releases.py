"""What each CUDA release needs and offers, on Linux x86-64.

Sources: NVIDIA's release notes (drivers), cuda-pathfinder (sonames from CUDA 11), and Spack's and CuPy's rules
(compilers, architectures). A release that is not listed is unknown.
"""

from typing import Dict, FrozenSet, Iterable, List, NamedTuple, Optional, Tuple

from ..support.versions import Version


class Toolkit(NamedTuple):
    driver: Version  # the driver that it came with
    newest_gcc: int
    oldest_gpu: Version
    newest_gpu: Version


# fmt: off
TOOLKITS: Dict[Version, Toolkit] = {release: Toolkit(*row) for release, row in [
    ((7, 0), ((346, 46), 4, (2, 0), (5, 3))), ((7, 5), ((352, 31), 4, (2, 0), (5, 3))),
    ((8, 0), ((367, 48), 5, (2, 0), (6, 2))), ((9, 0), ((384, 81), 6, (3, 0), (7, 2))),
    ((9, 1), ((390, 46), 6, (3, 0), (7, 2))), ((9, 2), ((396, 26), 7, (3, 0), (7, 2))),
    ((10, 0), ((410, 48), 7, (3, 0), (7, 5))), ((10, 1), ((418, 39), 8, (3, 0), (7, 5))),
    ((10, 2), ((440, 33), 8, (3, 0), (7, 5))), ((11, 0), ((450, 36), 9, (3, 5), (8, 0))),
    ((11, 1), ((455, 23), 10, (3, 5), (8, 6))), ((11, 2), ((460, 27), 10, (3, 5), (8, 6))),
    ((11, 3), ((465, 19), 10, (3, 5), (8, 6))), ((11, 4), ((470, 42), 11, (3, 5), (8, 7))),
    ((11, 5), ((495, 29), 11, (3, 5), (8, 7))), ((11, 6), ((510, 39), 11, (3, 5), (8, 7))),
    ((11, 7), ((515, 43), 11, (3, 5), (8, 7))), ((11, 8), ((520, 61), 11, (3, 5), (9, 0))),
    ((12, 0), ((525, 60), 12, (5, 0), (9, 0))), ((12, 1), ((530, 30), 12, (5, 0), (9, 0))),
    ((12, 2), ((535, 54), 12, (5, 0), (9, 0))), ((12, 3), ((545, 23), 12, (5, 0), (9, 0))),
    ((12, 4), ((550, 54), 13, (5, 0), (9, 0))), ((12, 5), ((555, 42), 13, (5, 0), (9, 0))),
    ((12, 6), ((560, 28), 13, (5, 0), (9, 0))), ((12, 8), ((570, 26), 14, (5, 0), (12, 0))),
    ((12, 9), ((575, 51), 14, (5, 0), (12, 1))), ((13, 0), ((580, 65), 15, (7, 5), (12, 1))),
    ((13, 1), ((590, 44), 15, (7, 5), (12, 1))), ((13, 2), ((595, 45), 15, (7, 5), (12, 1))),
]}
# fmt: on

# Sonames that do not spell their toolkit's release.
_SHARED_SONAMES: Dict[Tuple[str, Version], List[Version]] = {("cublas", (10,)): [(10, 1), (10, 2)]}


def family(release: Version) -> Version:
    """From CUDA 11 on, the pieces of one major release work together."""
    return release[:1] if release[0] >= 11 else (release + (0,))[:2]


def families(library: str, soname_version: Version) -> FrozenSet[Version]:
    """The toolkits that may have shipped cudart, cuBLAS or NVRTC under this soname."""
    if not soname_version:
        return frozenset()
    return frozenset(_SHARED_SONAMES.get((library, soname_version), [family(soname_version)]))


def are_mixed(pieces: Iterable[FrozenSet[Version]]) -> bool:
    """Whether no one toolkit could have shipped them all, given the families of each."""
    known = list(pieces)
    return bool(known) and not frozenset.intersection(*known)


def driver_needed_by(nvrtc: Version) -> Version:
    """The oldest CUDA whose driver compiles this NVRTC's PTX. Both 12.5 and 12.6 emit PTX 8.5."""
    return (12, 5) if nvrtc[:2] == (12, 6) else nvrtc[:2]


def cuda_release(number: int) -> Version:
    """From `CUDA_VERSION` or `cuDriverGetVersion`."""
    return number // 1000, number % 1000 // 10


def newest_for(driver: Version) -> Optional[Version]:
    releases = [release for release, toolkit in TOOLKITS.items() if toolkit.driver[0] <= driver[0]]
    is_listed = driver[0] <= max(toolkit.driver[0] for toolkit in TOOLKITS.values())
    return max(releases) if releases and is_listed else None


def oldest_for(capability: Version) -> Optional[Version]:
    releases = [release for release, toolkit in TOOLKITS.items() if toolkit.newest_gpu >= capability]
    return min(releases) if releases else None
