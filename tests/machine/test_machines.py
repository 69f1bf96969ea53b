"""`diagnose` on machines made of real ELF libraries."""

import os
import shutil
import socket
import subprocess
import sys

import pytest
from fake_cuda import CARDS, library, module

from gpuguard.machine import cache, loader
from gpuguard.support import processes


def old(*values):
    return pytest.param(*values, marks=pytest.mark.theano09)


def rules(result):
    return [(each["severity"], each["rule"]) for each in result.findings()]


def facts(result):
    return {row["name"]: row for row in result.json["facts"]}


@pytest.mark.parametrize(
    "toolkit, backend",
    [(each, "new") for each in ("8.0", "10.1", "11.8", "12.1", "13.0")] + [old("8.0", "old"), old("10.1", "old")],
)
def test_a_coherent_toolkit_is_sound_beside_an_unused_one_and_nothing_is_loaded(machine, cuda, toolkit, backend):
    sandbox, other = machine(toolkit, backend), cuda.toolkit("7.5")
    sandbox.env["LD_LIBRARY_PATH"] += f":{other}/lib64"
    sandbox.env["PATH"] += f":{other}/bin"
    result = sandbox.diagnose(FAKE_MARK="loaded")
    assert rules(result) == [] and not (sandbox.folder / "loaded").exists()
    assert any(str(other) in each["message"] for each in result.findings("note"))
    row = facts(result)["NVRTC" if backend == "new" else "cudart"]
    assert row["value"].startswith(toolkit) and row["path"].startswith(str(cuda.toolkit(toolkit)))


def test_the_new_backend_does_not_care_which_nvcc_is_on_path(machine, cuda):
    sandbox = machine("12.1")
    sandbox.add_to_path("PATH", cuda.toolkit("13.1") / "bin")
    assert rules(sandbox.diagnose()) == []


def test_two_toolkits_and_a_star(machine, cuda):
    sandbox, older, new = machine(None, gpus=CARDS["8.0"]), cuda.toolkit("7.5"), cuda.toolkit("8.0")
    sandbox.add_to_path("PATH", new / "bin")
    result = sandbox.diagnose(flags="device=cuda*", CUDA_ROOT=older, LD_PATH=new / "lib64")
    first = result.findings()[0]
    assert first["rule"] == "library-not-found" and "LD_PATH, which nothing reads" in first["why"]
    assert all(word in result.finding("mixed-toolkits")["text"] for word in ("CUDA_ROOT", "PATH", str(older), str(new)))
    assert "the star" in result.finding("config-mended")["why"]
    exported = (
        subprocess.check_output(
            ["sh", "-c", first["help"].partition(": ")[2] + "; echo $LD_LIBRARY_PATH"], env=sandbox.environment()
        )
        .decode()
        .strip()
    )
    assert rules(sandbox.diagnose(CUDA_ROOT=new, LD_LIBRARY_PATH=exported)) == []


@pytest.mark.theano09
def test_settings_in_the_wrong_place(machine):
    sandbox = machine("8.0", "old")
    sandbox.write("home/.theanorc", "[blas]\nblas.ldflags = -lblas\n[nvcc]\nnvcc.flags = -D_FORCE_INLINES\n")
    result = sandbox.diagnose(flags="nvcc.fastmath=True")
    assert "THEANO_FLAGS" in result.finding("fastmath-pow")["message"]
    assert [(each["line"], each["help"]) for each in result.findings()[:-1]] == [
        (2, "write `ldflags` under `[blas]`"),
        (4, "write `flags` under `[nvcc]`"),
    ]


def mixed_module(sandbox, cuda):
    return module(
        sandbox.home / ".theano/compiledir_x/cuda_ndarray/cuda_ndarray.so",
        cuda.toolkit("8.0") / "lib64/libcublas.so",
        cuda.toolkit("7.5") / "lib64/libcudart.so",
    )


