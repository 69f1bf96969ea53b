"""`--stop-after`."""

import gzip
import zipfile

import pytest
from sandbox import PLAIN_CLEAN as CLEAN

LOOP = """
import itertools
for step in itertools.count():
    try:
        print(step, flush=True)
        f(np.eye(3, dtype="float32"))
    except %s:
        pass
"""


@pytest.mark.parametrize("caught, steps", [("Exception", 3), ("BaseException", 4)])
def test_stop_after(sandbox, caught, steps):
    result = sandbox.guarded(CLEAN + LOOP % caught, "--predict", "--stop-after", "3")
    assert (result.status, len(result.out.split())) == (0, steps) and result.err.endswith("stopped after 3 calls\n")


@pytest.mark.parametrize("loader", ["threading.Thread", "multiprocessing.Process"])
def test_stop_after_does_not_wait_for_a_data_loader(sandbox, loader):
    start = f"import multiprocessing, threading, time\n{loader}(target=time.sleep, args=(3000,)).start()\n"
    assert sandbox.guarded(CLEAN + start + LOOP % "Exception", "--predict", "--stop-after", "1").status == 0


WRITES = """
import atexit, concurrent.futures, gzip, multiprocessing, threading, time
log, packed = open("log.txt", "w"), gzip.open("log.gz", "wt")
atexit.register(log.write, "at exit")

def train():
    while True:
        log.write("step "), packed.write("step ")
        try:
            f(np.eye(3, dtype="float32"))
        except %s:
            pass

def wait(*files):
    time.sleep(3000)
"""


@pytest.mark.core
@pytest.mark.parametrize(
    "start, caught, steps",
    [
        ("threading.Thread(target=wait, args=(log, packed)).start(); train()", "Exception", 2),
        ("threading.Thread(target=wait, args=(log, packed), daemon=True).start(); train()", "Exception", 2),
        ("with concurrent.futures.ThreadPoolExecutor(1) as pool: pool.submit(wait, log), train()", "Exception", 2),
        ("pool = multiprocessing.Pool(2); pool.apply_async(wait); train()", "Exception", 2),
        ("threading.Thread(target=train).start(); wait()", "Exception", 2),
        ("threading.Thread(target=train).start()", "Exception", 2),
        ("train()", "BaseException", 3),
    ],
    ids=["thread", "daemon", "thread pool", "process pool", "called in a thread", "the main one has ended", "caught"],
)
def test_no_write_is_lost(sandbox, start, caught, steps):
    result = sandbox.guarded(CLEAN + WRITES % caught + start, "--predict", "--stop-after", "2")
    assert result.status == 0 and result.err.endswith("stopped after 2 calls\n") and result.err.count("\n") == 1, result
    assert (sandbox.folder / "log.txt").read_text() == "step " * steps + "at exit"
    assert gzip.decompress((sandbox.folder / "log.gz").read_bytes()).decode() == "step " * steps


ENDS_AS_A_THREAD_STOPS_IT = """
import os
is_stopping, is_signalled, kill = threading.Event(), threading.Event(), os.kill

def kill_late(*args):  # what a busy machine does by chance
    is_stopping.set(), time.sleep(0.5), kill(*args), is_signalled.set()

os.kill = kill_late
atexit.register(lambda: (is_signalled.wait(), time.sleep(0.1), log.write("saved ")))
threading.Thread(target=train, daemon=%s).start()
is_stopping.wait()
"""


@pytest.mark.core
@pytest.mark.parametrize("daemon", [False, True])
def test_a_script_that_has_just_ended_shuts_down_undisturbed(sandbox, daemon):
    script = CLEAN + WRITES % "Exception" + ENDS_AS_A_THREAD_STOPS_IT % daemon
    result = sandbox.guarded(script, "--predict", "--stop-after", "2")
    assert result.status == 0 and result.err.count("\n") == 1, result
    assert (sandbox.folder / "log.txt").read_text() == "step step saved at exit"


def test_a_thread_that_is_saving_gets_to_finish(sandbox):
    save = "import threading\nthreading.Timer(0.5, lambda: open('saved', 'w').close()).start()\n"
    assert sandbox.guarded(CLEAN + save + LOOP % "Exception", "--predict", "--stop-after", "1").status == 0
    assert (sandbox.folder / "saved").exists()


def test_each_script_of_a_command_is_stopped_in_turn(sandbox):
    sandbox.write("train.py", CLEAN + LOOP % "Exception")
    command = f"{sandbox.interpreter} train.py && {sandbox.interpreter} train.py"
    result = sandbox.gpuguard("run", "--predict", "--stop-after", "2", "sh", "-c", command)
    assert (result.status, result.out.split()) == (0, ["0", "1"] * 2) and "checked 2 functions" in result.err, result


UNWINDS = """
import multiprocessing, subprocess, threading, time, zipfile
def train():
    while True:
        f(np.eye(3, dtype="float32"))

def save(work):
    with zipfile.ZipFile("saved.zip", "w") as archive:
        archive.writestr("weights", "")
        work()

def evaluate_at_the_end():
    try:
        train()
    finally:
        f(np.eye(3, dtype="float32"))
"""


@pytest.mark.core
@pytest.mark.parametrize(
    "start",
    [
        "save(evaluate_at_the_end)",
        "save(lambda: (threading.Thread(target=train).start(), time.sleep(3000)))",
        "multiprocessing.Process(target=save, args=(lambda: time.sleep(3000),)).start(); train()",
        "worker = multiprocessing.Process(target=save, args=(lambda: time.sleep(3000),))\n"
        "starter = threading.Thread(target=worker.start); starter.start(); starter.join(); train()",
        "pipe = subprocess.Popen(['sleep', '3000'], stdin=subprocess.PIPE).stdin\n"
        "threading.Thread(target=pipe.write, args=(bytes(1 << 20),), daemon=True).start()\n"
        "time.sleep(0.2); save(train)",
    ],
    ids=["a call in finally", "called in a thread", "a worker", "a thread's worker", "a full pipe"],
)
def test_with_blocks_are_closed(sandbox, start):
    result = sandbox.guarded(CLEAN + UNWINDS + start, "--predict", "--stop-after", "2")
    assert result.status == 0 and result.err.count("\n") == 1, result
    assert zipfile.ZipFile(str(sandbox.folder / "saved.zip")).namelist() == ["weights"]


def test_a_thread_unwinds_a_module_as_it_does_a_script(sandbox):
    start = "save(lambda: (threading.Thread(target=train).start(), time.sleep(3000)))"
    sandbox.write("train.py", CLEAN + UNWINDS + start)
    assert sandbox.gpuguard("run", "--predict", "--stop-after", "2", "-m", "train").status == 0
    assert zipfile.ZipFile(str(sandbox.folder / "saved.zip")).namelist() == ["weights"]
