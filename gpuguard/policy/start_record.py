"""What became of this process's start-up: a plain record, which decides nothing."""

from typing import Any, List, NamedTuple, Optional

from ..findings import Finding
from .settings import Settings


class Start(NamedTuple):
    options: Optional[Settings]  # those that it began with
    theano: Any  # once it has loaded; kept even when the import then raises, since it cannot be imported twice
    failure: List[Finding]
    cause: Optional[BaseException]  # of the failure
    cpu_reason: List[Finding]  # why no device was started; a warning if the user chose that
    notes: List[Finding]
    uses_old_backend: bool
    context_names: List[str]
    predicted_device: str  # what `config.device` says to a program under prediction


_start = Start(None, None, [], None, [], [], False, [], "")


def read() -> Start:
    return _start


def has_repairs() -> bool:
    return _start.options is None or _start.options.repairs


def write(**fields: Any) -> None:
    global _start
    _start = _start._replace(**fields)
