"""Read THEANO_FLAGS as Theano does or, with `mend`, as it was meant."""

import re
import shlex
from typing import Container, List, Tuple

from .flaws import Flaw


def read(text: str, options: Container[str], mend: bool) -> Tuple[List[Tuple[str, str]], List[Flaw]]:
    try:
        pairs, with_comments = _split(text), _split(text, keep="#")
    except ValueError as error:
        if "#" in text:
            return read(text.rpartition("#")[0], options, mend)
        return [], [Flaw("open-quote", reason=error)]
    settings, flaws = [], [Flaw("comment")] if pairs != with_comments else []
    if "\\" in re.sub(r"""'[^']*'|"[^"]*"|\\[,\\"' ]""", "", text):
        flaws.append(Flaw("backslashes"))
    for pair in pairs:
        parts = _run_together(pair, options)
        if len(parts) > 1:
            flaws.append(Flaw("run-together", meant=",".join(parts)))
        for key, equals, value in [part.partition("=") for part in (parts if mend else [pair])]:
            if not equals:
                flaws.append(Flaw("no-equals", key=key))
                continue
            is_spaced = key != key.strip() and key.strip() in options
            if is_spaced:
                flaws.append(Flaw("space-before-equals", key=key.strip(), value=value.strip()))
            settings.append((key.strip(), value.strip()) if is_spaced and mend else (key, value))
    return settings, flaws


def _split(text: str, keep: str = "") -> List[str]:
    splitter = shlex.shlex(text, posix=True)
    splitter.whitespace, splitter.whitespace_split = ",", True
    splitter.commenters = splitter.commenters.replace(keep, "")
    return [pair.strip() for pair in splitter if pair.strip()]


def _run_together(pair: str, options: Container[str]) -> List[str]:
    """Spaces or `;` between settings, or quotes round them all, leave several in one."""
    gaps = [gap for gap in re.finditer(r"(?<![=\s,;])[\s,;]+(?=([\w.]+)\s*=)", pair) if gap.group(1) in options]
    edges = [0] + [edge for gap in gaps for edge in gap.span()] + [len(pair)]
    return [pair[start:end] for start, end in zip(edges[::2], edges[1::2])]
