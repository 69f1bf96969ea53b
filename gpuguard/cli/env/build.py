"""Build an environment from a plan, and put this gpuguard and the project's defaults into it."""

import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any, Dict, List

from ... import __version__
from ...machine import catalogue
from ...machine.packages import ENV_MARK
from ...support import dotted
from . import store, tools
from .cuda import Cuda
from .pip import Installer
from .plan import Plan

# Theano's C++ is tested with g++ 12. cuDNN is linked against glibc 2.28, and a later sysroot would bar older nodes.
_BASE = ["libgpuarray=0.7.6", "mako<1.2", "six", "pip<24.1", "setuptools<70", "wheel", "libcblas", "gxx=12"]
_BASE += ["sysroot_linux-64<=2.28", "conda-gcc-specs", "libxcrypt"]  # an old Python.h includes crypt.h
_TRIAL = "import gpuguard; gpuguard.configure(level='warn'); import theano.gof.lazylinker_c, pygpu, scipy.sparse"
_HEADERS = "targets/x86_64-linux"
_CUDA_LIBRARIES = r"lib(nvrtc|cublas|cudnn|nvJitLink)[\w-]*\.so[.\d]*"
_SCRIPT = "#!/bin/sh\n" + """'''exec' "%s" "$0" "$@" #'''\nfrom gpuguard.cli import main\nraise SystemExit(main())\n"""
_PLUGIN = "[pytest11]\npytest_gpuguard = pytest_gpuguard\n"


def build(folder: Path, plan: Plan) -> None:
    python = dotted(plan.python)
    with store.making(folder) as facts:
        packages = [f"python={python}", f"+pygpu =={catalogue.PYTHONS[plan.python].pygpu}"] + _BASE
        notes = _from_conda(folder, f"Python {python}, pygpu and g++", packages, plan.from_conda)
        installer = Installer(folder, plan)
        installer.install()
        if plan.cuda.release:
            _link_cuda(folder, shared_cuda(plan.cuda))
        facts.update(notes=notes + installer.notes, checkouts=list(map(str, installer.checkouts)))
        furnish(folder, plan, facts["checkouts"])
        tools.say("  a first import of Theano, which tries g++")
        variables = dict(tools.variables_in(folder), THEANORC="", THEANO_FLAGS="device=cpu")
        tools.run("import Theano", folder / "bin/python", "-c", _TRIAL, variables=variables)
        facts.update(installed=installed(folder), cuda=plan.cuda.release)


def installed(folder: Path) -> List[str]:
    return sorted(each.stem for each in _site_packages(folder).iterdir() if re.match(r"\.(dist-|egg)", each.suffix))


def _from_conda(folder: Path, what: str, packages: List[str], projects: List[str]) -> List[str]:
    try:
        tools.from_conda(folder, what, packages + projects)
    except tools.Failed as error:
        if error.is_passing or not projects:
            raise
        tools.from_conda(folder, what, packages)
        return [f"conda-forge has no {' with '.join(projects)} for this Python, so that is left out"]
    return []


def shared_cuda(cuda: Cuda) -> Path:
    def make(folder: Path) -> None:
        tools.from_conda(folder, f"CUDA {cuda.release}'s libraries", cuda.conda)
        if cuda.headers:
            helper = tools.helper()
            pip = [helper / "bin/python", "-m", "pip", "install", "-q", "--no-deps", "--target", folder / "wheels"]
            tools.run("install CUDA's headers", *pip, *cuda.headers, variables=tools.variables_in(helper))
            for headers in (folder / "wheels").glob("nvidia/*/include"):
                shutil.copytree(headers, folder / _HEADERS / "include", dirs_exist_ok=True)

    return tools.shared(f"cuda{cuda.release}", [cuda.conda, cuda.headers], make)


