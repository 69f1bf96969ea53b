import pytest
from sandbox import PRELUDE

pytestmark = pytest.mark.core


@pytest.mark.parametrize("occasion", [1, 2], ids=["compile", "prediction"])
def test_a_child_that_is_forked_while_another_thread_compiles_can_compile(sandbox, occasion):
    code = f"""
        import os, signal, threading
        inside, forked, times = threading.Event(), threading.Event(), []

        class Pause(theano.gof.Optimizer):
            def apply(self, fgraph):
                times.append(1)
                if len(times) == {occasion}:
                    inside.set(), forked.wait()

        x = T.fscalar()
        mode = theano.Mode(linker="py", optimizer=Pause())
        threading.Thread(target=lambda: theano.function([x], x * x, mode=mode)).start()
        assert inside.wait(100)
        if os.fork() == 0:
            signal.alarm(100)
            w = theano.shared(np.ones((2, 2), "float32"))
            print(theano.function([], T.tanh(w - 1))().sum(), flush=True)
            os._exit(0)
        forked.set(), os.wait()
    """
    result = sandbox.python(PRELUDE, code, GPUGUARD_PREDICT=1)
    assert result.out == "0.0\n", result
