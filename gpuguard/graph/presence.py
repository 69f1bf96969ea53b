"""While a prediction is on and Theano is on the CPU, let a program that needs a GPU build its graphs."""

import sys
import threading
from typing import Any, List, Optional, Tuple

from .. import settings, theanos
from ..patching import Patches

_patches: Optional[Patches] = None
_holders: List[object] = []
_lock = threading.RLock()
cudnn_was_asked_for = False


def is_on() -> bool:
    return _patches is not None


def hold(holder: object, wanted: bool) -> None:
    """The stand-in stays for as long as the process or any block wants it."""
    with _lock:
        _holders[:] = [each for each in _holders if each is not holder] + ([holder] if wanted else [])
        refresh()


def refresh() -> None:
    global _patches, cudnn_was_asked_for
    from ..startup.state import state

    with _lock:
        if _patches is not None and not _holders:
            _patches.undo()
            _patches, cudnn_was_asked_for = None, False
        elif _patches is None and _holders and state.is_loaded and not state.backend() and not state.unpredictable():
            from . import standin

            _patches = Patches()
            standin.install(_patches, [None] + list(state.context_names), _answer_about_cudnn)
            standin.offer_pygpu(_patches)
            if state.predicted_device:
                _patches.set(vars(type(sys.modules["theano"].config))["device"], "val", state.predicted_device)


def _answer_about_cudnn() -> bool:
    """A program that asks is told yes, and is judged so, unless the user has said otherwise."""
    global cudnn_was_asked_for
    if settings.current().cudnn is False:
        return False
    cudnn_was_asked_for = True
    return True


def needs_real_gpu(maker: Any) -> bool:
    return is_on() and theanos.has_gpu_variables(maker.fgraph)


class Unlinked:
    """In place of the linker of a graph that holds GPU ops. It links nothing, and each call goes to `on_call`."""

    def __init__(self, fgraph: Any, on_call: Any) -> None:
        self.fgraph, self._on_call = fgraph, on_call

    def make_thunk(self, input_storage: List[Any], **options: Any) -> Tuple[Any, List[Any], List[Any]]:
        container = sys.modules["theano"].gof.Container

        def call(**options: Any) -> List[None]:
            self._on_call()
            return [None] * len(self.fgraph.outputs)

        vars(call).update(need_update_inputs=False, storage_map={})
        return (
            call,
            [container(variable, cell) for variable, cell in zip(self.fgraph.inputs, input_storage)],
            [container(variable, [None], True) for variable in self.fgraph.outputs],
        )
