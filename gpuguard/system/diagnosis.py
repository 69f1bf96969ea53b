"""Gather the facts about this machine, run the checks on them, and put the root cause first."""

import os
import platform
import re
import sys
from collections import OrderedDict
from typing import Callable, Dict, List, Optional

from .. import imports, policy, settings, theanos
from ..errors import CompileError
from ..findings import ERROR, NOTE, WARNING, Finding, Report, errors_in, root_cause_first, unchecked
from ..graph.causes import FASTMATH_POW
from ..startup import selection
from ..startup.selection import Choice
from ..startup.state import state
from ..theanos import NEW, Install
from . import config as configuration
from . import driver as drivers
from . import gpus, libraries, loader, stack, tables
from .config import Configuration
from .driver import Driver
from .survey import Survey
from .tables import dotted

_NVRTC_RULES = ("toolkit-newer-than-driver", "toolkit-older-than-gpu", "toolkit-newer-than-gpu")
_SHOWN_SETTINGS = ("floatX", "contexts", "mode", "optimizer", "cuda.root", "dnn.enabled", "nvcc.fastmath")
_SHOWN_PIECES = (
    "nvcc",
    "headers",
    "cudart",
    "cudart at run time",
    "cuBLAS",
    "cuBLAS at run time",
    "NVRTC",
    "cuDNN header",
    "cuDNN",
)


class _Machine:
    def __init__(
        self, install: Optional[Install], config: Configuration, choice: Choice, driver: Optional[Driver] = None
    ) -> None:
        self.install, self.config, self.choice = install, config, choice
        contexts = [device for _, device in config.contexts()]
        self.devices = [device for device in [choice.device] + contexts if device not in ("", "cpu")]
        self.wants_gpu = choice.device != "cpu" or bool(contexts)
        self.is_cuda = self.wants_gpu and not (self.devices and all("opencl" in each for each in self.devices))
        self.driver = driver or (drivers.query_in_child() if self.is_cuda else Driver(None, [], ""))
        self.survey: Optional[Survey] = None
        self.findings: List[Finding] = []

    def examine(self, repairs: bool) -> None:
        from . import compilers

        if self.wants_gpu:
            self._run("the compiler", lambda: compilers.check_cxx(self.config))
        if self.wants_gpu and self.install and not self.install.is_fork and self.choice.backend == NEW:
            install = self.install
            self._run("pygpu", lambda: stack.pygpu_release(install) or stack.pygpu_import())
        for device in self.devices:
            if "opencl" not in device:
                origin = self.choice.origin if device == self.choice.device else self.config.origin("contexts")
                self.findings += gpus.of_device(self.driver, device, origin)
        if sys.platform.startswith("linux"):
            self._run("CUDA's libraries", lambda: self._libraries(repairs))
        else:
            self.findings.append(
                Finding("unchecked", NOTE, "CUDA's libraries were not checked", "gpuguard reads them on Linux only")
            )

    def examine_cache(self) -> None:
        from . import cache

        self._run(
            "the compile cache",
            lambda: [finding for folder in cache.folders(self.config) for finding in cache.check(folder, self.survey)],
        )

    def _run(self, what: str, check: Callable[[], List[Finding]]) -> None:
        try:
            self.findings += check()
        except Exception as error:
            self.findings.append(unchecked(what, error))

    def _libraries(self, repairs: bool) -> List[Finding]:
        from . import compilers, cudnn, mismatches

        has_started = state.options is not None
        path = loader.library_path_at_start() if has_started else os.environ.get("LD_LIBRARY_PATH", "")
        survey = self.survey = Survey(self.config, self.choice.backend, path)
        if not self.is_cuda:
            return []
        ordinal = max(0, gpus.ordinal_of(self.devices[0])) if self.devices else 0
        gpu = self.driver.gpus[ordinal] if ordinal < len(self.driver.gpus) else None
        if self.driver.problem == drivers.NO_LIBRARY:  # with no GPU, a toolkit that is simply absent is not news
            survey.missing = [each for each in survey.missing if each.installed]
        return (
            mismatches.check(survey, self.driver, gpu)
            + cudnn.check(survey, self.install, repairs)
            + compilers.check_nvcc(survey)
            + mismatches.unreadable(survey)
        )

    def facts(self) -> List[Dict[str, str]]:
        from . import cache, compilers

        install, config, choice, pieces = (
            self.install,
            self.config,
            self.choice,
            self.survey.pieces if self.survey else {},
        )
        rows = [
            ("Python", platform.python_version(), sys.executable, ""),
            ("Theano", install.version if install else "not found", install.path if install else "", ""),
            ("NumPy", stack.numpy_version() or "not found", "", ""),
            ("pygpu", stack.pygpu_version() or "not found", imports.location("pygpu") or "", ""),
            ("C++ compiler", compilers.find_cxx(config) or "not found", "", config.origin("cxx")),
            ("rc files", ", ".join(config.files) or "none", "", ""),
            ("device", f"{choice.device or 'none'}, {choice.backend} backend", "", choice.origin),
        ]
        rows += [
            (name, config.get(name), "", config.origin(name)) for name in _SHOWN_SETTINGS if name in config.settings
        ]
        if self.is_cuda:
            library = pieces.get("driver")
            build = f"{dotted(library.version)}, " if library and library.version > (100,) else ""
            version = f"{build}CUDA {dotted(self.driver.release)}" if library or self.driver.release else "not found"
            rows.append(("driver", version, library.path if library else "", library.origin if library else ""))
            rows += [
                (
                    f"GPU {gpu.ordinal}",
                    f"{gpu.name}, capability {dotted(gpu.capability)}"
                    + ("" if gpu.free_bytes is None else f", {gpu.free_bytes >> 20} MiB free"),
                    "",
                    "",
                )
                for gpu in self.driver.gpus
            ]
            rows += [
                (title, dotted(pieces[title].version), pieces[title].path, pieces[title].origin)
                for title in _SHOWN_PIECES
                if title in pieces
            ]
        rows.append(("compile cache", ", ".join(cache.folders(config)) or "empty", "", ""))
        return [OrderedDict(zip(("name", "value", "path", "origin"), row)) for row in rows]


