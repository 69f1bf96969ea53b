"""Something in Theano's settings that it would not read as meant. `diagnosis.config` has the words for each kind."""

from typing import Any, Optional


class Flaw:
    def __init__(self, kind: str, file: Optional[str] = None, line: Optional[int] = None, **fields: Any) -> None:
        self.kind, self.fields = kind, fields
        self.file, self.line = file, line  # None for THEANO_FLAGS
