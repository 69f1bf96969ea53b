"""`make gpu`, over the stand-in driver and as far as conda's command line; and Theano in the layout that it makes."""

import pytest
from sandbox import PRELUDE, ROOT


@pytest.fixture
def make(sandbox, cuda):
    conda = sandbox.write("conda", '#!/bin/sh\nprintf "%s\\n" "$@"\nexit 9\n')
    conda.chmod(0o755)
    sandbox.add_to_path("PYTHONPATH", ROOT)

    def run(driver, *capabilities):
        cuda.install(sandbox, None, driver, ",".join(f"Card:{each}:8000:0" for each in capabilities))
        return sandbox.run("-m", "tools.make_gpu", conda, "my env", "3.6")

    return run


@pytest.mark.parametrize(
    "driver, capabilities, wanted",
    [
        ("13.0", [90], ["cuda-version>=13.0,<13.1", "cudnn>=8,<10", "cuda-crt-dev_linux-64"]),
        ("13.0", [61, 90], ["cuda-version>=12.0,<12.10", "cudnn>=8,<9.11"]),  # CUDA 13 dropped Pascal
        ("12.9", [120], ["cuda-version>=12.8,<12.10"]),
        ("12.1", [86], ["cuda-version>=12.0,<12.2", "cuda-nvcc-dev_linux-64"]),
        ("11.4", [37], ["cudatoolkit>=11.0,<11.5"]),
    ],
)
def test_the_packages_suit_the_driver_and_every_card(make, sandbox, driver, capabilities, wanted):
    result = make(driver, *capabilities)
    assert set(wanted + ["create", "python=3.6", str(sandbox.folder / "my env")]) <= set(result.out.splitlines())
    assert result.status == 1 and "failed, with status 9" in result.err, result


@pytest.mark.parametrize(
    "driver, capabilities, words",
    [("12.4", [120], "Update the driver"), ("13.0", [35, 120], "leave a card out"), ("13.0", [], "where the GPU is")],
)
def test_a_machine_that_nothing_suits_is_told_why(make, driver, capabilities, words):
    result = make(driver, *capabilities)
    assert result.status == 1 and words in result.err and result.out == "", result


def test_a_folder_of_the_users_is_never_emptied(make, sandbox):
    sandbox.write("my env/notes.txt", "mine")
    result = make("13.0", 90)
    assert "left as it is" in result.err and result.out == "", result
    sandbox.write("my env/conda-meta/history", "")
    assert make("13.0", 90).out.startswith("install\n")


@pytest.mark.pygpu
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
