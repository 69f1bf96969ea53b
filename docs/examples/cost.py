import gpuguard
import numpy as np
import theano
import theano.tensor as T

x = T.fmatrix("x")
with gpuguard.guard(level="off"):
    rank = theano.function([x], T.sort(T.exp(x)) * x)

print(gpuguard.profile(rank, np.random.rand(1000, 1000).astype("float32")))
