"""Whether the error that ended a program means that it was written for Python 2."""

import re
import traceback
from typing import List

from ..findings import Finding
from ..rules import ERROR
from ..support.compat import PY2, native
from ..support.files import source_path, text_of

_OLD_SYNTAX = (
    r"""\s*(print\s+[^\s(=]|print\s*>>|exec\s+[\w"']|except\s+[\w.(), ]+,\s*\w+\s*:|raise\s+\w+\s*,)|"""
    r""".*(\bur["']|\b\d+L\b|<>|`.+`|\b0\d+\b|\blambda\s*\(|\bdef\s+\w+\s*\((.*,\s*)?\()|.*:\s*print\s+[^\s(=]"""
)
# Each would have worked on Python 2. A `NameError` for `Queue` would not: that is a forgotten import.
_OLD_NAMES = (
    r"No module named '(cPickle|cStringIO|StringIO|urllib2|ConfigParser|Queue|__builtin__)'|"
    r"name '(xrange|raw_input|unicode|basestring|execfile|izip)' is not defined|"
    r"(?<!DataFrame')(?<!Series') object has no attribute '(iteritems|itervalues|iterkeys|has_key)'|"  # not pandas's
    r"cannot import name 'izip'|'itertools' has no attribute 'izip'"
)
_NEW_SYNTAX = r"""(?m)(?<!\w)r?fr?""|^\s*(nonlocal \w|async def |def .*\)\s*->)|\byield from\b"""
_STRING_OR_COMMENT = r'''(?s:""".*?""")|(?s:\'\'\'.*?\'\'\')|'[^'\n]*'|"[^"\n]*"|#.*'''


def check(error: BaseException, command: str) -> List[Finding]:
    if PY2:
        return []
    if isinstance(error, SyntaxError):
        file, line, text = error.filename, error.lineno, native(error.text or "").strip()
        is_old = (
            isinstance(error, TabError) or "Missing parentheses" in str(error) or re.match(_OLD_SYNTAX, _code(text))
        )
    elif isinstance(error, (ImportError, NameError, AttributeError)) and error.__traceback__:
        file, line, _, text = traceback.extract_tb(error.__traceback__)[-1]
        is_old = re.search(_OLD_NAMES, str(error))
    else:
        return []
    if not is_old or re.search(_NEW_SYNTAX, _code(text_of(source_path(file or "")))):
        return []
    cure = (
        "run it on Python 2.7, where Theano 1.0.5 and pygpu work. In gpuguard's checkout:\n"
        "make gpu GPU_PYTHON=2.7, and activate the environment that it names\n"
        f"then, here: gpuguard run {command}"
    )
    why = f"{type(error).__name__}: {error}"
    return [Finding("unsupported-stack", ERROR, "this is a Python 2 program", why, cure, at=(file, line, text))]


def _code(source: str) -> str:
    return re.sub(_STRING_OR_COMMENT, '""', source)
