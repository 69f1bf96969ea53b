"""Ordinary networks for steps.py, in Theano and one in PyTorch. Each batch comes from NumPy."""

import numpy as np

f32 = np.float32
random = np.random.RandomState(0)
BATCHES = {
    "resnet": lambda: (random.randn(128, 3, 32, 32).astype(f32), random.randint(10, size=128)),
    "lstm": lambda: (random.randint(100, size=(64, 100)), random.randint(100, size=6400)),
    "bigru": lambda: (random.randint(20000, size=(32, 60)), random.randint(10, size=32)),
    "decoder": lambda: (random.randint(10000, size=(80, 30)), random.randint(10000, size=2400)),
}
RESNET = [16] * 3 + [32] * 3 + [64] * 3


def in_theano(name):
    """The arguments of `theano.function`."""
    import lasagne
    import lasagne.layers as L
    import theano
    import theano.tensor as T

    np.random.seed(0)
    own, y = [], T.lvector()

    def weights(*shape, fill=None):
        value = np.random.randn(*shape) / np.sqrt(np.prod(shape[1:]) if len(shape) == 4 else shape[0])
        own.append(theano.shared((value if fill is None else np.full(shape, fill)).astype(f32)))
        return own[-1]

    def output(net):
        own.extend(L.get_all_params(net, trainable=True))
        return L.get_output(net)

    def normalised(h, channels):  # as Lasagne's BatchNormLayer and most papers write it
        mean, inverse = h.mean((0, 2, 3), keepdims=True), T.inv(T.sqrt(h.var((0, 2, 3), keepdims=True) + f32(1e-4)))
        gain, bias = [weights(channels, fill=fill).dimshuffle("x", 0, "x", "x") for fill in (1, 0)]
        return (h - mean) * (gain * inverse) + bias

    def convolved(h, inputs, filters, stride=1):
        return normalised(
            T.nnet.conv2d(h, weights(filters, inputs, 3, 3), border_mode="half", subsample=(stride, stride)), filters
        )

    if name == "resnet":
        x = T.ftensor4()
        h, inputs = T.nnet.relu(convolved(x, 3, 16)), 16
        for filters in RESNET:
            stride = filters // inputs
            block = convolved(T.nnet.relu(convolved(h, inputs, filters, stride)), filters, filters)
            h, inputs = T.nnet.relu(block + (h if stride == 1 else convolved(h, inputs, filters, 2))), filters
        scores = T.dot(h.mean((2, 3)), weights(64, 10))
    elif name == "lstm":
        x = T.lmatrix()
        net = L.EmbeddingLayer(L.InputLayer((None, 100), x), 100, 128)
        for _ in range(2):
            net = L.LSTMLayer(net, 512, peepholes=False)
        scores = T.dot(output(net).reshape((-1, 512)), weights(512, 100))
    elif name == "bigru":
        x = T.lmatrix()
        net = L.EmbeddingLayer(L.InputLayer((None, 60), x), 20000, 128)
        for _ in range(4):
            net = L.concat([L.GRULayer(net, 128, backwards=each) for each in (False, True)], axis=2)
        h = output(L.MaxPool1DLayer(L.Conv1DLayer(L.DimshuffleLayer(net, (0, 2, 1)), 128, 3), 2))
        scores = T.dot((h * T.nnet.softmax(h.sum(1)).dimshuffle(0, "x", 1)).sum(2), weights(128, 10))
    else:
        x = T.lmatrix()
        words = weights(10000, 512)[x.T.flatten()].reshape((x.shape[1], x.shape[0], 512))
        keys, fixed = (
            T.dot(words, weights(512, 512)),
            [weights(512, 512), weights(512, 1), weights(1024, 512), weights(1024, 512)],
        )

        def attend(word, h, words, keys, query, energy, gate, candidate):
            attention = T.exp(T.dot(T.tanh(keys + T.dot(h, query)[None, :, :]), energy)[:, :, 0])
            both = T.concatenate(
                [h, word + (words * (attention / attention.sum(0, keepdims=True))[:, :, None]).sum(0)], 1
            )
            update = T.nnet.sigmoid(T.dot(both, gate))
            return update * h + (1 - update) * T.tanh(T.dot(both, candidate))

        states, _ = theano.scan(
            attend, [words], [T.zeros((x.shape[0], 512), "float32")], [words, keys] + fixed, strict=True
        )
        scores = T.dot(states.reshape((-1, 512)), weights(512, 10000))
    loss = T.nnet.categorical_crossentropy(T.nnet.softmax(scores), y).mean()
    update = lasagne.updates.nesterov_momentum if name == "resnet" else lasagne.updates.adam
    return dict(inputs=[x, y], outputs=loss, updates=update(loss, own, learning_rate=f32(1e-3)))


def resnet_in_torch():
    """Return a training step."""
    import torch
    import torch.nn.functional as F
    from torch import nn

    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False

    def convolved(inputs, filters, stride=1):
        return nn.Sequential(nn.Conv2d(inputs, filters, 3, stride, 1, bias=False), nn.BatchNorm2d(filters))

    first, last = convolved(3, 16), nn.Linear(64, 10)
    blocks = [
        (convolved(a, b, b // a), convolved(b, b), nn.Identity() if a == b else convolved(a, b, 2))
        for a, b in zip([16] + RESNET, RESNET)
    ]
    layers = nn.ModuleList([first, last] + [each for block in blocks for each in block]).cuda()
    optimiser = torch.optim.SGD(layers.parameters(), 1e-3, 0.9, nesterov=True)

    def step(x, y):
        h = first(torch.from_numpy(x).cuda()).relu()
        for one, two, shortcut in blocks:
            h = (two(one(h).relu()) + shortcut(h)).relu()
        loss = F.cross_entropy(last(h.mean((2, 3))), torch.from_numpy(y).cuda())
        optimiser.zero_grad(), loss.backward(), optimiser.step()
        return loss.item()

    return step