def _distinct(findings: List[Finding]) -> List[Finding]:
    return list(OrderedDict(((each.rule, each.message, each.file, each.line), each) for each in findings).values())


def floatx(config: Configuration) -> List[Finding]:
    if "floatX" in config.settings:
        return []
    return [
        Finding(
            "floatx-unset",
            WARNING,
            "`floatX` was never set, so Theano computes in float64",
            "float64 is slow on most GPUs, and the old backend leaves it on the CPU",
            "add `floatX=float32` to THEANO_FLAGS, or `floatX=float64` if that is meant",
        )
    ]


def _fastmath(config: Configuration, choice: Choice) -> List[Finding]:
    """At start-up this waits for a graph that has a `pow`. Here there is no graph to look at."""
    setting = config.settings.get("nvcc.fastmath")
    if choice.backend == NEW or setting is None or setting.value.lower() not in ("true", "1"):
        return []
    message = f"`nvcc.fastmath` is on, in {config.origin('nvcc.fastmath')}, and can turn a loss into NaN"
    return [Finding("fastmath-pow", WARNING, message, *FASTMATH_POW, file=setting.file, line=setting.line)]


def report() -> Report:
    options, install = settings.current(), theanos.locate()
    config = configuration.read(install, mend=options.repairs)
    answers: List[Driver] = []

    def driver() -> Driver:
        answers[:] = answers or [drivers.query_in_child()]
        return answers[0]

    choice = selection.choose(install, config, options, driver)
    backend = state.backend()
    if backend and not config.get("contexts"):
        choice = choice._replace(backend=backend.name, device=backend.device, cpu_reason=[])
    machine = _Machine(install, config, choice, answers[0] if answers else None)
    machine.examine(options.repairs)
    machine.examine_cache()
    found = stack.obstacles(install, machine.wants_gpu) + config.findings + choice.findings
    found += [each for each in choice.cpu_reason if each.rule != "config-invalid"]  # which is there already
    found += [each for each in machine.findings if not (backend and each.rule == "gpus-taken")]  # taken by us
    found += state.findings + (state.failure[0] if state.failure else [])
    if install and machine.wants_gpu:
        found += config.unread_by(choice.backend) + floatx(config) + _fastmath(config, choice)
    if install is None:
        found += [stack.not_guarded(name) for name in ("aesara", "pytensor") if imports.location(name)]
    result = Report(policy.unaccepted(root_cause_first(_distinct(found)), options), device=choice.device or None)
    result.facts = machine.facts()
    return result


