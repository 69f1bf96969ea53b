"""Theano's settings as they were meant, where each came from, and what Theano would make of them."""

import os
import re
import shlex
import sys
from collections import OrderedDict
from typing import Dict, List, NamedTuple, Optional, Tuple

from .. import theanos
from ..findings import ERROR, WARNING, Finding
from ..theanos import NEW, OLD, Install
from . import spelling
from .rcfile import Entry, RcFiles

FLAGS = "THEANO_FLAGS"

# The options that only one backend reads.
_READ_BY = {
    OLD: (
        "nvcc.flags",
        "nvcc.fastmath",
        "nvcc.compiler_bindir",
        "nvcc.cudafe",
        "lib.cnmem",
        "cublas.lib",
        "pycuda.init",
        "cuda.enabled",
    ),
    NEW: ("gpuarray.preallocate", "gpuarray.sched", "gpuarray.single_stream", "gpuarray.sync", "gpuarray.cache_path"),
}
_COUNTERPARTS = {"lib.cnmem": "gpuarray.preallocate", "gpuarray.preallocate": "lib.cnmem"}
# What `doctor` reads when there is no Theano to declare its options.
_ESSENTIAL = (
    (
        "device",
        "floatX",
        "contexts",
        "cxx",
        "base_compiledir",
        "compiledir",
        "cuda.root",
        "dnn.enabled",
        "dnn.base_path",
        "dnn.include_path",
        "dnn.library_path",
        "blas.ldflags",
    )
    + _READ_BY[OLD]
    + _READ_BY[NEW]
)
_MISSPELT_VARIABLES = {
    "LD_PATH": "LD_LIBRARY_PATH",
    "LD_LIBRARYPATH": "LD_LIBRARY_PATH",
    "THEANO_FLAG": FLAGS,
    "THEANOFLAGS": FLAGS,
    "THEANO_RC": "THEANORC",
    "CUDA_VISIBLE_DEVICE": "CUDA_VISIBLE_DEVICES",
}
_UNREAD_FILES = (
    "~/.theanorc.txt",
    "~/theanorc",
    "~/theanorc.txt",
    "~/.theanorc.ini",
    "~/.theano.rc",
    "~/.theano/.theanorc",
    "~/.theano/theanorc",
    ".theanorc",
    ".theanorc.txt",
)


class Setting(NamedTuple):
    value: str
    file: Optional[str]  # None for THEANO_FLAGS
    line: Optional[int]


