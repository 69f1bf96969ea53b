"""While a prediction is on and Theano is on the CPU, let the program believe that it has a GPU."""

import sys
from typing import Any, Dict, Optional

from ..backends import compiler_turns, devices
from ..diagnosis import this_process
from ..policy import settings, start_record
from ..support.patching import Patches

_holders: Dict[int, object] = {}  # by identity
_pretence: Optional["_Pretence"] = None


class _Pretence:
    def __init__(self, start: start_record.Start) -> None:
        from . import fake_backend

        self.patches, self.has_promised_cudnn = Patches(), False
        fake_backend.install(self.patches, start.context_names, self._answer_about_cudnn)
        fake_backend.offer_pygpu(self.patches)
        if start.predicted_device:
            self.patches.set(vars(type(sys.modules["theano"].config))["device"], "val", start.predicted_device)

    def _answer_about_cudnn(self) -> bool:
        """A program that asks builds its graphs on the answer, so it is judged by that answer."""
        is_there = settings.current().cudnn is not False
        self.has_promised_cudnn = self.has_promised_cudnn or is_there
        return is_there


def is_on() -> bool:
    return _pretence is not None


def predicts(options: settings.Settings) -> bool:
    return devices.started() is None if options.predict == settings.WITHOUT_GPU else bool(options.predict)


def assumes_cudnn(options: settings.Settings) -> bool:
    return bool(_pretence and _pretence.has_promised_cudnn) if options.cudnn is None else options.cudnn


def hold(holder: Any, wanted: bool) -> None:
    """The pretence lasts for as long as the process or any block wants it."""
    if wanted:
        _holders[id(holder)] = holder
    if wanted or _holders.pop(id(holder), None) is not None:
        _refresh()


def follow_settings() -> None:
    if start_record.read().theano is not None:
        hold(settings, settings.process_wide().predict is True)
        if _holders:
            _refresh()


def _refresh() -> None:
    global _pretence
    with compiler_turns.turn():
        start = start_record.read()
        if _pretence and not _holders:
            _pretence.patches.undo()
            _pretence = None
        elif _holders and not _pretence and start.theano and not devices.started() and not this_process.unpredictable():
            _pretence = _Pretence(start)
