"""Choose a Python and packages that work together, and say why."""

import re
import sys
import textwrap
from collections import OrderedDict
from pathlib import Path
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

from packaging.specifiers import SpecifierSet

from ...machine import catalogue
from ...machine.catalogue import BY_IMPORT, BY_NAME, PYTHON2_MODULES, PYTHONS
from ...machine.messages.programs import LASAGNE_KEYWORDS, LASAGNE_NAMES
from ...support import dotted
from . import cuda, pythons, requirements
from .project import Project
from .requirements import Declared, is_pin, overlap
from .store import Options

_REMOVED_MODULES = """aifc asynchat asyncore audioop cgi cgitb chunk crypt distutils formatter imghdr imp lib2to3 new
    parser pipes sndhdr sunau symbol telnetlib uu xdrlib __main__ anydbm bsddb compiler mimetools sha"""
_STANDARD = set(vars(sys).get("stdlib_module_names", ())).union(_REMOVED_MODULES.split(), PYTHON2_MODULES)
_BACKPORTS = {"configparser", "contextvars", "dataclasses", "faulthandler", "ipaddress", "pathlib", "statistics"}
_NEVER_FROM_PYPI = {name.lower() for name in _STANDARD} - _BACKPORTS  # people list them, and strangers own the names
_NEWER_LASAGNE = rf"lasagne(\.(\w+\.)*({LASAGNE_NAMES})|:({LASAGNE_KEYWORDS}))"
_CHANNELS = "Keras 1.1 and later put an image's channels last, unless ~/.keras/keras.json says otherwise"
_FOR_PYTHON2 = {"builtins": "future", "concurrent": "futures", "enum": "enum34", "pathlib": "pathlib"}
_OFFICIAL = r"(?i)/(?:theano/theano|(?:fchollet|keras-team)/keras)\.git(?:@(?:rel-|v)?(\d+\.\d[\d.]*)\w*|@master)?$"
_KEPT, _IMPORTED, _WITH = "as the project declares", "imported", "`--with`"


class Choice(NamedTuple):
    name: str
    candidates: List[str]  # for pip; a later one is taken only if those before it cannot be installed
    why: str
    is_needed: bool = False  # there is no environment without it
    is_pinned: bool = False


