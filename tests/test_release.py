"""What release 0.1.0 promised and stored still holds. It wrote everything in data/release-0.1.0 itself."""

import json
import os
import pickle
from pathlib import Path

import pytest
from surface import surface
from verdicts import DATA

import gpuguard

RELEASE = Path(DATA, "release-0.1.0")
pytestmark = pytest.mark.core


def test_every_public_name_argument_flag_rule_and_json_key_is_kept():
    assert set(json.loads((RELEASE / "surface.json").read_text())) - set(surface()) == set()


def test_its_pickled_errors_open_whole():
    errors = pickle.loads((RELEASE / "errors-python3.pkl").read_bytes())
    for error, stored in zip(errors, json.loads((RELEASE / "errors.json").read_text())):
        assert isinstance(error, getattr(gpuguard, stored["class"])) and str(error) == stored["text"]
        assert stored["report"].items() <= pickle.loads(pickle.dumps(error)).report.to_dict().items()
    assert errors[0].report.findings[0]._picture and "SortOp" in errors[0].report._repr_html_()
    assert len(errors) == 2 and isinstance(errors[1], ImportError)


@pytest.mark.python27
def test_its_pickled_errors_open_on_python_2(sandbox):
    sandbox.interpreter = os.environ["GPUGUARD_TEST_PYTHON27"]
    code = f"import pickle\nfor error in pickle.load(open({str(RELEASE / 'errors-python2.pkl')!r}, 'rb')): print error"
    assert sandbox.python(code).out == "".join(
        it["text"] + "\n" for it in json.loads((RELEASE / "errors.json").read_text())
    )


def test_its_file_of_accepted_findings_accepts_them_and_the_keys_of_run_are_kept(sandbox):
    sandbox.write("train.py", (RELEASE / "train.py.txt").read_bytes())
    assert sandbox.gpuguard("run", "--predict", "train.py").status == 1
    sandbox.write("gpuguard-allow.txt", (RELEASE / "gpuguard-allow.txt").read_bytes())
    result = sandbox.gpuguard("run", "--predict", "--level", "strict", "--json", "train.py")
    assert result.status == 0 and result.json["ok"] and result.json["findings"] == [], result
    assert set(gpuguard.Report().to_dict()) <= set(result.json["functions"][0]) & set(result.json)
    assert set(result.json["counts"]) >= {"gpu", "cpu", "copy", "bookkeeping"}


def test_its_variables_and_the_keys_of_a_fact_are_kept(sandbox):
    sandbox.write("elsewhere.txt", "Det")
    code = "from gpuguard import settings as s; it = s.current(); print(it.level, it.allow, it.predict, it.cudnn)"
    variables = {"GPUGUARD": "warn", "GPUGUARD_ALLOW": "SortOp", "GPUGUARD_ALLOW_FILE": "elsewhere.txt"}
    result = sandbox.python(code, GPUGUARD_PREDICT=1, GPUGUARD_CUDNN=0, **variables)
    assert result.out == "warn ('Det', 'SortOp') True False\n"
    assert set(sandbox.diagnose().json["facts"][0]) >= {"name", "value", "path", "origin"}
