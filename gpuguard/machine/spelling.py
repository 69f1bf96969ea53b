"""Read THEANO_FLAGS, and the names and values of settings, as they were meant."""

import os
import re
import shlex
from typing import Callable, Container, Iterable, List, Optional, Tuple

DEVICE_OPTIONS = ("device", "init_gpu_device")

_QUOTES = "\"'“”‘’"
_TRUTH = {"true": "True", "yes": "True", "on": "True", "false": "False", "no": "False", "off": "False"}


def read_flags(text: str, options: Container[str], mend: bool, note: Callable[..., None]) -> List[Tuple[str, str]]:
    """Split THEANO_FLAGS into names and values, and call `note` with each mistake."""
    try:
        pairs, with_comments = _split(text), _split(text, keep="#")
    except ValueError as error:
        if "#" in text:
            return read_flags(text.rpartition("#")[0], options, mend, note)
        note("open-quote", reason=error)
        return []
    if pairs != with_comments:
        note("comment")
    if "\\" in re.sub(r"""'[^']*'|"[^"]*"|\\[,\\"' ]""", "", text):
        note("backslashes")
    settings = []
    for pair in pairs:
        parts = _run_together(pair, options)
        if len(parts) > 1:
            note("run-together", meant=",".join(parts))
        for key, equals, value in [part.partition("=") for part in (parts if mend else [pair])]:
            if equals:
                is_spaced = key != key.strip() and key.strip() in options
                if is_spaced:
                    note("space-before-equals", key=key.strip(), value=value.strip())
                settings.append((key.strip(), value.strip()) if is_spaced and mend else (key, value))
            elif unexpanded(key):
                note("unexpanded", variable=unexpanded(key), within="")
            else:
                note("bare-device" if device(key) else "no-equals", key=key, meant=device(key))
    return settings


def _split(text: str, keep: str = "") -> List[str]:
    splitter = shlex.shlex(text, posix=True)
    splitter.whitespace, splitter.whitespace_split = ",", True
    splitter.commenters = splitter.commenters.replace(keep, "")
    return [pair.strip() for pair in splitter if pair.strip()]


def _run_together(pair: str, options: Container[str]) -> List[str]:
    """Separate settings that were joined by spaces or `;`, or by quotes round them all."""
    gaps = [gap for gap in re.finditer(r"(?<![=\s,;])[\s,;]+(?=([\w.]+)\s*=)", pair) if gap.group(1) in options]
    edges = [0] + [edge for gap in gaps for edge in gap.span()] + [len(pair)]
    return [pair[start:end] for start, end in zip(edges[::2], edges[1::2])]


def unexpanded(text: str) -> Optional[str]:
    """Find a shell variable that was never expanded. `$ORIGIN` is the loader's, and `%(name)s` an rc file's."""
    found = re.search(r"\$(?!\{?(ORIGIN|LIB|PLATFORM)\b)(\{\w+\}|env:\w+|[A-Za-z_]\w*)|%[A-Za-z_]\w+%", text)
    return found.group() if found else None


def path_with_space(options: str) -> Optional[str]:
    """Find a path with a space in a compiler's options, which Theano splits at spaces even within quotes."""
    lines = [line.split() for line in options.splitlines()]
    for before, word in [pair for words in lines for pair in zip(words, words[1:])]:
        if "/" in before and word[0] not in "-@" and not os.path.exists(word) and os.name != "nt":
            return f"{before} {word}"
    return None


def device(text: str) -> Optional[str]:
    """Return Theano's spelling of the device that a text clearly names, or None."""
    name = re.sub(r"\s*[#;][^=]*$", "", text).strip().strip(_QUOTES).strip(" ,").lower()
    numbered = re.match(r"(cuda|gpu)(?:[: ]?(\d+)|\*)?$", name)
    if numbered:
        return numbered.group(1) + (numbered.group(2) or "")
    return name if re.match(r"(cpu|opencl\d+:\d+)$", name) else None


def value(name: str, text: str, declaration: str) -> Tuple[Optional[str], str]:
    """Return an option's value as it was meant (None if that is unclear), and what Theano would trip over."""
    meant, faults = text.strip(), []
    if meant != text:
        faults.append("the spaces round `=`")
    comment = re.search(r"(^|\s+)(#|;(?!\s*\w+->)).*$", meant)
    if comment:
        meant = meant[: comment.start()]
        faults.append("the comment")
    is_typed = re.search(r"(Bool|Int|Float|Device)Param|EnumStr", declaration)
    is_path = name.endswith(("root", "path", "dir"))
    if (is_typed or is_path) and len(meant) > 1 and meant[0] in _QUOTES and meant[-1] in _QUOTES:
        meant = meant.strip(_QUOTES)
        faults.append("the quotes")

    spelt: Optional[str] = meant
    if name in DEVICE_OPTIONS and (meant or name == "device"):
        spelt = device(meant)
    elif "BoolParam" in declaration and meant not in ("true", "false", "1", "0"):
        spelt = _TRUTH.get(meant.lower())
    elif "EnumStr(" in declaration:
        choices = re.findall(r"""["']([\w|&]+)["']""", declaration.partition("EnumStr(")[2])
        spellings = dict(_TRUTH if "True" in choices else {}, **{each.lower(): each for each in choices})
        spelt = meant if meant in choices else spellings.get(meant.lower(), meant)
    elif name == "mode" and meant.lower() in ("fast_run", "fast_compile"):
        spelt = meant.upper()
    if spelt != meant:
        faults.append("the star" if meant.endswith("*") else "that spelling")
    return spelt, " and ".join(faults)


def option(name: str, known: Iterable[str]) -> Optional[str]:
    """Guess which option was meant by a name that is misspelt or in the wrong section."""
    import difflib

    by_lower = {each.lower(): each for each in known}
    parts = name.lower().replace("__", ".").split(".")
    for start in range(len(parts)):
        if ".".join(parts[start:]) in by_lower:
            return by_lower[".".join(parts[start:])]
    close = difflib.get_close_matches(".".join(parts), list(by_lower), 1, 0.8)
    same_key = [each for each in sorted(by_lower) if each.endswith("." + parts[-1])]
    return by_lower[(close or same_key)[0]] if close or len(same_key) == 1 else None
