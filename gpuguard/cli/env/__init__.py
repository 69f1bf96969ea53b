"""Environments in which a project runs. This module enters one, and is all that a second run loads, with `store`."""

import os
from pathlib import Path
from typing import Dict, List, Optional

from .. import console
from . import store


def enter(argv: List[str], script: Optional[str], may_build: bool) -> None:
    """Replace this process with the same command in the project's environment. Return if there is none."""
    file = Path(script).absolute().parent.resolve() / Path(script).name if script else None
    root = store.find_root(file)
    record = store.read_record(root)
    environment = _current(root, record, file) if may_build else record.get("environment")
    if not (environment and store.hold(Path(environment))):
        if not may_build:
            return
        environment, record = _updated(root, record, file), store.read_record(root)
    console.say(f"gpuguard: using {environment}")
    if record["float32"] and not _sets_floatx():
        console.say(f"gpuguard: floatX is float32, as {record['float32']}, unless the program sets it")
    variables = _variables()
    if may_build and not variables.get("DISPLAY"):  # matplotlib before 3.0 fails without one
        variables.setdefault("MPLBACKEND", "Agg")
    python = f"{environment}/bin/python"
    os.execve(python, [python, f"{environment}/bin/gpuguard"] + argv, variables)


def _current(root: Path, record: store.Record, script: Optional[Path]) -> Optional[str]:
    """Return the recorded environment, if nothing that chose it has changed."""
    if not record or (script and os.path.relpath(script, root) not in record["files"]):
        return None
    now = store.top_files(root), store.guard_stamp(), store.machine_stamp()
    if now != (record["top"], record["guard"], record["machine"]):
        return None
    if any(store.stamp(root / name) != stamp for name, stamp in record["files"].items()):
        return None
    return record["by_script"].get("") or record["by_script"].get(str(script))


def _updated(root: Path, record: store.Record, script: Optional[Path]) -> str:
    from . import command, tools

    try:
        environment = command.update(root, script)[1]
    except OSError as error:
        environment = record.get("environment")
        if not (environment and store.is_whole(Path(environment))):
            raise
        tools.say(f"gpuguard: the environment stays as it was, though the project's needs may have changed: {error}")
    if not store.hold(Path(environment)):
        raise OSError(f"another job has just removed {environment}; run this again")
    return str(environment)


def _variables() -> Dict[str, str]:
    """Return this process's variables, less those that would lead the environment's Python to another's packages."""
    variables = dict(os.environ, PYTHONNOUSERSITE="1")
    variables.pop("PYTHONHOME", None)
    variables.setdefault("GPUGUARD_CUDNN", "1")  # a prediction is for this environment on a GPU, where it has cuDNN
    paths = [each for each in variables.pop("PYTHONPATH", "").split(os.pathsep) if each]
    paths = [each for each in paths if os.path.realpath(each) != os.path.realpath(store.INSTALLED)]
    return dict(variables, PYTHONPATH=os.pathsep.join(paths)) if paths else variables


def _sets_floatx() -> bool:
    from ...machine.configuration import Configuration

    return "floatX" in Configuration(None).settings