@pytest.mark.theano09
def test_a_module_from_two_toolkits(machine, cuda):
    sandbox = machine("8.0", "old")
    built, stray = mixed_module(sandbox, cuda), cuda.only("7.5", "cudart")
    result = sandbox.diagnose(flags=f"nvcc.flags=-L{stray}")
    first = result.findings()[0]
    assert first["rule"] == "mixed-link-path" and "purging the cache alone will not help" in first["why"]
    assert all(word in str(first) for word in ("libcublas.so.8.0", "libcudart.so.7.5", str(stray), "nvcc.flags"))

    (stale,) = sandbox.diagnose().findings()  # the link path is mended, and the cache is not
    assert stale["rule"] == "stale-cache" and built.exists()
    subprocess.check_call(stale["help"].partition(": ")[2], shell=True)
    assert rules(sandbox.diagnose()) == []


def test_modules_whose_libraries_are_gone_are_counted_and_no_key_is_unpickled(machine, cuda):
    sandbox = machine()
    built = module(sandbox.folder / "m.so", cuda.toolkit("7.5") / "lib64/libcudart.so")
    for number in range(3):
        sandbox.write(f"home/.theano/compiledir_x/tmp{number}/m.so", built.read_bytes())
        sandbox.write(f"home/.theano/compiledir_x/tmp{number}/key.pkl", b"cos\nmkdir\n(S'unpickled'\ntR.")
    sandbox.write("home/.theano/compiledir_x/tmp9/m.so", built.read_bytes()[:3000])
    sandbox.write("home/.theano/compiledir_x-2.6.9-64/tmp0/m.so", b"for another Python")
    assert [each["message"] for each in sandbox.diagnose().findings()] == [
        "a cached module cannot be loaded",
        "a cached module needs libcudart.so.7.5, which cannot be found (3 modules)",
    ]
    assert not (sandbox.folder / "unpickled").exists()


@pytest.mark.parametrize(
    "owner, severity, words",
    [
        (f"{os.getpid()}_0123456789_{socket.gethostname()}", "note", "which is running"),
        (f"4194303_0123456789_{socket.gethostname()}", "warning" if "_" in socket.gethostname() else "note", "is dead"),
        ("12_0123456789_node-7", "warning", "another host, node-7"),
        ("", "warning", "unknown process"),
    ],
    ids=["live", "dead", "elsewhere", "unknown"],
)
def test_locks(tmp_path, owner, severity, words):
    (tmp_path / "lock_dir").mkdir()
    (tmp_path / "lock_dir" / "lock").write_text(owner + "\n")
    (finding,) = cache.check(str(tmp_path), None)
    assert finding.severity == severity and words in finding.message and (tmp_path / "lock_dir" / "lock").exists()
    if "rm -r" in finding.help:
        subprocess.check_call(finding.help[finding.help.index("rm -r") :], shell=True)
        assert cache.check(str(tmp_path), None) == []


@pytest.mark.parametrize(
    "toolkit, backend, options, rule, cured",
    [
        ("13.1", "new", {}, "toolkit-newer-than-driver", "13.0"),
        old("10.1", "old", {"driver": "8.0"}, "toolkit-newer-than-driver", "8.0"),
        ("11.7", "new", {}, "toolkit-older-than-gpu", "11.8"),
        old("8.0", "old", {"gpus": "Card:70:8000:0"}, "toolkit-older-than-gpu", "10.1"),
        ("13.0", "new", {"gpus": "Card:61:8000:0"}, "toolkit-newer-than-gpu", "12.1"),
    ],
)
def test_a_toolkit_that_does_not_fit_and_one_that_does(machine, cuda, toolkit, backend, options, rule, cured):
    sandbox = machine(toolkit, backend, **options)
    assert rules(sandbox.diagnose())[0] == ("error", rule)
    sandbox.add_to_path("LD_LIBRARY_PATH", cuda.toolkit(cured) / "lib64")
    sandbox.add_to_path("PATH", cuda.toolkit(cured) / "bin")
    assert rule not in [name for _, name in rules(sandbox.diagnose())]


