"""Writes the pickles beside it. It needs Theano 0.9 with `device=gpu,traceback.limit=0`, and Lasagne 0.1.

Run it with `gpuguard run --level off`, which lets that Lasagne be imported. Python 3.6 wrote `weights-4.pkl`, and
Python 2.7 the rest.
"""

import pickle

import lasagne
import numpy as np
import theano
import theano.tensor as T
from lasagne.layers.corrmm import Conv2DMMLayer
from theano.ifelse import ifelse
from theano.misc import pkl_utils
from theano.sandbox.cuda import CudaNdarray, basic_ops, dnn
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor.nnet import conv


def counting(*shape):
    return (np.arange(np.prod(shape), dtype="float32").reshape(shape) - 3) / 8


def save(name, value, protocol=2):
    with open(name, "wb") as file:
        pickle.dump(value, file, protocol)


w, k = theano.shared(counting(3, 3), name="w"), theano.shared(counting(2, 1, 3, 3), name="k")
weights = {"array": CudaNdarray(counting(2, 3)), "w": w, "rate": theano.shared(np.float32(0.5)), "epoch": 7}
for protocol in range(0, pickle.HIGHEST_PROTOCOL + 1, 2):
    save("weights-%d.pkl" % protocol, weights, protocol)
with open("weights.zip", "wb") as file:
    pkl_utils.dump(weights, file, 2)

x, images = T.fmatrix("x"), T.ftensor4("images")
save("function.pkl", {"w": w, "f": theano.function([x], T.tanh(x.dot(w)))})

net = lasagne.layers.InputLayer((None, 1, 5, 5), images)
net = Conv2DMMLayer(net, 2, 3, W=k, nonlinearity=None)
net = lasagne.layers.DropoutLayer(net)
net._srng.n_streams = lambda size: 4  # to keep the file small
lasagne.layers.get_output(net)  # the dropout's stream now holds a graph
del net._srng.n_streams
save("network.pkl", net)

draws = MRG_RandomStreams(5).uniform((4,), nstreams=2)
total = theano.shared(counting(3, 3), name="total")
total.default_update = total + w
dnn.version = lambda: (5105, 5105)  # these ops are only built, so they need no cuDNN
graphs = {
    "product": T.tanh(x.dot(w)),
    "choice": ifelse(x.sum() > 0, w, total),
    "scan": theano.scan(lambda row, h: T.tanh(row + h.dot(w)), x, T.zeros((3,)))[0],
    "draws": draws,
    "dnn": dnn.dnn_pool(dnn.dnn_conv(images, k, border_mode=1, conv_mode="cross"), (2, 2), (2, 2)),
    "legacy": conv.conv2d(images, k, (2, 1, 5, 5), (2, 1, 3, 3), "full", (2, 2)),
}
graphs["legacy gradient"] = T.grad(T.sqr(graphs["legacy"]).sum(), k)
graphs["dnn gradient"] = T.grad(T.sqr(graphs["dnn"]).sum(), k)
save("graphs.pkl", dict(graphs, x=x, images=images))
save("unknown-op.pkl", basic_ops.GpuDimShuffle([False, False], [1, 0])(w))
print(theano.function([], draws)().tolist())
