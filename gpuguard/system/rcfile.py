"""Read Theano's rc files with the parser that Theano uses, but past its crashes, and with line numbers."""

import codecs
import io
import locale
import os
import re
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

from ..compat import PY2, native

MOST_BYTES = 1 << 20

configparser = __import__("ConfigParser" if PY2 else "configparser")


class Entry(NamedTuple):
    section: str
    key: str
    file: str
    line: int


class Fault(NamedTuple):
    is_plain: bool  # whether the meaning is plain, so that the file was read as meant
    file: str
    line: Optional[int]
    problem: str
    cure: str


class RcFiles:
    def __init__(self, paths: List[str], is_option: Callable[[str, str], bool]) -> None:
        self.entries: List[Entry] = []
        self.faults: List[Fault] = []
        self.read: List[str] = []
        self.unreadable: List[Tuple[str, str]] = []
        self.crowded_headers: List[Tuple[str, int]] = []  # with settings after the `]`
        self._is_option = is_option
        home = os.path.split(os.path.expanduser("~"))[-1]
        defaults = {name: os.getenv(name, "") for name in ("LSCRATCH", "TMPDIR", "TEMP", "TMP")}
        defaults.update(USER=os.getenv("USER", home), PID=str(os.getpid()))
        self.parser: Any = (
            configparser.SafeConfigParser(defaults) if PY2 else configparser.ConfigParser(defaults, strict=False)
        )
        for path in paths:
            text = self._text(path)
            if text is not None:
                self.read.append(path)
                self._parse(path, text)

    def value(self, section: str, key: str) -> Optional[str]:
        if not self.parser.has_section(section) or not self.parser.has_option(section, key):
            return None
        try:
            return self.parser.get(section, key)
        except configparser.InterpolationError:
            return self.parser.get(section, key, raw=True)

    def _text(self, path: str) -> Optional[str]:
        if not os.path.lexists(path) or path == os.devnull:
            return None
        try:
            if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
                self.faults.append(
                    Fault(
                        False,
                        path,
                        None,
                        "this is a pipe or a device, on which Theano may wait for ever",
                        "name a regular file in THEANORC",
                    )
                )
                return None
            with io.open(path, "rb") as file:
                data = file.read(MOST_BYTES + 1)
        except EnvironmentError as error:
            self.unreadable.append((path, error.strerror or str(error)))
            return None
        if len(data) > MOST_BYTES:
            self.faults.append(
                Fault(
                    False,
                    path,
                    None,
                    "this rc file is over the size limit of 1 MiB",
                    "check that THEANORC names the right file",
                )
            )
            return None
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return self._recoded(path, data, "utf-16", "the file is UTF-16")
        if data.startswith(codecs.BOM_UTF8):
            return self._recoded(path, data, "utf-8-sig", "the file starts with a byte-order mark")
        try:
            return native(data) if PY2 else data.decode(locale.getpreferredencoding(False))
        except UnicodeError:
            return self._recoded(path, data, "utf-8", "the file has characters that this locale cannot decode")

    def _recoded(self, path: str, data: bytes, encoding: str, problem: str) -> str:
        self.faults.append(Fault(True, path, 1, problem, "save it as plain ASCII, or as UTF-8 with no byte-order mark"))
        return native(data.decode(encoding, "replace"))

    def _parse(self, path: str, text: str) -> None:
        feed = _Feed(self._lines(path, re.split(r"\r\n|\r|\n", text)))
        seen: Dict[Tuple[str, str], Tuple[int, str]] = {}

        def note_key(key: str) -> str:
            entry = Entry(feed.section, key, path, feed.number)
            self.entries.append(entry)
            first = seen.setdefault((feed.section, key.lower()), (feed.number, feed.value))
            if first[0] != feed.number and not PY2:
                self.faults.append(
                    Fault(
                        first[1] == feed.value,
                        path,
                        feed.number,
                        f"`{key}` is already set on line {first[0]}",
                        "keep one of the two lines",
                    )
                )
            return key.lower()

        self.parser.optionxform = note_key
        try:
            self.parser.readfp(feed) if PY2 else self.parser.read_file(feed)
        except configparser.MissingSectionHeaderError:
            self.faults.append(
                Fault(
                    False,
                    path,
                    feed.number,
                    "this line comes before any section header",
                    "put a header such as `[global]` above it",
                )
            )
        except configparser.ParsingError as error:
            self.faults += [
                Fault(
                    False,
                    path,
                    feed.numbers[number - 1],
                    "this line is neither `key = value` nor a `[section]`",
                    "complete it, or start it with `#`",
                )
                for number, _ in error.errors[:5]
            ]
        except AttributeError:  # the parser's own crash, at an indented line after one that it could not read
            self.faults.append(
                Fault(
                    False,
                    path,
                    feed.number,
                    "this line continues one that has no key",
                    "write each setting as `key = value`",
                )
            )
        finally:
            del self.parser.optionxform

    def _lines(self, path: str, lines: List[str]) -> Iterator[Tuple[int, str, str]]:
        """Each line with its number and section, after mending headers and indents."""
        section, sections, key_indent = "", set(), None
        for number, line in enumerate(lines, 1):
            stripped = line.strip()
            header = re.match(
                r"\[(.+)\]" if configparser.RawConfigParser.SECTCRE.match("[]]") else r"\[([^]]+)\]", stripped
            )
            if stripped and stripped[0] not in "#;":
                indent, key = len(line) - len(line.lstrip()), re.split("[=:]", stripped)[0].strip()
                is_setting = key != stripped and self._is_option(section or "global", key)
                continues = indent > (0 if PY2 else indent if key_indent is None else key_indent)
                if continues and (header or is_setting):
                    self.faults.append(
                        Fault(
                            True,
                            path,
                            number,
                            "this line is indented, which joins it to the value above",
                            "remove the indent",
                        )
                    )
                    indent, continues = key_indent or 0, False
                    line = " " * indent + stripped
                if header and not continues:
                    section, key_indent = header.group(1), None
                    if section in sections and section != "DEFAULT" and not PY2:
                        self.faults.append(
                            Fault(True, path, number, f"`[{section}]` is repeated", "merge the two sections")
                        )
                    sections.add(section)
                    if re.match(r"[^#;]*=", stripped[header.end() :]):
                        self.crowded_headers.append((path, number))
                elif not continues:
                    key_indent = indent
                    if not section and is_setting:
                        self.faults.append(
                            Fault(
                                True,
                                path,
                                number,
                                "this line comes before any section header",
                                "put `[global]` above it",
                            )
                        )
                        section = "global"
                        yield number, section, "[global]"
            yield number, section, line


class _Feed:
    """A file for the parser, which remembers where the parser is."""

    def __init__(self, lines: Iterator[Tuple[int, str, str]]) -> None:
        self._lines = lines
        self.number, self.section, self.value = 0, "", ""
        self.numbers: List[int] = []

    def readline(self) -> str:
        entry = next(self._lines, None)
        if entry is None:
            return ""
        self.number, self.section, line = entry
        self.numbers.append(self.number)
        self.value = re.split("[=:]", line, maxsplit=1)[-1].strip()
        return line + "\n"

    def __iter__(self) -> Iterator[str]:
        return iter(self.readline, "")
