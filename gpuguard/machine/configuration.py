"""Theano's settings as they were meant, where each came from, and their flaws."""

import os
import re
import sys
from collections import OrderedDict
from typing import Dict, List, NamedTuple, Optional, Tuple

from ..backends import installs
from ..backends.devices import NEW, OLD
from . import conda, flags, spelling
from .flaws import Flaw
from .rcfiles import RcFiles

FLAGS = "THEANO_FLAGS"

# fmt: off
READ_ONLY_BY = {
    OLD: ("nvcc.flags", "nvcc.fastmath", "nvcc.compiler_bindir", "nvcc.cudafe", "lib.cnmem", "cublas.lib",
          "pycuda.init", "cuda.enabled"),
    NEW: ("gpuarray.preallocate", "gpuarray.sched", "gpuarray.single_stream", "gpuarray.sync", "gpuarray.cache_path"),
}
# What `doctor` reads when there is no Theano to declare its options.
_ESSENTIAL = ("device", "floatX", "contexts", "cxx", "base_compiledir", "compiledir", "cuda.root", "dnn.enabled",
              "dnn.base_path", "dnn.include_path", "dnn.library_path", "blas.ldflags")
_WHERE_CUDNN_IS = ("cuda.root", "cuda.include_path", "dnn.base_path", "dnn.include_path", "dnn.library_path",
                   "dnn.bin_path")
_COMPILER_OPTIONS = ("gcc.cxxflags", "nvcc.flags", "blas.ldflags")
# fmt: on


class Setting(NamedTuple):
    value: str
    file: Optional[str]  # None for THEANO_FLAGS
    line: Optional[int]


class Configuration:
    def __init__(self, install: Optional[installs.Install], mend: bool = True) -> None:
        declared = installs.options(install) if install and not install.is_fork else {}
        self.has_theano, self.mends = bool(declared), mend
        self.options = declared or dict.fromkeys(_ESSENTIAL + READ_ONLY_BY[OLD] + READ_ONLY_BY[NEW], "")
        self.settings: Dict[str, Setting] = OrderedDict()
        self.flags: Dict[str, str] = OrderedDict()  # what Theano is given in place of its own reading of THEANO_FLAGS

        by_key = {_section_and_key(name): name for name in self.options}
        self.rc = RcFiles(_rc_paths(), lambda section, key: (section, key.lower()) in by_key)
        self.flaws = list(self.rc.flaws)
        self.replaces_files = mend and self.rc.was_mended  # Theano cannot read them, so it is given this reading
        self._take_files(by_key)
        self._take_flags()
        self._respell_values()
        is_left_open = "cuda.include_path" in self.options and not any(map(self.settings.get, _WHERE_CUDNN_IS))
        self.from_conda = conda.cuda_options() if mend and is_left_open else {}

    def get(self, name: str) -> str:
        return self.settings[name].value if name in self.settings else self.from_conda.get(name, "")

    def contexts(self) -> List[Tuple[str, str]]:
        """Each named context, with its device."""
        pairs = [pair.partition("->") for pair in self.get("contexts").split(";") if pair]
        return [(name.strip(), device.strip()) for name, _, device in pairs]

    def origin(self, name: str) -> str:
        setting = self.settings.get(name)
        if setting is None:
            return "this conda environment" if name in self.from_conda else ""
        return f"{setting.file}:{setting.line}" if setting.file else FLAGS

    def place(self, name: str) -> Tuple[Optional[str], Optional[int], None]:
        return self.settings[name].file, self.settings[name].line, None

    def _take_files(self, by_key: Dict[Tuple[str, str], str]) -> None:
        rc, used = self.rc, set()
        last = {(entry.section, entry.key.lower()): entry for entry in rc.entries}
        for (section, key), name in sorted(by_key.items()):
            value, entry = rc.value(section, key), last.get((section, key)) or last.get(("DEFAULT", key))
            if value is not None and entry:
                self.settings[name] = Setting(value, entry.file, entry.line)
                used.add(entry)
        templates = str([rc.parser.items(section, raw=True) for section in rc.parser.sections()]).lower()
        for entry in rc.entries:
            section, key, file, line = entry
            is_read = (section, key.lower()) in by_key or entry in used or f"%({key.lower()})s" in templates
            if key and not is_read:
                self.flaws.append(Flaw("unknown-option", file, line, section=section, key=key))

    def _take_flags(self) -> None:
        pairs, flaws = flags.read(os.environ.get(FLAGS, ""), self.options, self.mends)
        self.flaws += flaws
        self.flags.update(pairs)
        for key, value in pairs:
            if key in self.options:
                self.settings[key] = Setting(value, None, None)
            else:
                self.flaws.append(Flaw("unknown-option", section="global", key=key.strip()))

    def _respell_values(self) -> None:
        for name, (value, file, line) in list(self.settings.items()):
            meant, fault = spelling.value(name, value, self.options[name])
            is_unexpanded = self._note_shell_syntax(name, value if meant is None else meant, is_refused=meant is None)
            if meant is None and not is_unexpanded:
                kind = "unclear-device" if name in spelling.DEVICE_OPTIONS else "unclear-truth"
                self.flaws.append(Flaw(kind, file, line, name=name, value=value))
            elif meant is not None and meant != value:
                key = name.rpartition(".")[2] if file else name
                self.flaws.append(Flaw("misspelt", file, line, name=name, key=key, was=value, meant=meant, fault=fault))
                if self.mends:
                    self.settings[name], self.flags[name] = Setting(meant, file, line), meant

    def _note_shell_syntax(self, name: str, value: str, is_refused: bool) -> bool:
        """Note what a shell would have read otherwise than Theano does. Returns whether that is a variable's name."""
        _, file, line = self.settings[name]
        if name in _COMPILER_OPTIONS and spelling.split_path(value):
            kind = "split-path" if name == "gcc.cxxflags" else "split-path-if-used"
            self.flaws.append(Flaw(kind, file, line, name=name, path=spelling.split_path(value)))
        variable = None if os.path.exists(value) else spelling.unexpanded(value)
        if variable:
            is_fatal = is_refused or re.search("(Int|Float)Param|EnumStr", self.options[name])
            kind = "unexpanded-value" if is_fatal else "unexpanded"
            self.flaws.append(Flaw(kind, file, line, variable=variable, within=f" in `{name}`"))
        return bool(variable)


def _rc_paths() -> List[str]:
    usual = ["~/.theanorc"] + (["~/.theanorc.txt"] if sys.platform == "win32" else [])
    named = os.environ["THEANORC"].split(os.pathsep) if "THEANORC" in os.environ else usual
    return [os.path.expanduser(path) for path in named]


def _section_and_key(name: str) -> Tuple[str, str]:
    section, _, key = name.rpartition(".")
    return section or "global", key.lower()
