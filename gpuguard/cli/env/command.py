"""`gpuguard env`: bring a project's environment up to date with what the project needs."""

import json
import os
import sys
from pathlib import Path
from typing import Any, Optional

from ...support import dotted, imports
from ...text import printable
from .. import console
from . import build, pythons, requirements, store, tools
from .cuda import Cuda
from .plan import Plan
from .project import Project
from .store import Options, Record


def execute(given: Any) -> int:
    if given.folder and not os.path.isdir(given.folder) and not given.remove:
        raise ValueError(f"there is no folder {given.folder!r}")
    root = Path(given.folder).resolve() if given.folder else store.find_root(None)
    if given.remove:
        return _remove(root, given)
    if given.dry_run:
        plan, environment = Plan(Project(root), _options(store.read_record(root), given)), None
        if not given.json:
            console.write(sys.stdout, _table(plan))
    else:
        plan, environment = update(root, None, given)
        programs = environment.parent / "bin"
        command = programs / "gpuguard" if imports.location("theano") else "gpuguard"
        tools.say(f"  to run in it:     {command} run SCRIPT\n  for a shell:      export PATH={programs}:$PATH")
        tools.say(f"  for Jupyter:      gpuguard env --with ipykernel && {programs}/python -m ipykernel install --user")
    if given.json:
        made = {"environment": environment and str(environment), "notes": _notes(environment)}
        console.write(sys.stdout, console.without_passwords(json.dumps(dict(plan.to_dict(), **made), indent=2)))
    return 0


def update(root: Path, script: Optional[Path], given: Any = None) -> Any:
    """Read the project, and build its environment unless it exists. Return the plan and the environment."""
    with store.project_lock(root):
        record = store.read_record(root)
        options, project = _options(record, given), Project(root, script)
        plan, home = Plan(project, options, script), store.home_of(root, options["prefix"])
        built = [each for each in store.environments(home) if store.is_whole(each)]
        if not (plan.cuda.release or options["cuda"]) and record.get("cuda") and built:
            plan.cuda = Cuda(*record["cuda"])  # a login node leaves the GPU nodes their libraries
        environment = home / f"py{dotted(plan.python)}-{store.digest(plan.contents())}"
        store.claim(home, root)
        if given or environment not in built:
            tools.say(_table(plan))
        if environment in built:
            build.furnish(environment, plan, store.facts_of(environment)["checkouts"])
        else:
            tools.say(f"gpuguard: making {environment}")
            build.build(environment, plan)
        if given or environment not in built:
            tools.say("\n".join([f"  note: {note}" for note in _notes(environment)] + [_ready(environment)]))
        store.select(environment)
        store.write_record(root, _record(record, plan, options, script, environment))
        _delete_superseded(environment)
        if record and record["options"]["prefix"] != options["prefix"]:
            tools.say(f"gpuguard: {store.home_of(root, record['options']['prefix'])} is no longer used")
    return plan, environment


def _options(record: Record, given: Any) -> Options:
    """Return the options given earlier for this project, and over them those given now."""
    options = dict(record.get("options") or {"python": "", "cuda": "", "prefix": "", "with": []})
    if given:
        prefix = given.prefix and os.path.realpath(os.path.expanduser(given.prefix))
        now = {"python": given.python, "cuda": given.cuda, "prefix": prefix}
        options.update((name, "" if value == "auto" else value) for name, value in now.items() if value)
        by_name = {_name(each): each for each in options["with"] + [_as_address(each) for each in given.packages or []]}
        options["with"] = list(by_name.values())
    return options


def _as_address(text: str) -> str:
    return Path(text).resolve().as_uri() if "/" in text and os.path.exists(text) else text


def _name(text: str) -> str:
    try:
        return requirements.parse(text, "").name
    except ValueError:
        raise ValueError(f"`--with` takes a requirement or an address, such as `nltk==3.2`, not {text!r}")


def _record(old: Record, plan: Plan, options: Options, script: Optional[Path], environment: Path) -> Record:
    project = plan.project
    state = {"files": project.stamps, "top": store.top_files(project.root), "guard": store.guard_stamp()}
    state.update({"machine": store.machine_stamp(), "options": options})
    by_script = old["by_script"] if all(old.get(key) == value for key, value in state.items()) else {}
    # Where the scripts need different Pythons, each is given its own as it is first run.
    key = str(script) if pythons.are_mixed(project) and not options["python"] else ""
    cuda = plan.cuda if plan.cuda.release else None
    more = {"environment": str(environment), "float32": project.float32, "cuda": cuda}
    return dict(state, by_script=dict(by_script, **{key: str(environment)}), **more)


def _delete_superseded(environment: Path) -> None:
    """Delete what this environment replaces: those of its Python and CUDA, and any that was left half made."""
    new = store.facts_of(environment)
    for other in [each for each in store.environments(environment.parent) if each != environment]:
        old = store.facts_of(other) if store.is_whole(other) else None
        is_alike = other.name.split("-")[0] == environment.name.split("-")[0]
        if old and not (is_alike and old["cuda"] in (new["cuda"], "")):
            continue
        by_hand = sorted(set(build.installed(other)) - set(old["installed"]) - set(new["installed"])) if old else []
        if by_hand:
            tools.say(
                f"gpuguard: {other} is kept, since you installed {', '.join(by_hand)} in it; `--with` adds them here"
            )
        else:
            store.delete(other)


def _remove(root: Path, given: Any) -> int:
    with store.project_lock(root):
        record = store.read_record(root)
        home = store.home_of(root, _options(record, given)["prefix"])
        found = list(map(str, store.environments(home))) if store.is_home(home, root) else []
        if given.prefix and not store.is_home(home, root):
            raise ValueError(f"{home} holds no environment of {root}")
        if not given.dry_run:
            store.remove(root, home, forgets=not record or home == store.home_of(root, record["options"]["prefix"]))
    if given.json:
        console.write(sys.stdout, json.dumps({"project": str(root), "removed": found}, indent=2))
    done = f"{'would remove' if given.dry_run else 'removed'} {home}; shared downloads stay in {store.cache()}"
    tools.say(f"gpuguard: {done if found else f'{root} has no environment'}")
    return 0


def _table(plan: Plan) -> str:
    return printable(console.without_passwords("\n".join([f"gpuguard: {plan.project.root} needs"] + plan.table())))


def _notes(environment: Optional[Path]) -> Any:
    return store.facts_of(environment)["notes"] if environment else []


def _ready(environment: Path) -> str:
    sizes = (
        os.lstat(os.path.join(folder, name)).st_size for folder, _, names in os.walk(environment) for name in names
    )
    return f"gpuguard: {environment} is ready ({sum(sizes) >> 20} MB, much of it linked from the cache)"
