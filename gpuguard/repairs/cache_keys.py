"""Keep the modules that Theano 1.0 would build anew in each run, though their ops declare a version.

Another package's op is left alone: it may have worked only because it was always rebuilt.
"""

import hashlib
import sys
from typing import Any, Callable

from ..support.compat import utf8
from ..support.patching import Patches, wrap


def make_steady() -> bool:
    wrap(sys.modules["theano.gof"].COp, "c_code_cache_version", _by_digest)
    wrap(sys.modules["theano.gof"].CLinker, "cmodule_key", _despite_no_properties)
    return True


def add_version(patches: Patches, op_class: Any, new_code: str) -> None:
    """For an op whose code a repair changes, or the cache would give the module that plain Theano built."""
    added = digest(new_code)

    def version(version_of: Callable[[Any, Any], Any], op: Any, node: Any) -> Any:
        theanos = version_of(op, node)
        return theanos and (theanos, added)  # with no version, an op's module is never reused

    patches.wrap(op_class, "c_code_cache_version_apply", version)


def digest(code: str) -> str:
    return hashlib.sha256(utf8(code)).hexdigest()


def _is_theanos(op: Any) -> bool:
    return type(op).__module__.startswith("theano.")


def _by_digest(version_of: Callable[[Any], Any], op: Any) -> Any:
    """Theano takes `hash` of the op's C files, which on Python 3 differs in each process."""
    version = version_of(op)
    if not _is_theanos(op):
        return version
    return (hashlib.sha256(b"\0".join(map(utf8, op.func_codes))).hexdigest(),) + version[1:]


def _despite_no_properties(key_of: Callable[[Any], Any], linker: Any) -> Any:
    """Theano adds `__props__` to the versions, and then reads an empty one as "do not cache"."""
    key = key_of(linker)
    if not key or key[0] or not all(_is_theanos(node.op) for node in linker.node_order):
        return key
    versions = [node.op.c_code_cache_version_apply(node) for node in linker.node_order]
    versions += [each.type.c_code_cache_version() for node in linker.node_order for each in node.inputs + node.outputs]
    return (tuple(versions), key[1]) if all(versions) else key
