"""Each Python of `gpuguard run` or of a guarded test imports this as it starts, since this folder is on PYTHONPATH.

It may be any Python, so this file is valid as it stands in 2.7 and 3.
"""

import os
import sys

_WORKER = os.environ.get("GPUGUARD_WORKER", "")


class _Unguarded(object):
    """A Python that cannot load gpuguard must not reach Theano in silence."""

    def find_spec(self, name, *rest):
        # type: (str, object) -> None
        if name != "theano":
            return
        import json

        run = json.loads(os.environ.get("GPUGUARD_RUN", "{}"))
        is_exempt = os.environ.get("GPUGUARD", "").strip().lower() == "off"
        for path in filter(os.path.isfile, [run.get("channel", ""), "" if is_exempt else _WORKER]):
            with open(path, "ab") as channel:
                channel.write(json.dumps(dict(kind="unguarded", report=None, python=sys.executable)).encode() + b"\n")
        if run:
            raise ImportError("this child of `gpuguard run` cannot be guarded: install gpuguard for " + sys.executable)

    find_module = find_spec


def _start():
    # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    if "GPUGUARD_RUN" in os.environ or _WORKER:
        sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(here))))
        try:
            if "GPUGUARD_RUN" in os.environ:
                __import__("gpuguard.cli.guarded_python").cli.guarded_python.join()
            if _WORKER:
                __import__("gpuguard.cli.workers").cli.workers.join()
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