@pytest.mark.parametrize("driver, expected", [("12.5", []), ("12.4", [("error", "toolkit-newer-than-driver")])])
def test_a_newer_nvrtc_fits_a_driver_that_knows_its_ptx(machine, driver, expected):
    assert rules(machine("12.6", driver=driver).diagnose()) == expected


def test_a_wheels_library_lacks_its_unversioned_name_and_the_help_makes_it(machine, cuda):
    sandbox = machine(None)
    for name in ("nvrtc", "cublas"):
        library(sandbox.folder / "nvidia" / name / "lib", name, "12", "12")
        (sandbox.folder / "nvidia" / name / "lib" / f"lib{name}.so").unlink()
    found = sandbox.diagnose().findings()
    assert [each["message"] for each in found] == [
        f"lib{name}.so is installed only as lib{name}.so.12" for name in ("nvrtc", "cublas")
    ]
    exported = (
        subprocess.check_output(
            ["bash", "-c", "; ".join(each["help"] for each in found) + "; echo $LD_LIBRARY_PATH"],
            env=sandbox.environment(),
        )
        .decode()
        .strip()
    )
    assert rules(sandbox.diagnose(LD_LIBRARY_PATH=exported)) == []


@pytest.mark.parametrize(
    "toolkit, backend, version, severity, words",
    [
        ("13.0", "new", "9.14.0", None, None),
        ("10.1", "new", "7.6.5", None, None),
        old("8.0", "old", "5.1.10", None, None),
        ("13.0", "new", "7.6.5", "warning", "no build for CUDA 13"),
        old("8.0", "old", "6.0.21", "warning", "too new"),
        ("7.5", "new", "4.0.7", "warning", "too old"),
    ],
)
def test_cudnn_against_the_toolkit_and_theano(machine, cuda, toolkit, backend, version, severity, words):
    root = cuda.cudnn(version)
    found = (
        machine(toolkit, backend)
        .diagnose(flags=f"dnn.include_path={root}/include,dnn.library_path={root}/lib64")
        .findings()
    )
    assert [(each["severity"], words in each["message"]) for each in found] == ([(severity, True)] if severity else [])


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "LIBRARY_PATH"])
def test_cudnn_that_is_installed_but_not_found_and_its_cure(machine, cuda, variable):
    sandbox = machine("10.1")
    sandbox.add_to_path(variable, cuda.cudnn("7.6.5") / "lib64")
    (finding,) = sandbox.diagnose().findings()
    assert finding["message"] == "cuDNN is installed, but Theano cannot find it"
    assert rules(sandbox.diagnose(flags=",".join(finding["help"].split("`")[1::2]))) == []


@pytest.mark.theano09
def test_a_host_compiler_that_nvcc_rejects_and_its_cure(machine, cuda):
    sandbox = machine("8.0", "old")
    sandbox.add_to_path("PATH", cuda.toolkit("8.0", newest_gcc=5) / "bin")
    assert "accepts gcc up to 5" in sandbox.diagnose().finding("host-compiler")["message"]
    sandbox.write("g++-5", "#!/bin/sh\necho 5.4.0\n").chmod(0o755)
    assert rules(sandbox.diagnose(flags=f"nvcc.compiler_bindir={sandbox.folder}/g++-5")) == []


@pytest.mark.theano09
def test_an_nvcc_that_is_a_wrapper_is_asked_for_its_toolkit(machine, cuda):
    sandbox, root = machine("8.0", "old"), cuda.toolkit("8.0")
    wrapper = f'#!/bin/sh\n[ "$1" = --dryrun ] && echo \'#$ _HERE_={root}/bin\'\nexec {root}/bin/nvcc "$@"\n'
    sandbox.write("wrapper/nvcc", wrapper).chmod(0o755)
    sandbox.add_to_path("PATH", sandbox.folder / "wrapper")
    result = sandbox.diagnose()
    assert rules(result) == [] and facts(result)["cudart"]["path"].startswith(str(root))


@pytest.mark.theano09
def test_cuda_7_5_needs_force_inlines(machine):
    sandbox = machine("7.5", "old")
    assert rules(sandbox.diagnose(flags=sandbox.diagnose().finding("host-compiler")["help"].split("`")[1])) == []


