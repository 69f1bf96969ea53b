import html
import io
import os
import quopri
import random
import re
import textwrap
import tracemalloc

import pytest
from verdicts import DATA

from gpuguard.diagnosis import logs
from gpuguard.diagnosis.log_patterns import PATTERNS
from gpuguard.rules import RULES

# What Theano printed on an NVIDIA H200, with the rule and some words of its cause.
LOGS = {
    "cudnn-9-convolution": ("cudnn-convolution", "cuDNN 8 or newer"),
    "cudnn-header-and-library-differ": ("cudnn-mismatch", "91400, but its library is 91900"),
    "device-star": ("config-invalid", "literal star"),
    "no-such-device": ("no-such-device", "does not exist"),
    "no-visible-device": ("no-gpu", "CUDA_VISIBLE_DEVICES"),
    "nvcc-13-on-theano-0.9": ("nvcc", "CUDA 11 or newer"),
    "nvrtc-newer-than-driver": ("toolkit-newer-than-driver", "NVRTC is newer"),
    "nvrtc-older-than-gpu": ("toolkit-older-than-gpu", "older than the GPU"),
    "old-backend-on-hopper": ("wrong-arithmetic", "sums are wrong"),
    "old-device-on-theano-1.0": ("backend-unavailable", "with no star"),
    "pygpu-0.7-on-theano-0.9": ("pygpu", "too new, not too old"),
}
# Messages from public bug reports.
MESSAGES = [
    ("old-backend-import", "SkipTest: You are importing theano.sandbox.cuda"),
    ("old-backend-import", "cuda_convnet is not supported under Theano's new GPU backend"),
    ("unsupported-stack", "ImportError: cannot import name downsample"),
    ("unsupported-stack", "ImportError: cannot import name 'downsample'"),
    ("cudnn-missing", "fatal error: cudnn.h: No such file or directory"),
    ("cudnn-missing", "Could not find cudnn library (looked for v5[.1])"),
    ("library-not-found", 'GpuArrayException: Could not load "nvrtc64_70.dll"'),
    ("library-not-found", 'Could not load "nvrtc64_101.dll"\nMissing Blas library'),
    ("library-not-found", "ImportError: libamdlibm.so: cannot open shared object file"),
    ("no-gpu", 'Could not load "libcuda.so": libcuda.so: cannot open shared object file'),
    ("nvcc", "nvcc compiler not found on $PATH"),
    ("pygpu", "pygpu was configured but could not be imported"),
    ("pygpu", "mod.cpp:4:10: fatal error: gpuarray/array.h: No such file or directory"),
    ("pygpu", "Wrong major API version for gpuarray:"),
    ("pygpu", "version 'GLIBC_2.14' not found"),
    ("pygpu", "could not be imported or is too old (version 0.6 or higher required)"),
    ("host-compiler", "error: \u2018memcpy\u2019 was not declared in this scope"),
    ("host-compiler", "The version ('80000') of the host compiler ('Apple clang') is not supported"),
    ("host-compiler", "Cannot find compiler 'cl.exe' in PATH"),
    ("host-compiler", "nvcc cannot find a supported version of Microsoft Visual Studio"),
    ("cudnn-mismatch", "Mixed dnn version. The header is version 5005 while the library is version 5110."),
    ("cudnn-mismatch", "The header is from one version, but we link with a different version"),
    ("cudnn-mismatch", 'identifier "cudnnSetFilterNdDescriptor_v4" is undefined'),
    ("mixed-toolkits", "(NEEDED) Shared library: [libcublas.so.8.0]\n0x01 (NEEDED) Shared library: [libcudart.so.7.5]"),
    ("mixed-toolkits", "NEEDED libcublas.so.8.0\nNEEDED libcudart.so.7.5\n"),
    ("toolkit-older-than-gpu", "Value 'sm_52' is not defined for option 'gpu-architecture'"),
    ("config-invalid", 'Invalid value ("cpu # or gpu") for configuration variable "device"'),
    ("config-invalid", "File contains no section headers"),
    ("import-order", "Can't change the value of this config parameter after initialization!"),
    ("no-such-device", "Bad device number 1. Only 1 devices available."),
    ("stale-cache", "k_copy_4d: invalid device function"),
    ("stale-cache", "THEANO_FLAGS=device=cpu python a.py\nMapped name None to device cuda"),
    ("cache-lock", "Waiting for existing lock by unknown process"),
    ("unsupported-stack", "ERROR (theano.graph.opt): SeqOptimizer apply"),
    ("unsupported-stack", "NoSectionError: No section: 'blas'\nhas no attribute 'blas_opt_info'"),
    ("unsupported-stack", "module 'numpy' has no attribute 'bool'"),
    ("fastmath-pow", "fastmath = True\nEpoch 3 loss: nan"),
    ("gpus-taken", "cuMemAlloc: CUDA_ERROR_OUT_OF_MEMORY: out of memory"),
    ("driver", "Failed to initialize NVML: Driver/library version mismatch"),
    ("stale-cache", "ImportError: cannot import name 'inplace_increment'"),
    ("cpu-function", "[Elemwise{exp,no_inplace}]\nUsed the cpu"),
    ("unrecognised", "dlerror: libcudart.so.10.1: cannot open shared object file"),
    ("start-failed", "Could not initialize pygpu, support disabled\nSomethingNew"),
    ("harmless", "[GpuElemwise{exp}, HostFromGpu]\nUsed the cpu"),
    ("harmless", "Your cuDNN version is more recent than Theano"),
    ("harmless", "Overriding existing lock by dead process '1'\nDEBUG: nvcc STDOUT mod.cu\nCreating library"),
    ("unrecognised", "Epoch 1: loss 0.3\nlibcublas.so.10 => /a\nlibcudart.so.10.1 => /b"),
]
# As the source of Python, Theano, pygpu or a compiler words them.
MESSAGES += [
    ("unsupported-stack", "error: 'PyArray_Descr' has no member named 'elsize'"),
    ("unsupported-stack", "fatal error: longintrepr.h: No such file or directory"),
    ("unsupported-stack", "ModuleNotFoundError: No module named 'pkg_resources'"),
    ("unsupported-stack", "ModuleNotFoundError: No module named 'numpy.distutils'"),
    ("unsupported-stack", "ImportError: cannot import name 'MutableMapping' from 'collections'"),
    ("config-invalid", "in pygpu.gpuarray.pygpu_init\nValueError: invalid literal for int() with base 10: '0 # mine'"),
    ("config-invalid", "configparser.DuplicateOptionError: While reading from '.theanorc' [line  4]"),
    ("config-ignored", "UserWarning: Theano does not recognise this flag: lib.cnmem"),
    ("library-not-found", 'Could not load "libnvrtc.so": libnvrtc.so: cannot open shared object file'),
    ("library-not-found", "ImportError: libcublas.so.8.0: cannot open shared object file: No such file"),
    ("cudnn-mismatch", "mod.cpp:301:9: error: 'cudnnSetRNNDescriptor' was not declared in this scope"),
    ("broken-library", "ImportError: /usr/lib/libcudnn.so.7: file too short"),
    ("toolkit-newer-than-driver", "CUDA driver version is insufficient for CUDA runtime version"),
    ("gpus-taken", "error: all CUDA-capable devices are busy or unavailable"),
    ("gpus-taken", "pygpu.gpuarray.GpuArrayException: b'No cuda device available'"),
    ("gpus-taken", "RuntimeError: Trying to preallocate 9000 MB of GPU memory while only 812 MB are available."),
    ("forked-worker", "You can't initialize the GPU in a subprocess if the parent process already did it"),
    ("nvcc", 'mod.cu(3): error: identifier "cudaThreadSynchronize" is undefined'),
    ("host-compiler", "WARNING (theano.configdefaults): g++ not detected ! Theano will be unable to execute"),
    ("host-compiler", "mod.cpp:1:10: fatal error: Python.h: No such file or directory"),
    ("compile-failed", "Exception: Compilation failed (return status=1): mod.cpp:9: error: expected ';'"),
    ("harmless", "Can not use cuDNN on context None: Disabled by dnn.enabled flag"),
]
# What programs die of, on Python 3 and then on Python 2.
MESSAGES += [
    ("unsupported-stack", "from lasagne.layers import batch_norm\nImportError: cannot import name 'batch_norm'"),
    ("unsupported-stack", "AttributeError: module 'lasagne.updates' has no attribute 'adamax'"),
    (
        "unsupported-stack",
        "lasagne.layers.Deconv2DLayer\nAttributeError: 'module' object has no attribute 'Deconv2DLayer'",
    ),
    ("unsupported-stack", "from lasagne.layers.normalization import X\nImportError: cannot import name BatchNormLayer"),
    (
        "unsupported-stack",
        "lasagne/layers/conv.py, line 3\nTypeError: got an unexpected keyword argument 'flip_filters'",
    ),
    ("unsupported-stack", "parameters: 'spec' is not a numpy array, a Theano shared variable, or a callable"),
    ("unsupported-stack", "AttributeError: module 'scipy.ndimage' has no attribute 'imread'"),
    ("unsupported-stack", "AttributeError: scipy.misc is deprecated and has no attribute imresize."),
    ("unsupported-stack", "from scipy.misc import imsave\nImportError: cannot import name imsave"),
    ("unsupported-stack", "ModuleNotFoundError: No module named 'sklearn.cross_validation'"),
    ("unsupported-stack", "from sklearn import cross_validation\nImportError: cannot import name cross_validation"),
    ("unsupported-stack", "AttributeError: module 'numpy' has no attribute 'float'."),
    ("unsupported-stack", "if x == None:\nValueError: The truth value of an array with more than one element"),
    ("unsupported-stack", "ValueError: Object arrays cannot be loaded when allow_pickle=False"),
    ("unsupported-stack", "pickle.load(f)\nUnicodeDecodeError: 'ascii' codec can't decode byte 0x90"),
    ("unsupported-stack", "cPickle.UnpicklingError: NEWOBJ class argument isn't a type object"),
    ("old-backend-import", "AttributeError: module 'theano.tensor.nnet' has no attribute 'conv3D'"),
    ("gpu-pickle", "line 899, in GpuArray_unpickler\nContextNotDefined: context name None not defined"),
    ("gpu-pickle", "ImportError: Cuda not found. Cannot unpickle CudaNdarray"),
    ("old-backend-import", "AssertionError: \nConvOp does not work with the gpuarray backend."),
    ("unrecognised", "AttributeError: module 'numpy' has no attribute 'floatX'"),
    ("unrecognised", "from mine import batch_norm\nImportError: cannot import name 'batch_norm'"),
]
FORMS = {
    "as saved": str.encode,
    "quoted and re-wrapped": lambda text: textwrap.fill(
        text, 47, initial_indent="> > ", subsequent_indent="> > "
    ).encode(),
    "quoted-printable": lambda text: quopri.encodestring(text.encode("ascii", "ignore")),
    "escaped for HTML": lambda text: html.escape(text).encode(),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-le"),
    "from PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


def explain(data):
    return logs.explain(io.BytesIO(data))


def log(name):
    with open(os.path.join(DATA, "logs", name + ".txt"), encoding="utf-8") as file:
        return file.read().replace("\u2018", "'").replace("\u2019", "'")


@pytest.mark.parametrize("form", sorted(FORMS))
@pytest.mark.parametrize("name", sorted(LOGS))
def test_each_real_log_gets_its_one_cause(name, form):
    (finding,) = [each for each in explain(FORMS[form](log(name))).findings if each.severity != "note"]
    assert finding.rule == LOGS[name][0] and LOGS[name][1] in str(finding)


@pytest.mark.parametrize("rule, message", MESSAGES, ids=lambda value: value[:30].encode("ascii", "ignore").decode())
def test_reported_messages(rule, message):
    assert explain(message.encode()).findings[0].rule == rule


def test_the_command(sandbox):
    healthy = sandbox.gpuguard("explain", "--json", os.path.join(DATA, "logs", "healthy.txt"))
    assert healthy.status == 0 and healthy.json["ok"] and healthy.findings() == []
    broken = sandbox.gpuguard("explain", stdin=log("device-star"))
    assert broken.status == 1 and broken.out.index("literal star") < broken.out.index("are harmless")
    assert "nothing in this log is recognised" in sandbox.gpuguard("explain", stdin="").out
    absent = sandbox.gpuguard("explain", "absent.txt")
    assert absent.status == 2 and "absent.txt" in absent.err and "Traceback" not in absent.err


def test_a_long_log_without_line_breaks_is_read_in_bounded_memory(tmp_path):
    with open(str(tmp_path / "log"), "wb") as file:
        file.write(b"loss=0.123456789" * (1 << 20))
        file.seek(-10, 2)
        file.write(b"invalid device ordinal")  # across two chunks
    tracemalloc.start()
    with open(str(tmp_path / "log"), "rb") as file:
        report = logs.explain(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.findings[0].rule == "no-such-device" and peak < 4 << 20


def test_the_reader_never_crashes():
    choose, whole = random.Random(0), "".join(map(log, LOGS)).encode()
    for _ in range(200):
        data = bytearray(choose.choice([b"", b"\xff\xfe"]) + whole[choose.randrange(len(whole)) :][:3000])
        for _ in range(20):
            data[choose.randrange(len(data))] = choose.randrange(256)
        assert explain(bytes(data)).findings


def test_every_pattern_has_a_rule_and_every_alarm_a_cure():
    for pattern in PATTERNS:
        finding = pattern.fill(**dict.fromkeys(re.compile(pattern.expressions[-1]).groupindex, ""))
        assert finding.rule in RULES and (finding.help or finding.severity == "note")
        assert pattern.refers_to_doctor == ("gpuguard doctor" in finding.help), finding


def test_every_pattern_has_a_sample(monkeypatch):
    samples = [message for _, message in MESSAGES] + [log(name) for name in list(LOGS) + ["healthy"]]
    without = []
    for pattern in PATTERNS:
        monkeypatch.setattr(logs, "PATTERNS", [pattern])
        if not any(each.rule == pattern.rule for sample in samples for each in logs.recognise(sample)):
            without.append(pattern.expressions)
    assert without == []
