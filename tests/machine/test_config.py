"""THEANO_FLAGS and rc files, read against the options of the installed Theano."""

import os
import random
import re
import runpy
import warnings

import pytest
import theano

from gpuguard.machine import configuration as checks
from gpuguard.machine import packages, rcfiles
from gpuguard.machine.configuration import Configuration

pytestmark = pytest.mark.core
INSTALL = packages.locate()
GOOD = "[global]\ndevice = cuda0\nfloatX = float32\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("THEANORC")

    def read(rc=None, flags="", **options):
        if rc is not None:
            (tmp_path / ".theanorc").write_bytes(rc if isinstance(rc, bytes) else rc.encode())
        monkeypatch.setenv("THEANO_FLAGS", flags)
        config = Configuration(INSTALL, **options)
        config.findings = checks.check(config)
        return config

    return read


def test_every_option_of_this_theano_is_known():
    assert set(packages.declared_options(INSTALL)) == {each.fullname for each in theano.configparser._config_var_list}


def test_flags_win_later_files_win_and_each_setting_has_its_origin(read, tmp_path, monkeypatch):
    (tmp_path / "b").write_text("# mine\n[global]\nFLOATX: float64\n[dnn.conv]\nalgo_fwd = none\n")
    monkeypatch.setenv("THEANORC", os.pathsep.join(["~/.theanorc", "absent", "~/b"]))
    config = read(GOOD + "allow_gc = False\n", flags="device=cuda1")
    assert config.findings == []
    assert [
        (config.get(name), config.origin(name)) for name in ("device", "floatX", "allow_gc", "dnn.conv.algo_fwd")
    ] == [
        ("cuda1", "THEANO_FLAGS"),
        ("float64", f"{tmp_path}/b:3"),
        ("False", f"{tmp_path}/.theanorc:4"),
        ("none", f"{tmp_path}/b:5"),
    ]


MENDED = [
    GOOD.replace("cuda0", each) for each in ("CUDA0", '"cuda0"', "'cuda0'", "cuda0 # mine", "cuda0 ; mine", "cuda:0")
]
MENDED += [
    GOOD.encode("utf-8-sig"),
    GOOD.encode("utf-16"),
    GOOD.replace("floatX", "[global]\nfloatX"),
    GOOD + "device = cuda0\n",
    GOOD.replace("floatX", "  floatX"),
    GOOD.replace("[global]\n", ""),
    GOOD.replace("float32", "Float32"),
    GOOD + "force_device = yes\n",
    GOOD + "mode = fast_run\n",
    GOOD + "[dnn]\nenabled = no\n",
    GOOD.encode() + b"# caf\xe9\n",
]


@pytest.mark.parametrize(
    "rc, flags",
    [(rc, "") for rc in MENDED]
    + [
        (None, each)
        for each in (
            "device = cuda0,floatX=float32",
            "device= cuda0,floatX=float32",
            "device=cuda0 floatX=float32",
            "device=cuda0;floatX=float32",
            '"device=cuda0,floatX=float32"',
        )
    ],
)
def test_a_plain_meaning_is_followed_with_a_warning_unless_repairs_are_off(read, rc, flags):
    config = read(rc, flags)
    assert (config.get("device"), config.get("floatX")) == ("cuda0", "float32")
    assert [(each.rule, each.severity) for each in config.findings] == [("config-mended", "warning")]
    assert read(rc, flags, mend=False).findings[0].severity == "error"


RESPELT = {
    "a line of its own": ("\n[global]\ndevice=cuda\n", ""),
    "write `floatX`": (None, "floatX=float32"),
    "write `device=cuda0`": (None, "device=cuda0"),
    "write paths with `/`": (None, "base_compiledir=C:/a/b"),
    "remove the `#`": (None, "floatX=float32,device=cuda"),
}


