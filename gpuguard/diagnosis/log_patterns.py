"""What Theano's, pygpu's and the compilers' messages mean. Start-up, `CompileError` and `explain` share this table.

Mail re-wraps a log anywhere, so patterns are matched with all white space removed, from them and from the text.
"""

from typing import Any

from ..backends import cudnn
from ..findings import Template
from ..rules import ERROR, NOTE, WARNING
from .packages import MAKE_GPU, NEW_ENVIRONMENT


class Pattern(Template):
    """All of `expressions` must occur, or with a `!` must not. The named groups of the last fill the texts."""

    def __init__(self, rule: str, severity: str, expressions: Any, *texts: str, doctor: bool = False) -> None:
        Template.__init__(self, rule, severity, *texts)
        self.expressions = expressions if isinstance(expressions, tuple) else (expressions,)
        self.refers_to_doctor = doctor


class Guess(Pattern):
    """Its reason only lists candidates, so it gives way to what the machine's own facts show."""


DOCTOR = "`gpuguard doctor` on that machine tells which"
_REPAIRED = "put `import gpuguard` first, which repairs it; or "
_SUPPLIED = "run the program under `gpuguard run`, which supplies the old names"
NEW_BACKEND = "move to the new backend: Theano 1.0.5, pygpu and `device=cuda`"
_PURGE = "delete the compile cache, ~/.theano by default"

# fmt: off
LOST_RNNS = Pattern("cudnn-mismatch", ERROR, f"({cudnn.LOST_RNN_NAMES})' was not declared",
                    f"Theano's cuDNN RNNs (`dnn.RNNBlock`) do not compile against {cudnn.FROM_THEN_ON}",
                    "it removed functions that they call, and gpuguard has no repair for that",
                    "write the recurrence with `theano.scan`, or with Lasagne's `LSTMLayer` or `GRULayer`")
# What Lasagne's master has and 0.1 lacks. Python 2 names neither the module nor, in quotes, the name.
_LASAGNE_NAMES = (
    r"(BaseConv|BatchNorm|BatchNormDNN|Bias|Conv3D|Conv3DDNN|Deconv[23]D|DilatedConv2D|Expression|Inverse|"
    r"LocallyConnected2D|(Max)?Pool3D(DNN)?|Pool1D|(Parametric|Randomized)Rectifier|Scale|SpatialPyramidPooling(DNN)?|"
    r"Standardization|(TPS)?Transformer|TransposedConv[23]D|Upscale[123]D)Layer|(batch|instance|layer)_norm(_dnn)?|"
    r"dropout_(channels|locations)|spatial_dropout|standardize|[pr]relu|s?elu|SELU|ScaledTan[hH]|softplus|adamax|"
    r"amsgrad|(binary|multiclass)_hinge_loss|huber_loss|(binary|categorical)_accuracy|align_targets|"
    r"collect_shared_vars|conv_input_length|autocrop|normalization|special"
)
_LASAGNE_KEYWORDS = "flip_filters|cropping|only_return_final|num_groups|num_leading_axes|shared_axes"
_SCIPY_NAMES = "im(read|save|resize|rotate|show|filter)|(to|from)image|bytescale|logsumexp|comb|factorial"
_WHOLE = r"(?P<quote>'?)(?P<name>%s)(?P=quote)"
INSTALL_LASAGNE = "pip install --upgrade --no-deps https://github.com/Lasagne/Lasagne/archive/%s.zip"
_LASAGNE = ("0.1, the only release on PyPI, lacks it",
            "if the project pins a commit, as in its requirements.txt, write that in place of `master`:\n"
            + INSTALL_LASAGNE % "master")
