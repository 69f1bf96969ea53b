import pickle

import numpy as np
import pytest
import theano
import theano.tensor as T

import gpuguard


@pytest.mark.core
def test_a_copy_reads_an_array_before_it_is_overwritten():
    x = T.dvector()
    y = T.exp(x)
    for outputs in ([y.sum(), T.inc_subtensor(y[0], 5)], [T.inc_subtensor(y[0], 5), y.sum()]):
        with gpuguard.guard(level="off"):
            function = theano.function([x], outputs, theano.Mode("py", "fast_run"))
            twins = [function.copy(), function.copy().copy(), pickle.loads(pickle.dumps(function.copy()))]
        assert any(getattr(node.op, "inplace", False) for node in function.maker.fgraph.apply_nodes)
        for twin in twins:
            assert sorted(np.sum(each) for each in twin([0, 0])) == [2, 7]
