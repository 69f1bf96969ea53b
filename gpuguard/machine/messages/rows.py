"""The kinds of row in the table of messages, and the cures that many share."""

from typing import Any

from ...findings import ERROR, NOTE, Template

DOCTOR = "`gpuguard doctor` on that machine tells which"
REPAIRED = "put `import gpuguard` first, which repairs it; or "
SUPPLIED = "run the program under `gpuguard run`, which supplies the old names"
NEW_BACKEND = "move to the new backend: Theano 1.0.5, pygpu and `device=cuda`"
PURGE = "delete the compile cache, ~/.theano by default"


def no_header(names: str) -> str:
    """As g++, clang and Visual C++ say it, in any language."""
    return r"[:'](?P<name>(%s)\.h)'?(:(?![\dP])|file not found)" % names


def no_library(names: str) -> str:
    """As GNU's linker says it, in any language, and as Apple's does."""
    return r"(cannot find|library not found for|/ld[^-:]{0,8}:[^-/]{0,30}) -l(?P<name>%s)" % names


class Pattern(Template):
    """All of `expressions` must occur, or with a `!` must not. The last is the message, and its groups fill the texts.

    Mail re-wraps a log anywhere, so they are matched with all white space removed, from them and from the text.
    """

    def __init__(self, rule: str, expressions: Any, *texts: str, severity: str = ERROR) -> None:
        Template.__init__(self, rule, severity, *texts)
        self.expressions = expressions if isinstance(expressions, tuple) else (expressions,)


class Guess(Pattern):
    """Its reason only lists candidates, so it gives way to what the machine's own facts show."""


class Broad(Guess):
    """It fits a whole family of messages, so it also gives way to any row that fits better."""


class Symptom(Pattern):
    """It follows from an earlier failure, which is shown first if it is known."""


class Harmless(Pattern):
    """A line that looks alarming, and is not."""

    def __init__(self, expressions: Any, *texts: str) -> None:
        Pattern.__init__(self, "harmless", expressions, *texts, severity=NOTE)
