"""Python's packages, Theano's settings and pygpu."""

from ...rules import ERROR, WARNING
from ..packages import MAKE_GPU, NEW_ENVIRONMENT
from .rows import DOCTOR, PURGE, REPAIRED, SUPPLIED, Broad, Guess, Pattern

# fmt: off
_TOO_EARLY = ("the new backend of Theano 0.8 and older works with no released pygpu",
              "it needs a libgpuarray from before 0.6, so installing pygpu only leads to the next failure",
              "install Theano 1.0.5 with pygpu 0.7; or stay on the old backend, with `device=gpu`")
ROWS = [
    Pattern("unsupported-stack", ERROR, "blas_opt_info'|No section: 'blas'.{0,1500}blas_opt_info",
            "NumPy 1.22 or newer lacks the `blas_opt_info` that Theano reads",
            "the error about a missing `blas` section is only the first link of that chain",
            REPAIRED + "add `blas.ldflags=` to THEANO_FLAGS"),
    Pattern("unsupported-stack", ERROR, "module 'numpy' has no attribute 'bool'",
            "NumPy 1.24 removed `numpy.bool`, which Theano uses", "", REPAIRED + 'pip install "numpy<1.24"'),
    Pattern("unsupported-stack", ERROR, "'PyInt_AsLong' was not declared|has no member named 'elsize'",
            "Theano does not compile with NumPy 2", "", 'pip install "numpy<2"'),
    Pattern("unsupported-stack", ERROR, "longintrepr.h: No such file|has no member named 'exc_(value|type)'",
            "the Cython output that Theano ships for scan does not compile on this Python", "",
            REPAIRED + "use Python 3.6"),
    Pattern("unsupported-stack", ERROR, "No module named '?pkg_resources", "`pkg_resources` is not installed",
            "setuptools 82 removed it", 'pip install "setuptools<82"'),
    Pattern("unsupported-stack", ERROR, (r"![Pp]ython3\.?([4-9]|1[01])[/\\]",
                                         r"no attribute 'SafeConfigParser'|No module named '(numpy\.)?distutils'"),
            "Theano does not run on Python 3.12 or newer", "", NEW_ENVIRONMENT),
    Pattern("unsupported-stack", ERROR, "cannot import name 'MutableMapping'",
            "Python 3.10 removed `collections.MutableMapping`", "Theano uses it up to 0.9, as do other old packages",
            "upgrade the package that imports it; for Theano, pip install Theano==1.0.5"),
    Pattern("unsupported-stack", ERROR, "cannot import name '?downsample",
            "Lasagne 0.1 imports a module that Theano 0.9 removed", "", REPAIRED + "install Lasagne's master branch"),
    Pattern("unsupported-stack", ERROR, r"ERROR \(theano\.graph\.opt\): Seq", "Theano-PyMC's optimiser failed",
            "that fork no longer maintains its GPU backend", "for a GPU, use Theano 1.0.5"),
    Pattern("old-backend-import", ERROR, r"You are importing theano\.sandbox\.cuda|sandbox.cuda.__init__\.py.{0,120}"
            "No module named '?nose", "the code imports `theano.sandbox.cuda`, which Theano 1.0 removed",
            "installing nose does not help", SUPPLIED),
    Pattern("old-backend-import", ERROR, "cuda_convnet is not supported under",
            "`lasagne.layers.cuda_convnet` works only on the old backend", "",
            SUPPLIED),
    Pattern("old-backend-import", ERROR, "ConvOp does not work with the gpuarray backend",
            "the new backend refuses the legacy `conv.conv2d`", "", REPAIRED + "use `theano.tensor.nnet.conv2d`"),
    Pattern("unsupported-stack", ERROR, "has no attribute '_get_ndarray_c_version'",
            "NumPy 1.16.0 lacks a function that this Theano calls", "1.16.1 put it back",
            REPAIRED + 'pip install "numpy>=1.16.1,<1.17"'),
    Pattern("unsupported-stack", ERROR, "Could not import 'mkl'", "Theano cannot tell which MKL this is", "",
            "conda install mkl-service; or, before starting Python: export MKL_THREADING_LAYER=GNU"),
    Pattern("unsupported-stack", ERROR, "To use MKL 2018 with Theano", "Theano refuses MKL 2018 with its own threads",
            "they give wrong results beside g++'s", "before starting Python: export MKL_THREADING_LAYER=GNU"),
    Guess("unsupported-stack", ERROR, "compiled against API version|compiled against ABI version|"
          r"numpy.core.multiarray failed to import|ValueError: numpy\.\w+ (size changed|has the wrong size)",
          "a binary was built for another NumPy", "the compile cache is older than this NumPy; or pygpu or another "
          "package was built for a different one", PURGE + "; if it persists, reinstall the package that fails"),
    Guess("unsupported-stack", ERROR, r"No module named '?[Tt]heano(?![._a-z])", "Theano cannot be imported",
          "it is not installed, or is installed for another Python", "python -m pip install Theano==1.0.5"),
    Pattern("unsupported-stack", ERROR, "You have the theano directory in your Python path",
            "Theano's own folder is on Python's path", "",
            "start Python from another folder, and take that one off PYTHONPATH"),
    Pattern("unsupported-stack", ERROR, r"No module named '?(theano\.)?compat\.six|theano.compat.six' is not a package",
            "the code imports `theano.compat.six`, which Theano 0.8 removed", "", "import from `six` in its place"),
    Pattern("unsupported-stack", ERROR, r"(theano'|theano\.ifelse.{0,200}'module' object) has no attribute 'ifelse'",
            "the code uses `theano.ifelse` without importing it", "Theano 1.0 no longer does so itself",
            "add `import theano.ifelse`"),
    Pattern("unsupported-stack", ERROR, "Missing parentheses in call to '|No module named 'cPickle'(?!During)|"
            "NameError: name 'xrange' is not defined", "this is a Python 2 program", "",
            "run it on Python 2.7: make gpu GPU_PYTHON=2.7, in gpuguard's checkout"),
    Pattern("old-backend-import", ERROR, r"No module named '?(theano\.)?(sandbox\.cuda|tensor\.signal\.downsample)",
            "the code imports a module that this Theano no longer has", "", SUPPLIED),
    Pattern("gpu-pickle", ERROR, "Cannot pickle GpuArray object|Cannot pickle GpuContext object",
            "a raw GPU array or context is being pickled", "`deepcopy` and `multiprocessing` pickle too",
            "pass `numpy.asarray(value)` in its place"),
    Pattern("import-order", ERROR, r"context name \w+ is already defined", "Theano's GPU is being started twice",
            "`device` has started one, and `use` is called as well", "keep one of the two"),
    Guess("unsupported-stack", ERROR, r"theano.version\.py.{0,200}IndexError", "Theano cannot read its own version",
          "it was built from an archive or a checkout without its tags", "pip install Theano==1.0.5"),
    Guess("import-order", ERROR, r"(module 'theano' has no attribute|cannot import name) '?(gof|tests|compile|"
          "configparser)(?![a-z_])", "Theano is only half imported",
          "an earlier import of it failed, as in a notebook; "
          "or two copies of it are mixed", "start Python again, and read the first import's error"),
    Guess("gpu-pickle", ERROR, r"in _constructor_Function.{0,300}AssertionError",
          "a compiled function does not unpickle",
          "it holds GPU arrays, which Theano compares wrongly there; or it is of another Theano",
          "set `unpickle_function=False`, and compile it again; save only the parameters' values"),
    Broad("unsupported-stack", ERROR, r"(from|packages.)(theano|lasagne|keras).{0,300}cannot import name|"
          r"module '(theano|lasagne|keras)[\w.]*' has no attribute|"
          r"(theano|lasagne|keras)\.[\w.]*.{0,100}'module' object has no attribute",
          "a name is missing from Theano, Lasagne or Keras, or from what they use", "the code was written for another "
          "version of them; the name is the old backend's; an earlier import failed; or it is misspelt",
          "install the versions that the project names, and " + SUPPLIED),
    Broad("unsupported-stack", ERROR, r"(pool_[23]d|conv[23]d|dnn_\w+|scan|batch_normalization\w*)\(\) got an "
          "unexpected",
          "a function of Theano's lacks an argument that it is given", "Lasagne, Keras or the program was written for "
          "another Theano", "install the Theano that the project names; for most, pip install Theano==1.0.5"),
    # Configuration
    Guess("config-invalid", ERROR, "CudaNdarrayType only supports dtype float32|"
          r"same type as the original shared variable.{0,300}(float32|CudaNdarrayType).{0,200}TensorType\(float64|"
          r"Cannot convert Type TensorType\(float64.{0,300}into Type (CudaNdarrayType|\w+(<\w+>)?\(float32)|"
          r"float32.{0,60}cannot store a value of dtype float64",
          "float64 is given where float32 is needed", "`floatX` is not float32; a NumPy array is float64, as it is by "
          "default; or float32 was combined with an int32 or int64",
          "set `floatX=float32`, and convert data and parameters with `.astype(theano.config.floatX)`"),
    Pattern("config-invalid", ERROR, "Unknown device format|OpenCL name incorrect|Invalid device identifier|"
            "bad device provided", "the device's name is not one that this backend knows", "",
            "write `device=cuda0` or `device=opencl0:0`; the old backend's is `device=gpu0`"),
    Pattern("config-invalid", ERROR, r"Malformed context map|Expected one of those string 'Mode'|has been removed and "
            r"should not be used|OMP_NUM_THREADS should be a number|nvcc\.flags support only|"
            r"gpuarray\.sync is deprecated", "Theano refuses one of its settings", "",
            "correct or remove the one that it names; `gpuguard doctor` shows where each is set"),
    Pattern("config-invalid", ERROR, "you must set device=cpu to use init_gpu_device",
            "`init_gpu_device` and `device` both name a GPU", "", "remove `init_gpu_device`"),
    Pattern("config-invalid", ERROR, "Do not use -fopenmp in Theano flag", "`gcc.cxxflags` holds `-fopenmp`", "",
            "remove it, and set `openmp=True`"),
    Pattern("config-invalid", ERROR, r"invalid token.{0,200}in ldflags_str", "`blas.ldflags` holds a stray word",
            "Theano splits it at each space, even within a path or quotes",
            "give only options such as `-L/folder -lblas`, with no space in a path"),
    Pattern("config-invalid", ERROR, r"invalid literal for int\(\) with base 10: b?'\*'",
            "the device's name ends in a literal star", "Theano's advice means the star to stand for a number",
            "write `device=cuda` or `device=cuda0`"),
    Pattern("config-invalid", ERROR, (r"pygpu_init", r"invalid literal for int\(\) with base 10: b?'[^*]"),
            "the device's name has text after its number", "an inline comment, or a space where a comma belongs",
            "write just `device=cuda0`"),
    Pattern("backend-unavailable", ERROR, 'You are try?ing to use the old GPU back-end|configuration variable "gpu',
            "`device=gpu` asks for the old backend, which Theano 1.0 removed", "",
            "write `device=cuda` or `device=cuda0`, with no star; `import gpuguard` does so for you"),
    Pattern("config-invalid", ERROR, r'Invalid value \(.{0,200}?\) for configuration variable(?!"gpu)|'
            r"configparser\.py.{0,100}mytype\(val\)",
            "a Theano setting has a value that Theano refuses", "often an inline comment, quotes or capitals",
            "put comments on their own line; `gpuguard doctor` names the line"),
    Pattern("config-invalid", ERROR, r"File contains no section headers(?!.{0,200}\.(ini|cfg|conf))",
            "the rc file does not start with a section",
            "`[global]` is missing, or a byte-order mark hides it",
            "start it with `[global]`, and save it as plain ASCII"),
    Pattern("config-invalid", ERROR, "Duplicate(Option|Section)Error", "the rc file repeats a key or a section", "",
            "keep one of them"),
    Pattern("import-order", ERROR, "Can't change the value of this config parameter",
            "a setting such as `device` was assigned after Theano was imported", "",
            "set it in THEANO_FLAGS, or with `gpuguard.configure`, before the import"),
    Pattern("config-ignored", WARNING, r"Theano does not recognise this flag: [\w.]",
            "Theano ignores one of THEANO_FLAGS", "it is misspelt, or belongs to another version",
            "`gpuguard doctor` gives the right spelling"),
    # pygpu
    Pattern("pygpu", ERROR, r"version [`']GLIBC_(?P<glibc>[\d.]+)' not found",
            "a binary needs glibc {glibc}, which is newer than the system's",
            "Theano may report this as pygpu being too old",
            "install a build of that package for this system, or build it from source"),
    Broad("pygpu", ERROR, r"could not be imported or is too old \(version 0\.6",
          "Theano 0.9 could not use pygpu", "pygpu 0.7, which is too new, not too old; pygpu missing for "
          "this Python; or an import error that Theano hides",
          "pair Theano 0.9 with pygpu 0.6, or Theano 1.0 with pygpu 0.7; " + DOCTOR),
    Pattern("pygpu", ERROR, r"\(theano\.sandbox\.gpuarray\): pygpu was configured|compyte/\w+\.h", *_TOO_EARLY),
    Broad("pygpu", ERROR, r"\(theano\.sandbox\.gpuarray\): Could not initialize pygpu", *_TOO_EARLY),
    Pattern("pygpu", ERROR, "in pygpu_parse_version.{0,200}(AssertionError|ValueError)",
            "Theano cannot read pygpu's version", "it was built from an old checkout, or from one without its tags",
            "remove it, and install a release: conda install -c conda-forge pygpu"),
    Pattern("pygpu", ERROR, "satisfies the requirement (pygpu|libgpuarray)|No matching distribution found for pygpu",
            "pip cannot install pygpu", "it is not on PyPI",
            "in the environment that pip runs in: conda install -c conda-forge pygpu; or " + MAKE_GPU),
    Guess("pygpu", ERROR, ("!pygpu was configured", r"No module named '?(pygpu|gpuarray)"), "pygpu cannot be imported",
          "it is not installed for this Python; or Python was started in libgpuarray's source folder, which hides it",
          "conda install -c conda-forge pygpu, and start Python in another folder"),
    Pattern("pygpu", ERROR, ("pygpu", "No module named '?mako"), "pygpu needs Mako, which is not installed", "",
            "pip install mako"),
    Guess("pygpu", ERROR, r"undefined symbol: (Gpu(Array|Kernel|Elemwise)|gpu(array|context|data|blas|comm))_|"
          r"arguments to function '\w{0,12}(Gpu(Array|Kernel|Elemwise)|gpublas)_|"
          r"error: '(GpuArray|GpuKernel|gpudata|gpucontext|GA)_\w+' was not declared|"
          r"init\(\) got an unexpected keyword argument '(sched|\w+_cache\w*)'|cannot open source file \"cluda\.h",
          "Theano, pygpu and libgpuarray are not of matching versions", "an older libgpuarray is found first, as in "
          "/usr/local; pygpu was not rebuilt with it; or the compile cache is older than it",
          "keep one libgpuarray and pygpu, 0.7 for Theano 1.0 or 0.6 for 0.9; then " + PURGE),
    Broad("pygpu", ERROR, r"default_program\(\d+\): error: this declaration has no storage class",
          "a kernel begins with a word that NVRTC does not know", "it uses `KERNEL` without cluda.h, which "
          "libgpuarray 0.6 included by itself and 0.7 does not; or its source has a typing error",
          'begin the kernel with `#include "cluda.h"`; if it is Theano\'s own, use Theano 1.0 with libgpuarray 0.7'),
    Broad("pygpu", ERROR, (r"!\(theano\.sandbox\.gpuarray\)",
                           r"pygpu was configured but could not be imported(?! or is too old \(version 0\.6)"),
          "Theano could not import pygpu", "it is not installed for this Python, or its import fails and "
          "Theano hides why", MAKE_GPU + "; " + DOCTOR),
    Pattern("pygpu", ERROR,
            "Wrong major API version for gpuarray|libgpuarray is not in sync|version of pygpu.{0,60}too old",
            "this pygpu does not match this Theano",
            "0.8 works with no release, 0.9 needs pygpu 0.6, and 1.0 needs 0.7", "install Theano 1.0.5 with pygpu 0.7"),
]
# fmt: on
