"""What a project declares, in requirements files, setup.py, environment.yml, a Dockerfile and its README."""

import os
import re
import shlex
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from ...machine import catalogue
from ...support import dotted
from .. import console
from . import sources

# fmt: off
_ADDRESS = r"(?:(?P<name>[\w.-]+)(?:\[[\w, -]*\])?\s*@\s*)?(?P<url>(?:(?:git|hg|svn|bzr)\+|git@|\w+://)\S+)"
_GITHUB = (r"(?:git\+)?(?:git|https?)://(?:www\.)?github\.com/(?P<repository>[^/]+/[^/@]+?)(?:\.git)?/?"
           r"(?:@(?P<ref>.+)|/(?:archive|zipball|tarball|tree|commit)/(?:refs/\w+/)?(?P<archive>.+?)"
           r"(?:\.zip|\.tar\.gz)?)?")
_PIP_OPTION = r"(-[rcif]|--(?:requirement|constraint|index-url|extra-index-url|find-links))[\s=]*(\S.*)"
# Any other option of pip's or conda's is taken to have a value, so that a value is never installed as a package.
_SWITCH = (r"-[UIqvye]+|--no-(?!binary).*|--(upgrade|user|quiet|verbose|yes|pre|editable|force(-reinstall)?|"
           r"ignore-installed|prefer-binary|disable-pip-version-check|process-dependency-links|use-wheel|.*=.*)")
_CONDAS = (r"(?:[\w-]+::)?([\w.-]+)(\s*==?\s*|\s+\(?v?)(\d[\w.]*?)(?:\.?\*)?\)?"
           r"((?:=|\s+)(?=\w*\d)[\w.*]+(?:\s+[\w-]+)?)?")
_LIST = r"""[\[(]((?:"[^"\n]*"|'[^'\n]*'|[^\[\]()"'])*)[\])]"""
_IN_README = r"(?i)\b(?:git|https?)://github\.com/[\w-]+/(?:lasagne|keras|blocks|fuel|pylearn2)(?![\w-])[\w./@-]*"
_KERAS_IN_README = r"(?i)\bkeras[ (=:v*`]{1,4}(?:version )?(\d\.\d\.\d)\b"
# fmt: on


class Declared(NamedTuple):
    name: str  # as PyPI compares names
    specifier: str
    url: str
    extras: str
    marker: Any
    place: str
    is_conda: bool = False  # so the name may be another's on PyPI
    is_optional: bool = False  # it says which version, but asks for nothing


def parse(text: str, place: str) -> Declared:
    """Read a requirement as pip, conda or a person writes it. Raise `ValueError` if it is none."""
    text, _, marker = (part.strip() for part in text.partition(";"))
    address = re.fullmatch(_ADDRESS, text)
    url, is_conda = "", False
    if address:
        url, _, fragment = address["url"].partition("#")
        egg = re.search(r"\begg=([A-Za-z][\w.-]*?)(?:-(?:\d|dev|master).*)?(?:$|[^\w.-])", fragment)
        github = re.fullmatch(_GITHUB, url)
        if github:  # by git over HTTPS: GitHub no longer serves `git://`, and git's settings name the user's mirrors
            ref = github["ref"] or github["archive"]
            url = f"git+https://github.com/{github['repository']}.git" + (f"@{ref}" if ref else "")
        url = re.sub(r"^git://", "git+git://", re.sub(r"^(?:git\+)?git@([^:/]+):", r"git+ssh://git@\1/", url))
        last = re.sub(r"^\w+\+?\w*://[^/]*|@.*", "", url).rstrip("/").rpartition("/")[2]
        text = address["name"] or (egg[1] if egg else re.sub(r"(-\d.*|\.git|\.zip|\.tar\.\w+)$", "", last))
        url += "".join(f"#{part}" for part in fragment.split("&") if part.startswith("subdirectory="))
    else:
        text = re.sub(r"(?<=\d)[.-]git\b", ".dev1", text)
        loose = re.fullmatch(_CONDAS, text)
        is_conda = bool(loose and loose[4])  # it names a build
        if loose and (is_conda or "==" not in loose[2]):
            if not (is_conda or "=" in loose[2] or _is_well_known(loose[1])):  # prose, such as `Ubuntu 14.04`
                raise ValueError("it is not a requirement")
            text = f"{loose[1]}=={loose[3]}" + (".*" if re.fullmatch(r"\d+(\.\d+)?", loose[3]) else "")
        text = re.sub(r"^[\w-]+::", "", text)
        text = re.sub(r"([<>]=?\s*[\d.]*\d)\.\*", r"\1", text)
    try:
        found = Requirement(text + (f"; {marker}" if marker else ""))
        if found.marker:
            found.marker.evaluate()  # some fail only then
    except ValueError:
        raise ValueError("it is not a requirement")
    extras = f"[{','.join(sorted(found.extras))}]" if found.extras else ""
    return Declared(canonicalize_name(found.name), str(found.specifier), url, extras, found.marker, place, is_conda)


