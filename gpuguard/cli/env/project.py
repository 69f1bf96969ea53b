"""Read a project's folder: its sources, its declarations, and what its README and job scripts ask for."""

import json
import multiprocessing
import os
import re
import signal
from pathlib import Path, PurePath
from typing import Dict, Iterator, List, Optional, Set, Tuple

from ...machine import catalogue
from . import requirements, sources, store

MOST_FILES, MOST_MEGABYTES = 20000, 64
_README = r"(?i)(readme|install)(\.(md|markdown|rst|txt|org))?"
_README_OR_JOB_SCRIPT = _README + r"|.*\.(sh|bash|pbs|slurm|sbatch|qsub|sge|job|bat)|makefile|\.?theanorc.*"
_MARKS_OF_AN_INSTALLATION = {"pyvenv.cfg", "conda-meta", store.MARK}
_OWN_THEANO = "it is a copy of Theano; if that is 1.0, and the project needs it, name its folder in `--with`"
_FILES_FOR_A_CORE = 100
_SKIPPED_FOLDERS = {"site-packages", "dist-packages", "node_modules", "__pycache__"}


class Project:
    def __init__(self, root: Path, script: Optional[Path] = None) -> None:
        self.root = root
        self.faults: List[str] = []  # each names a file that could not be read, and the line
        self.stamps: Dict[str, Optional[List[int]]] = {}  # of each file that was read
        self.sources: Dict[PurePath, sources.Source] = {}
        self.declared = requirements.Declarations(root, self._text_of, self.faults)
        self._linked: Set[str] = set()  # links to folders, which are not followed
        self._floats: Dict[str, str] = {}  # where it first asks for each `floatX`
        self.pythons_in_readme: Dict[int, str] = {}

        # A nearer file's word counts for more, and a README's for least.
        files = sorted(set(self._files()).union([script] if script else []), key=lambda file: (len(file.parts), file))
        programs = [each for each in files if each == script or each.suffix in (".py", ".ipynb")]
        self.stamps.update({os.path.relpath(file, root): store.stamp(file) for file in programs})
        read = dict(zip(programs, _read_sources(programs)))
        for file in files:
            self._add(file, read.get(file))
        for file in [each for each in files if re.fullmatch(_README, each.name)]:
            self._read_readme(file)
        self.names: Dict[str, str] = {}  # each that it takes from a watched package, with the first place
        for path, source in self.sources.items():
            for name, line in source.names.items():
                self.names.setdefault(name, f"{path}:{line}")

    @property
    def float32(self) -> str:
        """Return the reason to take `floatX` for float32, or ""."""
        if "float32" in self._floats:
            return f"{self._floats['float32']} asks"
        if "float64" in self._floats:
            return ""
        # These make their weights in `floatX`. Beside the program's own float32, float64 fails or leaves the GPU.
        frameworks = [each for each in ("Lasagne", "Blocks") if any(it.startswith(each.lower()) for it in self.names)]
        for name, source in self.sources.items():
            if source.float32 and (frameworks or source.floatx):
                return f"{name}:{source.float32} uses it with {frameworks[0] if frameworks else 'values in floatX'}"
        return ""

    def imports(self) -> Dict[str, str]:
        """Map each top-level name that the project imports, and does not hold, to the first place that does so."""
        own = {part for file in self.sources for part in file.with_suffix("").parts} | self._linked
        found: Dict[str, str] = {}
        for file, source in self.sources.items():
            for dotted, line in source.imports.items():
                name = dotted.partition(".")[0]
                # A program may put any of its folders on the path, but seldom one that hides a well-known package.
                is_own = name in own and (name not in catalogue.BY_IMPORT or self._hides(name, file))
                if name and not is_own:
                    found.setdefault(name, f"{file}:{line}")
        return found

    def holds(self, package: str) -> bool:
        return any(self._modules(package, [PurePath()]))

    def signs(self, script: Optional[Path] = None) -> List[Tuple[sources.Sign, str]]:
        """List the signs of a Python, with their files: in the whole project, or in a script and what it imports."""
        files = [PurePath(os.path.relpath(script, self.root))] if script else list(self.sources)
        seen: Set[PurePath] = set(files)
        for file in files if script else []:
            for dotted in self.sources[file].imports if file in self.sources else []:
                new = set(self._modules(dotted, [file.parent, files[0].parent, PurePath()])) - seen
                seen |= new
                files += sorted(new)
        pairs = [(self.sources[file].sign, str(file)) for file in files if file in self.sources]
        return [(sign, file) for sign, file in pairs if sign]

    def _modules(self, dotted: str, folders: List[PurePath]) -> Iterator[PurePath]:
        parts = dotted.lstrip(".").split(".")
        for folder in folders:
            for stem in (folder.joinpath(*parts[:end]) for end in range(1, len(parts) + 1)):
                yield from (each for each in (PurePath(f"{stem}.py"), stem / "__init__.py") if each in self.sources)

    def _hides(self, name: str, importer: PurePath) -> bool:
        folders = [each for each in importer.parents if not each.parts or each / "__init__.py" not in self.sources]
        return any(each != importer for each in self._modules(name, folders))

    def _files(self) -> Iterator[Path]:
        count = 0
        for folder, folders, names in os.walk(self.root):
            if folder != str(self.root) and _MARKS_OF_AN_INSTALLATION & set(folders + names):
                folders[:] = names[:] = []
            if "configdefaults.py" in names or (folder != str(self.root) and os.path.exists(f"{folder}/theano/gof")):
                self.faults.append(f"{os.path.relpath(folder, self.root)}: {_OWN_THEANO}")
                folders[:] = names[:] = []
            links = [each for each in folders if os.path.islink(os.path.join(folder, each))]
            self._linked.update(links)
            folders[:] = [each for each in folders if each[0] != "." and each not in _SKIPPED_FOLDERS]
            folders[:] = [each for each in folders if os.path.join(folder, each) != str(store.cache())]
            parent = os.path.basename(folder)
            for name in filter(lambda name: _is_wanted(parent, name), names):
                count += 1
                if count > MOST_FILES:
                    raise ValueError(f"{self.root} has over {MOST_FILES:,} sources; name the project's own folder")
                yield Path(folder, name)

    def _add(self, file: Path, source: Optional[sources.Source]) -> None:
        name = PurePath(os.path.relpath(file, self.root))
        method = requirements.reader_for(str(PurePath(*name.parts[-2:])))
        if method:
            getattr(self.declared, method)(file)
        if source:
            self.sources[name] = source
            if source.fault:
                line, why = source.fault
                self.faults.append(f"{name}:{line}: {why}" if line else f"{name}: {why}")
        elif method == "dockerfile" or re.fullmatch(_README_OR_JOB_SCRIPT, file.name):
            text = self._text_of(file)
            for found in re.finditer(r"""floatX\s*[=:]\s*["']?(float32|float64)""", text):
                if found[1] not in self._floats:
                    self._floats[found[1]] = f"{name}:{_line(text, found)}"

    def _read_readme(self, file: Path) -> None:
        text = self._text_of(file)
        self.declared.readme(file, text)
        text = re.sub(r"(?im)^.*(\bnot\b|n't|\bno longer\b).*$", "", text)
        for major in (2, 3):
            found = re.search(r"(?i)\bpython[ (>=:v*`]{0,5}([23][.\dx]* ?(/|or|and) ?)?%d(?!\d)" % major, text)
            if found:
                self.pythons_in_readme.setdefault(major, f"{file.relative_to(self.root)}:{_line(text, found)}")

    def _text_of(self, file: Path) -> str:
        name = os.path.relpath(file, self.root)
        self.stamps[name] = store.stamp(file)
        try:
            return _text(file)
        except OSError as error:
            self.faults.append(f"{name}: {error.strerror or error}")
            return ""


