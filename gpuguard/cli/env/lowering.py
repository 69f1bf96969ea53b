"""Rewrite a copy of gpuguard for Python 2.7, with lib3to6.

usage: python -I lowering.py FOLDER
"""

import ast
import shutil
import sys
from pathlib import Path

from lib3to6 import checker_base, checkers, common, fixer_base, fixers, transpile

# `str` stays the native string, as in Theano. The source needs no other renaming, and spells its own imports.
UNWANTED_FIXERS = ("unicodeliteralsfuture", "unicodetostr", "xrangetorange", "itertoolsbuiltins", "importfallback")


class Prepare(ast.NodeTransformer):
    """Rewrite what lib3to6 would lower to something with another meaning."""

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        """It drops the `!r` of an f-string."""
        self.generic_visit(node)
        if node.conversion == ord("r"):
            node.value, node.conversion = ast.Call(ast.Name("repr", ast.Load()), [node.value], []), -1
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        """It does not escape an f-string's literal braces."""
        self.generic_visit(node)
        if any(isinstance(part, ast.Constant) and set(str(part.value)) & set("{}") for part in node.values):
            raise SystemExit(f"line {node.lineno}: an f-string with a literal brace cannot be lowered")
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """It reads a keyword-only argument from `**kwargs`, and leaves it there."""
        self.generic_visit(node)
        if node.args.kwarg:
            for argument in node.args.kwonlyargs:
                removal = ast.parse(f"{node.args.kwarg.arg}.pop({argument.arg!r}, None)").body[0]
                node.body.insert(int(ast.get_docstring(node) is not None), removal)
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        """In Python 2 its variable leaks into the function. A generator's does not."""
        self.generic_visit(node)
        return ast.Call(ast.Name("list", ast.Load()), [ast.GeneratorExp(node.elt, node.generators)], [])


def lowered(source: str, name: str) -> str:
    names = [
        each
        for each in transpile.get_available_classes(fixers, fixer_base.FixerBase)
        if not each.endswith(UNWANTED_FIXERS)
    ]
    checks = [
        each
        for each in transpile.get_available_classes(checkers, checker_base.CheckerBase)
        if each != "nooverriddenbuiltins"
    ]  # `file` and `help` are fields of a finding
    context = common.init_build_context(
        target_version="2.7",
        fixers=",".join(names),
        checkers=",".join(checks),
        filepath=name,
        install_requires={"typing"},
    )
    return transpile.transpile_module(context, ast.unparse(Prepare().visit(ast.parse(source))))


def lower(tree: Path) -> None:
    shutil.rmtree(tree / "gpuguard" / "cli" / "env")  # only a Python that has py-rattler runs it
    for path in tree.rglob("*.py"):
        path.write_text(lowered(path.read_text("utf-8"), str(path.relative_to(tree))), "utf-8")


if __name__ == "__main__":
    lower(Path(sys.argv[1]))
