"""Judge a function as it was really compiled, on the device."""

from typing import Any

from ..backends import cudnn, devices, graphs, passes
from ..policy import enforcement
from ..policy.settings import Settings
from . import origins
from .advice import Target
from .verdicts import Judgement
from .walk import walk, without_collections


def observe(function: Any, backend: devices.Backend, options: Settings) -> Judgement:
    maker, is_opencl = function.maker, "opencl" in backend.device
    device, has_cudnn = f"{backend.device}, {backend.model}", bool(cudnn.loaded()) and not is_opencl
    with without_collections():
        nodes = walk(maker.fgraph)
        moved = any(output.on_gpu and node.op != "GpuFromHost" for node in nodes for output in node.outputs)
        target = Target(backend.name, device, cudnn=has_cudnn, opencl=is_opencl, fastmath=devices.uses_fastmath())
        target.runs_c, target.has_gpu_passes = graphs.runs_c(maker.linker), moved or passes.are_selected(maker.mode)
        target.follow(options)
        return Judgement(nodes, target, enforcement.acceptance(options), origins.of(function))
