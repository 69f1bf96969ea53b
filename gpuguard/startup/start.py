"""Import Theano on the chosen device, and confirm that it started."""

import functools
import logging
import os
import sys
import traceback
from typing import Any, Dict, List, Optional

from .. import hook, imports, policy, settings, theanos
from ..compat import PY2
from ..errors import GpuGuardError
from ..findings import NOTE, Finding, Report, errors_in, root_cause_first
from ..graph import presence
from ..patching import Patches, wrap
from ..render.text import printable
from ..runtime import compile_errors, progress
from ..settings import Settings
from ..system import config as configuration
from ..system import diagnosis, driver, stack
from . import old_imports, repairs, selection
from .state import imported_too_late, state

# Flags that win over the user's. `doctor` gives its child process a compile cache of its own.
forced_flags: Dict[str, str] = {}


class _Complaints(logging.Filter):
    """Theano only logs a failed start. These records are kept, and give way to one message."""

    LOGGERS = ("theano.gpuarray", "theano.sandbox.gpuarray", "theano.sandbox.cuda")

    def __init__(self) -> None:
        logging.Filter.__init__(self)
        self.text: List[str] = []
        self.cause: Optional[BaseException] = None

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if record.levelno < logging.ERROR and "is not available" not in message:
            return True
        self.cause = self.cause or sys.exc_info()[1]
        self.text.append(message)
        return False

    def __enter__(self) -> "_Complaints":
        for name in self.LOGGERS:
            logging.getLogger(name).addFilter(self)
        return self

    def __exit__(self, *error: Any) -> None:
        for name in self.LOGGERS:
            logging.getLogger(name).removeFilter(self)


def import_theano(load: imports.Load) -> None:
    options = settings.current()
    if state.failure:
        return _import_again(options)
    install = theanos.locate()
    if state.is_loaded or install is None:
        return load()

    config = configuration.read(install, mend=options.repairs)
    choice = _choose(install, config, options)
    found = config.findings + choice.findings
    uses_gpuarray = bool(options.predict) or choice.device != "cpu"
    obstacles = stack.obstacles(install, uses_gpuarray)
    if errors_in(obstacles + found):
        policy.enforce(Report(root_cause_first(obstacles + found), checked=False), options)
        found = []
    if install.is_fork:
        return load()

    starts_gpu = not choice.cpu_reason and options.predict is not True
    flags = _flags(config, choice, options, starts_gpu)
    _record(install, config, choice, options)
    if options.repairs:
        repairs.before_theano(config, choice.backend, flags)
    complaints, crash = _load(load, config, flags, options)
    if crash is None:
        _guard(install, sys.modules["theano"], options)
    if options.level == "off":
        return None

    if starts_gpu:
        found += config.unread_by(choice.backend) + diagnosis.floatx(config)
    if crash or (starts_gpu and (complaints.text or not theanos.active_backend())):
        cause = crash or complaints.cause
        said = "\n".join(complaints.text + (traceback.format_exception_only(type(cause), cause) if cause else []))
        found = diagnosis.of_failed_start(install, config, choice, said, cause, found)
        state.failure = (found, cause.__cause__ if isinstance(cause, GpuGuardError) else cause)
        return _import_again(options)
    if starts_gpu:
        _announce(install, choice)
        found += diagnosis.of_started(install, config, choice)
        _watch_for_forks()
    elif not options.predict and not errors_in(choice.cpu_reason):
        state.tell_once(choice.cpu_reason, options)
    state.findings += [finding for finding in found if finding.rule == "backend-switched"]
    _finish(found, options)


def adopt(theano: Any) -> None:
    """Guard a Theano that was imported first. What is wrong with it waits for the first compile."""
    install, options = theanos.locate(), settings.current()
    if install is None or install.is_fork:
        if install:
            sys.stderr.write(f"gpuguard: {stack.obstacles(install, False)[0]}\n")
        return
    state.options, state.cpu_reason = options, imported_too_late()
    state.uses_old_backend = not install.has_new_backend or theano.config.device.startswith("gpu")
    _watch_compilers()
    _guard(install, theano, options)
    if state.backend():
        _watch_for_forks()


def _import_again(options: Settings) -> None:
    """Theano's submodules stay loaded after a failed import, so it is never run twice."""
    assert state.failure is not None
    state.raise_failure(options)
    if state.theano is None:
        raise state.failure[1] or ImportError("Theano failed to import")
    sys.modules["theano"] = state.theano


def _finish(found: List[Finding], options: Settings) -> None:
    try:
        policy.enforce(Report(root_cause_first(found)), options)
    except BaseException as error:  # under `strict`, or a filter that turns warnings into errors
        state.failure = (root_cause_first(found), error.__cause__ if isinstance(error, GpuGuardError) else error)
        raise


