"""usage: run.py quick|whole|large FAMILY,... [SHARE/SHARES [NAME...]]: compare cases on the device and the CPU.

It prints a line of JSON for each case and dtype. The device and its flags come from `THEANO_FLAGS`.
"""

import json
import sys
import time
import traceback
import warnings
from unittest import mock

import gpuguard

gpuguard.configure(level="off")
warnings.simplefilter("ignore")

import cases  # noqa: E402
import large  # noqa: E402
import theano  # noqa: E402
from comparing import Pair  # noqa: E402
from theano.gpuarray import dnn  # noqa: E402

EXAMPLES = {"quick": 40, "whole": 150}
IS_CUDA = theano.config.device.startswith("cuda")
HAS = {"": True, "cuda": IS_CUDA, "cudnn": IS_CUDA and dnn.dnn_available(None)}


def compare(part, case, dtype, pairs, problems):
    """Add a pair for each way of compiling that gives another graph: with and without cuDNN, and with moves."""

    def add(**options):
        pairs.append(Pair(case, dtype, reference=pairs and pairs[0].on_cpu, **options))
        return pairs[-1]

    def check():
        if part == "large":
            problems.extend(large.problems(add(), [each for each in case.large if each.dtype == dtype]))
            return
        problems.extend(add().problems(EXAMPLES[part]))
        if getattr(add(moves=True).on_gpu.maker.fgraph, "moved_ops", None):
            problems.extend("moved: " + each for each in pairs[-1].problems(EXAMPLES[part]))

    check()
    if case.needs != "cudnn" and any(op.startswith("GpuDnn") for op in pairs[0].ops):
        with_cudnn = len(problems)
        with mock.patch.object(dnn.dnn_present, "avail", False):  # as with `dnn.enabled=False`
            check()
        problems[with_cudnn:] = ["without cuDNN: " + each for each in problems[with_cudnn:]]
    if part == "whole" and dtype == case.dtypes[0] and (HAS["cudnn"] or not IS_CUDA):
        elsewhere = "GpuCAReduceCPY" if IS_CUDA else ("GpuCAReduceCuda", "GpuDnn")
        missing = [op for op in case.ops if not op.startswith(elsewhere) and not any(op in each.ops for each in pairs)]
        problems.extend(f"no graph has {op}" for op in missing)


def dtypes_of(part, case):
    if part == "large":
        return sorted({each.dtype for each in case.large})
    if part == "quick":
        return case.dtypes[: case.quick]
    return [each for each in case.dtypes if IS_CUDA or each != "float16"]  # PoCL has no float16


def main(part, families, share="0/1", *names):
    every = [each for family in families.split(",") for each in cases.of_family(family)]
    chosen = [each for each in every if HAS[each.needs] and each.name in (names or [each.name])]
    number, shares = map(int, share.split("/"))
    runs = [(case, dtype) for case in chosen for dtype in dtypes_of(part, case)]
    for case, dtype in runs[number::shares]:
        pairs, problems, start = [], [], time.time()
        try:
            compare(part, case, dtype, pairs, problems)
        except Exception:
            problems.append(traceback.format_exc())
        ops, examples = sorted({op for each in pairs for op in each.ops}), sum(each.examples for each in pairs)
        line = {"case": case.name, "dtype": dtype, "ops": ops, "examples": examples, "problem": "\n".join(problems)}
        print(json.dumps(dict(line, seconds=round(time.time() - start, 1))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
