"""Read Theano's rc files as its parser does, but with line numbers, and past the mistakes that would crash it."""

import codecs
import io
import locale
import os
import re
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Tuple

from ..support.portable import PY2, native, utf8

MOST_BYTES = 1 << 20
_MOST_UNPARSED_LINES = 5
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
configparser = __import__("ConfigParser" if PY2 else "configparser")


class Entry(NamedTuple):
    section: str
    key: str
    file: str
    line: int


class RcFiles:
    """The settings of the rc files, in a `parser` with interpolation and a `raw_parser` without."""

    def __init__(self, paths: List[str], is_option: Callable[[str, str], bool], note: Callable[..., Any]) -> None:
        self.paths, self.was_mended, self._is_option, self._note = paths, False, is_option, note
        self.read: List[str] = []
        self.entries: List[Entry] = []
        defaults = {name: os.getenv(name, "") for name in ("LSCRATCH", "TMPDIR", "TEMP", "TMP")}
        defaults.update(USER=os.getenv("USER", os.path.split(os.path.expanduser("~"))[-1]), PID=str(os.getpid()))
        options = {} if PY2 else {"strict": False}
        self.parser: Any = (configparser.SafeConfigParser if PY2 else configparser.ConfigParser)(defaults, **options)
        self.raw_parser: Any = configparser.RawConfigParser(**options)
        for path in [each for each in paths if os.path.lexists(each) and each != os.devnull]:
            clean = "\n".join(self._clean_lines(path, self._text(path) or ""))
            for parser in (self.parser, self.raw_parser):
                parser.readfp(io.BytesIO(utf8(clean))) if PY2 else parser.read_string(clean)

    def value(self, section: str, key: str) -> Optional[str]:
        if not self.parser.has_section(section) or not self.parser.has_option(section, key):
            return None
        try:
            return self.parser.get(section, key)
        except configparser.InterpolationError:
            return self.parser.get(section, key, raw=True)

    def _mend(self, kind: str, path: str, line: int, **fields: Any) -> None:
        self._note(kind, path, line, **fields)
        self.was_mended = True

    def _text(self, path: str) -> Optional[str]:
        if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
            return self._note("not-a-file", path)
        try:
            with io.open(path, "rb") as file:
                data = file.read(MOST_BYTES + 1)
        except EnvironmentError as error:
            return self._note("unreadable", path, reason=error.strerror or error)
        if len(data) > MOST_BYTES:
            return self._note("too-large", path)
        self.read.append(path)
        # Theano reads the locale's encoding. PowerShell saves UTF-16, and Notepad a byte-order mark.
        text = native(data if PY2 else data.decode(locale.getpreferredencoding(False), "replace"))
        if data.startswith(_UTF_16 + (codecs.BOM_UTF8,)) or (not PY2 and chr(0xFFFD) in text):
            self._mend("encoding", path, 1)
            return native(data.decode("utf-16" if data.startswith(_UTF_16) else "utf-8-sig", "replace"))
        return text

    def _clean_lines(self, path: str, text: str) -> List[str]:
        """Record each key and each mistake, and return lines that the parser reads without error."""
        clean: List[str] = []
        seen: Dict[Tuple[str, str], Tuple[int, str]] = {}
        section, sections, key_indent, stray_indent, unparsed = "", set(), None, None, []
        for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
            stripped, indent = line.strip(), len(line) - len(line.lstrip())
            is_comment = stripped.startswith(("#", ";"))
            # To Python 2's parser an indented line is never a comment, and a line that starts with `rem` is one.
            if not stripped or (re.match(r"(?i)[#;]|rem(\s|$)", line) if PY2 else is_comment):
                clean.append(stripped)
                continue
            header, parts = self.parser.SECTCRE.match(stripped), re.split("[=:]", stripped, maxsplit=1)
            key, value = parts[0].strip(), parts[-1].strip()
            # A library's own option has an unknown name, so it is told by having the same indent as a known one.
            is_setting = len(parts) == 2 and (self._is_option(section or "global", key) or indent == stray_indent)
            if indent <= (0 if PY2 else indent if key_indent is None else key_indent):
                stray_indent = None
            elif header or (is_setting and not is_comment):
                self._mend("indent", path, number)
                stray_indent, indent = indent, key_indent or 0
            elif key_indent is not None:  # it continues a value
                clean.append(" " + stripped)
                continue
            else:  # Python 2's parser refuses an indented line that continues nothing
                key = ""

            if header:
                section, key_indent = header.group(1), None
                if section in sections and section != "DEFAULT" and not PY2:
                    self._mend("repeated-section", path, number, section=section)
                sections.add(section)
                if re.match(r"[^#;]*=", stripped[header.end() :]):
                    self._note("crowded-header", path, number)
            elif not section and not is_setting:
                self._note("no-section", path, number)
                return []
            elif len(parts) == 1 or not key:
                unparsed.append(number)
                continue
            else:
                if not section:
                    self._mend("no-global", path, number)
                    section, clean = "global", ["[global]"]
                key_indent, (first, earlier) = indent, seen.setdefault((section, key.lower()), (number, value))
                self.entries.append(Entry(section, key, path, number))
                if first != number and not PY2 and value == earlier:
                    self._mend("repeated-key", path, number, key=key, first=first)
                elif first != number and not PY2:
                    self._note("conflicting-key", path, number, key=key, first=first)
            clean.append(stripped)
        for number in unparsed[:_MOST_UNPARSED_LINES]:
            self._note("unparsed", path, number)
        return clean
