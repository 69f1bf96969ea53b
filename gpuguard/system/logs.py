"""Read a saved or pasted log, in bounded memory."""

import codecs
import re
from typing import Any

from ..compat import native
from ..findings import NOTE, Finding, Report
from .signatures import Recogniser, squeeze

_CHUNK, _OVERLAP = 1 << 18, 2048
# A mail's quote marks and soft line breaks, and a terminal's colours.
_NOISE = re.compile(r"=\r?\n(?!\r?\n)[ \t>|]*|[\r\n][ \t]*[>|][ \t>|]*|\x1b\[[0-9;]*[A-Za-z]")


def explain(stream: Any) -> Report:
    data = stream.read(_CHUNK)
    if data.startswith(b"\x1f\x8b"):
        raise ValueError("this log is compressed; pipe it through `zcat`")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell saves it
    decoder = codecs.getincrementaldecoder("utf-16" if is_utf16 else "utf-8-sig")("replace")
    recogniser, tail = Recogniser(), ""
    while data:
        text = tail + native(decoder.decode(data)).replace("\0", "")  # UTF-16 that has lost its mark
        recogniser.feed(squeeze(_NOISE.sub("", text).replace("=3D", "=")))
        tail, data = text[-_OVERLAP:], stream.read(_CHUNK)
    findings = recogniser.findings()
    return Report(
        findings
        or [
            Finding(
                "unrecognised",
                NOTE,
                "nothing in this log is recognised",
                "a fallback to the CPU leaves no trace in a log",
                "run the program under `gpuguard run`, or run `gpuguard doctor`",
            )
        ],
        checked=bool(findings),
    )
