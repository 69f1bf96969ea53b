"""Errors that a program meets in its own code, with no frame of Theano's in the traceback."""

from .rows import Guess, Pattern

# fmt: off
# What Lasagne's master has and 0.1 lacks. Python 2 names neither the module nor, in quotes, the name.
LASAGNE_NAMES = (
    r"(BaseConv|BatchNorm|BatchNormDNN|Bias|Conv3D|Conv3DDNN|Deconv[23]D|DilatedConv2D|Expression|Inverse|"
    r"LocallyConnected2D|(Max)?Pool3D(DNN)?|Pool1D|(Parametric|Randomized)Rectifier|Scale|SpatialPyramidPooling(DNN)?|"
    r"Standardization|(TPS)?Transformer|TransposedConv[23]D|Upscale[123]D)Layer|(batch|instance|layer)_norm(_dnn)?|"
    r"dropout_(channels|locations)|spatial_dropout|standardize|[pr]relu|s?elu|SELU|ScaledTan[hH]|softplus|adamax|"
    r"amsgrad|(binary|multiclass)_hinge_loss|huber_loss|(binary|categorical)_accuracy|align_targets|"
    r"collect_shared_vars|conv_input_length|autocrop|normalization|special"
)
LASAGNE_KEYWORDS = "flip_filters|cropping|only_return_final|num_groups|num_leading_axes|shared_axes"
_SCIPY_NAMES = "im(read|save|resize|rotate|show|filter)|(to|from)image|bytescale|logsumexp|comb|factorial"
_WHOLE = r"(?P<quote>'?)(?P<name>%s)(?P=quote)"
INSTALL_LASAGNE = "pip install --upgrade --no-deps https://github.com/Lasagne/Lasagne/archive/%s.zip"
_LASAGNE = ("0.1, the only release on PyPI, lacks it",
            "run `gpuguard env`, for an environment with the Lasagne that the project needs\n"
            "or, with any commit that the project pins in place of `master`:\n"
            + INSTALL_LASAGNE % "master")
_INSTALL = "gpuguard env --with {0}\nor, on Python 3.7 or older: pip install {0}"
USE_CONV3D = "use `theano.tensor.nnet.conv3d` with `filter_flip=False`; its channels come second, not last"
NO_GPU_FOR_PICKLE = "this pickle holds GPU arrays, and no GPU was started"
NEWER_LASAGNE = [
    Pattern("unsupported-stack",
        ("[Ll]asagne", r"((from lasagne[\w.]* import .{0,400}cannot import name|import lasagne\.layers\..{0,400}"
        r"No module named|from lasagne\.layers\..{0,400}No module named) ?|"
        r"('module' object|module 'lasagne[\w.]*') has no attribute )" + _WHOLE % (
        r"(lasagne\.layers\.)?(" + LASAGNE_NAMES + ")")), "`{name}` needs a Lasagne newer than 0.1", *_LASAGNE),
    Pattern("unsupported-stack",
        r"lasagne.layers.\w+\.py.{0,300}unexpected keyword argument '(?P<name>%s)'" % LASAGNE_KEYWORDS,
        "a layer's `{name}` needs a Lasagne newer than 0.1", *_LASAGNE),
    Pattern("unsupported-stack", "'spec' is not a numpy array, a Theano shared variable, or a callable",
        "Lasagne 0.1 refuses this parameter; if it is a Theano expression, that needs a newer Lasagne", *_LASAGNE),
]
ROWS = NEWER_LASAGNE + [
    Pattern("unsupported-stack",
        r"(from scipy\.(misc|ndimage) import .{0,400}cannot import name ?|(misc|ndimage)\..{0,400}'module' object "
        r"has no attribute |scipy\.(misc|ndimage)('| is deprecated and) has no attribute ?)"
        + _WHOLE % _SCIPY_NAMES, "this SciPy has no `{name}`",
        "SciPy 1.3 removed it; before that, the image functions need Pillow",
        _INSTALL.format("scipy==1.2.3") + " pillow"),
    Pattern("unsupported-stack",
        ("sklearn", r"(No module named '?(sklearn\.)?|cannot import name '?|has no attribute ')"
        "(?P<name>cross_validation|grid_search)"), "this scikit-learn has no `sklearn.{name}`", "0.20 removed it",
        _INSTALL.format("scikit-learn==0.19.2")),
    Pattern("unsupported-stack", "module 'numpy' has no attribute '(?P<name>float|int|object|str|long|unicode)'",
        "NumPy 1.24 removed `numpy.{name}`", "", 'run `gpuguard env`, or: pip install "numpy<1.24"'),
    Pattern("unsupported-stack",
        '[=!]= None[^"]{0,200}ValueError: The truth value of an array with more than one element',
        "an array is used as a truth value, on a line with `== None` or `!= None`", "if that is where the array is: "
        "NumPy compares each item since 1.13", "gpuguard env --with numpy==1.12.1\n"
        r"or write `is None`: sed -i -E 's/ *== *None/ is None/g; s/ *!= *None/ is not None/g' FILE"),
    Guess("unsupported-stack", r"TypeError: ('(numpy\.)?float\d*' object cannot be interpreted as an in|"
        "slice indices must be integers)|IndexError: only integers, slices", "an index or a size is not an integer",
        "the program is for Python 2, whose `/` rounds integers down; it is for NumPy before 1.12, which took floats; "
        "or the value is simply wrong", "if it is a float, write `//` or `int(...)` where it is computed; for a "
        "Python 2\nprogram, `gpuguard env` has a NumPy that takes it"),
    Pattern("unsupported-stack", "Object arrays cannot be loaded when allow_pickle=False",
        "`numpy.load` refuses a file that holds pickled objects", "it has done so by default since NumPy 1.16.3",
        "if you trust the file, pass `allow_pickle=True`; or: " + _INSTALL.format("numpy==1.16.2")),
    Pattern("unsupported-stack", r"(ickle|pkl)\.loads?\(.{0,300}UnicodeDecodeError: 'ascii' codec can't decode",
        "Python 3 is reading a pickle that Python 2 wrote", "it takes the bytes of the arrays for text",
        'pass `encoding="latin1"` to `load`, or run it on Python 2.7: gpuguard env --python 2.7'),
    Pattern("unsupported-stack", r"unsupported pickle protocol: [345]|NEWOBJ class argument isn't a type object|"
        r"in load_newobj.{0,200}class \w+ has no attribute '__new__'", "this pickle was written by a newer Python", "",
        "load it on the Python that wrote it"),
    Pattern("old-backend-import", ("nnet", "(cannot import name '?|has no attribute ')conv3D"),
        "Theano 1.0 removed `nnet.conv3D`", "", USE_CONV3D),
    Pattern("gpu-pickle", "in GpuArray_unpickler.{0,600}(ContextNotDefined|Cannot unpickle GpuArray)",
        NO_GPU_FOR_PICKLE, "the new backend puts them back on the GPU as they are loaded", "load it with `device=cuda` "
        "on a machine with a GPU; or, only to read the values, set\n`experimental.unpickle_gpu_on_cpu=True` in "
        "THEANO_FLAGS"),
    Pattern("gpu-pickle", "Cuda not found. Cannot unpickle CudaNdarray",
        "this pickle holds the old backend's arrays, and that backend was not started", "",
        "load it on Theano 1.0.5 under gpuguard, which converts them"),
]