class Plan:
    def __init__(self, project: Project, options: Options, script: Optional[Path] = None) -> None:
        self.project = project
        self.python, self.why_python = pythons.choose(project, options["python"], script)
        self.cuda = cuda.choose(options["cuda"])
        self.choices: Dict[str, Choice] = OrderedDict()
        self.from_conda: List[str] = []
        self.left_out: Dict[str, str] = {}  # declared packages, and why
        self._imports = project.imports()
        self._declared = self._declarations()
        self._asked = {each.name: each for each in map(_asked_for, options["with"])}
        self._choose_packages()
        given = set(self.choices).union(self.from_conda, map(_canonical, self.left_out), catalogue.SUPPLIED)
        words = given.union(*(name.split("-") for name in given), (re.sub("^py-?", "", name) for name in given))
        self.unknown = {
            name: place
            for name, place in sorted(self._imports.items())
            if name not in _STANDARD and name not in BY_IMPORT and _canonical(name) not in words
        }

    def contents(self) -> Any:
        """Return all that decides what is installed."""
        candidates = sorted(choice.candidates for choice in self.choices.values())
        options = self.project.declared.pip_options
        return [self.python, PYTHONS[self.python].pygpu, self.cuda.conda, candidates, self.from_conda, options]

    def to_dict(self) -> Dict[str, Any]:
        return {
            "project": str(self.project.root),
            "python": {"version": dotted(self.python), "why": self.why_python},
            "cuda": {"release": self.cuda.release or None, "why": self.cuda.why, "packages": self.cuda.conda},
            "packages": [
                {"name": each.name, "requirement": each.candidates[0], "why": each.why}
                for each in self.choices.values()
            ],
            "from_conda": self.from_conda,
            "left_out": [{"name": name, "why": why} for name, why in self.left_out.items()],
            "unknown_imports": [{"name": name, "at": at, "add": f"--with {name}"} for name, at in self.unknown.items()],
            "pip_options": self.project.declared.pip_options,
            "unreadable": self.project.faults,
            "float32": self.project.float32 or None,
        }

    def table(self) -> List[str]:
        rows = [(f"Python {dotted(self.python)}", self.why_python)]
        rows += [(f"CUDA {self.cuda.release}" if self.cuda.release else "no CUDA", self.cuda.why)]
        rows += [(_short(each), each.why) for each in self.choices.values() if each.why not in (_KEPT, _IMPORTED)]
        rows += [(f"no {name}", why) for name, why in self.left_out.items()]
        rows += [
            (f"no {name}", f"{at} imports it; if PyPI's is that package: --with {name}")
            for name, at in self.unknown.items()
        ]
        options = self.project.declared.pip_options
        rows += [("pip", f"also given the project's {' '.join(options)}")] * bool(options)
        rows += [("keras.json", _CHANNELS)] * ("keras" in self.choices)
        width = min(max(len(what) for what, _ in rows), 32)
        lines = [f"  {what.ljust(width)}  {why}" for what, why in rows]
        for why in (_KEPT, _IMPORTED):
            names = [_short(each) for each in self.choices.values() if each.why == why] + self.from_conda * (
                why == _KEPT
            )
            text = f"{why}: {', '.join(names)}" * bool(names)
            lines += textwrap.wrap(text, 118, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False)
        faults = self.project.faults
        return lines + [f"  skipped {fault}" for fault in faults[:10]] + ["  (`--json` lists all)"] * (len(faults) > 10)

    def _declarations(self) -> Dict[str, Declared]:
        """Keep one declaration of each package: the nearest, unless a later one only narrows it."""
        python = {"python_version": dotted(self.python), "python_full_version": dotted(self.python) + ".15"}
        found: Dict[str, Declared] = OrderedDict()
        for each in sorted(self.project.declared.packages, key=lambda each: each.is_optional):
            each = _under_pypis_name(each)
            known = found.get(each.name)
            if each.marker and not each.marker.evaluate(python):
                continue
            if known is None:
                found[each.name] = each
            elif _firmness(each) > _firmness(known) and overlap(known.specifier, each.specifier):
                if not (each.is_optional and "==" in known.specifier):
                    found[each.name] = each._replace(is_optional=known.is_optional)
        return found

    def _choose_packages(self) -> None:
        imported = {_canonical(name) for name in self._imports}
        wanted = ["numpy", "scipy", "theano"] + [BY_IMPORT[name].name for name in self._imports if name in BY_IMPORT]
        wanted += ["pillow"] * bool(self._use_of(catalogue.NEEDS_PILLOW)) + list(self._asked)
        wanted += [name for module, name in _FOR_PYTHON2.items() if module in self._imports and self.python == (2, 7)]
        packages = [file.parent for file in self.project.sources if file.name == "__init__.py"]
        own = {_canonical(each.name) for each in packages if str(each.parent) in (".", "src")}
        self.left_out.update(
            (name, why) for name, why in catalogue.NEVER.items() if name in self._imports or name in self._declared
        )
        for name, each in self._declared.items():
            is_imported = re.sub("-gpu$", "", name) in imported
            is_idle = each.is_optional or name in own or (each.is_conda and name not in BY_NAME)
            if name in wanted or name in self.left_out or name in catalogue.SUPPLIED or name in _NEVER_FROM_PYPI:
                continue
            if name in catalogue.ONLY_IF_IMPORTED and not is_imported:
                self.left_out[name] = f"{each.place} lists it, but nothing imports it"
            elif is_imported and each.is_conda and name not in BY_NAME:
                self.from_conda.append(name)
            elif is_imported or not is_idle:
                wanted.append(name)
        for name in wanted:  # it grows
            if name not in self.choices:
                self.left_out.pop(name, None)
                self.choices[name] = self._choose(name, "keras" in wanted)
                needs = BY_NAME[name].needs if name in BY_NAME else ()
                wanted += [
                    BY_IMPORT[each].name for each in needs if each in self._imports or not self.project.holds(each)
                ]
        if "progressbar" in self.choices:  # both hold a module of that name
            self.choices.pop("progressbar2", None)

    def _choose(self, name: str, has_keras: bool) -> Choice:
        usual, why = self._usual(name)
        declared = self._asked.get(name) or self._declared.get(name)
        limit, why_limit = self._limit(name, has_keras)
        is_core = name in ("numpy", "scipy", "theano")

        def wants(*versions: str) -> str:
            address = [each for each in versions if "://" in each]
            extras = declared.extras if declared else ""
            return address[0] if address else name + extras + ",".join(filter(None, versions))

        ours = [wants(usual)]
        if "://" not in usual:
            ours.append(wants(limit))
        elif name == "lasagne" and not self._use_of(_NEWER_LASAGNE) and not (declared and is_pin(declared)):
            ours.append("lasagne==0.1")
        ours, is_needed = list(dict.fromkeys(ours)), is_core or "://" in usual or name in self._asked
        if declared is None or not (declared.url or declared.specifier):
            why = why or (_WITH if name in self._asked else _KEPT if declared else _IMPORTED)
            return Choice(name, ours, why, is_needed)

        said = f"{declared.place} asks for {_short_address(declared.url) or declared.specifier}"
        refusal = self._refusal(declared, limit, why_limit)
        if refusal and name in self._asked:
            raise ValueError(f"`--with {name}{declared.specifier}` cannot work: {refusal}")
        if refusal:
            if name == "numpy" and not overlap(declared.specifier, f">={PYTHONS[self.python].oldest_numpy}"):
                ours.insert(0, f"numpy=={PYTHONS[self.python].oldest_numpy}.*")
            return Choice(name, ours, f"{said}, but {refusal}", is_needed)
        if declared.url:  # no other code stands in for a commit or a fork, unless it turns out an old Theano
            if name == "theano":
                return Choice(
                    name, [declared.url] + ours, f"{declared.place}; 1.0.5 if that is older than 1.0", True, True
                )
            return Choice(name, [declared.url], declared.place, declared.url.startswith("git+") or is_needed, True)
        if "://" in usual and (
            name != "lasagne" or not is_pin(declared) or "0.1" not in SpecifierSet(declared.specifier)
        ):
            return Choice(name, ours, f"{said}; " + (why or "PyPI does not have it"), True)
        agrees = "://" not in usual and not is_pin(declared) and overlap(declared.specifier, usual)
        theirs = [wants("" if "==" in usual else declared.specifier, usual)] * agrees + [
            wants(declared.specifier, "" if _is_exact(declared) else limit)
        ]
        why = why if agrees and why else _WITH if name in self._asked else _KEPT
        why = declared.place if why == _KEPT and "readme" in declared.place.lower() else why
        candidates = list(dict.fromkeys(theirs + ours * (name not in self._asked)))
        return Choice(name, candidates, why, is_needed, not agrees)

    def _usual(self, name: str) -> Tuple[str, str]:
        """Return the version for a project that names none, and the reason if there is a particular one."""
        for era in catalogue.ERAS:
            use = era.package == name and self._use_of(era.names)
            if use:
                return era.version, f"{use} {era.why}"
        if name == "numpy":
            return PYTHONS[self.python].usual_numpy, catalogue.WHY_USUAL_NUMPY[PYTHONS[self.python].usual_numpy]
        why = {"theano": "its last release", "keras": "its backend is set to Theano"}.get(name, "")
        if name == "lasagne":
            use = self._use_of(_NEWER_LASAGNE)
            why = f"master: {use} is newer than 0.1" if use else "master, since PyPI has only 0.1"
        return BY_NAME[name].usual if name in BY_NAME else "", why

    def _limit(self, name: str, has_keras: bool) -> Tuple[str, str]:
        if name == "numpy":
            oldest = PYTHONS[self.python].oldest_numpy
            return f">={oldest},<2", f"on Python {dotted(self.python)}, pygpu and Theano need one from {oldest} to 1.26"
        if name == "h5py" and has_keras and self.python < (3, 9):
            return "<3", "Keras cannot load weights with h5py 3"
        return catalogue.LIMITS.get(name, ("", ""))

    def _refusal(self, declared: Declared, limit: str, why_limit: str) -> str:
        if declared.place == _WITH:
            return "" if overlap(declared.specifier, limit) else why_limit
        tag = re.search(_OFFICIAL, declared.url)
        if tag and not tag[1]:
            return "a release stands for its master"
        if not overlap(f"=={tag[1].rstrip('.')}" if tag else declared.specifier, limit):
            return why_limit
        if declared.name == "lasagne" and declared.specifier and "0.1" in SpecifierSet(declared.specifier):
            return self._use_of(_NEWER_LASAGNE) and f"{self._use_of(_NEWER_LASAGNE)} is newer than 0.1"
        usual, why = self._usual(declared.name)
        is_prose = declared.name == "keras" and "readme" in declared.place.lower() and not declared.url
        return why if is_prose and "`" in why and usual[:3] != declared.specifier[:3] else ""

    def _use_of(self, pattern: str) -> str:
        """Describe the project's first use of a name that matches."""
        compiled = re.compile(f"(?:{pattern})(?:\\..*)?")
        name = next(filter(compiled.fullmatch, self.project.names), None)
        return f"`{re.sub(r'.*:', '', name)}` ({self.project.names[name]})" if name else ""


