"""gpuguard's public surface as plain data. `python tests/surface.py` prints it, to pin a release."""

import inspect
import json
import re
import subprocess
import sys

import gpuguard
import pytest_gpuguard
from gpuguard.rules import RULES


def _parameters(function):
    return [str(each.replace(annotation=each.empty)) for each in inspect.signature(function).parameters.values()]


def _output(*arguments):
    return subprocess.check_output((sys.executable, "-m") + arguments, universal_newlines=True)


def surface():
    """Each entry is one promise."""
    public = {name: getattr(gpuguard, name) for name in gpuguard.__all__}
    members = {"Finding": gpuguard.Finding("nan", "error", ""), "Report": gpuguard.Report()}
    members["GpuGuard"] = pytest_gpuguard.GpuGuard()
    for name, value in public.items():
        if inspect.isclass(value) and issubclass(value, Exception):
            yield from (f"class {name} is a {base.__name__}" for base in value.__mro__)
        else:
            kinds = [each.kind.name for each in inspect.signature(value).parameters.values()]
            for index, (kind, text) in enumerate(zip(kinds, _parameters(value))):
                yield f"{name} takes {text}" + (f" in place {index}" if kind == "POSITIONAL_OR_KEYWORD" else "")
            yield f"{name} is callable"
    for name, value in members.items():
        yield from (f"{name} has {each}" for each in dir(value) if not each.startswith("_"))
        yield from (f"{name} has the JSON key {key}" for key in getattr(value, "to_dict", dict)())
    yield from (f"rule {name} raises {rule.raises}" for name, rule in RULES.items())
    for command in ("run", "doctor", "explain"):
        for flag, choices in re.findall(r"(?m)^  (--[\w-]+)(?: \{(.*?)\})?", _output("gpuguard", command, "--help")):
            yield from (f"{command} takes {flag} {choice}".strip() for choice in choices.split(","))
    plugin = _output("pytest", "--help") + _output("pytest", "--markers") + _output("pytest", "--fixtures", __file__)
    yield from (f"pytest has {name}" for name in re.findall(r"--gpuguard[\w-]*|mark\.\w*gpu\w*|gpu_guard", plugin))
    yield from (f"pytest has --gpuguard={mode}" for mode in pytest_gpuguard.MODES)


if __name__ == "__main__":
    print(json.dumps(sorted(set(surface())), indent=0))
