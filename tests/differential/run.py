"""usage: run.py quick|whole|large FAMILY [SHARE/SHARES] [NAME...]: compare a family's cases on the device and the CPU.

It prints a line of JSON for each case and dtype. The device and its flags come from `THEANO_FLAGS`.
"""

import json
import sys
import time
import traceback
import warnings

import gpuguard

gpuguard.configure(level="off")
warnings.simplefilter("ignore")

import cases  # noqa: E402
import large  # noqa: E402
import theano  # noqa: E402
from comparing import Pair  # noqa: E402

EXAMPLES = {"quick": 40, "whole": 150}
IS_CUDA = theano.config.device.startswith("cuda")
HAS = {"": True, "cuda": IS_CUDA, "cudnn": IS_CUDA and theano.gpuarray.dnn.dnn_available(None)}


def compare(part, case, dtype, pairs):
    pairs.append(Pair(case, dtype))
    if part == "large":
        for each in case.large:
            if each.dtype == dtype:
                large.check(pairs[0], each)
        return
    pairs[0].check(EXAMPLES[part])
    if any(not hasattr(each.type, "context_name") and each.ndim for each in made_by(pairs[0].on_gpu)):
        pairs.append(Pair(case, dtype, moves=True, reference=pairs[0].on_cpu))
        if pairs[1].on_gpu.maker.fgraph.moved_ops:
            pairs[1].check(EXAMPLES[part])


def made_by(function):
    return [each for node in function.maker.fgraph.apply_nodes for each in node.outputs if hasattr(each, "ndim")]


def dtypes_of(part, case):
    if part == "large":
        return sorted({each.dtype for each in case.large})
    if part == "quick":
        return case.dtypes[: case.quick]
    return [each for each in case.dtypes if IS_CUDA or each != "float16"]  # PoCL has no float16


def main(part, family, share="0/1", *names):
    chosen = [each for each in cases.of_family(family) if HAS[each.needs] and each.name in (names or [each.name])]
    number, shares = map(int, share.split("/"))
    for case, dtype in [(case, dtype) for case in chosen for dtype in dtypes_of(part, case)][number::shares]:
        pairs, problem, start = [], None, time.time()
        try:
            compare(part, case, dtype, pairs)
        except AssertionError as error:
            problem = "with moves: " * (len(pairs) > 1) + (str(error) or traceback.format_exc())
        except Exception:
            problem = traceback.format_exc()
        ops, examples = sorted({op for each in pairs for op in each.ops}), sum(each.examples for each in pairs)
        line = {"case": case.name, "dtype": dtype, "ops": ops, "examples": examples, "problem": problem}
        print(json.dumps(dict(line, seconds=round(time.time() - start, 1))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