def _asked_for(text: str) -> Declared:
    asked = _under_pypis_name(requirements.parse(text, _WITH))
    if asked.name in catalogue.SUPPLIED:
        raise ValueError(f"`--with {asked.name}` cannot work: the environment has its own. See `--python` and `--cuda`")
    return asked


def _under_pypis_name(declared: Declared) -> Declared:
    specifier = declared.specifier
    if declared.name in ("pil", "theano-pymc") or specifier.startswith("==0.0"):  # these versions are another's
        specifier = "" if declared.name in catalogue.ALIASES else specifier
    return declared._replace(name=catalogue.ALIASES.get(declared.name, declared.name), specifier=specifier)


def _is_exact(declared: Declared) -> bool:
    return "==" in declared.specifier and "*" not in declared.specifier


def _firmness(declared: Declared) -> int:
    return 3 if declared.url else 2 if "==" in declared.specifier else bool(declared.specifier)


def _canonical(name: str) -> str:
    return name.lower().replace("_", "-")


def _short(choice: Choice) -> str:
    return _short_address(choice.candidates[0]) or choice.candidates[0]


def _short_address(text: str) -> str:
    return re.sub(r"^git\+https://github\.com/|\.git(?=@|$)|(?<=@[0-9a-f]{7})[0-9a-f]{33}", "", text) * ("://" in text)
