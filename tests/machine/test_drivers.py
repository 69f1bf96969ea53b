"""Drivers as they really are: shared, partitioned, virtual, or made of parts that differ."""

import shutil
import subprocess

import pytest
from fake_cuda import library
from sandbox import CLEAN, assert_stops

from gpuguard.machine.driver import Driver
from gpuguard.machine.gpus import check_any_usable

QUERY = "from gpuguard.machine import driver\nfrom gpuguard.machine import gpus\n"
QUERY += "for ask in driver.query, driver.query_in_child: print([each.rule for each in gpus.check_any_usable(ask())])"


@pytest.mark.parametrize(
    "gpus, variables, is_taken",
    [
        ("Card:90:9000:3", {}, True),
        ("Card:90:9000:3", {"FAKE_OURS": 2}, False),
        ("Card:90:9000:3", {"CUDA_MPS_PIPE_DIRECTORY": "pipes"}, False),
        ("Card:90:100:0", {}, True),
        ("Card:90:100:3", {"FAKE_MIG": 1}, False),
        ("Card:90:100:0", {"FAIL_MEMORY": 3}, False),
        ("Card:90:9000:3", {"FAIL_MEMORY": 3}, True),
        ("Card:90:0:0", {}, False),  # of no memory at all
        ("Card:90:100:0", {"FAIL_PCI": 801}, False),
    ],
)
def test_a_gpu_is_taken_only_if_that_is_known(machine, gpus, variables, is_taken):
    sandbox = machine(gpus=gpus)
    sandbox.write("pipes/control", "")
    assert sandbox.python(QUERY, **variables).out == f"{['gpus-taken'] * is_taken}\n" * 2


def test_an_exclusive_gpu_whose_only_user_is_this_process(machine):
    assert machine(gpus="Card:90:9000:3").python(QUERY, FAKE_OURS=1).out.startswith("[]\n")


@pytest.mark.parametrize("status, words", [(802, "fabric"), (804, "`compat`"), (34, "stubs"), (777, "error 777")])
def test_the_drivers_status_gets_its_own_cause(machine, status, words):
    (finding,) = machine().diagnose(FAIL_CUINIT=status).findings()
    assert words in str(finding)


@pytest.mark.parametrize("flags", ["floatX=float32", "floatX=float32,device=cuda"])
def test_a_libcuda_that_is_older_than_its_driver(machine, flags):
    sandbox = machine()
    stale = library(sandbox.folder / "stale", "cuda", "1", "418.39", 13000)
    library(sandbox.folder / "stale", "nvidia-ml", "1", "440.33", kind="nvml")
    sandbox.add_to_path("LD_LIBRARY_PATH", stale.parent)
    sandbox.flags = flags
    (finding,) = sandbox.diagnose(FAIL_CUINIT=100).findings()
    assert "440.33" in finding["why"] and f"remove {stale}" in finding["help"]
    assert sandbox.diagnose().findings() == []  # one that answers is not judged by its number


@pytest.mark.parametrize(
    "libcuda, nvml, kernel, problem, cure",
    [
        ("550.1", "470.2", "550.1", "NO_DEVICE", "check that `nvidia-smi -L`"),
        ("550.1", "470.2", "470.2", "NO_DEVICE", "check that `nvidia-smi -L`"),
        ("550.1", "470.2", "470.2", "SYSTEM_DRIVER_MISMATCH", "remove /libcuda"),
        ("550.1", "550.1", "470.2", "UNKNOWN", "reboot, since"),
        ("550.1", None, "470.2", "SYSTEM_DRIVER_MISMATCH", "reboot if"),
        ("418.3", "470.2", "470.2", "NO_DEVICE", "remove /libcuda"),
    ],
)
def test_libcuda_is_blamed_only_if_it_is_the_odd_part(monkeypatch, libcuda, nvml, kernel, problem, cure):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    versions = [("libcuda", libcuda), ("libnvidia-ml", nvml), ("the kernel module", kernel)]
    parts = [[name, version, "/" + name] for name, version in versions if version]
    (finding,) = check_any_usable(Driver(None, [], "CUDA_ERROR_" + problem, parts))
    assert finding.help.startswith(cure)


def test_a_link_that_was_left_to_an_earlier_driver(machine):
    sandbox = machine()
    folder = library(sandbox.folder / "driver", "cuda", "1", "580.65", 13000).parent
    (folder / "libcuda.so").unlink()
    (folder / "libcuda.so").symlink_to(library(sandbox.folder / "earlier", "cuda", "1", "418.39"))
    sandbox.add_to_path("LD_LIBRARY_PATH", folder)
    subprocess.check_call(sandbox.diagnose().finding("driver")["help"].partition(": ")[2], shell=True)
    assert sandbox.diagnose().findings() == []


@pytest.mark.parametrize("folder, padding", [("stubs/site/lib", 0), ("stubs", 8 << 20)])
def test_a_folder_that_is_merely_called_stubs(machine, cuda, folder, padding):
    sandbox = machine()
    shutil.copytree(str(cuda.driver("13.0")), str(sandbox.folder / folder), symlinks=True)
    with open(str(sandbox.folder / folder / "libcuda.so.1"), "ab") as file:
        file.write(bytes(padding))
    sandbox.add_to_path("LD_LIBRARY_PATH", sandbox.folder / folder)
    assert sandbox.diagnose().findings() == []


def test_another_toolkits_library_stands_in_for_a_missing_one(machine, cuda):
    sandbox, own = machine(None), cuda.only("13.0", "nvrtc")
    sandbox.add_to_path("LD_LIBRARY_PATH", own, cuda.toolkit("12.1") / "lib64")
    why = sandbox.diagnose().finding("mixed-toolkits")["why"]
    assert f"{own} has no libcublas.so, so {cuda.toolkit('12.1')}/lib64/libcublas.so stands in its place" in why


@pytest.mark.pygpu
def test_a_failed_start_keeps_theanos_words(sandbox, cuda):
    result = cuda.install(sandbox).python(CLEAN, FAIL_CUBLAS=1)
    assert_stops(result, "CudaMismatchError", "cuBLAS did not start", "free memory", "cublasCreate: (cublas)")


@pytest.mark.cuda
def test_a_real_gpu_by_its_uuid(device):
    uuid = subprocess.check_output(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]).decode().split()[0]
    assert device.python(QUERY, CUDA_VISIBLE_DEVICES=uuid[:12]).out == "[]\n[]\n"
    assert device.python(QUERY, CUDA_VISIBLE_DEVICES="GPU-00000000").out == "['no-gpu']\n" * 2
