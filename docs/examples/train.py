"""An ordinary Lasagne program, which knows nothing of gpuguard. It learns which of ten inputs is the largest."""

import lasagne
import numpy as np
import theano
import theano.tensor as T
from theano.tensor.shared_randomstreams import RandomStreams


def build(streams):
    x, y = T.fmatrix("x"), T.ivector("y")
    hidden = lasagne.layers.DenseLayer(lasagne.layers.InputLayer((None, 10), x), 64)
    output = lasagne.layers.DenseLayer(hidden, 10, nonlinearity=T.nnet.softmax)
    h = lasagne.layers.get_output(hidden)
    mask = streams.binomial(h.shape, p=0.9, dtype="float32")
    loss = T.nnet.categorical_crossentropy(output.get_output_for(h * mask), y).mean()
    updates = lasagne.updates.sgd(loss, lasagne.layers.get_all_params(output), np.float32(0.5))
    train = theano.function([x, y], loss, updates=updates)
    return train


if __name__ == "__main__":
    train = build(RandomStreams(1))
    for step in range(301):
        data = np.random.randn(128, 10).astype("float32")
        loss = train(data, data.argmax(1).astype("int32"))
        if step % 100 == 0:
            print("step %d: loss %.2f" % (step, loss))
