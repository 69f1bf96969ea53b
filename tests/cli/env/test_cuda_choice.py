"""Which CUDA `gpuguard env` chooses, over the stand-in driver."""

import pytest


@pytest.fixture
def choose(sandbox, cuda):
    def run(driver, capabilities, *options):
        if driver:
            cuda.install(sandbox, None, driver, ",".join(f"Card:{each}:8000:0" for each in capabilities))
        sandbox.write("paper/train.py", "import theano")
        return sandbox.gpuguard("env", "paper", "--dry-run", "--json", *options)

    return run


@pytest.mark.parametrize(
    "driver, capabilities, options, wanted",
    [
        ("13.0", [90], [], ["cuda-version>=13.0,<13.1", "cudnn>=8,<10", "cuda-crt-dev_linux-64"]),
        ("13.0", [61, 90], [], ["cuda-version>=12.0,<12.10", "cudnn>=8,<9.11"]),  # CUDA 13 dropped Pascal
        ("12.9", [120], [], ["cuda-version>=12.8,<12.10"]),
        ("12.1", [86], [], ["cuda-version>=12.0,<12.2", "cuda-nvcc-dev_linux-64"]),
        ("11.4", [37], [], ["cudatoolkit>=11.0,<11.5", "cudnn>=8,<8.9"]),
        ("13.0", [90], ["--cuda", "12"], ["cuda-version>=12.0,<12.10"]),
        (None, [], ["--cuda", "12.4"], ["cuda-version>=12.0,<12.5", "cudnn>=8,<9.11"]),  # the cards are unknown
        (None, [], ["--cuda", "12"], ["cuda-version>=12.0,<12.1"]),
    ],
)
def test_the_packages_fit_the_driver_and_every_card(choose, driver, capabilities, options, wanted):
    assert set(wanted) <= set(choose(driver, capabilities, *options).json["cuda"]["packages"])


@pytest.mark.parametrize("driver, capabilities, options", [("13.0", [], []), ("13.0", [90], ["--cuda", "none"])])
def test_cuda_is_left_out_with_no_gpu_or_on_request(choose, driver, capabilities, options):
    chosen = choose(driver, capabilities, *options).json["cuda"]
    assert chosen["packages"] == [] and "--predict" in chosen["why"]


@pytest.mark.parametrize(
    "driver, capabilities, options, words",
    [
        ("12.4", [120], [], "update the driver"),
        ("13.0", [35, 120], [], "leave a card out"),
        ("13.0", [90], ["--cuda", "11.2"], "name a later release"),
        (None, [], ["--cuda", "latest"], "such as 12.4"),
    ],
)
def test_a_machine_that_nothing_fits_is_told_why(choose, driver, capabilities, options, words):
    result = choose(driver, capabilities, *options)
    assert result.status == 2 and words in result.err and result.out == "", result
