import gpuguard  # noqa: F401  (first, so that Theano is repaired and started)
import pytest
import theano
import theano.tensor as T

x = T.fmatrix("x")


def test_the_product_is_on_the_gpu(gpu_guard):
    theano.function([x], T.tanh(T.dot(x, x)))
    gpu_guard.assert_on_gpu("Dot")


@pytest.mark.gpu_allow("SortOp")
def test_the_ranking_may_sort_on_the_cpu(gpu_guard):
    theano.function([x], T.sort(T.dot(x, x)))
    assert gpu_guard.reports[0].counts["cpu"] == 1