_OLD_PYTHON = "on Python 3.7 or older, such as that of `make gpu`: "
USE_CONV3D = "use `theano.tensor.nnet.conv3d` with `filter_flip=False`; its channels come second, not last"
NO_GPU_FOR_PICKLE = "this pickle holds GPU arrays, and no GPU was started"
NEWER_LASAGNE = [
    Pattern("unsupported-stack", ERROR,
            ("[Ll]asagne", r"((from lasagne[\w.]* import .{0,400}cannot import name|import lasagne\.layers\..{0,400}"
             r"No module named|from lasagne\.layers\..{0,400}No module named) ?|"
             r"('module' object|module 'lasagne[\w.]*') has no attribute )" + _WHOLE % (
                 r"(lasagne\.layers\.)?(" + _LASAGNE_NAMES + ")")),
            "`{name}` needs a Lasagne newer than 0.1", *_LASAGNE),
    Pattern("unsupported-stack", ERROR,
            r"lasagne.layers.\w+\.py.{0,300}unexpected keyword argument '(?P<name>%s)'" % _LASAGNE_KEYWORDS,
            "a layer's `{name}` needs a Lasagne newer than 0.1", *_LASAGNE),
    Pattern("unsupported-stack", ERROR, "'spec' is not a numpy array, a Theano shared variable, or a callable",
            "Lasagne 0.1 refuses this parameter; if it is a Theano expression, that needs a newer Lasagne", *_LASAGNE),
]
# What a program itself dies of. These also follow the traceback of one that is guarded.
DEATHS = NEWER_LASAGNE + [
    Pattern("unsupported-stack", ERROR,
            r"(from scipy\.(misc|ndimage) import .{0,400}cannot import name ?|(misc|ndimage)\..{0,400}'module' object "
            r"has no attribute |scipy\.(misc|ndimage)('| is deprecated and) has no attribute ?)"
            + _WHOLE % _SCIPY_NAMES,
            "this SciPy has no `{name}`", "SciPy 1.3 removed it; before that, the image functions need Pillow",
            _OLD_PYTHON + "pip install scipy==1.2.3 pillow"),
    Pattern("unsupported-stack", ERROR,
            ("sklearn", r"(No module named '?(sklearn\.)?|cannot import name '?|has no attribute ')"
             "(?P<name>cross_validation|grid_search)"),
            "this scikit-learn has no `sklearn.{name}`", "0.20 removed it",
            _OLD_PYTHON + "pip install scikit-learn==0.19.2"),
    Pattern("unsupported-stack", ERROR, "module 'numpy' has no attribute '(?P<name>float|int|object|str|long|unicode)'",
            "NumPy 1.24 removed `numpy.{name}`", "", 'pip install "numpy<1.24"'),
    Pattern("unsupported-stack", ERROR,
            '[=!]= None[^"]{0,200}ValueError: The truth value of an array with more than one element',
            "an array is used as a truth value, on a line with `== None` or `!= None`",
            "if that is where the array is: NumPy compares each item since 1.13, and conda-forge's pygpu does not\n"
            "load with one that old",
            r"write `is None`: sed -i -E 's/ *== *None/ is None/g; s/ *!= *None/ is not None/g' FILE"),
    Pattern("unsupported-stack", ERROR, "Object arrays cannot be loaded when allow_pickle=False",
            "`numpy.load` refuses a file that holds pickled objects", "it has done so by default since NumPy 1.16.3",
            "if you trust the file, pass `allow_pickle=True`; or, " + _OLD_PYTHON + "pip install numpy==1.16.2"),
    Pattern("unsupported-stack", ERROR, r"(ickle|pkl)\.loads?\(.{0,300}UnicodeDecodeError: 'ascii' codec can't decode",
            "Python 3 is reading a pickle that Python 2 wrote", "it takes the bytes of the arrays for text",
            'pass `encoding="latin1"` to `load`, or run it on Python 2.7: make gpu GPU_PYTHON=2.7'),
    Pattern("unsupported-stack", ERROR,
            r"unsupported pickle protocol: [345]|NEWOBJ class argument isn't a type object|"
            r"in load_newobj.{0,200}class \w+ has no attribute '__new__'",
            "this pickle was written by a newer Python", "", "load it on the Python that wrote it"),
    Pattern("old-backend-import", ERROR, ("nnet", "(cannot import name '?|has no attribute ')conv3D"),
            "Theano 1.0 removed `nnet.conv3D`", "", USE_CONV3D),
    Pattern("gpu-pickle", ERROR, "in GpuArray_unpickler.{0,600}(ContextNotDefined|Cannot unpickle GpuArray)",
            NO_GPU_FOR_PICKLE, "the new backend puts them back on the GPU as they are loaded",
            "load it with `device=cuda` on a machine with a GPU; or, only to read the values, set\n"
            "`experimental.unpickle_gpu_on_cpu=True` in THEANO_FLAGS"),
    Pattern("gpu-pickle", ERROR, "Cuda not found. Cannot unpickle CudaNdarray",
            "this pickle holds the old backend's arrays, and that backend was not started", "",
            "load it on Theano 1.0.5 under gpuguard, which converts them"),
]
PATTERNS = DEATHS + [
    # The Python stack
    Pattern("unsupported-stack", ERROR, "blas_opt_info'|No section: 'blas'.{0,1500}blas_opt_info",
            "NumPy 1.22 or newer lacks the `blas_opt_info` that Theano reads",
            "the error about a missing `blas` section is only the first link of that chain",
            _REPAIRED + "add `blas.ldflags=` to THEANO_FLAGS"),
    Pattern("unsupported-stack", ERROR, "module 'numpy' has no attribute 'bool'",
            "NumPy 1.24 removed `numpy.bool`, which Theano uses", "", _REPAIRED + 'pip install "numpy<1.24"'),
    Pattern("unsupported-stack", ERROR, "'PyInt_AsLong' was not declared|has no member named 'elsize'",
            "Theano does not compile with NumPy 2", "", 'pip install "numpy<2"'),
    Pattern("unsupported-stack", ERROR, "longintrepr.h: No such file|has no member named 'exc_(value|type)'",
            "the Cython output that Theano ships for scan does not compile on this Python", "",
            _REPAIRED + "use Python 3.6"),
    Pattern("unsupported-stack", ERROR, "No module named '?pkg_resources", "`pkg_resources` is not installed",
            "setuptools 82 removed it", 'pip install "setuptools<82"'),
    Pattern("unsupported-stack", ERROR, r"no attribute 'SafeConfigParser'|No module named '(numpy\.)?distutils'",
            "Theano does not run on Python 3.12 or newer", "", NEW_ENVIRONMENT),
    Pattern("unsupported-stack", ERROR, "cannot import name 'MutableMapping'",
            "Theano 0.9 and older do not run on Python 3.10 or newer", "", "pip install Theano==1.0.5"),
    Pattern("unsupported-stack", ERROR, "cannot import name '?downsample",
            "Lasagne 0.1 imports a module that Theano 0.9 removed", "", _REPAIRED + "install Lasagne's master branch"),
    Pattern("unsupported-stack", ERROR, r"ERROR \(theano\.graph\.opt\): Seq", "Theano-PyMC's optimiser failed",
            "that fork no longer maintains its GPU backend", "for a GPU, use Theano 1.0.5"),
    Pattern("old-backend-import", ERROR, r"You are importing theano\.sandbox\.cuda|sandbox.cuda.__init__\.py.{0,120}"
            "No module named '?nose", "the code imports `theano.sandbox.cuda`, which Theano 1.0 removed",
            "installing nose does not help", _SUPPLIED),
    Pattern("old-backend-import", ERROR, "cuda_convnet is not supported under",
            "`lasagne.layers.cuda_convnet` works only on the old backend", "",
            _SUPPLIED),
    Pattern("old-backend-import", ERROR, "ConvOp does not work with the gpuarray backend",
            "the new backend refuses the legacy `conv.conv2d`", "", _REPAIRED + "use `theano.tensor.nnet.conv2d`"),
    # Configuration
    Pattern("config-invalid", ERROR, r"invalid literal for int\(\) with base 10: b?'\*'",
            "the device's name ends in a literal star", "Theano's advice means the star to stand for a number",
            "write `device=cuda` or `device=cuda0`"),
    Pattern("config-invalid", ERROR, (r"pygpu_init", r"invalid literal for int\(\) with base 10: b?'[^*]"),
            "the device's name has text after its number", "an inline comment, or a space where a comma belongs",
            "write just `device=cuda0`"),
    Pattern("backend-unavailable", ERROR, "You are try?ing to use the old GPU back-end",
            "`device=gpu` asks for the old backend, which Theano 1.0 removed", "",
            "write `device=cuda` or `device=cuda0`, with no star; `import gpuguard` does so for you"),
    Pattern("config-invalid", ERROR, r"Invalid value \(.{0,200}?\) for configuration variable",
            "a Theano setting has a value that Theano refuses", "often an inline comment, quotes or capitals",
            "put comments on their own line; `gpuguard doctor` names the line", doctor=True),
    Pattern("config-invalid", ERROR, "File contains no section headers", "the rc file does not start with a section",
            "`[global]` is missing, or a byte-order mark hides it",
            "start it with `[global]`, and save it as plain ASCII"),
    Pattern("config-invalid", ERROR, "Duplicate(Option|Section)Error", "the rc file repeats a key or a section", "",
            "keep one of them"),
    Pattern("import-order", ERROR, "Can't change the value of this config parameter",
            "a setting such as `device` was assigned after Theano was imported", "",
            "set it in THEANO_FLAGS, or with `gpuguard.configure`, before the import"),
    Pattern("config-ignored", WARNING, r"Theano does not recognise this flag: [\w.]",
            "Theano ignores one of THEANO_FLAGS", "it is misspelt, or belongs to another version",
            "`gpuguard doctor` gives the right spelling", doctor=True),
    # pygpu
    Pattern("pygpu", ERROR, r"version [`']GLIBC_(?P<glibc>[\d.]+)' not found",
            "a binary needs glibc {glibc}, which is newer than the system's",
            "Theano may report this as pygpu being too old",
            "install a pygpu built for this system, or build libgpuarray from source"),
    Guess("pygpu", ERROR, r"could not be imported or is too old \(version 0\.6",
          "Theano 0.9 could not use pygpu", "pygpu 0.7, which is too new, not too old; pygpu missing for "
          "this Python; or an import error that Theano hides",
          "pair Theano 0.9 with pygpu 0.6, or Theano 1.0 with pygpu 0.7; " + DOCTOR, doctor=True),
    Guess("pygpu", ERROR, r"pygpu was configured but could not be imported(?! or is too old \(version 0\.6)",
          "Theano could not import pygpu", "it is not installed for this Python, or its import fails and "
          "Theano hides why", MAKE_GPU + "; " + DOCTOR, doctor=True),
    Pattern("pygpu", ERROR,
            "Wrong major API version for gpuarray|libgpuarray is not in sync|version of pygpu.{0,30}too old",
            "this pygpu does not match this Theano",
            "0.8 works with no release, 0.9 needs pygpu 0.6, and 1.0 needs 0.7", "install Theano 1.0.5 with pygpu 0.7"),
    # Libraries, driver and devices
    Guess("library-not-found", ERROR, r'Could not load "(?P<name>(nvrtc|cublas)64_\d+\.dll)',
          "pygpu cannot load {name}",
          "CUDA's bin folder is not on PATH (that name is only the last one tried), or CUDA 10 and newer "
          "name the file otherwise, as in nvrtc64_101_0.dll",
          "add %CUDA_PATH%\\bin to PATH; if the file there has another name, copy it to this one"),
    Guess("no-gpu", ERROR, r'Could not load "(lib|nv)cuda\.', "the NVIDIA driver's library cannot be loaded",
          "no driver is installed, or only libcuda.so.1 is, without the unversioned link", DOCTOR, doctor=True),
    Pattern("library-not-found", ERROR, r'Could not load "(?P<name>lib(nvrtc|cublas|OpenCL)[\w.]*)',
            "pygpu cannot load {name}", "it opens that exact name, through the dynamic loader alone",
            "put a folder that holds that name on LD_LIBRARY_PATH; with no CUDA toolkit, " + MAKE_GPU),
    Pattern("library-not-found", ERROR, "Missing Blas library", "pygpu found no BLAS for the device", "",
            "put cuBLAS (CLBlast, for OpenCL) on the library path"),
    Pattern("library-not-found", ERROR, r"(?P<name>libamdlibm\.so)[.\d]*: cannot open|cannot find -lamdlibm",
            "AMD's libm cannot be loaded", "`lib.amdlibm=True` links it into modules for the CPU, scalar ones included",
            "set `lib.amdlibm=False`, or put its folder on LD_LIBRARY_PATH"),
    Guess("library-not-found", ERROR,
          r'(?<!":)(?<!dlerror:)(?P<name>lib(cu|nv|gpuarray)\w*\.so[.\d]*): cannot open shared object',
          "{name} cannot be found",
          "its folder is not on LD_LIBRARY_PATH; a cached module was built with an "
          "earlier toolkit; or two toolkits are on the link path", DOCTOR, doctor=True),
    Pattern("broken-library", ERROR, r"(?P<name>lib[\w-]+\.so[.\d]*): (file too short|invalid ELF header)",
            "{name} is truncated or is not a library", "", "reinstall it"),
    Pattern("toolkit-newer-than-driver", ERROR, "UNSUPPORTED_PTX_VERSION", "NVRTC is newer than the driver",
            "a driver cannot compile PTX from a later toolkit",
            "put an NVRTC no newer than the CUDA version in `nvidia-smi` first on LD_LIBRARY_PATH, "
            "or update the driver"),
    Pattern("toolkit-newer-than-driver", ERROR, "driver version is insufficient",
            "the CUDA runtime is newer than the driver", "", "update the driver, or use an older toolkit"),
    Guess("toolkit-older-than-gpu", ERROR, "NVRTC_ERROR_INVALID_OPTION", "NVRTC does not know this GPU's architecture",
          "NVRTC is older than the GPU, or so new that it has dropped it",
          "put an NVRTC that supports the GPU first on LD_LIBRARY_PATH; " + DOCTOR, doctor=True),
    Guess("toolkit-older-than-gpu", ERROR, r"(Value|Unsupported gpu architecture) '(sm|compute)_(?P<number>\d+)'",
          "nvcc does not know the architecture sm_{number}",
          "the toolkit is older than the GPU, or so new that it has dropped it",
          "install a toolkit that supports the GPU"),
    Guess("stale-cache", ERROR, "invalid device function", "a kernel was built for another GPU architecture",
          "the cache is shared between different GPUs, or `nvcc.flags` names the wrong `-arch`", _PURGE),
    Pattern("stale-cache", ERROR, "cannot import name '?inplace_increment",
            "the compile cache was built by another version of Theano", "the cache's name does not hold the version",
            "give each Theano its own `base_compiledir`, or " + _PURGE),
    Pattern("no-such-device", ERROR, "invalid device ordinal|Bad device number|(Platform|Device) ID out of range",
            "the configured device does not exist", "GPUs are numbered from 0, among those in CUDA_VISIBLE_DEVICES",
            "set `device=cuda0`, or for OpenCL a platform and device that `clinfo -l` lists"),
    Guess("no-gpu", ERROR, "no CUDA-capable device is detected|CUDA_ERROR_NO_DEVICE", "no GPU is visible",
          "CUDA_VISIBLE_DEVICES is empty or names no GPU; a container was started without GPUs; or the "
          "machine has none", "check CUDA_VISIBLE_DEVICES and `nvidia-smi -L`"),
    Pattern("gpus-taken", ERROR, r"devices? (are|is/are|is) busy or unavailable|CUDA_ERROR_DEVICE_UNAVAILABLE|"
            "cuDevicePrimaryCtxRetain: CUDA_ERROR_OUT_OF_MEMORY|there is only .{0,12} MB of free GPU memory",
            "the GPU is taken", "it is full, or another process holds it in exclusive mode",
            "set no device, so that gpuguard takes a free one; or wait"),
    Guess("gpus-taken", ERROR, "No cuda device available", "pygpu could open none of the GPUs",
          "every GPU is taken, or none suits this CUDA", DOCTOR, doctor=True),
    Pattern("gpus-taken", ERROR, r"Trying to preallocate (?P<asked>\d+) MB of GPU memory while only (?P<free>\d+)",
            "`gpuarray.preallocate` asks for {asked} MB, and {free} MB are free", "", "lower it, or remove it"),
    Guess("gpus-taken", ERROR, "cuMemAlloc: CUDA_ERROR_OUT_OF_MEMORY|CNMEM_STATUS_OUT_OF_MEMORY|bytes of device memory",
          "the GPU ran out of memory", "the batch or the model is too large, or another process shares it",
          "use a smaller batch, or a GPU that `nvidia-smi` shows to be free"),
    Guess("driver", ERROR, "cuInit: CUDA_ERROR_UNKNOWN|Driver/library version mismatch|SYSTEM_DRIVER_MISMATCH",
          "the NVIDIA driver does not answer", "it was updated since the last boot, or the machine slept",
          "reboot, then check `nvidia-smi`"),
    Pattern("forked-worker", ERROR, "You can't initialize the GPU in a subprocess",
            "Theano refuses the GPU because the parent process started one", "it inherits THEANO_GPU_IS_ALREADY_ACTIVE",
            _REPAIRED + "remove that variable from the child's environment"),
    Pattern("wrong-arithmetic", ERROR, "does not give good results for reduction",
            "the old backend's sums are wrong on this GPU",
            "Theano blames the driver, but on recent GPUs the likely cause is its reduction code, which predates Volta",
            NEW_BACKEND),
    # cuDNN
    Pattern("cudnn-mismatch", ERROR,
            r"The header is version (?P<header>\d+) while the library is version (?P<library>\d+)",
            "cuDNN's header is version {header}, but its library is {library}", "two copies of cuDNN are installed",
            "point `dnn.include_path`, `dnn.library_path` and LD_LIBRARY_PATH at the same copy"),
    Pattern("cudnn-mismatch", ERROR, "The header is from one version, but we link with a different",
            "cuDNN's header and library differ", "two copies of cuDNN are installed",
            "point `dnn.include_path`, `dnn.library_path` and LD_LIBRARY_PATH at the same copy"),
    Pattern("cudnn-mismatch", ERROR, "cudnnSetFilterNdDescriptor_v4", "cuDNN 6 or newer is too new for the old backend",
            "it removed the `_v4` functions", f"install {cudnn.BEST_FOR_OLD_BACKEND}, or {NEW_BACKEND}"),
    Pattern("cudnn-convolution", ERROR, f"({cudnn.LOST_NAMES})' was not declared",
            f"Theano's cuDNN convolutions do not compile against {cudnn.FROM_THEN_ON}", cudnn.WHY_LOST,
            _REPAIRED + "set `optimizer_excluding=conv_dnn`, for the slower convolutions of cuBLAS"),
    LOST_RNNS,
    Pattern("cudnn-missing", ERROR, r"cudnn\.h'?: No such file|'cudnn\.h' file not found",
            "the compiler cannot find cudnn.h", "", "set `dnn.include_path` and `dnn.library_path` to cuDNN's folders"),
    Pattern("cudnn-missing", ERROR, "Could not (find|load) cudnn library", "Theano cannot find the cuDNN library",
            "it asks `ctypes.util.find_library`, which may not read LD_LIBRARY_PATH",
            "add cuDNN's folder to LIBRARY_PATH, or set `dnn.base_path`"),
    # Compilers
    Guess("nvcc", ERROR, "nvcc compiler not found on|but nvcc was not found", "the old backend could not use nvcc",
          "nvcc is not on PATH (sudo resets it); or it is CUDA 11 or newer, too new for Theano to parse "
          "its `--version`", "put CUDA 10.2 or older on PATH, or " + NEW_BACKEND),
    Pattern("nvcc", ERROR, 'identifier "cudaThread(Synchronize|Exit)" is undefined|"cudaDeviceProp" has no member',
            "this CUDA is too new for the old backend", "it has removed runtime calls that Theano 0.9 makes",
            NEW_BACKEND),
    Pattern("host-compiler", ERROR, "'memcpy' was not declared in this scope",
            "CUDA 7.5 cannot compile the string.h of glibc 2.23 or newer", "", "set `nvcc.flags=-D_FORCE_INLINES`"),
    Pattern("host-compiler", ERROR, r"unsupported GNU version|of the host compiler \(.{0,30}\) is not supported",
            "nvcc rejects the host compiler as too new", "",
            "install an older one, and name it in `nvcc.compiler_bindir`"),
    Pattern("host-compiler", ERROR,
            r"Cannot find compiler 'cl\.exe'|cannot find a supported version of Microsoft Visual",
            "nvcc cannot find a Visual C++ that it supports", "on Windows it cannot use MinGW",
            "set `nvcc.compiler_bindir` to the folder of cl.exe"),
    Pattern("host-compiler", ERROR, r"need a c\+\+ compiler|g\+\+ not (detected|available)",
            "Theano has no C++ compiler", "", "install g++, and do not set `cxx` to nothing"),
    Pattern("host-compiler", ERROR, r"Python\.h: No such file", "Python's headers are not installed", "",
            "install them, as with `apt install python3-dev`"),
    Pattern("pygpu", ERROR, r"gpuarray/\w+\.h'?: No such file", "libgpuarray's headers are not installed",
            "Debian packs them apart from pygpu", "install them, as with `apt install libgpuarray-dev`"),
    # Symptoms, shown only when no cause is recognised
    Pattern("start-failed", ERROR, "Could not initialize pygpu|CUDA is installed, but device|ERROR: Not using GPU",
            "the GPU did not start, and Theano went on with the CPU", "the log does not show a known cause",
            "run `gpuguard doctor` on that machine", doctor=True),
    Pattern("compile-failed", ERROR, r"Compilation failed \(return status|nvcc return status",
            "a module failed to compile", "the log does not show a known cause",
            "run it under gpuguard, which picks out the compiler's first error"),
    # Warnings
    Guess("cache-lock", WARNING, "Waiting for existing lock by", "Theano waited for the lock on its compile cache",
          "another program is compiling, or one was interrupted and left the cache in a bad state",
          "give each program its own `base_compiledir`; if none is running, " + _PURGE),
    Guess("stale-cache", WARNING, ("Mapped name None to device cuda", "device ?= ?cpu"),
          "a GPU was started although the device is the CPU", "a bad compile cache, or `init_gpu_device`",
          _PURGE),
    Pattern("fastmath-pow", WARNING, ("fastmath ?= ?True", "[:=] ?(nan|NaN)"), "the NaN may come from `nvcc.fastmath`",
            "on the old backend it makes `pow` of a negative base NaN", "set `nvcc.fastmath=False`"),
    Pattern("cpu-function", WARNING, ("!GpuElemwise", "Used the cpu"), "the test program ran on the CPU",
            "its graph has no GPU op", "run `gpuguard doctor` on that machine", doctor=True),
    # Harmless
    Pattern("harmless", NOTE, "Overriding existing lock by dead process",
            "`Overriding existing lock by dead process` is harmless",
            "an earlier run was interrupted while it compiled"),
    Pattern("harmless", NOTE, r"DEBUG: nvcc STDOUT|Creating library.{0,400}?and object",
            "`DEBUG: nvcc STDOUT` and `Creating library` are harmless",
            "they are the linker's chatter while the compile cache fills, which takes minutes the first time", "wait"),
    Pattern("harmless", NOTE, "Your cuDNN version is more recent than",
            "`Your cuDNN version is more recent` is harmless in itself",
            cudnn.WHAT_STILL_WORKS),
    Pattern("harmless", NOTE, "The cuda backend is deprecated", "`The cuda backend is deprecated` is harmless",
            "Theano 0.9 always says so"),
    Pattern("harmless", NOTE, r"WARNING \(theano\.tensor\.blas\)",
            "the warnings from `theano.tensor.blas` are harmless on a GPU", "they concern matrix products on the CPU"),
    Pattern("harmless", NOTE, "Disabled by dnn.enabled flag",
            "`Can not use cuDNN` is harmless here: `dnn.enabled` turns it off"),
    Pattern("harmless", NOTE, ("GpuElemwise", "Used the cpu"),
            "`Used the cpu` is a false alarm: the graph is on the GPU",
            "the tutorial's test takes a `GpuElemwise` for a host `Elemwise`"),
    Pattern("harmless", NOTE, r"Mapped name \w+ to device|Using gpu device \d", "Theano opened a GPU"),
]
# fmt: on