def _link_cuda(folder: Path, cuda: Path) -> None:
    """Link the libraries in beside libgpuarray, which looks there first. No variable then has to name them."""
    for library in sorted((cuda / "lib").iterdir()):
        if re.fullmatch(_CUDA_LIBRARIES, library.name):
            for link in [folder / "lib" / name for name in (library.name, re.sub(r"[.\d]+$", "", library.name))]:
                if not os.path.lexists(link):
                    link.symlink_to(library)
    for header in list(cuda.glob("include/cudnn*.h")) + list(cuda.glob("targets")):
        (folder / header.relative_to(cuda)).symlink_to(header)
    # libgpuarray opens `libcuda.so`, and a bare driver may have only `libcuda.so.1`. This library needs that by name,
    # since a link to today's file would break as the driver is updated.
    stub, gcc = folder / "libcuda.so.1", [folder / "bin/g++", "-shared", "-x", "c++", os.devnull, "-x", "none"]
    tools.run("link to the driver", *gcc, "-Wl,-soname,libcuda.so.1", "-o", stub)
    tools.run("link to the driver", *gcc, "-Wl,--no-as-needed", stub, "-o", folder / "lib/libcuda.so")
    stub.unlink()


def furnish(folder: Path, plan: Plan, checkouts: List[str]) -> None:
    """Write what may change with no new packages. Each file is replaced in one step, under any job that is running."""
    site, here = _site_packages(folder), Path(__file__).parent
    guard = folder / "lib" / f"gpuguard-{store.guard_stamp()}"
    if not store.is_ready(guard):
        source = _lowered_guard() if plan.python == (2, 7) else None
        with store.making(guard):
            _copy_guard(source or store.INSTALLED, guard)
            tools.run("compile gpuguard", folder / "bin/python", "-E", "-s", "-m", "compileall", "-q", guard)
            info = guard / f"gpuguard-{__version__}.dist-info"
            store.write(info / "METADATA", f"Metadata-Version: 2.1\nName: gpuguard\nVersion: {__version__}\n".encode())
            store.write(info / "entry_points.txt", _PLUGIN.encode())
    paths = [guard] + checkouts + plan.project.declared.folders
    lines = [f"import os, sys; sys.path.append(getattr(os, 'fsdecode', str)({os.fsencode(each)!r}))" for each in paths]
    lines += [(each).read_text() for each in (here / "activate.pth", store.INSTALLED / "gpuguard-run.pth")]
    defaults: Dict[str, Any] = {"base_compiledir": folder / "var" / "theano"}
    # Compiled modules link to this environment, so they get a folder of their own under any `base_compiledir`.
    defaults["compiledir_format"] = f"compiledir_%(short_platform)s-%(processor)s-{store.digest(str(folder))}"
    defaults.update({"floatX": "float32"} if plan.project.float32 else {})
    settings = ["[global]"] + [f"{name} = {value}".replace("%", "%%") for name, value in defaults.items()]
    store.write(
        folder / "etc" / "gpuguard.theanorc", "\n".join(settings + ["[blas]", "ldflags = -lcblas -lblas", ""]).encode()
    )
    store.write(site / "gpuguard-env.pth", "\n".join(lines).encode())
    store.write(folder / ENV_MARK, os.fsencode(sys.executable))
    store.write(folder / "bin" / "gpuguard", (_SCRIPT % (folder / "bin/python")).encode(), mode=0o755)


def _copy_guard(source: Path, folder: Path) -> None:
    shutil.copytree(source / "gpuguard", folder / "gpuguard", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(source / "pytest_gpuguard.py", folder)


def _lowered_guard() -> Path:
    def make(folder: Path) -> None:
        helper, script = tools.helper(), Path(__file__).with_name("lowering.py")
        tools.say("  gpuguard, for Python 2.7")
        _copy_guard(store.INSTALLED, folder)
        tools.run("lower gpuguard to Python 2.7", helper / "bin/python", "-I", script, folder)

    return tools.shared("gpuguard-py27", store.guard_stamp(), make)


def _site_packages(folder: Path) -> Path:
    return folder / "lib" / f"python{folder.name[2:].partition('-')[0]}" / "site-packages"