def _choose(install: theanos.Install, config: configuration.Configuration, options: Settings) -> selection.Choice:
    if (
        selection.requested(config, options)
        or config.get("contexts")
        or (options.predict is not True and options.level != "off")
    ):
        return selection.choose(install, config, options, driver.query)
    backend = theanos.OLD if options.backend == theanos.OLD else theanos.NEW
    return selection.Choice(backend, "", "", [], state.why_on_cpu())


def _flags(
    config: configuration.Configuration, choice: selection.Choice, options: Settings, starts_gpu: bool
) -> Dict[str, str]:
    flags = dict(forced_flags)
    if options.predict is True:
        flags.update(device="cpu", contexts="", init_gpu_device="", force_device="False")
    elif choice.device:
        flags["device"] = choice.device
    if starts_gpu and options.level != "off" and "print_active_device" not in config.settings:
        flags["print_active_device"] = "False"  # gpuguard's own line says the same
    return flags


def _record(
    install: theanos.Install, config: configuration.Configuration, choice: selection.Choice, options: Settings
) -> None:
    state.options = options
    state.cpu_reason = choice.cpu_reason
    state.uses_old_backend = not install.has_new_backend or choice.backend == theanos.OLD
    state.context_names = [name for name, _ in config.contexts()]
    if options.predict is True:
        state.predicted_device = choice.device or "cuda0"


def _load(load: imports.Load, config: configuration.Configuration, flags: Dict[str, str], options: Settings) -> Any:
    imports.around("theano.configparser", functools.partial(_hand_over_settings, config, flags))
    _watch_compilers()
    if options.level == "off":
        load()
        return _Complaints(), None
    with _Complaints() as complaints, progress.shown("starting Theano"):
        try:
            load()
        except Exception as error:
            if PY2:
                vars(error)["__traceback__"] = sys.exc_info()[2]
            return complaints, error
    return complaints, None


def _hand_over_settings(config: configuration.Configuration, flags: Dict[str, str], load: imports.Load) -> None:
    """Theano reads its settings as this module runs. Nothing is left in the environment for children to inherit."""
    with Patches() as patches:
        if config.replaces_files:
            patches.set_item(os.environ, "THEANORC", "")
        load()
    theano_flags = sys.modules["theano.configparser"].THEANO_FLAGS_DICT
    theano_flags.clear()
    theano_flags.update(config.as_flags())
    theano_flags.update(flags)


def _watch_compilers() -> None:
    imports.after("theano.gof.compilelock", progress.watch_lock)
    imports.after("theano.gof.cmodule", lambda module: compile_errors.watch(module.GCC_compiler))
    imports.after("theano.gof.cc", lambda module: compile_errors.watch_kernels(module.CLinker))
    imports.after("theano.sandbox.cuda.nvcc_compiler", lambda module: compile_errors.watch(module.NVCC_compiler))


def _guard(install: theanos.Install, theano: Any, options: Settings) -> None:
    hook.install(theano)
    state.theano, state.is_loaded = theano, True
    if options.repairs:
        repairs.after_theano(install)
    if not install.has_old_backend:
        old_imports.install()
    imports.around("theano.gpuarray", _import_gpuarray)
    state.follow_settings()
    presence.refresh()


def _import_gpuarray(load: imports.Load) -> None:
    """Even a scan on the CPU imports it."""
    install = theanos.locate()
    if install and stack.obstacles(install, True):
        policy.enforce(Report(stack.obstacles(install, True), checked=False), settings.current())
    load()


def _announce(install: theanos.Install, choice: selection.Choice) -> None:
    backend = theanos.active_backend()
    assert backend is not None
    versions = [f"Theano {install.version}"]
    if backend.name == theanos.NEW:
        versions.append("pygpu " + getattr(sys.modules["pygpu"], "__version__", "unknown"))
        if "cuda" in backend.device:
            versions.append(state.cudnn_in_words() if theanos.cudnn_version() else "no cuDNN")
    switched = "".join("; " + each.message for each in choice.findings if each.severity == NOTE)
    line = f"gpuguard: {backend.device}, {backend.model}, {backend.name} backend ({', '.join(versions)}){switched}"
    sys.stderr.write(printable(line) + "\n")


def _watch_for_forks() -> None:
    """In a forked child, a call on the GPU fails obscurely or hangs. The parent's calls are left alone."""

    def call(original: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        if theanos.has_gpu_variables(function.maker.fgraph):
            state.refuse_forked_child()
        return original(function, *args, **kwargs)

    def in_child(*unused: Any) -> None:
        wrap(state.theano.compile.function_module.Function, "__call__", call)

    state.pid = os.getpid()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)
    else:
        import multiprocessing.util

        multiprocessing.util.register_after_fork(state, in_child)
