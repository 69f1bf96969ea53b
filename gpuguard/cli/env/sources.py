"""What one Python file or notebook imports, which names it takes, and which Python it needs. None of it is run.

Today's Python cannot parse or tokenise Python 2, so imports and names are matched in the text, less its strings.
"""

import ast
import bisect
import json
import re
import warnings
from typing import Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from ...machine.catalogue import PYTHON2_MODULES
from ...machine.messages.deaths import OLD_SYNTAX

NAME, SYNTAX = 1, 2  # how much a sign of one Python weighs

# fmt: off
_PYTHON3_MODULES = """_pickle _thread asyncio concurrent.futures configparser copyreg http.client http.server pathlib
    queue statistics tkinter urllib.error urllib.parse urllib.request""".split()
# Each of these starts with one cheap test, since it is tried at every character.
_PYTHON2_NAMES = re.compile(
    r"\b(?:(?<!\.)(xrange|raw_input|unicode|basestring|execfile|unichr|reduce|long|file)\s*\(|"
    r"(?<=\.)(?:(iteritems|itervalues|iterkeys)\(\)|(has_key)\(|(keys|values|items)\(\)\[)|"
    r"(izip|imap|ifilter|izip_longest|maxint)\b(?!_)|urllib\.(urlretrieve|urlopen)|(print) *>>)")
_PYTHON3_SYNTAX = re.compile(
    r'\b(?:(?:r?f|fr)""|nonlocal \w|async def |def \w+\((?:[\w ,=]*, *)?(?:\w+: *\w|\*,)|yield from\b)|->')
_PYTHON3_NAMES = re.compile(r"\b(?:super\(\)|exist_ok *=|(?:(?<!\.)open|\w?[Pp]ickle\.load)\([^()\n]*\bencoding *=)")
_PRINT_FUNCTION = re.compile(r"print(?<!\wprint)\([^\n]{0,300}?\b(?:end|file|sep|flush) *=(?!=)")
_FLOAT32 = re.compile(r"f(?:(?<!\wf)loat32\b|(?<=\.f)(?:vector|matrix|tensor[345])\()")
_TYPED_AS_FLOATX = re.compile(r"(?:dtype *=|astype\() *[\w.]{0,40}floatX")
_STRING_OR_COMMENT = re.compile("|".join([r"#[^\n]*"] + [
    r'"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*(?:""")?'.replace('"', quote) for quote in "\"'"] + [
    r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'.replace('"', quote) for quote in "\"'"]), re.S)
# A `try`, or a test of Python's version, with all its branches.
_GUARDED = re.compile(
    r"(?m)^([ \t]*)(?:try\b|if\b[^\n]*(?:version|PY_?[23]|(?i:py(?:thon)?_?[23])))[^\n]*"
    r"(?:\n(?:\1(?:[ \t]|else\b|elif\b|except\b)[^\n]*|\0[^\n]*|[ \t]*$))*")