def _text(file: Path) -> str:
    if not file.is_file():
        raise OSError("it is not a regular file")
    if file.stat().st_size > MOST_MEGABYTES << 20:
        raise OSError(f"it is over {MOST_MEGABYTES} MB")
    data = file.read_bytes()
    return re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data), "replace"))  # PowerShell writes UTF-16


def _read_source(file: Path) -> sources.Source:
    read = sources.read_notebook if file.suffix == ".ipynb" else sources.read
    try:
        return read(_text(file), catalogue.WATCHED)
    except OSError as error:
        return sources.Source({}, {}, None, (0, error.strerror or str(error)))


def _read_sources(files: List[Path]) -> List[sources.Source]:
    """Share a large project among a few cores, since parsing is most of the time that it takes."""
    cores = min(len(os.sched_getaffinity(0)), len(files) // _FILES_FOR_A_CORE, 8)
    if cores < 2:
        return list(map(_read_source, files))
    with multiprocessing.get_context("fork").Pool(cores, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        return pool.map(_read_source, files, chunksize=16)


def _is_wanted(folder: str, name: str) -> bool:
    if name.startswith("._"):  # macOS leaves these beside the files of an archive
        return False
    is_listed = name.endswith((".py", ".ipynb")) or re.fullmatch(_README_OR_JOB_SCRIPT, name)
    return bool(is_listed or requirements.reader_for(f"{folder}/{name}" if folder == "requirements" else name))


def _line(text: str, found: "re.Match[str]") -> int:
    return text.count("\n", 0, found.start()) + 1
