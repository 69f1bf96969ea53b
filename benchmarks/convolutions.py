"""A training step of three convolutional networks, in Theano or in PyTorch. run.py reads the JSON on the last line.

usage: convolutions.py theano|torch NETWORK [tf32]
"""

import json
import statistics
import sys
import time

import numpy as np

# The batch, its channels and its side; then each layer's filters, size, stride, and whether it is pooled.
NETWORKS = {
    "mnist": (500, 1, 28, [(32, 5, 1, True)] * 2),
    "cifar": (128, 3, 32, [(filters, 3, 1, pooled) for filters in (128, 256, 512) for pooled in (False, True)]),
    "dcgan": (128, 3, 64, [(filters, 5, 2, False) for filters in (128, 256, 512, 1024)]),
}
RATE = np.float32(1e-3)


def in_theano(images, kernels, layers, tf32):
    import gpuguard

    gpuguard.configure(tf32=tf32)
    import theano
    import theano.tensor as T
    from theano.tensor.signal.pool import pool_2d

    h, weights = theano.shared(images), [theano.shared(each) for each in kernels]
    for w, (_, _, stride, pooled) in zip(weights, layers):
        h = T.nnet.relu(T.nnet.conv2d(h, w, border_mode="half", subsample=(stride, stride), filter_flip=False))
        h = pool_2d(h, (2, 2), ignore_border=True) if pooled else h
    loss = T.sqr(h).mean()
    train = theano.function([], loss, updates=[(w, w - RATE * g) for w, g in zip(weights, T.grad(loss, weights))])
    context = weights[0].type.context
    free_at_first = context.free_gmem

    def step():
        value = float(train())
        train.sync_shared()
        return value

    return step, lambda: free_at_first - context.free_gmem


def in_torch(images, kernels, layers, tf32):
    import torch
    import torch.nn.functional as F

    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, tf32
    x, weights = torch.tensor(images).cuda(), [torch.tensor(each).cuda().requires_grad_() for each in kernels]
    optimiser = torch.optim.SGD(weights, float(RATE))

    def step():
        h = x
        for w, (_, size, stride, pooled) in zip(weights, layers):
            h = F.relu(F.conv2d(h, w, stride=stride, padding=size // 2))
            h = F.max_pool2d(h, 2) if pooled else h
        loss = h.square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    return step, torch.cuda.memory_reserved


def measure(library, network, tf32=""):
    batch, channels, side, layers = NETWORKS[network]
    random, kernels = np.random.RandomState(0), []
    for inputs, (filters, size, _, _) in zip([channels] + [layer[0] for layer in layers], layers):
        kernels.append((random.randn(filters, inputs, size, size) / np.sqrt(inputs * size * size)).astype("float32"))
    images = random.randn(batch, channels, side, side).astype("float32")
    step, bytes_taken = (in_torch if library == "torch" else in_theano)(images, kernels, layers, bool(tf32))
    losses, seconds = [], []
    for _ in range(3 + 31):
        start = time.perf_counter()
        losses.append(step())
        seconds.append(time.perf_counter() - start)
    return {"ms": 1e3 * statistics.median(seconds[3:]), "first": seconds[0], "loss": losses[2], "bytes": bytes_taken()}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
