import gpuguard
import theano
import theano.tensor as T

scores = T.fmatrix("scores")
ranked = T.sort(T.exp(scores))

report = gpuguard.predict([scores], ranked)
assert not report.ok and report.findings[0].op == "SortOp"

with gpuguard.guard(predict=True, allow="SortOp"):
    rank = theano.function([scores], ranked)
    assert gpuguard.check(rank).ok
