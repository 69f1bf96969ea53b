"""Choose the Python for a project, or for one of its scripts."""

from collections import Counter
from pathlib import Path
from typing import List, Optional, Tuple

from ...machine.catalogue import PYTHONS
from ...support import dotted, version_tuple
from . import sources
from .project import Project
from .requirements import bounds, is_pin


def are_mixed(project: Project) -> bool:
    return len({sign.python[0] for sign, _ in project.signs()} | {each[0][0] for each in _stated(project)}) > 1


def choose(project: Project, asked: str, script: Optional[Path]) -> Tuple[Tuple[int, int], str]:
    if asked:
        python = version_tuple({"2": "2.7", "3": "3.6"}.get(asked, asked))[:2]
        if python not in PYTHONS:
            raise ValueError(
                f"`--python` takes one that pygpu is built for: {', '.join(map(dotted, PYTHONS))}; not {asked!r}"
            )
        return (python[0], python[1]), "`--python`"
    # The script and what it imports come first, then what the project states, then all its files, then its README.
    readme = project.pythons_in_readme
    last = [((2, 7), f"{readme[2]} names it")] if list(readme) == [2] else []
    reasons = _vote(project.signs(script) if script else [], bool(script)) + _stated(project)
    reasons += _vote(project.signs(), False) + last + [((3, 6), "nothing needs Python 2, or a later 3")]
    python, why = reasons[0]
    if python == (2, 7):
        return python, why
    reasons += [(sign.python, f"{file}:{sign.line} needs it, for {sign.what}") for sign, file in project.signs()]
    return max(reasons, key=lambda reason: reason[0])


def _vote(signs: List[Tuple[sources.Sign, str]], is_script: bool) -> List[Tuple[Tuple[int, int], str]]:
    weights: "Counter[int]" = Counter()
    for sign, _ in signs:  # a script cannot import a file that it cannot parse
        weights[sign.python[0]] += sign.weight ** (10 if is_script else 1)
    winners = [each for each in signs if each[0].python[0] == max(sorted(weights), key=weights.__getitem__)]
    best = sorted(winners, key=lambda each: (-each[0].weight, each[1].endswith(".ipynb")))[:1]
    return [(sign.python, f"{file}:{sign.line} needs it, for {sign.what}") for sign, file in best]


def _stated(project: Project) -> List[Tuple[Tuple[int, int], str]]:
    """List the Python that the project declares, and those that its pins need."""
    found, pins = [], [each for each in project.declared.packages if not each.marker and not each.is_optional]
    for each in sorted(pins, key=lambda each: each.name != "python"):
        lowest = bounds(each.specifier)[0].release[:2]
        if each.name == "python" and each.specifier and (lowest >= (3,) or is_pin(each)):
            python = (2, 7) if lowest < (3,) else min([it for it in PYTHONS if it >= lowest] or [max(PYTHONS)])
            found.append((python, f"{each.place} asks for Python {each.specifier.lstrip('=')}"))
        elif each.name in PYTHONS[(2, 7)].newest:
            fitting = [it for it, facts in PYTHONS.items() if version_tuple(facts.newest[each.name]) >= lowest]
            if fitting and fitting[0] != (2, 7):
                found.append((fitting[0], f"{each.place} asks for {each.name}{each.specifier}"))
    return found
