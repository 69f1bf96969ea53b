"""The draws of `MRG_RandomStreams`, given the same state or the same uniform numbers."""

import numpy as np
import theano
import theano.tensor as T
from cases import PAST_2_TO_THE_31, Case, Large
from operands import FLOATS, Array, Number, Probabilities
from theano.sandbox import multinomial, rng_mrg

LENGTHS = {"b": (3, 1, 0, 33, 257), "n": (4, 2, 33, 257)}


class State(Array):
    def values(self, example, shape):
        return example.random.randint(1, 2**30, shape).astype("int32")


class Uniform(Array):
    """No multiple of 1/1024 is so near that rounding could choose another outcome."""

    def values(self, example, shape):
        return ((example.random.randint(0, 16, shape) + 0.37) / 16).astype(self.dtype(example.dtype))


def uniform(dtype):
    def formula(state, rows, columns):
        op = rng_mrg.mrg_uniform(T.TensorType(dtype, [False, False]))
        return op(state, T.stack([rows, columns]))

    def on_gpu(state, rows, columns):
        state = theano.gpuarray.basic_ops.gpu_contiguous(state)
        return theano.gpuarray.rng_mrg.GPUA_mrg_uniform.new(state, 2, dtype, T.stack([rows, columns]))

    operands = [State("n6", "int32"), Number([3, 1, 0, 40]), Number([2, 1, 0, 9])]
    ops = "GPUA_mrg_uniform mrg_uniform"
    return Case("uniform " + dtype, ops, operands, formula, [dtype], LENGTHS, misfits=False, on_gpu=on_gpu)


def choice(replace):
    op = multinomial.ChoiceFromUniform(odtype="int64", replace=replace)
    return lambda p, uniform: op(p, uniform.T.flatten(), np.int64(2))


# fmt: off
CASES = [
    *map(uniform, FLOATS),
    Case("multinomial", "GPUAMultinomialFromUniform MultinomialFromUniform", [Probabilities("bn"), Uniform("b")],
         lambda p, uniform: multinomial.MultinomialFromUniform("auto")(p, uniform), FLOATS[::2], LENGTHS, in_c=True,
         quick=True, large=[Large(20000000 * 4, n=4), Large(PAST_2_TO_THE_31, n=256)]),
    Case("choice", "GPUAChoiceFromUniform ChoiceFromUniform", [Probabilities("bn"), Uniform("b2")], choice(False),
         lengths=LENGTHS, in_c=True, quick=True, large=[Large(20000000 * 4, n=4), Large(PAST_2_TO_THE_31, n=256)]),
    Case("choice with replacement", "GPUAChoiceFromUniform", [Probabilities("bn"), Uniform("b2")], choice(True),
         lengths=LENGTHS, in_c=True),
]
# fmt: on
