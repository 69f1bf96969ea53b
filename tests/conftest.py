"""This process runs Theano on the CPU. Whatever starts a device does so in a child, through `sandbox`."""

import os
import platform
import re

import pytest
from fake_cuda import CARDS, Builder
from sandbox import CACHE, DEVICE, FLAGS, OLD_THEANO, THEANOS, Sandbox

for name in [name for name in os.environ if re.match("THEANO|GPUGUARD($|_(?!TEST))", name)]:
    del os.environ[name]
os.environ.update(THEANORC="", THEANO_FLAGS=f"{FLAGS},base_compiledir={CACHE}")

import gpuguard  # noqa: E402
from gpuguard.machine import packages  # noqa: E402
from gpuguard.support import imports  # noqa: E402

gpuguard.configure(device="cpu", level="off")
__import__("theano")
gpuguard.configure(level="raise")

SERIES = packages.locate().series
HAS_PYGPU = SERIES == (1, 0) and imports.location("pygpu") is not None
AVAILABLE = {
    "pygpu": HAS_PYGPU,
    "device": HAS_PYGPU and bool(DEVICE),
    "cuda": HAS_PYGPU and DEVICE.startswith("cuda"),
    "old_cuda": bool(OLD_THEANO),
    "theano08": SERIES == (0, 8),
    "theano09": SERIES == (0, 9),
    "theano10": SERIES == (1, 0),
    "builds": bool(os.environ.get("GPUGUARD_TEST_NEW_PYTHON")),
    "releases": bool(THEANOS),
    "python27": bool(os.environ.get("GPUGUARD_TEST_PYTHON27") and DEVICE),
}
# These are for Theano 1.0, and an older one cannot import them: they index by masks, and use `theano.sparse`.
collect_ignore = [] if SERIES == (1, 0) else ["speed/test_moved_values.py", "graph/test_names.py"]
collect_ignore += [] if SERIES == (1, 0) else ["speed/test_remembering.py"]
collect_ignore += [] if imports.location("rattler") else ["cli/env"]


def pytest_addoption(parser):
    parser.addoption("--require", default="", help="markers, separated by commas, whose tests must not be skipped")


def pytest_report_header():
    return f"Theano {packages.locate().version}, Python {platform.python_version()}, device {DEVICE or 'none'}"


def pytest_runtest_setup(item):
    for marker, is_available in AVAILABLE.items():
        if item.get_closest_marker(marker) and not is_available:
            required = marker in item.config.getoption("--require").split(",")
            (pytest.fail if required else pytest.skip)(f"needs {marker}")


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture(params=["this", pytest.param("python27", marks=pytest.mark.python27)])
def each_python(request, sandbox):
    """Runs the test again with Python 2.7 in the sandbox."""
    if request.param == "python27":
        sandbox.interpreter = os.environ["GPUGUARD_TEST_PYTHON27"]


@pytest.fixture
def device(sandbox):
    return sandbox.on_device()


@pytest.fixture(scope="session")
def cuda(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("cuda"))


@pytest.fixture
def machine(sandbox, cuda):
    """Sets up one toolkit, with an empty cache. Only pygpu's version is read, so it is a stand-in."""

    def set_up(toolkit="13.0", backend="new", **options):
        (sandbox.home / ".theano").unlink()
        # On Theano 0.9, a pygpu that is too new keeps the old backend from being exchanged.
        series = (0, 7) if backend == "old" else packages.PYGPU_SERIES[packages.locate().series]
        sandbox.write("pygpu/version.py", "fullversion = '%d.%d.6'" % series)
        for name in ("__init__", "gpuarray"):
            sandbox.write(f"pygpu/{name}.py", "")
        options.setdefault("gpus", CARDS.get(toolkit, "Card:90:8000:0"))
        sandbox.flags += ",device=gpu" if backend == "old" else ",device=cuda"
        sandbox.add_to_path("PYTHONPATH", sandbox.folder)
        return cuda.install(sandbox, toolkit, **options)

    return set_up
