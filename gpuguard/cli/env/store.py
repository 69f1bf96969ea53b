"""Where environments live, which one a project has, and how one is made whole or not at all.

A project has one home. It holds a folder for each set of packages that was built, and `bin`, a link into the one in
use. A folder counts only once it has its `ready` file, since conda's packages cannot be moved after they are installed.
"""

import contextlib
import fcntl
import glob
import hashlib
import json
import os
import re
import shutil
import stat
from pathlib import Path
from typing import Any, Dict, Iterator, List, Optional

from .. import console

Options = Dict[str, Any]  # "python", "cuda" and "prefix", each text, and "with", a list
Record = Dict[str, Any]

INSTALLED = Path(__file__).parents[3]  # the folder that holds this gpuguard
MARK, READY = "gpuguard-home.txt", "gpuguard-ready.json"
_ENVIRONMENT = r"py[23]\.\d+-[0-9a-f]{12}"
_TOPS_OF_PROJECTS = r"\.git|\.hg|setup\.py|requirements.*|environment\.ya?ml|Dockerfile.*"


def cache() -> Path:
    named = os.environ.get("XDG_CACHE_HOME", "")
    return Path(named if os.path.isabs(named) else os.path.expanduser("~/.cache"), "gpuguard")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def stamp(file: Path) -> Optional[List[int]]:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return [status.st_mtime_ns, status.st_size]


def guard_stamp() -> str:
    """Tell this gpuguard from any other, by its files."""
    files = sorted(each for each in (INSTALLED / "gpuguard").rglob("*.*") if each.suffix != ".pyc")
    return digest(
        [hashlib.sha256(each.read_bytes()).hexdigest() for each in files + [INSTALLED / "pytest_gpuguard.py"]]
    )


