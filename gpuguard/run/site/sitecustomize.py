"""Each Python of `gpuguard run` imports this as it starts, since the run puts this folder on PYTHONPATH.

It may be any Python, so this file is valid as it stands in 2.7 and 3.
"""

import os
import sys


class _Unguarded(object):
    """A Python that cannot load gpuguard must not reach Theano in silence."""

    def find_spec(self, name, *rest):
        # type: (str, object) -> None
        if name == "theano":
            import json

            with open(json.loads(os.environ["GPUGUARD_RUN"])["ledger"], "ab") as ledger:
                ledger.write(json.dumps(dict(kind="unguarded", report=None, python=sys.executable)).encode() + b"\n")
            raise ImportError("this child of `gpuguard run` cannot be guarded: install gpuguard for " + sys.executable)

    find_module = find_spec


def _start():
    # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    if "GPUGUARD_RUN" in os.environ:
        sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(here))))
        try:
            __import__("gpuguard.run.guarded_python").run.guarded_python.join()
        except (ImportError, SyntaxError):
            sys.meta_path.insert(0, _Unguarded())
        finally:
            sys.path.pop()

    this = sys.modules["gpuguard_sitecustomize"] = sys.modules.pop("sitecustomize")  # Python 2 would empty it
    try:
        __import__("sitecustomize")  # the one that this file hides
    except ImportError:
        pass
    finally:
        sys.modules.setdefault("sitecustomize", this)


_start()