class Configuration:
    def __init__(self, declared: Dict[str, str], mend: bool) -> None:
        self.settings: Dict[str, Setting] = OrderedDict()
        self.findings: List[Finding] = []
        self.files: List[str] = []
        self.replaces_files = False  # Theano cannot read the rc files, so it is given their settings instead
        self._has_theano = bool(declared)
        self._declared = declared or dict.fromkeys(_ESSENTIAL, "")
        self._by_key = {_section_and_key(name): name for name in self._declared}
        self._mend = mend
        self._flags: Dict[str, str] = OrderedDict()

        self._read_files()
        self._read_flags(os.environ.get(FLAGS, ""))
        self._check_values()
        self.findings += _misspelt_variables()

    def get(self, name: str) -> str:
        return self.settings[name].value if name in self.settings else ""

    def contexts(self) -> List[Tuple[str, str]]:
        """Each named context, with its device."""
        pairs = [pair.partition("->") for pair in self.get("contexts").split(";") if pair]
        return [(name.strip(), device.strip()) for name, _, device in pairs]

    def origin(self, name: str) -> str:
        setting = self.settings.get(name)
        return "" if setting is None else f"{setting.file}:{setting.line}" if setting.file else FLAGS

    def as_flags(self) -> Dict[str, str]:
        """What Theano is given in place of its own reading of THEANO_FLAGS."""
        if not self.replaces_files:
            return self._flags
        return dict({name: setting.value for name, setting in self.settings.items()}, **self._flags)

    def unread_by(self, backend: str) -> List[Finding]:
        other = NEW if backend == OLD else OLD
        return [_unread(name, other, self.settings[name]) for name in _READ_BY[other] if name in self.settings]

    def _found(self, rule: str, message: str, why: str, cure: str, at: Setting) -> None:
        if rule == "config-mended" and not self._mend:
            rule, why = "config-invalid", "Theano cannot read it as it was meant, and repairs are off"
        self.findings.append(
            Finding(
                rule,
                ERROR if rule == "config-invalid" else WARNING,
                message if at.file else f"{FLAGS}: {message}",
                why,
                cure,
                file=at.file,
                line=at.line,
            )
        )

    def _read_files(self) -> None:
        named = os.environ.get("THEANORC")
        paths = [os.path.expanduser(path) for path in ("~/.theanorc" if named is None else named).split(os.pathsep)]
        if named is None and sys.platform == "win32":
            paths.append(os.path.expanduser("~/.theanorc.txt"))
        files = RcFiles(paths, lambda section, key: (section, key.lower()) in self._by_key)
        self.files = files.read
        for fault in files.faults:
            self._found(
                "config-mended" if fault.is_plain else "config-invalid",
                fault.problem,
                "Theano would fail on it or lose a setting"
                + (", so gpuguard read it as it was meant" if fault.is_plain else ""),
                fault.cure,
                Setting("", fault.file, fault.line),
            )
        self.replaces_files = self._mend and any(fault.is_plain for fault in files.faults)
        for path, reason in files.unreadable:
            self._found(
                "config-ignored",
                "this rc file cannot be read, so Theano skips it",
                reason,
                "make it a readable file",
                Setting("", path, None),
            )
        for path, line in files.crowded_headers:
            self._found(
                "config-ignored",
                "Theano ignores the settings on this line",
                "they follow a section header",
                "put each on a line of its own",
                Setting("", path, line),
            )
        self._check_file_names(named, paths, bool(files.read or files.faults or files.unreadable))

        last = {(entry.section, entry.key.lower()): entry for entry in files.entries}
        used = set()
        for (section, key), name in sorted(self._by_key.items()):
            value, entry = files.value(section, key), last.get((section, key)) or last.get(("DEFAULT", key))
            if value is not None and entry:
                self.settings[name] = Setting(value, entry.file, entry.line)
                used.add(entry)
        templates = str([files.parser.items(section, raw=True) for section in files.parser.sections()]).lower()
        for entry in files.entries:
            is_read = (entry.section, entry.key.lower()) in self._by_key or entry in used
            if entry.key and not is_read and f"%({entry.key.lower()})s" not in templates:
                self._ignored_key(entry)

    def _check_file_names(self, named: Optional[str], paths: List[str], any_exists: bool) -> None:
        if named and not any_exists and os.devnull not in paths:
            self.findings.append(
                Finding(
                    "config-ignored",
                    WARNING,
                    f"THEANORC names no file that exists: {named}",
                    "Theano then reads no rc file at all, not even ~/.theanorc",
                    "correct THEANORC, or unset it",
                )
            )
        read = [os.path.realpath(path) for path in paths]
        for path in sorted({os.path.abspath(os.path.expanduser(name)) for name in _UNREAD_FILES if named is None}):
            if os.path.isfile(path) and os.path.realpath(path) not in read:
                self._found(
                    "config-ignored",
                    "Theano does not read this file",
                    f"it reads only {' and '.join(paths)}",
                    "move its settings to ~/.theanorc, or name it in THEANORC",
                    Setting("", path, None),
                )

    def _ignored_key(self, entry: Entry) -> None:
        name = entry.key if entry.section in ("global", "DEFAULT") else f"{entry.section}.{entry.key}"
        self._ignored(name, f"`{entry.key}` under `[{entry.section}]`", Setting("", entry.file, entry.line))

    def _ignored(self, name: str, written: str, at: Setting) -> None:
        meant = spelling.option(name, list(self._declared) + list(_READ_BY[OLD]))
        if not meant and not self._has_theano:
            return
        right = meant and (spelling.in_file(meant) if at.file else f"`{meant}`")
        if meant and meant not in self._declared and (right or "").lower() == written.lower():
            self.findings.append(_unread(meant, OLD, at))
        elif meant and meant not in self._declared:
            self._found(
                "config-ignored",
                f"Theano ignores {written}",
                f"the option is {right}, and only the old backend, which this Theano lacks, reads it",
                "remove it",
                at,
            )
        else:
            self._found(
                "config-ignored",
                f"Theano ignores {written}",
                "it has no option of that name",
                f"write {right}" if right else "remove it",
                at,
            )

    def _read_flags(self, text: str) -> None:
        at = Setting("", None, None)
        try:
            pairs, with_comments = _split(text), _split(text, keep="#")
        except ValueError as error:
            if "#" not in text:
                return self._found(
                    "config-invalid",
                    "a quote is not closed, or a backslash ends it",
                    str(error),
                    "write it as `device=cuda0,floatX=float32`",
                    at,
                )
            return self._read_flags(text.rpartition("#")[0])
        if pairs != with_comments:
            self._found(
                "config-ignored",
                "Theano drops everything from `#` on",
                "it takes that as a comment",
                "remove the `#`, or put that value in single quotes",
                at,
            )
        if "\\" in re.sub(r"""'[^']*'|"[^"]*"|\\[,\\"' ]""", "", text):
            self._found(
                "config-ignored",
                "Theano removes its backslashes",
                "it reads them as a shell would",
                "write paths with `/`, or put the value in single quotes",
                at,
            )
        for pair in pairs:
            parts = self._run_together(pair)
            if len(parts) > 1:
                self._found(
                    "config-mended",
                    "its settings are not separated by plain commas",
                    "Theano would take them as one value, so gpuguard read them as they were meant",
                    f"write `{','.join(parts)}`",
                    at,
                )
            for part in parts if self._mend else [pair]:
                self._read_flag(part, at)

    def _run_together(self, pair: str) -> List[str]:
        """Spaces or `;` between settings, or quotes round them all, leave several in one."""
        starts = [
            found
            for found in re.finditer(r"(?<![=\s,;])[\s,;]+(?=([\w.]+)\s*=)", pair)
            if found.group(1) in self._declared
        ]
        edges = [0] + [edge for found in starts for edge in found.span()] + [len(pair)]
        return [pair[start:end] for start, end in zip(edges[::2], edges[1::2])]

    def _read_flag(self, pair: str, at: Setting) -> None:
        key, equals, value = pair.partition("=")
        if not equals:
            cure = f"write `device={spelling.device(key)}`" if spelling.device(key) else "write it as `name=value`"
            return self._found("config-ignored", f"Theano ignores `{key}`", "it has no `=`", cure, at)
        if key != key.strip() and key.strip() in self._declared:
            self._found(
                "config-mended",
                f"there is a space between `{key.strip()}` and `=`",
                "Theano would ignore the setting, so gpuguard read it as it was meant",
                f"write `{key.strip()}={value.strip()}`",
                at,
            )
            key, value = (key.strip(), value.strip()) if self._mend else (key, value)
        self._flags[key] = value
        if key in self._declared:
            self.settings[key] = Setting(value, None, None)
        else:
            self._ignored(key.strip(), f"`{key.strip()}`", at)

    def _check_values(self) -> None:
        for name, setting in list(self.settings.items()):
            meant, fault = spelling.value(name, setting.value, self._declared[name])
            if meant is None:
                self._found(
                    "config-invalid",
                    f"`{setting.value}` is not a value of `{name}`",
                    "it is unclear what was meant",
                    spelling.DEVICE_HELP if "device" in name and "force" not in name else "write True or False",
                    setting,
                )
            elif meant != setting.value:
                self._found(
                    "config-mended",
                    f"`{name}={setting.value}` is not what Theano expects",
                    f"Theano would trip over {fault}, so gpuguard read it as `{meant}`",
                    f"write `{name if setting.file is None else name.rpartition('.')[2]}={meant}`",
                    setting,
                )
                if self._mend:
                    self.settings[name] = setting._replace(value=meant)
                    self._flags[name] = meant


