"""Read Theano's rc files with the parser that Theano uses, but past its crashes, and with line numbers."""

import codecs
import io
import locale
import os
import re
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

from ..support.python2 import PY2, native
from .spelling import Flaw

MOST_BYTES = 1 << 20

configparser = __import__("ConfigParser" if PY2 else "configparser")


class Entry(NamedTuple):
    section: str
    key: str
    file: str
    line: int


class RcFiles:
    def __init__(self, paths: List[str], is_option: Callable[[str, str], bool]) -> None:
        self.paths, self.was_mended = paths, False
        self.read: List[str] = []
        self.entries: List[Entry] = []
        self.flaws: List[Flaw] = []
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

    def raw_parser(self) -> Any:
        """The same settings without interpolation, which Theano reads where that fails."""
        raw = configparser.RawConfigParser()
        for section in self.parser.sections():
            raw.add_section(section)
            for key, value in self.parser.items(section, raw=True):
                raw.set(section, key, value)
        return raw

    def _mend(self, flaw: Flaw) -> None:
        """The meaning is plain, and the file is read so."""
        self.flaws.append(flaw)
        self.was_mended = True

    def _text(self, path: str) -> Optional[str]:
        if not os.path.lexists(path) or path == os.devnull:
            return None
        if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
            self.flaws.append(Flaw("not-a-file", path))
            return None
        try:
            with io.open(path, "rb") as file:
                data = file.read(MOST_BYTES + 1)
        except EnvironmentError as error:
            self.flaws.append(Flaw("unreadable", path, reason=error.strerror or error))
            return None
        if len(data) > MOST_BYTES:
            self.flaws.append(Flaw("too-large", path))
            return None
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return self._recoded(path, data, "utf-16", "is UTF-16")
        if data.startswith(codecs.BOM_UTF8):
            return self._recoded(path, data, "utf-8-sig", "starts with a byte-order mark")
        try:
            return native(data) if PY2 else data.decode(locale.getpreferredencoding(False))
        except UnicodeError:
            return self._recoded(path, data, "utf-8", "has characters that this locale cannot decode")

    def _recoded(self, path: str, data: bytes, encoding: str, fault: str) -> str:
        self._mend(Flaw("encoding", path, 1, fault=fault))
        return native(data.decode(encoding, "replace"))

    def _parse(self, path: str, text: str) -> None:
        feed = _Feed(self._lines(path, re.split(r"\r\n|\r|\n", text)))
        seen: Dict[Tuple[str, str], Tuple[int, str]] = {}

        def note_key(key: str) -> str:
            self.entries.append(Entry(feed.section, key, path, feed.number))
            first, value = seen.setdefault((feed.section, key.lower()), (feed.number, feed.value))
            if first != feed.number and not PY2:
                if value == feed.value:
                    self._mend(Flaw("repeated-key", path, feed.number, key=key, first=first))
                else:
                    self.flaws.append(Flaw("conflicting-key", path, feed.number, key=key, first=first))
            return key.lower()

        self.parser.optionxform = note_key
        try:
            self.parser.readfp(feed) if PY2 else self.parser.read_file(feed)
        except configparser.MissingSectionHeaderError:
            self.flaws.append(Flaw("no-section", path, feed.number))
        except configparser.ParsingError as error:
            self.flaws += [Flaw("unparsed", path, feed.numbers[number - 1]) for number, _ in error.errors[:5]]
        except AttributeError:  # the parser's own crash, at an indented line after one that it could not read
            self.flaws.append(Flaw("no-key", path, feed.number))
        finally:
            del self.parser.optionxform

    def _lines(self, path: str, lines: List[str]) -> Iterator[Tuple[int, str, str]]:
        """Each line with its number and section, after mending headers and indents."""
        section, sections, key_indent, stray_indent = "", set(), None, None
        for number, line in enumerate(lines, 1):
            stripped = line.strip()
            header = re.match(
                r"\[(.+)\]" if configparser.RawConfigParser.SECTCRE.match("[]]") else r"\[([^]]+)\]", stripped
            )
            if stripped and stripped[0] not in "#;":
                indent, key = len(line) - len(line.lstrip()), re.split("[=:]", stripped)[0].strip()
                # A library's option is not known by name, but stands in line with one that is.
                is_setting = key != stripped and (self._is_option(section or "global", key) or indent == stray_indent)
                continues = indent > (0 if PY2 else indent if key_indent is None else key_indent)
                if continues and (header or is_setting):
                    self._mend(Flaw("indent", path, number))
                    stray_indent, indent, continues = indent, key_indent or 0, False
                    line = " " * indent + stripped
                elif not continues:
                    stray_indent = None
                if header and not continues:
                    section, key_indent = header.group(1), None
                    if section in sections and section != "DEFAULT" and not PY2:
                        self._mend(Flaw("repeated-section", path, number, section=section))
                    sections.add(section)
                    if re.match(r"[^#;]*=", stripped[header.end() :]):
                        self.flaws.append(Flaw("crowded-header", path, number))
                elif not continues:
                    key_indent = indent
                    if not section and is_setting:
                        self._mend(Flaw("no-global", path, number))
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