@pytest.mark.theano09
def test_nvcc_lost_under_sudo(machine, cuda):
    sandbox = machine("8.0", "old")
    finding = sandbox.diagnose(PATH="/usr/bin:/bin", SUDO_USER="someone", CUDA_HOME=cuda.toolkit("8.0")).finding("nvcc")
    assert f"add {cuda.toolkit('8.0')}/bin to PATH" in finding["help"] and "sudo" in finding["help"]


@pytest.mark.theano10
@pytest.mark.parametrize("version, words", [("0.6.9", "too old"), ("0.8.0", "too new")])
def test_pygpu_of_the_wrong_series(machine, version, words):
    sandbox = machine()
    sandbox.write("pygpu/version.py", f"fullversion = '{version}'")
    assert words in sandbox.diagnose().finding("pygpu")["message"]


def test_no_compiler(machine):
    assert rules(machine().diagnose(flags="cxx=")) == [("error", "host-compiler")]


def test_damaged_search_paths_give_findings(machine, cuda):
    sandbox = machine()
    sandbox.write("cut/libnvrtc.so", (cuda.toolkit("13.0") / "lib64/libnvrtc.so").read_bytes()[:2000])
    (sandbox.folder / "loop").symlink_to("loop")
    sandbox.add_to_path("LD_LIBRARY_PATH", sandbox.folder / "loop", sandbox.folder / "cut")
    assert rules(sandbox.diagnose()) == [("error", "broken-library"), ("warning", "unreadable")]


def test_a_stub_driver(machine, cuda):
    sandbox = machine()
    shutil.copytree(str(cuda.driver("13.0")), str(sandbox.folder / "stubs"), symlinks=True)
    sandbox.add_to_path("LD_LIBRARY_PATH", sandbox.folder / "stubs")
    assert "is a stub" in sandbox.diagnose().finding("broken-library")["message"]


def test_an_unreadable_folder(tmp_path):
    closed, searcher = tmp_path / "closed", loader.Loader("")
    closed.mkdir(mode=0)
    is_root = os.geteuid() == 0
    try:
        os.seteuid(65534) if is_root else None
        assert searcher.first("libnvrtc.so", [loader.Found(str(closed), "LD_LIBRARY_PATH")]) is None
        findings = cache.check(str(closed), None)
    finally:
        os.seteuid(0) if is_root else None
        closed.chmod(0o700)
    assert "Permission denied" in searcher.obstacles[str(closed)] and [each.rule for each in findings] == ["unreadable"]


@pytest.mark.theano09
def test_a_hanging_nvcc(machine):
    sandbox = machine("8.0", "old")
    sandbox.write("bin/nvcc", "#!/bin/sh\nsleep 600 &\nsleep 600\n").chmod(0o755)
    sandbox.add_to_path("PATH", sandbox.folder / "bin")
    assert "did not answer in time" in sandbox.diagnose().finding("nvcc")["message"]
    assert processes.run([sys.executable, "-c", "print(1)"]) == (0, "1\n")


def test_a_lone_link_to_cublas_loses_its_companion(machine, cuda):
    sandbox = machine()
    companion = library(sandbox.folder / "real", "cublasLt", "13", "13")
    real = library(sandbox.folder / "real", "cublas", "13", "13", options=["-Wl,--no-as-needed", str(companion)])
    (sandbox.folder / "links").mkdir()
    (sandbox.folder / "links" / "libcublas.so").symlink_to(real)
    sandbox.add_to_path("LD_LIBRARY_PATH", sandbox.folder / "links")
    assert str(companion) in sandbox.diagnose().finding("library-not-found")["message"]


def test_a_folder_that_the_user_named_is_never_offered_for_deletion(machine, cuda):
    sandbox = machine()
    module(sandbox.folder / "tmp1/m.so", cuda.toolkit("7.5") / "lib64/libcudart.so")
    assert "rm " not in sandbox.diagnose(flags="compiledir=.").finding("stale-cache")["help"]
