import gpuguard
import numpy as np
import theano
import theano.tensor as T

w = theano.shared(np.float32([1.5, 4]))
with gpuguard.guard(nans=True):
    step = theano.function([], T.sqrt(w), updates=[(w, w - 1)])

try:
    for _ in range(10):
        step()
except gpuguard.GpuGuardError as error:
    print(error)
    print("kept:", w.get_value())