def of_failed_start(
    install: Install,
    config: Configuration,
    choice: Choice,
    said: str,
    cause: Optional[BaseException],
    earlier: List[Finding],
) -> List[Finding]:
    """What Theano said, sharpened by the machine's own facts. The first finding is why it failed."""
    from . import signatures

    machine = _Machine(install, config, choice)
    if not choice.cpu_reason and settings.current().predict is not True:
        machine.examine(settings.current().repairs)
        if choice.backend != NEW:
            machine.examine_cache()
    facts = root_cause_first([each for each in machine.findings + earlier if each.severity != NOTE])
    told = _refused_setting(config, cause) or (
        cause.report.findings if isinstance(cause, CompileError) else errors_in(signatures.recognise(said))
    )
    told = [each for each in told if each.rule != "start-failed"]
    rules = {each.rule for each in told}
    confirmed = [each for each in errors_in(facts) if each.rule in rules]
    # A signature that only lists candidates gives way to any error that the facts show.
    unconfirmed = [
        each
        for each in told
        if each.rule not in {fact.rule for fact in confirmed}
        and not (errors_in(facts) and each.why.startswith("candidates"))
    ]
    errors = confirmed + root_cause_first(unconfirmed + [each for each in errors_in(facts) if each not in confirmed])
    # A failed start of the backend is logged. An exception out of the import may have nothing to do with CUDA.
    if not errors or (not told and not state.is_loaded):
        errors[:0] = [
            Finding(
                "start-failed",
                ERROR,
                f"Theano could not start `{choice.device or 'cpu'}`",
                said.strip()[-600:] or "it gave no reason, and is on the CPU",
                "`gpuguard doctor` lists the libraries and settings in use",
            )
        ]
    return _distinct(errors + [each for each in facts if each.severity != ERROR])


def _refused_setting(config: Configuration, cause: Optional[BaseException]) -> List[Finding]:
    """Theano's own check of a value failed. Its frame knows which option that was."""
    name, trace = None, getattr(cause, "__traceback__", None)
    while trace is not None:
        if trace.tb_frame.f_code.co_name == "__set__":
            name = getattr(trace.tb_frame.f_locals.get("self"), "fullname", None)
        trace = trace.tb_next
    if name not in config.settings:
        return []
    setting = config.settings[name]
    return [
        Finding(
            "config-invalid",
            ERROR,
            f"Theano refuses `{name}={setting.value}`, from {config.origin(name)}",
            str(cause),
            "correct that setting, or remove it",
            file=setting.file,
            line=setting.line,
        )
    ]


def of_started(install: Install, config: Configuration, choice: Choice) -> List[Finding]:
    """What a start can survive. Only what is loaded is asked, unless it gives cause for doubt."""
    loaded = loader.loaded()
    nvrtcs = [path for path in loaded if os.path.basename(path).startswith("libnvrtc.so")]
    driver = drivers.query(with_memory=False) if nvrtcs else Driver(None, [], "")
    if not _may_be_mixed(loaded, config) and not any(_may_not_fit(path, driver) for path in nvrtcs):
        return []
    machine = _Machine(install, config, choice, driver)
    machine.examine(True)
    found = []
    for finding in machine.findings:
        if finding.rule == "mixed-toolkits":
            finding.severity = WARNING
            found.append(finding)
        elif nvrtcs and finding.rule in _NVRTC_RULES and not theanos.builds_new_kernels():
            finding.why += "\nthe device started from cached kernels, but no new kernel can be built"
            found.append(finding)
    return found


def _may_be_mixed(loaded: List[str], config: Configuration) -> bool:
    families = []
    for path in loaded:
        kind = re.match(r"lib(cudart|cublas|nvrtc)\.so\.", os.path.basename(path))
        version = libraries.name_version(path)
        if kind and version:
            families.append(tables.families(kind.group(1), version[: 1 if version[0] >= 10 and "blas" in path else 2]))
    root = libraries.named_root(config)
    release = root and families and libraries.header_release(root.path)
    families += [frozenset([tables.family(release)])] if release else []
    return bool(families) and not frozenset.intersection(*families)


def _may_not_fit(nvrtc: str, driver: Driver) -> bool:
    """libgpuarray's kernel cache is not keyed by NVRTC, so a warm one hides an NVRTC that cannot work."""
    release = drivers.loaded_nvrtc_release(nvrtc)
    toolkit = tables.TOOLKITS.get(release)
    return bool(driver.release and tables.driver_needed_by(release) > driver.release) or any(
        not toolkit.oldest_gpu <= gpu.capability <= toolkit.newest_gpu for gpu in driver.gpus if toolkit
    )