def _is_well_known(name: str) -> bool:
    return any(canonicalize_name(name) in names for names in (catalogue.BY_NAME, catalogue.ALIASES, catalogue.SUPPLIED))


def bounds(specifier: str) -> Tuple[Version, Version]:
    """Return the lowest and the highest version that a specifier admits, near enough."""
    lows, highs = [Version("0")], [Version("9999")]
    for each in [each for each in SpecifierSet(specifier) if each.operator not in ("!=", "===")]:
        version = Version(each.version.rstrip(".*"))
        lows += [version] * (each.operator[0] != "<")
        if each.operator == "~=" or "*" in each.version:
            highs.append(Version(dotted(version.release[: -1 if each.operator == "~=" else None] + (9999,))))
        elif each.operator[0] != ">":
            highs.append(Version(version.base_version + ".dev0") if each.operator == "<" else version)
    return max(lows), min(highs)


def overlap(first: str, second: str) -> bool:
    low, high = bounds(",".join(filter(None, [first, second])))
    return low <= high


def is_pin(declared: Declared) -> bool:
    return "==" in declared.specifier or not overlap(declared.specifier, ">=0.1.1") or ".dev" in declared.specifier


def reader_for(name: str) -> Optional[str]:
    """Name the method of `Declarations` that reads a file of this name, or of this name in a `requirements` folder."""
    patterns = {
        "requirements": r"(.*[/._-])?(requirements?|reqs?)([/._-].*)?\.(txt|pip)",
        "setup": r"(.*/)?setup\.py",
        "environment": r"(.*[/._-])?(environment|env|conda)([._-][^/]*)?\.ya?ml",
        "dockerfile": r"(.*[/.])?dockerfile([._-][^/]*)?",
    }
    return next((method for method, pattern in patterns.items() if re.fullmatch(pattern, name, re.I)), None)


