"""The CUDA and cuDNN that conda has put beside this Python."""

import os
import sys
from typing import Dict


def cuda_options() -> Dict[str, str]:
    """Theano's options that lead to them, if the whole set is there. pygpu finds its own libraries by its rpath."""
    prefix = getattr(sys, "base_prefix", sys.prefix)
    include, lib, root = (os.path.join(prefix, name) for name in ("include", "lib", "targets/x86_64-linux"))
    needed = [(include, "cudnn.h"), (lib, "libcudnn.so"), (lib, "libnvrtc.so"), (root, "include/cuda_runtime_api.h")]
    if not all(os.path.exists(os.path.join(*each)) for each in needed):
        return {}
    return {"cuda.root": root, "dnn.include_path": include, "dnn.library_path": lib, "dnn.bin_path": lib}
