"""The resolver, against glibc's dynamic loader itself."""

import os
import re
import subprocess

import pytest
from fake_cuda import library, module

from gpuguard.machine import loader

NAME = "libcudart.so.8.0"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    top = tmp_path_factory.mktemp("loader")
    for name in ("a", "b", "alien"):
        library(top / name, "cudart", "8.0", "8.0")
    data = bytearray((top / "alien" / NAME).read_bytes())
    data[18] = 183  # built for AArch64
    (top / "alien" / NAME).write_bytes(data)
    (top / "loop").symlink_to("loop")
    for name, target in (("looped", NAME), ("dangling", "gone")):
        (top / name).mkdir()
        (top / name / NAME).symlink_to(target)
    return top


@pytest.mark.parametrize("tag", [None, "--disable-new-dtags", "--enable-new-dtags"])
@pytest.mark.parametrize("path", ["", "b", "alien:b", "absent;b:a", "loop:b", "looped:b", "dangling:b", "b:a"])
def test_it_finds_what_ldd_finds(folders, tag, path):
    built = folders / f"module{tag}.so"
    if not built.exists():
        module(built, folders / "a" / NAME, rpath=tag and [f"-Wl,{tag},-rpath,$ORIGIN/a"])
    path = "".join(part if part in ":;" else str(folders / part) for part in re.split("([:;])", path))
    listing = subprocess.check_output(["ldd", str(built)], env={"LD_LIBRARY_PATH": path, "PATH": os.environ["PATH"]})
    real = dict(line.split()[0:3:2] for line in listing.decode().splitlines() if "=>" in line)
    for name in (NAME, "libc.so.6"):
        found = loader.Loader(path).resolve(name, [loader.read_elf(str(built))])
        assert (os.path.realpath(found.path) if found else "not") == (
            os.path.realpath(real[name]) if real[name] != "not" else "not"
        )
