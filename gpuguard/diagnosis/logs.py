"""Find the known patterns in a message, or in a saved or pasted log, in bounded memory."""

import codecs
import re
from typing import Any, Dict, Iterator, List, Optional

from ..findings import Finding, Report, errors_in, referring_to_doctor, root_cause_first
from ..machine import cuda_releases
from ..rules import ERROR, NOTE
from ..support.compat import native
from ..support.versions import version_tuple
from .log_patterns import DOCTOR, PATTERNS, Guess, Pattern

_SYMPTOMS = ("start-failed", "compile-failed")
_SONAME = r"lib(cudart|cublas)\.so\.(\d+(?:\.\d)?)(?![\d.])"
# Quotes as compilers curl them, and as HTML, JSON and mail escape them.
_QUOTES = {"'": r"‘|’|\\'|&#39;|&#x27;|\\u201[89]|=E2=80=9[89]", '"': r'“|”|\\"|&quot;|\\u201[cd]|=E2=80=9[CD]'}
_CHUNK, _OVERLAP = 1 << 18, 2048
# A mail's quote marks and soft line breaks, and a terminal's colours.
_NOISE = re.compile(r"=\r?\n(?!\r?\n)[ \t>|]*|[\r\n][ \t]*[>|][ \t>|]*|\x1b\[[0-9;]*[A-Za-z]")


def explain(stream: Any) -> Report:
    data = stream.read(_CHUNK)
    if data.startswith(b"\x1f\x8b"):
        raise ValueError("this log is compressed; pipe it through `zcat`")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell saves it
    decoder = codecs.getincrementaldecoder("utf-16" if is_utf16 else "utf-8-sig")("replace")
    recogniser, tail = _Recogniser(PATTERNS), ""
    while data:
        text = tail + native(decoder.decode(data)).replace("\0", "")  # UTF-16 that has lost its mark
        recogniser.feed(_NOISE.sub("", text).replace("=3D", "="))
        tail, data = text[-_OVERLAP:], stream.read(_CHUNK)
    found = recogniser.findings()
    why = "a fallback to the CPU leaves no trace in a log"
    cure = "run the program under `gpuguard run`, or run `gpuguard doctor`"
    nothing = Finding("unrecognised", NOTE, "nothing in this log is recognised", why, cure)
    return Report(found or [nothing], checked=bool(found))


def recognise(text: str, patterns: Optional[List[Pattern]] = None) -> List[Finding]:
    recogniser = _Recogniser(patterns or PATTERNS)
    recogniser.feed(text)
    return recogniser.findings()


class _Recogniser:
    """Takes text piece by piece, and keeps only what matched."""

    def __init__(self, patterns: List[Pattern]) -> None:
        self._patterns = patterns
        expressions = {each.lstrip("!") for pattern in patterns for each in pattern.expressions}
        self._pending = {each: re.compile(each.replace(" ?", "").replace(" ", "")) for each in expressions}
        self._matched: Dict[str, Dict[str, Any]] = {}
        self._sonames: Dict[str, str] = {}

    def feed(self, text: str) -> None:
        for straight, others in _QUOTES.items():
            text = re.sub(others, straight, text)
        text = "".join(text.split())
        for expression, compiled in list(self._pending.items()):
            found = compiled.search(text)
            if found:
                self._matched[expression] = found.groupdict()
                del self._pending[expression]
        for kind, version in re.findall(_SONAME, text):
            self._sonames.setdefault(kind, version)

    def findings(self) -> List[Finding]:
        found = list(self._from_table()) + list(self._mixed_sonames())
        if any(each.rule not in _SYMPTOMS for each in errors_in(found)):
            found = [each for each in found if each.rule not in _SYMPTOMS]
        return root_cause_first(found)

    def _from_table(self) -> Iterator[Finding]:
        for pattern in self._patterns:
            if all((each.lstrip("!") in self._matched) != each.startswith("!") for each in pattern.expressions):
                finding = pattern.fill(**self._matched[pattern.expressions[-1]])
                finding._refers_to_doctor = pattern.refers_to_doctor
                yield _as_guess(finding) if isinstance(pattern, Guess) else finding

    def _mixed_sonames(self) -> Iterator[Finding]:
        sonames = sorted(self._sonames.items())
        if cuda_releases.are_mixed(cuda_releases.families(kind, version_tuple(version)) for kind, version in sonames):
            names = " and ".join(f"lib{kind}.so.{version}" for kind, version in sonames)
            why = "both are on the link path, in which case purging the cache does not help; or the cache is stale"
            finding = Finding("mixed-toolkits", ERROR, f"{names} come from different toolkits", why, DOCTOR)
            yield _as_guess(referring_to_doctor(finding))


def _as_guess(finding: Finding) -> Finding:
    finding.why, finding._is_guess = "candidates: " + finding.why, True
    return finding
