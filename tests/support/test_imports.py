import pytest

pytestmark = pytest.mark.core

# It runs on Python 2 as well.
HOOKS = """
    import sys, types
    from gpuguard.support import imports

    def handler(name):
        return lambda load: (sys.stdout.write("<%s " % name), load(), sys.stdout.write("%s> " % name))

    for module in ("real", "real.absent"):
        imports.around(module, handler("first"))
        imports.around(module, handler("second"))
    supplied = types.ModuleType("supplied")
    supplied.__path__ = []
    imports.provide("real.absent", lambda name: (lambda: supplied) if name == "real.absent" else None)
    from real import absent
    import real
    assert absent is real.absent is supplied
    try:
        import real.absent.within
    except ImportError:
        sys.stdout.write("gone")
"""


def test_handlers_chain_and_a_module_can_be_provided(sandbox, each_python):
    sandbox.write("real/__init__.py", "import sys; sys.stdout.write('real ')")
    result = sandbox.python(HOOKS)
    assert result.text == "<first <second real second> first> <first <second second> first> gone", result
