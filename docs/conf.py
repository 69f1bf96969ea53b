import textwrap

from docutils import nodes
from docutils.parsers.rst import Directive
from docutils.statemachine import StringList

import gpuguard
from gpuguard.rules import RULES

project = "gpuguard"
release = gpuguard.__version__
copyright = "2026, the gpuguard authors"
extensions = ["sphinx.ext.autodoc"]
default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_mock_imports = ["pytest"]


class Rules(Directive):
    """The table of rules, from the rules themselves."""

    def run(self):
        rows = [("Rule", "Meaning", "Raises")] + [
            (f"`{name}`", rule.meaning, f":class:`~gpuguard.{rule.raises}`") for name, rule in RULES.items()
        ]
        body = "".join("* - %s\n  - %s\n  - %s\n" % row for row in rows)
        table = ".. list-table::\n   :header-rows: 1\n\n" + textwrap.indent(body, "   ")
        container = nodes.container()
        self.state.nested_parse(StringList(table.splitlines()), 0, container)
        return [container]


def setup(app):
    app.add_directive("rules", Rules)
