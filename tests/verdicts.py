"""The expected verdicts (model-labelled) on the programs in models.py, and the lines that their ops come from."""

import json
import os

DATA = os.path.join(os.path.dirname(os.path.abspath(__file__)), "data")
with open(os.path.join(DATA, "expected.json")) as file:
    EXPECTED = json.load(file)

# What the line behind each model's finding holds. Ops passed to `between` by name are applied on its line.
LINES = {
    "argmax_last": "T.argmax(",
    "bigru_conv_attention": "T.nnet.softmax(v",
    "determinant": "det(",
    "float64_leak": "T.tanh(op(h)|np.linspace",
    "int_times_float": "h * mask",
    "label_indexing": "scores[T.arange",
    "numpy_random_streams": "binomial(",
    "op_from_graph": "T.sort(",
    "optimizer_fast_compile": "T.nnet.softmax(",
    "optimizer_none": "T.dot(x, weights",
    "parameter_on_host": "T._shared(|T.dot(T.dot(x",
    "python_op": "op(h)",
    "repeat": "T.repeat(",
    "sort_between": "op(h)",
    "sort_chain": "T.sort(T.sort(",
    "sort_first": "T.sort(x)",
    "sort_in_scan": "T.sort(",
    "sort_last": "T.sort(h)",
    "validation_accuracy": "T.argmax(",
}


def cases(*set_ups):
    return [(set_up, name) for set_up in set_ups for name in sorted(EXPECTED[set_up])]


def assert_verdict(report, set_up, name, lines=True):
    """`report` is a `Report.to_dict()`."""
    expected = EXPECTED[set_up][name]
    alarms = [each for each in report["findings"] if each["severity"] != "note"]
    assert report["checked"], report
    assert (alarms[0]["severity"] if alarms else "clean") == expected["verdict"], alarms
    assert set(expected["ops"]) <= {op for each in alarms for op in each["ops"]}
    for finding in alarms if lines and name != "mode_fast_compile" else []:
        assert os.path.basename(finding["file"]) == "models.py"
        assert any(part in finding["source"] for part in LINES[name].split("|")), finding