def read(install: Optional[Install], mend: bool = True) -> Configuration:
    return Configuration(theanos.options(install) if install and not install.is_fork else {}, mend)


def _section_and_key(name: str) -> Tuple[str, str]:
    section, _, key = name.rpartition(".")
    return section or "global", key.lower()


def _split(text: str, keep: str = "") -> List[str]:
    splitter = shlex.shlex(text, posix=True)
    splitter.whitespace, splitter.whitespace_split = ",", True
    splitter.commenters = splitter.commenters.replace(keep, "")
    return [pair.strip() for pair in splitter if pair.strip()]


def _unread(name: str, reader: str, at: Setting) -> Finding:
    cure = f"use `{_COUNTERPARTS[name]}`" if name in _COUNTERPARTS else "remove it"
    return Finding(
        "config-ignored",
        WARNING,
        ("" if at.file else f"{FLAGS}: ") + f"`{name}` has no effect here",
        f"only the {reader} backend reads it",
        cure,
        file=at.file,
        line=at.line,
    )


def _misspelt_variables() -> List[Finding]:
    return [
        Finding(
            "config-ignored",
            WARNING,
            f"nothing reads the variable {wrong}",
            f"it is set to {os.environ[wrong]}",
            f"set {right} instead",
        )
        for wrong, right in sorted(_MISSPELT_VARIABLES.items())
        if os.environ.get(wrong)
    ]
