"""In place of the linker of a predicted graph that holds GPU ops. It links nothing, and refuses each call."""

import sys
from typing import Any, List, Tuple

from ..backends import graphs
from ..findings import Finding, Report
from ..policy import enforcement
from ..rules import ERROR
from ..support import frames


class Unlinked:
    def __init__(self, fgraph: Any) -> None:
        on_gpu = [node for node in fgraph.apply_nodes if any(graphs.is_gpu_type(each.type) for each in node.outputs)]
        message = "this function's placement was predicted, but it cannot run on the CPU"
        why = "the program builds GPU ops by name: " + ", ".join(sorted({type(node.op).__name__ for node in on_gpu}))
        cure = "to call it, run on a GPU without `predict`"
        self.fgraph = fgraph
        self.report = Report([Finding("gpu-only", ERROR, message, why, cure, at=frames.caller())], predicted=True)

    def make_thunk(self, input_storage: List[Any], **options: Any) -> Tuple[Any, List[Any], List[Any]]:
        def call(**options: Any) -> None:
            raise enforcement.refusal(self.report)

        vars(call).update(need_update_inputs=False, storage_map={})
        container = sys.modules["theano"].gof.Container
        inputs = [container(variable, cell) for variable, cell in zip(self.fgraph.inputs, input_storage)]
        return call, inputs, [container(variable, [None], True) for variable in self.fgraph.outputs]
