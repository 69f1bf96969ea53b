"""Run Theano's own import with the settings that were meant, and catch what goes wrong in it."""

import logging
import os
import sys
import traceback
from typing import Any, Dict, List, Optional

from ..machine.configuration import Configuration
from ..policy import settings
from ..support import imports
from ..support.compat import PY2
from ..support.patching import Patches, filter_log
from . import progress

_BACKENDS_LOGS = ("theano.gpuarray", "theano.sandbox.gpuarray", "theano.sandbox.cuda")


class Loading:
    """Theano only logs a failed start. Those records are kept, and give way to one message."""

    def __init__(self, load: imports.Load) -> None:
        self.complaints: List[str] = []
        self.cause: Optional[BaseException] = None
        self.has_crashed = False
        settings.enter_block({"level": "raise"})  # a failed compile is told once, as the cause of the failed start
        try:
            with Patches() as patches, progress.shown("starting Theano"):
                for name in _BACKENDS_LOGS:
                    filter_log(patches, name, self._passes)
                load()
        except Exception as error:
            if PY2:
                vars(error)["__traceback__"] = sys.exc_info()[2]
            self.cause, self.has_crashed = error, True
        finally:
            settings.leave_block()

    def said(self) -> str:
        ending = traceback.format_exception_only(type(self.cause), self.cause) if self.cause else []
        return "\n".join(self.complaints + ending)

    def _passes(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.ERROR and "is not available" not in record.getMessage():
            return True
        self.cause = self.cause or sys.exc_info()[1]
        self.complaints.append(record.getMessage())
        return False


def hand_over_settings(config: Configuration, flags: Dict[str, str]) -> None:
    """Theano reads its settings as one module runs. Nothing is left in the environment for children to inherit."""

    def handler(load: imports.Load) -> None:
        with Patches() as patches:
            if config.replaces_files:
                patches.set_item(os.environ, "THEANORC", "")
            load()
        module: Any = sys.modules["theano.configparser"]
        if config.replaces_files:
            module.config_files = config.rc.paths
            module.theano_cfg, module.theano_raw_cfg = config.rc.parser, config.rc.raw_parser()
        module.THEANO_FLAGS_DICT.clear()
        module.THEANO_FLAGS_DICT.update(config.flags, **flags)

    imports.around("theano.configparser", handler)
