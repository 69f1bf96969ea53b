"""Predict the findings on a small expression."""

import numpy as np
import theano.tensor as T
from models import hidden
from theano.compile.ops import as_op

import gpuguard

y, rows, mask, images = T.ivector("y"), T.ivector("rows"), T.imatrix("mask"), T.ftensor4("images")
flip = as_op([T.fmatrix], [T.fmatrix])(np.flipud)


load = as_op([T.lscalar], [T.bmatrix])(np.eye)


def alarms(build, gradient=False, **options):
    """The findings on `build(h)` and, if asked, its gradient. `h` is on the GPU."""
    x, h = hidden()
    output = build(h)
    outputs = [output, T.grad(output, x)] if gradient else [output]
    report = gpuguard.predict([x, y, rows, mask, images], outputs, on_unused_input="ignore", **options)
    assert report.checked, str(report)
    return [finding for finding in report.findings if finding.severity != "note"]


def softmax(x):
    e = T.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def ramp(h):
    return T.arange(h.shape[0], dtype="float32")
