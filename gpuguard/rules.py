"""Every rule: its stable name, the error that it raises, and what it means.

The order is that of cause and effect. Among findings of one severity, the earlier rule is shown first.
"""

from collections import OrderedDict
from typing import NamedTuple


class Rule(NamedTuple):
    raises: str
    meaning: str


_BACKEND, _MISMATCH, _FALLBACK = "BackendError", "CudaMismatchError", "CpuFallbackError"
_COMPILE, _OTHER = "CompileError", "GpuGuardError"

# fmt: off
RULES = OrderedDict((name, Rule(raises, meaning)) for name, raises, meaning in [
    ("unsupported-stack", _BACKEND, "Theano is absent, is a fork, or cannot run with this Python, NumPy, "
                                    "setuptools or Lasagne."),
    ("config-invalid", _BACKEND, "A Theano setting cannot be read, and what was meant is unclear."),
    ("backend-unavailable", _BACKEND, "This Theano does not have the backend that was asked for."),
    ("mixed-link-path", _MISMATCH, "A cached module links two toolkits, and would be built so again."),
    ("mixed-toolkits", _MISMATCH, "The CUDA pieces in use come from different toolkits."),
    ("toolkit-newer-than-driver", _MISMATCH, "The driver cannot run what this toolkit compiles."),
    ("toolkit-older-than-gpu", _MISMATCH, "The toolkit does not know this GPU's architecture."),
    ("toolkit-newer-than-gpu", _MISMATCH, "The toolkit has dropped this GPU's architecture."),
    ("cudnn-mismatch", _MISMATCH, "cuDNN's header, its library, the toolkit and Theano do not all agree."),
    ("broken-library", _MISMATCH, "A library is truncated, is a link-time stub, or is linked under another "
                                  "version's name."),
    ("library-not-found", _BACKEND, "A library cannot be found under the name that is opened."),
    ("host-compiler", _MISMATCH, "The C++ compiler is missing, or nvcc rejects it."),
    ("nvcc", _BACKEND, "The old backend's nvcc is missing, hangs, or is too new for Theano."),
    ("driver", _BACKEND, "The NVIDIA driver is installed but does not answer, or its parts differ."),
    ("no-gpu", _BACKEND, "No GPU is visible to this process."),
    ("no-such-device", _BACKEND, "The configured device does not exist."),
    ("gpus-taken", _BACKEND, "Every usable GPU is full or held by another process, or memory ran out."),
    ("host-memory", _OTHER, "The machine ran out of main memory."),
    ("pygpu", _BACKEND, "pygpu is missing, too old, too new or cannot be imported."),
    ("wrong-arithmetic", _BACKEND, "The device starts, but its results differ from NumPy's."),
    ("import-order", _BACKEND, "Theano was imported before the device was chosen."),
    ("cpu-device", _BACKEND, "Theano is configured to compute on the CPU."),
    ("forked-worker", _BACKEND, "A child process cannot use the GPU that its parent started."),
    ("old-backend-import", _BACKEND, "The code uses a name that Theano has removed, and it is not supplied."),
    ("cpu-branch", _BACKEND, 'The code looks for "gpu" in `config.device`, and takes its branch for the CPU.'),
    ("gpu-pickle", _BACKEND, "A pickle holds the old backend's compiled code, or GPU arrays where no GPU started."),
    ("cudnn-convolution", _COMPILE, "Theano's cuDNN convolutions do not compile against this cuDNN, or fall back to "
                                    "cuBLAS."),
    ("stale-cache", _MISMATCH, "Cached modules were built for other libraries, another Theano or another machine."),
    ("cache-unusable", _BACKEND, "The compile cache cannot be written, or its modules cannot be run."),
    ("gpu-fault", _OTHER, "A kernel, cuBLAS or cuDNN failed while the program ran."),
    ("compile-failed", _COMPILE, "The compiler rejected a module that Theano generated."),
    ("start-failed", _BACKEND, "The backend did not start, or crashed, for a cause that no other rule names."),
    ("cache-lock", _BACKEND, "The compile cache is locked."),
    ("config-mended", _BACKEND, "Theano would have crashed on a setting or lost the GPU. It was read as meant."),
    ("config-ignored", _BACKEND, "Theano ignores or mangles a setting, a file or a variable."),
    ("cudnn-missing", _BACKEND, "Theano cannot use cuDNN."),
    ("floatx-unset", _BACKEND, "`floatX` was never set, or Keras overrides it, so Theano builds float64 graphs."),
    ("not-guarded", _BACKEND, "The program uses Aesara or PyTensor, which gpuguard does not guard."),
    ("unreadable", _BACKEND, "A file or folder on a search path cannot be read."),
    ("unrepaired", _BACKEND, "A repair does not fit this Theano, and the function may give wrong numbers without it."),
    ("nan", _OTHER, "A call put a NaN or an infinity into an output or an updated parameter."),
    ("python-linker", _FALLBACK, "The graph is on the GPU, but its linker cannot run GPU code."),
    ("cpu-function", _FALLBACK, "A function works on array data and has no GPU node at all."),
    ("cpu-op", _FALLBACK, "A connected stretch of work on array data runs on the CPU."),
    ("label-op", _FALLBACK, "`argmax`, comparing or counting labels, or picking by label runs on the CPU, "
                            "outside any loop."),
    ("slow-gpu-op", _FALLBACK, "An op on GPU arrays loops or computes on the host."),
    ("host-parameter", _FALLBACK, "A shared variable lives on the host and is copied to the GPU on each call."),
    ("fastmath-pow", _FALLBACK, "Under the old backend's fastmath, `pow` of a negative base is NaN."),
    ("host-copy", _FALLBACK, "An inner graph runs on the GPU, but its arguments travel through the host."),
    ("gpu-only", _BACKEND, "A predicted function holds GPU ops built by name, so it cannot run on the CPU."),
    ("unchecked", _OTHER, "gpuguard could not make a check. It says nothing either way."),
    ("nothing-checked", _OTHER, "`gpuguard run` ended without having checked any function."),
    ("small-graph", _OTHER, "The work of one call is too small to gain from a GPU."),
    ("scan-replay", _OTHER, "In a profile: whether a scan is replayed as a CUDA graph, and if not, why."),
    ("backend-switched", _BACKEND, "The device's name asks for a backend that cannot work here; the other was taken."),
    ("repair", _BACKEND, "gpuguard repaired something, in this process only."),
    ("moved", _OTHER, "`move=True` rewrote an op for the GPU, or sent the program down its branch for a GPU."),
    ("unused-toolkit", _OTHER, "Another CUDA toolkit is installed, and is not used."),
    ("harmless", _OTHER, "A line of a log looks alarming and is not."),
    ("unrecognised", _OTHER, "A log holds nothing that gpuguard knows, or an error whose cause is unknown."),
])
# fmt: on
