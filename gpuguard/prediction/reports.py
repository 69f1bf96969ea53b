"""The report that a CUDA GPU would give."""

import sys
from typing import Any

from ..backends import cudnn, graphs
from ..backends.devices import NEW
from ..diagnosis import this_process
from ..findings import Report, unchecked
from ..graph import source_lines
from ..graph.advice import Target
from ..graph.origins import Origin
from ..graph.verdicts import Judgement
from ..graph.walk import every_node
from ..policy import enforcement
from ..policy.settings import Settings
from ..rules import WARNING
from ..support import frames
from . import optimiser, pretence


def predict(origin: Origin, options: Settings) -> Report:
    if this_process.unpredictable():
        return Report(this_process.unpredictable(), checked=False, predicted=True, function=origin.name)
    has_cudnn = pretence.assumes_cudnn(options)
    device = f"predicted for a CUDA GPU {'with' if has_cudnn else 'without'} cuDNN"
    target = Target(NEW, device, cudnn=has_cudnn, predicted=True)
    try:
        nodes, target.has_gpu_passes = optimiser.place(origin.source, has_cudnn)
        target.runs_c = _would_run_c(origin.source.mode)
        report = Judgement(nodes, target, enforcement.acceptance(options), origin).report
    except Exception as error:
        found = [unchecked(f"`{origin.name}`", error)]
        return Report(found, checked=False, predicted=True, function=origin.name, device=device)
    for node in [node for node in every_node(nodes) if node.op in cudnn.CONVOLUTION_OPS][:1]:
        place = source_lines.of_node(node.source) or frames.caller()
        named = cudnn.convolution_by_name(node.op, place, WARNING, cudnn.FROM_THEN_ON)
        report.findings += enforcement.unaccepted([named], options)
    return report


def _would_run_c(mode: Any) -> bool:
    theano = sys.modules["theano"]
    mode = theano.compile.mode.get_mode(mode)
    if theano.config.cxx or type(mode.linker).__name__ == "PerformLinker":
        return graphs.runs_c(mode.linker)
    return mode is not theano.compile.mode.FAST_COMPILE  # with no compiler here, every linker looks like Python's