class Declarations:
    """All that a project declares, in the order in which it was read."""

    def __init__(self, root: Path, text_of: Callable[[Path], str], faults: List[str]) -> None:
        self._root, self._text_of, self._faults = root, text_of, faults
        self._read: Set[Path] = set()
        self.packages: List[Declared] = []
        self.pip_options: List[str] = []
        self.folders: List[Path] = []  # its own packages, which its authors would install with `pip install -e`

    def requirements(self, file: Path, is_optional: bool = False) -> None:
        if file.resolve() in self._read:
            return
        self._read.add(file.resolve())
        is_optional |= bool(
            re.search(r"(?i)(^|[/._-])(dev|docs?|tests?|lint|rtd|optional)[/._-]", self._place(file, 0))
        )
        text = self._text_of(file)
        is_conda = "conda create --name" in text[:500]  # the heading of `conda list --export`
        for line, words in _logical_lines(text):
            self._line(words, file, line, is_optional=is_optional, is_conda=is_conda)

    def setup(self, file: Path) -> None:
        text = sources.without_comments(self._text_of(file))
        if re.search(r"\b(packages|py_modules)\b", text):
            self._add_folder(file.parent)
        lists = {found[1]: found for found in re.finditer(r"""\b(\w+)['"]?\s*[=:]\s*""" + _LIST, text)}
        names = ["dependency_links", "install_requires"]
        names += re.findall(r"\w+", " ".join(re.findall(r"install_requires *= *([\w +]+)", text)))
        for found in [lists[name] for name in dict.fromkeys(names) if name in lists]:
            first = text.count("\n", 0, found.start(2)) + 1
            for offset, line in enumerate(found[2].split("\n")):
                for item in filter(str.strip, re.findall(r"""(?:"[^"]*"|'[^']*'|[^,"'])+""", line)):
                    literal = re.fullmatch(r"""\s*[ur]?(?:"([^"]*)"|'([^']*)')\s*""", item)
                    if literal:
                        self._line(literal[1] or literal[2] or "--", file, first + offset)
                    else:
                        self._fault(file, first + offset, "a requirement that is computed is not read")

    def environment(self, file: Path) -> None:
        try:
            top = yaml.compose(self._text_of(file).expandtabs(2), yaml.SafeLoader)
        except (yaml.YAMLError, RecursionError) as error:
            line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
            return self._fault(file, line, getattr(error, "problem", None) or "it is not YAML")
        for node in _items(top, "dependencies"):
            for each in _items(node, "pip") or [node]:
                if isinstance(each, yaml.ScalarNode) and each.value:
                    self._line(each.value, file, each.start_mark.line + 1, is_conda=each is node)

    def dockerfile(self, file: Path) -> None:
        variables: Dict[str, str] = {}
        for line, words in _logical_lines(self._text_of(file)):
            words = re.sub(r"\$\{?(\w+)\}?", lambda found: variables.get(found[1], found[0]), words)[:20000]
            instruction, _, rest = re.sub(r"\s+", " ", words).partition(" ")
            rest = (
                re.sub(r'^\[ ?"|" ?\]$', "", re.sub(r'", ?"', '" "', rest)).replace('" "', " ")
                if rest[:1] == "["
                else rest
            )
            image = re.match(r"(?:\S*/)?python:(\d(?:\.\d+)?)", rest)
            if instruction.upper() in ("ARG", "ENV"):
                variables.update(re.findall(r"""\b(\w+)[= ]["']?([^\s"']+)""", rest))
            elif instruction.upper() == "FROM" and image:
                self._line(f"python={image[1]}", file, line)
            elif instruction.upper() == "RUN":
                self._commands(rest, file, line)

    def readme(self, file: Path, text: str) -> None:
        """Take a README's word for the version of a framework, which nothing else may state."""
        lines = [(line, words) for line, words in _logical_lines(text) if not re.search(r"(?i)\bnot\b|n't", words)]
        for line, words in lines:
            for address in re.findall(_IN_README, words) if "pip" in words else []:
                if re.fullmatch(_GITHUB, address.rstrip(".")):
                    self._line(address.rstrip("."), file, line, is_optional=True)
        versions = {version: line for line, words in lines for version in re.findall(_KERAS_IN_README, words)}
        for version, line in versions.items() if len(versions) == 1 else []:
            self._line(f"keras=={version}", file, line, is_optional=True)

    def _commands(self, commands: str, file: Path, line: int) -> None:
        for command in re.split(r"&&|\|\||[;|] ", commands):
            found = (
                None
                if re.match(r" *echo\b", command)
                else re.search(r"\b(?:pip[\d.]*|(conda|mamba))(?: -\S+)* (?:install|create) (.*)", command)
            )
            try:
                words = shlex.split(re.sub(r" \d?>+ ?[&/].*", "", found[2])) if found else []
            except ValueError:
                return self._fault(file, line, "a quote is not closed")
            for before, word in zip([""] + words, words):
                if before in ("-i", "--index-url", "--extra-index-url", "-f", "--find-links"):
                    self._line(f"{before} {word}", file, line)
                elif word[:1] not in "-./" and (
                    before[:1] != "-" or re.fullmatch(_SWITCH, before)
                ):  # paths are the image's
                    self._line(word, file, line, is_conda=bool(found and found[1]))

    def _line(self, words: str, file: Path, line: int, **kind: Any) -> None:
        words = re.sub(r"^(-e|--editable|pip[23]? install)[\s=]+|\s--(hash|\w+-option)[\s=].*", "", words.strip())
        option, local = re.fullmatch(_PIP_OPTION, words), re.fullmatch(r"(?:file:)?(\.[^\[]*)(\[.*\])?", words)
        if option and option[1] in ("-r", "--requirement", "-c", "--constraint"):
            listed = file.parent / re.sub("^file:", "", option[2])
            if os.path.isfile(listed):
                self.requirements(listed, "-c" in option[1] or kind.get("is_optional", False))
            elif "://" not in option[2]:
                self._fault(file, line, f"there is no file {option[2]}")
            else:
                self._fault(file, line, "a list at an address is not fetched")
        elif option:
            is_pypi = re.match(r"https?://pypi\.(python\.)?org/", option[2])
            if "://" in option[2] and not is_pypi and not kind.get("is_optional"):
                self.pip_options += [option[1], option[2]]
        elif local and os.path.isdir(file.parent / local[1]):
            self._add_folder(file.parent / local[1])
        elif not words.startswith("--"):
            words = re.sub(r"\s*@\s*file://.*", "", words)  # `pip freeze` in conda names its build machine's folders
            try:
                self.packages.append(
                    parse(words, self._place(file, line))._replace(**{key: kind[key] for key in kind if kind[key]})
                )
            except ValueError as error:
                if not re.match(
                    r"_|[\w.-]+=+\w" if kind.get("is_conda") else r"[\w.-]+=\w+=\w+$", words
                ):  # conda's own, as `jpeg=9b`
                    self._fault(file, line, f"{error}: {console.without_passwords(words)[:60]}")

    def _add_folder(self, folder: Path) -> None:
        self.folders += [each.resolve() for each in (folder, folder / "src") if each.is_dir()]

    def _place(self, file: Path, line: int) -> str:
        return f"{file.relative_to(self._root)}:{line}" if self._root in file.parents else f"{file}:{line}"

    def _fault(self, file: Path, line: int, why: str) -> None:
        self._faults.append(f"{self._place(file, line)}: {why}")


def _logical_lines(text: str) -> Iterator[Tuple[int, str]]:
    """Yield each line that says something, joined with those that continue it, and its number."""
    parts: List[str] = []
    first = 0
    for number, line in enumerate(text.split("\n") + [""], 1):
        words = re.sub(r"(^|\s)#.*", "", line).strip()
        if parts and not words and line.strip():  # a comment within a continued line
            continue
        first = first if parts else number
        parts.append(words.rstrip("\\"))
        if not words.endswith("\\"):
            joined, parts = " ".join(parts).strip(), []
            if joined:
                yield first, joined[:20000]


def _items(node: Any, key: str) -> List[Any]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    lists = [value for name, value in pairs if name.value == key and isinstance(value, yaml.SequenceNode)]
    return [item for each in lists for item in each.value]