@pytest.mark.parametrize(
    "rc, flags, cure",
    [
        ("[blas]\nblas.ldflags = -lblas\n", "", "write `ldflags` under `[blas]`"),
        ("[global]\ncuda.root = /cuda\n", "", "write `root` under `[cuda]`"),
        ("[Global]\ndevice = cuda\n", "", "write `device` under `[global]`"),
        ("[DEFAULT]\ndevice = cuda\n", "", "write `device` under `[global]`"),
        ("[cuda]\ndevice = cuda\n", "", "write `device` under `[global]`"),
        ("[dnn]\nconv.algo_fwd = none\n", "", "write `algo_fwd` under `[dnn.conv]`"),
        ("[global]\ndevise = cuda\n", "", "write `device` under `[global]`"),
        ("[nvcc]\nnvcc.flags = -O3\n", "", "`flags` under `[nvcc]`"),
        ("\n[global] device=cuda\n", "", "a line of its own"),
        (None, "floatx=float32", "write `floatX`"),
        (None, "cuda0", "write `device=cuda0`"),
        (None, r"base_compiledir=C:\a\b", "write paths with `/`"),
        (None, "floatX=float32 # ,device=cuda", "remove the `#`"),
    ],
)
def test_what_theano_ignores_gets_the_right_spelling(read, rc, flags, cure):
    (finding,) = read(rc, flags).findings
    assert (finding.rule, finding.severity, finding.line) == ("config-ignored", "warning", 2 if rc else None)
    assert cure in str(finding)
    placed = re.search(r"`(\w+)` under `(\[[\w.]+\])`", cure)
    if "remove it" in finding.help:
        assert read(rc.partition("\n")[0]).findings == []
    elif placed:
        key, section = placed.groups()
        config, value = read(f"{section}\n{key} = {rc.split()[-1]}\n"), rc.split()[-1]
        assert config.findings == [] and [each.value for each in config.settings.values()] == [value]
    else:
        assert read(*RESPELT[cure]).findings == []


