"""`gpuguard run`."""

import pytest
from sandbox import CLEAN, SORT

# The scripts are unmodified: they do not import gpuguard.
CLEAN, SORT = (each.replace("import gpuguard\n", "") for each in (CLEAN, SORT))
LOOP = """
import itertools
for step in itertools.count():
    try:
        print(step, flush=True)
        f(np.eye(3, dtype="float32"))
    except %s:
        pass
"""


def run(sandbox, code, *options, arguments=(), **variables):
    sandbox.write("project/train.py", code)
    return sandbox.gpuguard("run", *options, "project/train.py", *arguments, **variables)


@pytest.mark.core
def test_the_script_runs_as_python_would_run_it(sandbox):
    sandbox.write("project/helper.py", "")
    code = (
        "import sys, helper, __main__\nprint(__name__, __file__, sys.argv, sys.path[0], __main__.helper)\nsys.exit(7)\n"
    )
    arguments = ["--", "--predict", "-h", "a b"]
    guarded = run(sandbox, code, "--predict", arguments=arguments)
    plain = sandbox.run("project/train.py", *arguments)
    assert (guarded.status, guarded.out) == (plain.status, plain.out) and plain.status == 7


def test_the_scripts_own_traceback_is_shown_as_it_is(sandbox):
    assert run(sandbox, "1 / 0").err == sandbox.run("project/train.py").err + "gpuguard: checked 0 functions\n"


@pytest.mark.core
def test_it_closes_with_what_it_checked(sandbox):
    assert run(sandbox, CLEAN, "--predict").err == (
        "gpuguard: checked 1 function (predicted for a CUDA GPU without cuDNN): no errors or warnings\n"
    )
    result = run(sandbox, SORT, "--predict")
    assert result.status == 1 and "project/train.py:4    h = T.sort(x * w)" in result.err
    assert result.err.count("error[cpu-op]") == 1 and "Traceback" not in result.err


@pytest.mark.parametrize(
    "options, variables, status",
    [
        (["--allow", "Det,SortOp"], {}, 0),
        (["--allow=train.py:4"], {}, 0),
        (["--level", "warn"], {}, 0),
        (["--level", "raise"], {"GPUGUARD": "off"}, 1),
        (["--allow", "cpu-opp"], {}, 2),
        (["--stop-after", "0"], {}, 2),
        (["--html", "absent/page.html"], {}, 2),
        ([], {"GPUGUARD": "loud"}, 2),
    ],
)
def test_flags(sandbox, options, variables, status):
    result = run(sandbox, SORT, "--predict", *options, **variables)
    assert result.status == status and "Traceback" not in result.err, result


@pytest.mark.parametrize(
    "code, flags, why", [("print(1)", "", "never imported Theano"), (CLEAN, "device=cpu", "on the CPU")]
)
def test_checking_nothing_is_a_failure(sandbox, code, flags, why):
    result = run(sandbox, code, flags=flags)
    assert result.status == 1 and "error[nothing-checked]" in result.err and why in result.err


def test_an_error_that_the_script_catches_still_fails_the_run(sandbox):
    result = run(sandbox, f"try:\n    exec({SORT!r})\nexcept Exception:\n    pass\n", "--predict")
    assert result.status == 1 and "this error was caught" in result.err


@pytest.mark.parametrize("caught, steps", [("Exception", 3), ("BaseException", 4)])
def test_stop_after(sandbox, caught, steps):
    result = run(sandbox, CLEAN + LOOP % caught, "--predict", "--stop-after", "3")
    assert (result.status, len(result.out.split())) == (0, steps) and result.err.endswith("stopped after 3 calls\n")


def test_json_is_alone_on_standard_output(sandbox):
    result = run(sandbox, "print('noise')\n" + SORT, "--predict", "--json")
    assert result.finding("cpu-op")["line"] == 5 and not result.json["ok"] and "noise" in result.err
    assert [each["function"] for each in result.json["functions"]] == ["f"]


def test_accepted_findings_survive_moved_lines_and_only_new_ones_fail(sandbox):
    assert run(sandbox, SORT, "--predict", "--accept").status == 0
    accepted = (sandbox.folder / "gpuguard-allow.txt").read_text()
    assert accepted.splitlines()[1:] == ["project/train.py: SortOp: h = T.sort(x * w)"]
    assert run(sandbox, "\n\n" + SORT, "--predict").status == 0
    result = run(sandbox, SORT + "theano.function([x], T.sort(x * x) * w)\n", "--predict")
    assert result.status == 1 and "train.py:6" in result.err and "train.py:4" not in result.err
    assert (sandbox.folder / "gpuguard-allow.txt").read_text() == accepted


@pytest.mark.core
def test_python_children_are_guarded_and_counted(sandbox):
    sandbox.write("child.py", SORT)
    sandbox.write("site/sitecustomize.py", "print('own sitecustomize')")
    sandbox.add_to_path("PYTHONPATH", sandbox.folder / "site")
    parent = "import subprocess, sys\nsubprocess.call([sys.executable, 'child.py'])\n"
    result = run(sandbox, parent, "--predict")
    assert result.status == 1 and "checked 1 function" in result.err and result.out == "own sitecustomize\n" * 2
    assert run(sandbox, parent, "--predict", "--allow", "SortOp").status == 0
    assert "error[no-gpu]" in run(sandbox, parent).err


@pytest.mark.parametrize("code", ["print 'hello'", "import cPickle", "xrange(3)", "try: pass\nexcept IOError, e: pass"])
def test_a_python_2_script_is_told_how_to_run(sandbox, code):
    result = run(sandbox, code)
    assert result.status == 1 and "this is a Python 2 program" in result.err and "python=2.7" in result.err


@pytest.mark.parametrize("code", ["def f(:", "f(1 +  # see `g`", "import absent"])
def test_other_mistakes_are_not_blamed_on_python_2(sandbox, code):
    assert "Python 2" not in run(sandbox, code).err


LATE = """
import atexit, os, sys, threading
def fall_back():
    try:
        theano.function([x], T.sort(x * w))
    except Exception:
        pass
"""


@pytest.mark.core
@pytest.mark.parametrize(
    "ending",
    [
        "fall_back(); os._exit(0)",
        "atexit.register(fall_back)",
        "sys.stdout.close(); sys.stderr = object(); fall_back()",
        "threading.Thread(target=lambda: (threading.main_thread().join(), fall_back())).start(); sys.exit(0)",
    ],
)
def test_the_run_closes_only_when_the_program_has_ended(sandbox, ending):
    result = run(sandbox, CLEAN + LATE + ending, "--predict", "--json")
    assert result.status != 0 and "checked 2 functions" in result.err and not result.json["ok"], result


@pytest.mark.parametrize("loader", ["threading.Thread", "multiprocessing.Process"])
def test_stop_after_does_not_wait_for_a_data_loader(sandbox, loader):
    start = f"import multiprocessing, threading, time\n{loader}(target=time.sleep, args=(3000,)).start()\n"
    assert run(sandbox, CLEAN + start + LOOP % "Exception", "--predict", "--stop-after", "1").status == 0


def test_accepting_in_an_awkward_folder_and_locale(sandbox):
    script = sandbox.write("d\u00e9 #1/train.py", SORT)
    for options in (["--accept"], []):
        result = sandbox.gpuguard("run", "--predict", *options, script, LC_ALL="C", PYTHONUTF8=0, PYTHONCOERCECLOCALE=0)
        assert result.status == 0, result
