"""Generate the Python 2.7 wheel from the Python 3 source, with lib3to6.

usage: python tools/build_py27.py [OUTPUT_FOLDER]
"""

import ast
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lib3to6 import checker_base, checkers, common, fixer_base, fixers, transpile

ROOT = Path(__file__).resolve().parent.parent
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


def build(output: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        tree = Path(temporary)
        shutil.copytree(ROOT / "gpuguard", tree / "gpuguard", ignore=shutil.ignore_patterns("__pycache__", "*.pyc"))
        for name in ("pytest_gpuguard.py", "gpuguard-run.pth", "README.rst", "LICENSE"):
            shutil.copy(ROOT / name, tree)
        for path in tree.rglob("*.py"):
            path.write_text(lowered(path.read_text("utf-8"), str(path.relative_to(tree))), "utf-8")
        setup = (ROOT / "setup.py").read_text("utf-8")
        (tree / "setup.py").write_text(setup.replace('">=3.6"', '"==2.7.*"').replace("Python :: 3", "Python :: 2.7"))
        (tree / "setup.cfg").write_text("[bdist_wheel]\npython_tag = py2\n")
        subprocess.run(
            [
                sys.executable,
                "-m",
                "pip",
                "wheel",
                "--quiet",
                "--no-deps",
                "--ignore-requires-python",
                "--use-pep517",
                "--wheel-dir",
                str(output),
                str(tree),
            ],
            check=True,
        )


if __name__ == "__main__":
    build(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "dist")