@pytest.mark.parametrize(
    "rc, flags, line",
    [
        ("[global]\ndevice = cuda0,cuda1\n", "", 2),
        ("[global]\n\ndevice\n", "", 3),
        ("root = /cuda\n", "", 1),
        (GOOD + "device = cuda1\n", "", 4),
        ("[global]\nallow_gc = maybe\n", "", 2),
        (None, "device='cuda", None),
        ("#" * (rcfiles.MOST_BYTES + 1), "", None),
        (None, "device=tpu", None),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_unclear_meaning_is_an_error_that_names_the_line(read, rc, flags, line):
    (finding,) = read(rc, flags).findings
    assert (finding.rule, finding.severity, finding.line) == ("config-invalid", "error", line)


def test_reading_goes_on_after_a_flaw(read):
    config = read("floatX = float32\njunk\n[global]\ndevice = cuda0\n")
    assert [(each.rule, each.line) for each in config.findings] == [("config-mended", 1), ("config-invalid", 2)]
    assert (config.get("floatX"), config.get("device")) == ("float32", "cuda0")


def test_an_option_of_the_other_backend(read):
    config = read("[nvcc]\nfastmath = True\n[lib]\ncnmem = 0.5\n", "floatX=float32")
    found = config.findings + checks.check_for_gpu(config, "new")
    assert [each.line for each in found] == [2, 4] and "gpuarray.preallocate" in found[1].help
    assert [each.message for each in checks.check_for_gpu(read(GOOD + "[gpuarray]\nsched = multi\n"), "old")] == [
        "`gpuarray.sched` has no effect here"
    ]


def test_files_and_variables_that_nothing_reads(read, tmp_path, monkeypatch):
    (tmp_path / ".theanorc.txt").write_text(GOOD)
    monkeypatch.setenv("LD_PATH", "/cuda/lib64")
    file, variable = read().findings
    assert file.file.endswith(".theanorc.txt") and variable.help == "set LD_LIBRARY_PATH instead"
    monkeypatch.delenv("LD_PATH")
    (tmp_path / ".theanorc.txt").rename(tmp_path / ".theanorc")
    assert (read().findings, read().get("device")) == ([], "cuda0")
    os.mkfifo(str(tmp_path / "pipe"))
    for name, rule in (("absent", "config-ignored"), (".", "config-ignored"), ("pipe", "config-invalid")):
        monkeypatch.setenv("THEANORC", name)
        assert [each.rule for each in read().findings] == [rule]


@pytest.mark.parametrize(
    "rc, flags",
    [
        ("  [global]\n  device = cuda0\n  floatX = float32\n", ""),
        (GOOD.replace("\n", "\r\n"), ""),
        ("[DEFAULT]\ntop = /x\n[global]\nbase_compiledir = %(top)s/%(USER)s\ncompiledir_format = c_%(platform)s\n", ""),
        ("[mylib]\ndatasets = /data\n", "mylib.workers=4"),
        ("[gcc]\ncxxflags = -O2\n  -DX=1\n", "blas.ldflags='-L/a,b -lblas', contexts=a->cuda0;b->cuda1,"),
        (None, r"base_compiledir='C:\a\b',optimizer_excluding=a:b,gcc.cxxflags=-O2 -march=native,force_device=1"),
    ],
)
def test_unusual_but_sound_settings_raise_no_alarm(read, rc, flags):
    assert read(rc, flags).findings == []


LINES = [
    "[global]",
    "[global]",
    "[blas]",
    "[DEFAULT]",
    "[dnn]",
    "[Global]",
    "device = cuda0",
    "device=cpu",
    "floatX: float32",
    "FLOATX = float64",
    "ldflags = -L/a -lb",
    "ldflags =",
    "  more",
    "",
    "# note",
    "; note",
    "enabled = False",
    "base_compiledir = /t/%(USER)s",
    "base_compiledir = 100%",
    "allow_gc=True",
    "junk",
    "= 1",
    " allow_gc = 0",
]
PIECES = [
    "device=cuda1",
    "floatX=float32",
    "blas.ldflags='-la,b'",
    ",",
    ",",
    ", ",
    "#",
    "'",
    "\\",
    "allow_gc=False",
    "=",
    " ",
]


def test_the_reader_agrees_with_theanos_own_on_all_that_theano_accepts(read):
    choose, compared, names = (
        random.Random(0),
        0,
        ["device", "floatX", "blas.ldflags", "dnn.enabled", "base_compiledir", "allow_gc"],
    )
    for _ in range(400):
        rc = "\n".join(["[global]"] + [choose.choice(LINES) for _ in range(choose.randint(0, 5))])
        config = read(rc, ",".join(choose.choice(PIECES) for _ in range(choose.randint(0, 3))))
        rules = {each.rule for each in config.findings}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                own = runpy.run_path(theano.configparser.__file__)
        except Exception:
            assert rules & {"config-mended", "config-invalid"}, rc
            continue
        for name in names if "config-mended" not in rules else []:
            try:
                value = own["fetch_val_for_key"](name)
            except KeyError:
                value = None
            assert (config.get(name) if name in config.settings else None) == value, (rc, os.environ["THEANO_FLAGS"])
            compared += 1
    assert compared > 1000


def test_the_reader_never_crashes(read):
    choose = random.Random(1)
    for _ in range(300):
        rc = bytearray("\n".join(choose.choice(LINES) for _ in range(6)).encode(choose.choice(["utf-8", "utf-16"])))
        for _ in range(choose.randint(0, 4)):
            rc[choose.randrange(len(rc))] = choose.randrange(256)
        config = read(bytes(rc), "".join(choose.choice(PIECES) for _ in range(5)))
        assert all(each.rule.startswith("config-") and each.help for each in config.findings)


@pytest.mark.parametrize(
    "rc, flags, severity, variable",
    [
        (None, "%GPU_FLAGS%", "warning", "%GPU_FLAGS%"),
        (None, "${OLD},floatX=float32", "warning", "${OLD}"),
        (None, "device=cuda$GPU", "error", "$GPU"),
        (None, "floatX=$env:PRECISION", "error", "$env:PRECISION"),
        (GOOD + "base_compiledir = $HOME/cache\n", "", "warning", "$HOME"),
    ],
)
def test_a_variable_that_nothing_expanded(read, rc, flags, severity, variable):
    (finding,) = read(rc, flags).findings
    assert finding.severity == severity and f"`{variable}`" in finding.message and "expanded" in finding.message


@pytest.mark.parametrize(
    "line, rules",
    [
        ("cxxflags = -I/opt/Two Words/include", ["config-invalid"]),
        ('cxxflags = -I"/opt/Two Words"', ["config-invalid"]),
        ("cxxflags = -I /opt/a -include /dev/null /dev/null --param a=1 -Wl,-rpath,$ORIGIN/lib", []),
        ("cxxflags = -I/opt/a --param\n    a=1 -I/opt/b\n    more.o", []),
        ("cxxflags = -I/opt/a  # costs $money", ["config-mended"]),
    ],
)
def test_a_path_with_a_space_among_the_compilers_options(read, line, rules):
    assert [each.rule for each in read(f"{GOOD}[gcc]\n{line}\n").findings] == rules


@pytest.mark.parametrize(
    "chosen, flags, warns",
    [
        ('{"floatx": "float64", "backend": "theano"}', "floatX=float32", True),
        ('{"floatx": "float64", "backend": "theano"}', "floatX=float64", False),
        ('{"floatx": "float64", "backend": "tensorflow"}', "", False),
        ('{"floatx": "float32", "backend": "theano"}', "", False),
        ("[1", "", False),
    ],
)
def test_keras_overrides_floatx(read, tmp_path, chosen, flags, warns):
    (tmp_path / ".keras").mkdir()
    (tmp_path / ".keras/keras.json").write_text(chosen)
    assert [each.file for each in checks.check_keras(read(None, flags))] == [f"{tmp_path}/.keras/keras.json"] * warns
