import shutil
from html.parser import HTMLParser

import pytest
import theano.tensor as T
from sandbox import SORT

import gpuguard
from gpuguard.debug import page

NAMES = ["<script>alert(1)</script>", '"]; evil [label="', "<b>", "a\\", "\\N &amp;", "\x1b[2Jclear"]
needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href", "xlink:href")]

    def handle_data(self, data):
        self.texts.append(data)


def report_on(name):
    x = T.fmatrix(name)
    return gpuguard.predict([x], T.tanh(T.sort(x) * x), name=name)


@needs_dot
@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text(name):
    report, shown = report_on(name), name.replace("\x1b", "\\x1b")
    parsed, plain = Parsed(report._repr_html_()), Parsed(report_on("plain")._repr_html_())
    assert parsed.tags == plain.tags and "svg" in parsed.tags
    assert parsed.texts.count(shown) == 2  # in the heading and in the picture
    assert shown in str(report) and "\x1b" not in str(report)


@needs_dot
def test_the_page_is_self_contained_and_draws_the_fallback_between_its_copies(sandbox):
    sandbox.gpuguard("run", "--predict", "--html", "page.html", sandbox.write("script.py", SORT))
    parsed = Parsed((sandbox.folder / "page.html").read_text(encoding="utf-8"))
    assert {"SortOp", "HostFromGpu", "GpuFromHost", "GpuElemwise{mul}"} <= set(parsed.texts)
    assert parsed.links == [] and "script" not in parsed.tags


def test_without_graphviz_the_findings_remain(monkeypatch):
    report = report_on("x")
    monkeypatch.setenv("PATH", "")
    html = page.html_fragment(report)
    assert "SortOp runs on the CPU" in html and "<svg" not in html and "for pictures, install" in html