_IMPORT = re.compile(
    r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import\b[ \t]*(\([\w\s,]*\)|(?:[\w.,* \t]|\\\n)+)")
# fmt: on
_NEWEST_MINOR = 10


class Sign(NamedTuple):
    python: Tuple[int, int]
    weight: int
    line: int
    what: str


class Source(NamedTuple):
    imports: Dict[str, int]  # each dotted name, with its first line. A relative one starts with its dots.
    names: Dict[str, int]  # as `lasagne.layers.batch_norm`; a keyword is `lasagne:flip_filters`
    sign: Optional[Sign]
    fault: Optional[Tuple[int, str]]  # the line that no Python reads, and why
    float32: int = 0  # the first line that uses it
    floatx: bool = False  # whether it gives a value that type


def read(text: str, watched: List[str]) -> Source:
    """Read a file's text. Names are collected only for the `watched` packages."""
    code = _Code(text)
    imports: Dict[str, int] = {}
    aliases: Dict[str, str] = {}
    for found in _IMPORT.finditer(code.text):
        module, line = found.group(1), code.line(found)
        for words in filter(None, (each.split() for each in re.sub(r"[()\\]", " ", found.group(2)).split(","))):
            whole = f"{module}{'' if module.endswith('.') else '.'}{words[0]}" if module else words[0]
            imports.setdefault(whole, line)
            if module or len(words) > 1:
                aliases[whole if words[0] == "*" else words[-1]] = whole
            else:
                aliases[whole.partition(".")[0]] = whole.partition(".")[0]
    taken = {alias: whole for alias, whole in aliases.items() if whole.partition(".")[0] in watched}
    names = {name: line for name, line in imports.items() if name.partition(".")[0] in watched}
    for name, line in _names(code, taken):
        names.setdefault(name, line)
    sign, fault = _parse(text, code)
    sign = sign or _sign_in_words(text, code, aliases)
    return Source(imports, names, sign, fault, _first_float32(text), bool(_TYPED_AS_FLOATX.search(code.text)))


def read_notebook(text: str, watched: List[str]) -> Source:
    try:
        book = json.loads(text)
        cells = book["cells"] if "cells" in book else [cell for sheet in book["worksheets"] for cell in sheet["cells"]]
        code = ["".join(cell.get("source") or cell.get("input", "")) for cell in cells if cell["cell_type"] == "code"]
        version = str(book.get("metadata", {}).get("language_info", {}).get("version"))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        return Source({}, {}, None, (getattr(error, "lineno", 1), "it is not a notebook"))
    source = read(re.sub(r"(?m)^[ \t]*[%!].*", "", "\n".join(code)), watched)
    python = {"2.": (2, 7), "3.": (3, 6)}.get(version[:2])
    sign = source.sign or (Sign(python, NAME, 1, f"a kernel of Python {version}") if python else None)
    # A notebook's lines are not its file's, and a cell that does not parse stops no other.
    imports, names = dict.fromkeys(source.imports, 1), dict.fromkeys(source.names, 1)
    return Source(imports, names, sign and sign._replace(line=1), None, min(source.float32, 1), source.floatx)


def without_comments(text: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda found: "" if found.group()[0] == "#" else found.group(), text)


def _first_float32(text: str) -> int:
    found = _FLOAT32.search(text) and _FLOAT32.search(without_comments(text))
    return found.string.count("\n", 0, found.start()) + 1 if found else 0


class _Code:
    """A source with its comments gone and its strings emptied, on the same lines. A string's later lines are NULs."""

    def __init__(self, text: str) -> None:
        def emptied(found: "re.Match[str]") -> str:
            return "" if found.group()[0] == "#" else '""' + "\n\0" * found.group().count("\n")

        self.text = _STRING_OR_COMMENT.sub(emptied, text)
        self._breaks = [found.start() for found in re.finditer("\n", self.text)]

    def line(self, found: "re.Match[str]") -> int:
        return bisect.bisect_left(self._breaks, found.start()) + 1


def _names(code: _Code, aliases: Dict[str, str]) -> Iterator[Tuple[str, int]]:
    if not aliases:
        return
    # NumPy's names are everyday words, so a bare one proves nothing.
    packages = {whole.partition(".")[0] for whole in aliases.values()} - {"numpy"}
    starred = [whole[:-1] for whole in aliases.values() if whole.endswith("*") and not whole.startswith("numpy")]
    own, seen = set(re.findall(r"\b(?:def|class) +(\w+)", code.text) if starred else []), set()
    for found in re.finditer(r"(?<![\w.])([A-Za-z_]\w*)(\.[\w.]+| *=(?!=)|\()?", code.text):
        if found.group() not in seen:
            seen.add(found.group())
            word, rest = found.group(1), found.group(2) or ""
            if rest.endswith("="):
                names = [f"{package}:{word}" for package in packages]
            elif word in aliases:
                names = [aliases[word] + rest.rstrip("(")]
            else:
                names = [module + word for module in starred if word not in own]
            yield from ((name, code.line(found)) for name in names)


def _parse(text: str, code: _Code) -> Tuple[Optional[Sign], Optional[Tuple[int, str]]]:
    """Find the oldest Python 3 that parses the text, or else whether it is Python 2."""
    first: Optional[SyntaxError] = None
    for minor in range(7, _NEWEST_MINOR + 1):  # `ast` goes no further back
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                ast.parse(text, feature_version=(3, minor))
            return (Sign((3, minor), SYNTAX, first.lineno or 1, "its syntax") if first else None), None
        except (ValueError, RecursionError, MemoryError) as error:
            return None, (1, str(error))
        except SyntaxError as error:
            first, last = first or error, error
        line = first.lineno or 1
        source = "".join(code.text.split("\n")[line - 1 : line])[:500]
        is_old = isinstance(first, TabError) or "Missing parentheses" in first.msg or re.match(OLD_SYNTAX, source)
        if is_old or re.search(r"(?m)^[ \t]*print[ \t]+[\w\"]", code.text):
            return Sign((2, 7), SYNTAX, line, "its syntax"), None
        if re.search(r"\b(async|await) *[=,.)]|\.async\b", source):  # ordinary names up to Python 3.6
            return None, None
    return None, (last.lineno or 1, last.msg)


def _sign_in_words(text: str, code: _Code, aliases: Dict[str, str]) -> Optional[Sign]:
    """Find a sign of one Python in a file that both may parse. What a `try` or a test of the version guards is none."""
    for name in ("dataclasses", "__future__.annotations"):
        if any(whole == name or whole.startswith(name + ".") for whole in aliases.values()):
            return Sign((3, 7), SYNTAX, 1, f"`{name}`")
    found = _PYTHON3_SYNTAX.search(code.text)
    found = found or (None if "print_function" in aliases else _PRINT_FUNCTION.search(code.text))
    if found:
        return Sign((3, 6), SYNTAX, code.line(found), "its syntax")
    unguarded, guards = _GUARDED.subn(lambda block: "\n" * block.group().count("\n"), code.text)
    plain = _Code(unguarded) if guards else code
    for found in _IMPORT.finditer(plain.text):
        for module in [found.group(1)] if found.group(1) else re.findall(r"(?:^|,)\s*([\w.]+)", found.group(2)):
            if module in PYTHON2_MODULES or module in _PYTHON3_MODULES:
                return Sign((2, 7) if module in PYTHON2_MODULES else (3, 6), NAME, plain.line(found), f"`{module}`")
    uses = list(_PYTHON2_NAMES.finditer(plain.text))
    defined = _defined(code, aliases) if uses else set()
    has_star = any(re.search(r"(compat|six|past|builtins).*\*", name) for name in aliases)
    for found in uses:
        name = found.group(found.lastindex or 0)
        if name not in defined and not (has_star and found.group(1)):
            return Sign((2, 7), NAME, plain.line(found), f"`{name}`")
    found = _PYTHON3_NAMES.search(plain.text) if "open" not in aliases else None
    if found:
        return Sign((3, 6), NAME, plain.line(found), "its calls")
    first_line = re.match(r"#!.*python([23])", text)
    return Sign((2, 7) if first_line.group(1) == "2" else (3, 6), NAME, 1, "its `#!`") if first_line else None


def _defined(code: _Code, aliases: Dict[str, str]) -> Set[str]:
    """Return the names that are not Python 2's here, since the file or a library gives them."""
    names = {name for name, whole in aliases.items() if not whole.startswith("itertools")}
    names.update(re.findall(r"\bdef (\w+)", code.text), re.findall(r"(?m)^[ \t]*(\w+) *=", code.text))
    names.update(["iteritems", "keys"] * ("pandas" in aliases.values()), ["imap"] * ("multiprocessing" in code.text))
    return names
