"""What accepts one op does not accept another of the same class name."""

import numpy as np
import pytest
import scipy.sparse
import theano
import theano.tensor as T
from placing import alarms, flip, mask
from theano import sparse
from theano.compile.ops import as_op
from theano.tensor.shared_randomstreams import RandomStreams

import gpuguard
from gpuguard import allow

pytestmark = pytest.mark.theano10


def own_op(module, name):
    methods = {"__module__": module, "itypes": [T.fmatrix], "otypes": [T.fmatrix], "perform": lambda *unused: None}
    return type(name, (theano.Op,), methods)()


mirror = as_op([T.fmatrix], [T.fmatrix])(np.fliplr)
links = sparse.shared(scipy.sparse.eye(16, dtype="float32", format="csr"))
PAIRS = {
    "sparse and dense": (lambda h: sparse.dot(links, h), lambda h: T.dot(mask, mask).astype("float32") * h),
    "the user's and Theano's": (own_op("mine", "SortOp"), T.sort),
    "two of the user's": (own_op("mine", "Warp"), own_op("theirs", "Warp")),
    "two functions": (flip, mirror),
    "two laws": (lambda h: h * RandomStreams(1).uniform(h.shape), lambda h: h * RandomStreams(1).normal(h.shape)),
    "two scalar ops": (lambda h: T.jv(3, h), lambda h: T.iv(3, h)),
}


def found(build, allow):
    with gpuguard.guard(allow=allow):
        return alarms(build) != []


@pytest.mark.parametrize("name", sorted(PAIRS))
def test_the_entry_that_is_offered_accepts_one_op_and_the_class_name_both(name):
    for one, other in (PAIRS[name], PAIRS[name][::-1]):
        (finding,) = alarms(one)
        assert (found(one, finding.accept), found(other, finding.accept)) == (False, True)
        assert not found(other, finding.op)


def test_one_line_that_builds_two_ops_has_an_entry_for_each(tmp_path):
    def layer(product, left, right):
        return product(left, right)

    def with_links(h):
        return layer(sparse.dot, links, h)

    def with_counts(h):
        return layer(T.dot, mask, mask).astype("float32") * h

    path = str(tmp_path / "allow.txt")
    allow.add_to_file(path, alarms(with_links))
    assert (found(with_links, allow.read_file(path)), found(with_counts, allow.read_file(path))) == (False, True)
    assert not found(with_links, "test_names.py: Dot: return product(left, right)")


def test_a_scripts_own_op_is_named_after_the_script(sandbox):
    code = """
        import gpuguard, theano, theano.tensor as T
        class Warp(theano.Op):
            itypes = otypes = [T.fmatrix]
        x = T.fmatrix()
        print(gpuguard.predict([x], Warp()(x)).findings[0].accept)
    """
    assert sandbox.run(sandbox.write("my train.py", code), GPUGUARD_PREDICT=1).out == "['Warp@my_train']\n"
