"""Run a case on an array of gigabytes, which never leaves the GPU."""

import contextlib
import fcntl
import gc
import os

import numpy as np
import pygpu
import theano
from comparing import difference, outcome, summary
from operands import Example
from theano.gpuarray import get_context

PERIOD = 7  # a prime, so that a row which is read from 2**32 bytes away is another


def problems(pair, runs):
    return [f"{each}: {problem}" for each in runs for problem in _problems(pair, each)]


def _problems(pair, large):
    case, lengths = pair.case, dict(large.lengths, b=PERIOD)
    example = Example(0, large.dtype, lengths, "ordinary", lambda choices: choices[0])
    blocks = [each.values(example, each.shape(example)) for each in case.operands]
    repeats = large.items // blocks[0].size + 1
    wanted = pair.on_cpu(*blocks)
    with one_at_a_time():
        arguments = [argument(each, block, repeats, large.view) for each, block in zip(case.operands, blocks)]
        got = outcome(pair.on_gpu, arguments, lambda result: sample(result, repeats * PERIOD))
        del arguments
        for variable, cell in pair.on_gpu.fn.storage_map.items():  # the function keeps its results
            cell[0] = cell[0] if isinstance(variable, theano.Constant) else None
        got = summary(got) if isinstance(got, Exception) else got  # a traceback would keep them too
        gc.collect()
    pair.examples += 1
    if isinstance(got, str):
        if not (large.refusal and large.refusal in got):
            yield f"the GPU {got}"
        return
    for number, ((by_row, result), expected) in enumerate(zip(got, wanted)):
        if by_row:
            expected = np.concatenate([expected] * (len(result) // PERIOD))
        elif large.sums and result.dtype.kind == "f":
            result = (result / repeats).astype(result.dtype)
        elif large.sums:
            expected = (expected * repeats).astype(expected.dtype)
        problem = difference(np.asarray(result), np.asarray(expected), 10 * pair.tolerance(result))
        if problem:
            yield f"result {number}: {problem}"


def argument(operand, block, repeats, view):
    if not operand.axes.startswith("b"):
        return pygpu.array(block, context=get_context(None)) if operand.is_on_gpu else block
    if not operand.is_on_gpu:
        return np.tile(block, [repeats] + [1] * (block.ndim - 1))
    whole = pygpu.empty((repeats * PERIOD,) + block.shape[1:], block.dtype, context=get_context(None))
    whole[:PERIOD] = block[::-1].copy() if view == "reversed" else block
    done = PERIOD
    while done < len(whole):  # plain copies of bytes, which no kernel makes
        count = min(done, len(whole) - done)
        whole[done : done + count] = whole[:count]
        done += count
    return whole[::-1] if view == "reversed" else whole


def sample(result, rows):
    """Say whether a result has a row for each of the operands'. If so, fetch only some periods, the last among them."""
    if not result.ndim or len(result) != rows:
        return False, np.array(result)
    starts = np.linspace(0, rows // PERIOD - 1, 24).astype("int64") * PERIOD
    return True, np.concatenate([np.array(result[int(start) : int(start) + PERIOD]) for start in starts])


@contextlib.contextmanager
def one_at_a_time():
    """Several tests run at once, and the GPU's memory holds the arrays of only one."""
    with open(
        os.path.join(os.path.dirname(os.path.realpath(theano.config.base_compiledir)), "large.lock"), "w"
    ) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
