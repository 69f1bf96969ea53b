"""A cuDNN that is installed is used by real Theano and pygpu, or the start says why not, with a cure that works."""

import re
import shutil
import subprocess

import pytest
from sandbox import PRELUDE

pytestmark = pytest.mark.pygpu
START = "import gpuguard, theano"


@pytest.fixture
def installed(sandbox, cuda):
    """cuDNN under `lib`, which nothing searches."""
    root = sandbox.folder / "cudnn"
    for source, name in (("include", "include"), ("lib64", "lib")):
        shutil.copytree(str(cuda.cudnn("9.14.0") / source), str(root / name), symlinks=True)
    cuda.install(sandbox)
    return root


def assert_used(result):
    assert result.status == 0 and "cuDNN 9.14)" in result.err and "warning[" not in result.err, result


@pytest.mark.parametrize(
    "flags, variables",
    [
        ("dnn.base_path={0}", {}),
        ("dnn.include_path={0}/include,dnn.library_path={0}/lib", {}),
        ("", {"CPATH": "{0}/include", "LIBRARY_PATH": "{0}/lib"}),
    ],
)
def test_it_is_used_wherever_it_is_named(sandbox, installed, flags, variables):
    options = dict({name: each.format(installed) for name, each in variables.items()}, flags=flags.format(installed))
    assert_used(sandbox.python(START, **options))
    assert sandbox.diagnose(**options).findings() == []


def test_the_cure_for_one_that_theano_cannot_find_works_without_repairs(sandbox, installed):
    sandbox.add_to_path("LIBRARY_PATH", installed / "lib")
    sandbox.flags += ",blas.ldflags="
    cure = sandbox.diagnose().finding("cudnn-missing")["help"]
    code = "import gpuguard, numpy; numpy.bool = bool; gpuguard.configure(repairs=False); import theano"
    assert_used(sandbox.python(code, flags=cure.split("`")[1]))


@pytest.mark.parametrize(
    "flags",
    [
        "dnn.base_path=~/linked",
        "dnn.base_path={0}/lib",
        "dnn.base_path={0}/include",
        "dnn.include_path={0}/include",
        "dnn.library_path={0}",
    ],
)
def test_the_cure_for_a_setting_that_misses_it_narrowly(sandbox, installed, flags):
    (sandbox.home / "linked").symlink_to(installed)
    flags = flags.format(installed)
    cure = sandbox.diagnose(flags=flags).finding("cudnn-missing")["help"]
    assert_used(sandbox.python(START, flags=flags + "," + cure.split("`")[1]))


def test_one_in_a_folder_whose_name_has_a_comma(sandbox, installed):
    root = installed.with_name("cudnn,9")
    installed.rename(root)
    for name, folder in (("CPATH", "include"), ("LIBRARY_PATH", "lib"), ("LD_LIBRARY_PATH", "lib")):
        sandbox.add_to_path(name, root / folder)
    assert_used(sandbox.python(START))


def test_the_cure_for_one_that_has_only_its_versioned_name(sandbox, installed):
    (installed / "lib" / "libcudnn.so").unlink()
    command, _, setting = (
        sandbox.diagnose(flags=f"dnn.base_path={installed}").finding("cudnn-missing")["help"].partition("\n")
    )
    subprocess.check_call(command, shell=True)
    assert_used(sandbox.python(START, flags=setting.split("`")[1]))


@pytest.mark.parametrize("is_wheel", [True, False])
def test_the_cure_for_a_header_that_gets_another_releases_library(sandbox, cuda, installed, is_wheel):
    if is_wheel:
        (installed / "lib" / "libcudnn.so").unlink()
    other = shutil.copytree(str(cuda.cudnn("9.5.0") / "lib64"), str(sandbox.folder / "system/lib"), symlinks=True)
    for name in ("LIBRARY_PATH", "LD_LIBRARY_PATH"):
        sandbox.add_to_path(name, other)
    flags = f"dnn.base_path={installed}" if is_wheel else f"dnn.include_path={installed}/include"
    command, _, setting = sandbox.diagnose(flags=flags).finding("cudnn-mismatch")["help"].rpartition("\n")
    subprocess.check_call(command, shell=True)
    flags += "," + setting.split("`")[1]
    folder = re.search(r"put (\S+) first on LIBRARY_PATH and LD_LIBRARY_PATH", setting).group(1)
    for name in ("LIBRARY_PATH", "LD_LIBRARY_PATH"):
        sandbox.env[name] = folder + ":" + sandbox.env[name]
    assert_used(sandbox.python(START, flags=flags))
    assert sandbox.diagnose(flags=flags).findings() == []


@pytest.mark.parametrize("line, words", [('#include "lost.h"', "lost.h: No such file"), ("#error odd", "#error odd")])
def test_theanos_reason_for_refusing_it_is_kept(sandbox, installed, line, words):
    sandbox.write("cudnn/include/cudnn.h", line + "\n" + (installed / "include/cudnn.h").read_text())
    result = sandbox.python(START, flags=f"dnn.base_path={installed}")
    assert result.status == 0 and re.search(r"(?s)warning\[cudnn-missing.*Theano said: .*" + words, result.err), result


def test_one_that_has_dropped_the_gpu(sandbox, cuda, installed):
    cuda.install(sandbox, "12.1", gpus="Card:61:8000:0")
    sandbox.flags += f",dnn.base_path={installed}"
    assert "older than 9.11" in sandbox.diagnose().finding("cudnn-mismatch")["help"]
    assert "does not support the Card" in sandbox.python(START).err
    assert "warning[" not in sandbox.python(START, flags="dnn.enabled=False").err


def test_theano_finds_condas_cudnn_unless_another_is_named(sandbox, cuda):
    cudnn, prefix = cuda.cudnn("9.14.0"), sandbox.folder / "env"
    sandbox.write("env/targets/x86_64-linux/include/cuda_runtime_api.h", "")
    (prefix / "include").symlink_to(cudnn / "include")
    (prefix / "lib").mkdir()
    for library in list((cudnn / "lib64").iterdir()) + list(cuda.only("13.0", "nvrtc").iterdir()):
        (prefix / "lib" / library.name).symlink_to(library)
    code = f"import sys, sysconfig, distutils.sysconfig\nsys.base_prefix = {str(prefix)!r}\n" + PRELUDE
    cuda.install(sandbox)
    assert "cuDNN 9.14" in sandbox.python(code).err
    assert "cuDNN 7.6" in sandbox.python(code, flags=f"dnn.base_path={cuda.cudnn('7.6.5')}").err
