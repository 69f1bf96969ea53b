"""Apply the moves' formulas with no device, so that their values can be checked anywhere."""

from types import SimpleNamespace

import theano

from gpuguard.speed import moves


def moving_mode(linker, moved):
    """`moved` gains the name of each op that is rewritten."""

    @theano.gof.local_optimizer(None)
    def move(node):
        new = moves.replacements(node, SimpleNamespace(cudnn=False, opencl=False))
        moved.extend([type(node.op).__name__] if new else [])
        return new

    rewrite = theano.tensor.opt.in2out(move)
    rewrite.failure_callback = None
    return theano.Mode(linker, "fast_run").excluding("inplace", "fusion").register((rewrite, 48))
