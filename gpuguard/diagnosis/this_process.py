"""Why this process, once Theano is imported, is not on a GPU or cannot do what is asked."""

from typing import Any, List

from ..backends import devices
from ..findings import Finding, errors_in
from ..policy import start_record
from ..policy.settings import Layer
from ..rules import ERROR, WARNING
from ..support import frames
from .gpus import PREDICT


def why_on_cpu() -> List[Finding]:
    """As errors, even if the user chose the CPU: the caller has asked for proof of a GPU."""
    start = start_record.read()
    if start.failure or errors_in(start.cpu_reason):
        return start.failure or start.cpu_reason
    chosen = [
        Finding(it.rule, ERROR, it.message, it.why, it.help, file=it.file, line=it.line) for it in start.cpu_reason
    ]
    why = "it was imported while gpuguard was off or predicting, so no device was chosen"
    cure = "import Theano outside that block, or set `device=cuda0` in THEANO_FLAGS; " + PREDICT
    return chosen or [Finding("cpu-device", ERROR, "Theano is on the CPU", why, cure)]


def imported_first(theano: Any) -> List[Finding]:
    """The reason, should a Theano that came before gpuguard be on the CPU."""
    device = vars(type(theano.config))["device"]
    if device.val == "cpu" and not device.is_default:
        message = "Theano is configured for the CPU, so its compiles are not checked"
        why = "`device=cpu` is set in THEANO_FLAGS or an rc file"
        return [Finding("cpu-device", WARNING, message, why, "remove that setting; " + PREDICT)]
    why = "Theano chooses its device while it is imported"
    why += "" if device.val == "cpu" else f"; it could not start `device={device.val}`"
    cure = "move `import gpuguard` up, above every import of Theano, Lasagne or Keras; " + PREDICT
    return [Finding("import-order", ERROR, "Theano was imported before gpuguard, and is on the CPU", why, cure)]


def unpredictable() -> List[Finding]:
    backend = devices.started()
    if not start_record.read().uses_old_backend and not (backend and backend.name == devices.OLD):
        return []
    why = "its passes exist only once nvcc has built `cuda_ndarray` and a GPU has answered"
    cure = "run on the GPU itself, or predict the new backend: Theano 0.9 or 1.0, with `device=cuda`"
    return [Finding("backend-unavailable", ERROR, "the old backend cannot be predicted", why, cure)]


def set_too_late(layer: Layer) -> List[Finding]:
    """`device`, `backend` and `repairs` act while Theano is imported."""
    began_with, backend = start_record.read().options, devices.started()
    actual = [
        ("device", backend.device if backend else "cpu"),
        ("backend", backend and backend.name),
        ("repairs", None),
    ]
    for name, value in actual if began_with else ():
        if name in layer and layer[name] not in (getattr(began_with, name), value):
            message = f"`{name}` cannot be set once Theano is imported"
            why = "Theano starts its device while it is imported"
            cure = "call `gpuguard.configure` before anything imports Theano"
            return [Finding("import-order", ERROR, message, why, cure, at=frames.caller())]
    return []
