"""Python imports this at start-up in each child of `gpuguard run`, which puts this folder on PYTHONPATH.

The child may be any Python, so this file is valid as it stands in 2.7 and 3.
"""

import os
import sys


class _Unguarded(object):
    """A child that cannot load gpuguard must not reach Theano in silence."""

    def find_spec(self, name, *rest):
        # type: (str, object) -> None
        if name == "theano":
            raise ImportError("this child of `gpuguard run` cannot be guarded: install gpuguard for " + sys.executable)

    find_module = find_spec


def _start():
    # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")  # the one that this file hides
    except ImportError:
        pass
    sys.modules["gpuguard_sitecustomize"] = this  # Python 2 empties a module that nothing refers to
    sys.modules.setdefault("sitecustomize", this)

    if "GPUGUARD_RUN" in os.environ:
        sys.path.append(os.path.dirname(os.path.dirname(here)))
        try:
            __import__("gpuguard.ledger").ledger.join()
        except (ImportError, SyntaxError):
            sys.meta_path.insert(0, _Unguarded())
        finally:
            sys.path.pop()


_start()
