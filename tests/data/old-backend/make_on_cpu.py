"""Writes a pickle of ops whose form has since changed. It needs Theano 0.8.2 or 0.9.0, and no GPU."""

import pickle

import numpy as np
import theano
import theano.tensor as T
from theano.tensor.signal.pool import pool_2d

theano.config.traceback.limit = 0
x, k = T.ftensor4("x"), theano.shared((np.arange(18, dtype="float32").reshape(2, 1, 3, 3) - 3) / 8)
outputs = [pool_2d(T.nnet.conv2d(x, k), (2, 2), True), T.grad(pool_2d(x, (2, 2), True).sum(), x)]
with open("theano-%s.pkl" % theano.__version__[:5], "wb") as file:
    pickle.dump((x, outputs + [x.max(), x.argmax(3)]), file, 2)
