import importlib
import pkgutil
import textwrap

from docutils import nodes
from docutils.parsers.rst import Directive
from docutils.statemachine import StringList

import gpuguard
from gpuguard.rules import RULES
from gpuguard.support import patches

project = "gpuguard"
release = gpuguard.__version__
copyright = "2026, the gpuguard authors"
extensions = ["sphinx.ext.autodoc"]
default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_mock_imports = ["pytest"]


class Table(Directive):
    def run(self):
        body = "".join("* - " + "\n  - ".join(row) + "\n" for row in self.rows())
        table = ".. list-table::\n   :header-rows: 1\n\n" + textwrap.indent(body, "   ")
        container = nodes.container()
        self.state.nested_parse(StringList(table.splitlines()), 0, container)
        return [container]


class Rules(Table):
    """The table of rules, from the rules themselves."""

    def rows(self):
        yield "Rule", "Meaning", "Raises"
        for name, rule in RULES.items():
            yield f"`{name}`", rule.meaning, f":class:`~gpuguard.{rule.raises}`"


class Patches(Table):
    """The table of patches, from the registry. Importing a module declares its patches."""

    def rows(self):
        gpuguard.configure(level="off", device="cpu")
        for module in pkgutil.walk_packages(gpuguard.__path__, "gpuguard."):
            if not module.name.startswith(("gpuguard.__main__", "gpuguard.cli.env.")):
                importlib.import_module(module.name)
        kinds = patches.REPAIRS + (patches.MOVE, patches.HOOK, patches.MOCK)
        yield "Patch", "Kind", "Theano", "When", "Targets"
        for it in sorted(patches.registry, key=lambda it: (kinds.index(it.kind), it.name)):
            text = f"`{it.name}`: {it.what}." + (f" {it.why}." if it.why else "")
            targets = ", ".join("`%s`" % ".".join(filter(None, each)) for each in it.targets)
            yield text.replace("**", r"\*\*"), it.kind, f"{it.since} to {it.until}", it.when, targets


def setup(app):
    app.add_directive("rules", Rules)
    app.add_directive("patches", Patches)
