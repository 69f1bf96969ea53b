"""What became of this process's start-up."""

import os
import sys
from typing import Any, List, Optional, Tuple

from .. import frames, policy, settings, theanos
from ..errors import BackendError
from ..findings import ERROR, WARNING, Finding, Report, errors_in
from ..settings import Layer, Settings
from ..system import tables

_PREDICT = "to check placement without a GPU, use `gpuguard run --predict` or GPUGUARD_PREDICT=1"


class State:
    def __init__(self) -> None:
        self.theano: Any = None  # kept even when its import raises, since it cannot be imported twice
        self.is_loaded = False
        self.pid: Optional[int] = None  # the process that started the GPU
        self.options: Optional[Settings] = None  # those that it started with
        self.findings: List[Finding] = []  # repairs, and the other notes of start-up
        self.failure: Optional[Tuple[List[Finding], Optional[BaseException]]] = None
        self.cpu_reason: List[Finding] = []  # why no device was started; a warning if the user chose that
        self.uses_old_backend = False
        self.context_names: List[str] = []
        self.predicted_device = ""  # what `config.device` says to a program under prediction
        self.skips_cudnn_convolutions = False
        self._has_warned = False

    def backend(self) -> Optional[theanos.Backend]:
        return theanos.active_backend() if self.is_loaded and not self.failure else None

    def require_gpu(self, options: Settings) -> bool:
        """Whether a compile is on the GPU and can be judged. If it is not, raise or warn as the level says."""
        if self.backend():
            self.refuse_forked_child()
            return True
        if self.failure:
            self.raise_failure(options)
        else:
            self.tell_once(self.cpu_reason or self.why_on_cpu(), options)
        return False

    def raise_failure(self, options: Settings) -> None:
        assert self.failure is not None
        self.tell_once(self.failure[0], options, self.failure[1])

    def tell_once(self, findings: List[Finding], options: Settings, cause: Optional[BaseException] = None) -> None:
        """Raise every time, but warn only the first."""
        raises = options.level == "strict" or (options.level == "raise" and errors_in(findings))
        if raises or (not self._has_warned and options.level != "off"):
            self._has_warned = self._has_warned or not raises
            # A module that failed to compile at start-up is a CompileError, and a failed start as well.
            policy.enforce(Report(findings, checked=False), options, cause, also=BackendError)

    def why_on_cpu(self) -> List[Finding]:
        """As errors, even if the user chose the CPU: the caller has asked for proof of a GPU."""
        if self.failure:
            return self.failure[0]
        if errors_in(self.cpu_reason):
            return self.cpu_reason
        return [
            Finding(each.rule, ERROR, each.message, each.why, each.help, file=each.file, line=each.line)
            for each in self.cpu_reason
        ] or [
            Finding(
                "cpu-device",
                ERROR,
                "Theano is on the CPU",
                "it was imported while gpuguard was off or predicting, so no device was chosen",
                "import Theano outside that block, or set `device=cuda0` in THEANO_FLAGS; " + _PREDICT,
            )
        ]

    def refuse_forked_child(self) -> None:
        self.pid = self.pid or os.getpid()
        if os.getpid() != self.pid:
            place = frames.caller()
            finding = Finding(
                "forked-worker",
                ERROR,
                "this worker was forked after its parent had started the GPU",
                "a GPU context does not survive `fork`",
                'start workers with `multiprocessing.get_context("spawn")`, or import Theano only inside the worker',
                at=place,
            )
            policy.enforce(Report([finding], checked=False), settings.current())

    def unpredictable(self) -> Optional[Finding]:
        backend = self.backend()
        if self.uses_old_backend or (backend and backend.name == theanos.OLD):
            return Finding(
                "backend-unavailable",
                ERROR,
                "the old backend cannot be predicted",
                "its passes exist only once nvcc has built `cuda_ndarray` and a GPU has answered",
                "run on the GPU itself, or predict the new backend: Theano 0.9 or 1.0, with `device=cuda`",
            )
        return None

    def refuse_late(self, layer: Layer) -> None:
        """`device`, `backend` and `repairs` act while Theano is imported."""
        if self.options is None:
            return
        backend = self.backend()
        actual = {"device": backend.device if backend else "cpu", "backend": backend and backend.name, "repairs": None}
        late = [
            name
            for name in ("device", "backend", "repairs")
            if name in layer and layer[name] not in (getattr(self.options, name), actual[name])
        ]
        if late:
            place = frames.caller()
            finding = Finding(
                "import-order",
                ERROR,
                f"`{late[0]}` cannot be set once Theano is imported",
                "Theano starts its device while it is imported",
                "call `gpuguard.configure` before anything imports Theano",
                at=place,
            )
            raise policy.error_for(Report([finding], checked=False), finding)

    def follow_settings(self) -> None:
        from ..graph import presence

        if self.is_loaded:
            presence.hold(self, settings.process_wide().predict is True)

    def cudnn_in_words(self) -> str:
        return "cuDNN " + tables.dotted(tables.cudnn_release(theanos.cudnn_version() or 0)[:2])


def imported_too_late() -> List[Finding]:
    """The reason, for a Theano that was on the CPU before gpuguard came."""
    config = vars(type(sys.modules["theano"].config))
    device = config["device"]
    if device.val == "cpu" and not device.is_default:
        return [
            Finding(
                "cpu-device",
                WARNING,
                "Theano is configured for the CPU, so its compiles are not checked",
                "`device=cpu` is set in THEANO_FLAGS or an rc file",
                "remove that setting; " + _PREDICT,
            )
        ]
    failed = "" if device.val == "cpu" else f"; it could not start `device={device.val}`"
    return [
        Finding(
            "import-order",
            ERROR,
            "Theano was imported before gpuguard, and is on the CPU",
            "Theano chooses its device while it is imported" + failed,
            "move `import gpuguard` up, above every import of Theano, Lasagne or Keras; " + _PREDICT,
        )
    ]


state = State()