def machine_stamp() -> str:
    """Tell one machine's GPUs from another's without starting the driver, which may take a second."""
    files = ["/proc/driver/nvidia/version"] + sorted(glob.glob("/proc/driver/nvidia/gpus/*/information"))
    facts = [re.findall(r"(?m)^(?:NVRM|Model).*", Path(file).read_text()) for file in files if os.access(file, os.R_OK)]
    variables = [os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH")]
    return digest([facts, variables, sorted(glob.glob("/dev/nvidia*") + glob.glob("/usr/lib*/*/libcuda.so.*"))])


def top_files(root: Path) -> List[str]:
    return sorted(name for name in os.listdir(root) if re.fullmatch(_TOPS_OF_PROJECTS + "|README.*", name))


def find_root(script: Optional[Path]) -> Path:
    """Find the project of a script, or of the working folder."""
    here, home = Path.cwd(), Path.home().resolve()
    start = script.parent if script else here
    folders = [start]
    for folder in start.parents:  # what others may write to is not the user's project
        status = folder.stat()
        if (folders[-1] / ".git").exists():
            break
        if folder in (home, folder.parent) or status.st_mode & stat.S_IWOTH or status.st_uid != start.stat().st_uid:
            break
        folders.append(folder)
    found = [each for each in folders if _record_file(each).exists()]
    tops = (each for each in folders if any(re.fullmatch(_TOPS_OF_PROJECTS, name) for name in _listing(each)))
    return found[0] if found else next(tops, here if here in folders else start)


def _listing(folder: Path) -> List[str]:
    return os.listdir(folder) if os.access(folder, os.R_OK) else []


def read_record(root: Path) -> Record:
    """Return what is remembered of a project: the user's options, what was read, and which environment resulted."""
    record = _load(_record_file(root))
    return record if record.keys() >= {"options", "files", "by_script", "environment"} else {}


def _load(file: Path) -> Dict[str, Any]:
    try:
        return dict(json.loads(file.read_text()))
    except (OSError, ValueError, TypeError):  # it is made again
        return {}


def write_record(root: Path, record: Record) -> None:
    write(_record_file(root), json.dumps(record).encode(), 0o600)  # an address in `--with` may hold a password


def write(file: Path, data: bytes, mode: int = 0o644) -> None:
    """Replace a file in one step, so that a running job never reads half of it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        partial.touch(mode)  # before the data, which may be private
        partial.write_bytes(data)
        os.replace(partial, file)
    finally:
        with contextlib.suppress(FileNotFoundError):
            partial.unlink()


def home_of(root: Path, prefix: str) -> Path:
    return Path(prefix) if prefix else cache() / "envs" / _label(root)


def is_home(home: Path, root: Path) -> bool:
    return (home / MARK).exists() and (home / MARK).read_bytes() == os.fsencode(root)


def claim(home: Path, root: Path) -> None:
    """Make a folder this project's home, unless it holds anything else."""
    if re.search(r"""[\s:,%$'"\\]|[^ -~]""", str(home)):
        raise ValueError(f"g++ and Theano cannot work in {str(home)!r}: name a folder with a plain path in `--prefix`")
    mark = home / MARK
    if not mark.exists() and home.exists() and any(home.iterdir()):
        raise ValueError(f"{home} is not empty, so it is left as it is: name another folder in `--prefix`")
    if mark.exists() and mark.read_bytes() not in (b"", os.fsencode(root)):
        owner = os.fsdecode(mark.read_bytes())
        raise ValueError(f"{home} holds the environment of {owner}: name another folder in `--prefix`")
    home.mkdir(parents=True, exist_ok=True)
    mark.write_bytes(os.fsencode(root))


def project_lock(root: Path) -> Any:
    return locked(cache() / "projects" / _label(root))


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Let one job at a time make a folder. Its children inherit the lock, so they keep it if the job is killed."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "a") as lock:
        os.set_inheritable(lock.fileno(), True)
        if not _try_lock(lock.fileno(), fcntl.LOCK_EX):
            console.say(f"gpuguard: waiting for another job, which holds {lock.name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def making(folder: Path) -> Iterator[Dict[str, Any]]:
    """Make a folder of gpuguard's afresh. It is ready, with what is put in the dictionary, or else gone."""
    facts: Dict[str, Any] = {}
    shutil.rmtree(folder, ignore_errors=True)
    try:
        folder.mkdir(parents=True)
        yield facts
        write(folder / READY, json.dumps(facts).encode())
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def is_ready(folder: Path) -> bool:
    return (folder / READY).exists()


def facts_of(folder: Path) -> Dict[str, Any]:
    return _load(folder / READY)


def is_whole(environment: Path) -> bool:
    """Tell whether an environment is ready, and was not damaged since, as when a cluster purges old files."""
    library = environment / "lib" / f"python{environment.name[2:].partition('-')[0]}"
    needed = [environment / "bin/python", environment / "bin/g++", library / "os.py"]
    return "installed" in facts_of(environment) and all(each.exists() for each in needed)


def hold(environment: Path) -> bool:
    """Keep an environment from being deleted while this process and its children run. Return whether it is ready."""
    try:
        handle = os.open(environment / READY, os.O_RDONLY)
    except FileNotFoundError:
        return False
    os.set_inheritable(handle, True)
    fcntl.flock(handle, fcntl.LOCK_SH)
    if not is_whole(environment):
        os.close(handle)
    return is_whole(environment)


def environments(home: Path) -> List[Path]:
    return sorted(each for each in home.glob("py*") if re.fullmatch(_ENVIRONMENT, each.name) and (home / MARK).exists())


def select(environment: Path) -> None:
    link = environment.parent / f".bin.{os.getpid()}"
    link.symlink_to(Path(environment.name, "bin"))
    os.replace(link, environment.parent / "bin")


def delete(environment: Path) -> bool:
    """Delete an environment, unless a job is using it."""
    with open(environment / READY, "a") if is_ready(environment) else open(os.devnull) as ready:
        if is_ready(environment):
            if not _try_lock(ready.fileno(), fcntl.LOCK_EX):
                return False
            (environment / READY).unlink()
    shutil.rmtree(environment)
    return True


def remove(root: Path, home: Path, forgets: bool) -> None:
    """Delete all that gpuguard made for a project, and nothing else in its home."""
    if is_home(home, root):
        busy = [each for each in environments(home) if not delete(each)]
        if busy:
            raise ValueError(f"a job or a shell is still using {busy[0]}")
        for file in [home / "bin"] * (home / "bin").is_symlink() + [home / MARK]:
            file.unlink()
        with contextlib.suppress(OSError):
            home.rmdir()
    if forgets and _record_file(root).exists():
        _record_file(root).unlink()


def _try_lock(handle: int, kind: int) -> bool:
    try:
        fcntl.flock(handle, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _label(root: Path) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_.-]', '_', root.name)[:30]}-{digest(str(root))}"


def _record_file(root: Path) -> Path:
    return cache() / "projects" / f"{_label(root)}.json"
