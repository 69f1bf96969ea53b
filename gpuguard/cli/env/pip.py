"""Install a plan's Python packages, each at the first of its candidates that can be installed."""

import json
import re
from pathlib import Path
from typing import Dict, List

from packaging.utils import canonicalize_name

from ...machine import catalogue
from ...support import version_tuple
from . import tools
from .plan import Choice, Plan
from .tools import Failed

_CONFLICT = "ResolutionImpossible|conflicting dependencies"
_TOO_NEW = r"(?m)^(\S+) (\d+(?:\.\d+)?)\S* has requirement ([\w.-]+)[^ ]*>"  # a line of `pip check`
_MOST_STEPS_BACK = 4


class Installer:
    def __init__(self, folder: Path, plan: Plan) -> None:
        self._folder, self._plan = folder, plan
        needs_git = any(each.candidates[0].startswith("git+") for each in plan.choices.values())
        self._variables = tools.variables_in(folder, *(tools.git_folders() if needs_git else []))
        self._settled: Dict[str, str] = {}  # what later steps must not replace
        self._lenient = [] if plan.python == (2, 7) else ["--use-deprecated=legacy-resolver"]
        self.notes: List[str] = []  # where the result departs from the plan
        self.checkouts: List[Path] = []

    def install(self) -> None:
        choices = dict(self._plan.choices)
        numpy, scipy, theano = (choices.pop(name) for name in ("numpy", "scipy", "theano"))
        pylearn2 = choices.pop("pylearn2") if "git+" in choices.get("pylearn2", numpy).candidates[0] else None
        # First those that other packages import as they build.
        self._together([numpy, scipy], catalogue.GUARDS_NEEDS)
        self._one(theano)
        self._together(list(choices.values()), [])
        if pylearn2:
            self._check_out(pylearn2)
        self._reconcile()

    def versions(self) -> Dict[str, str]:
        listing = self._pip("list the packages", "list", "--format=json")
        packages = json.loads(next(line for line in listing.splitlines() if line.startswith("[")))
        return {canonicalize_name(each["name"]): each["version"] for each in packages}

    def _together(self, choices: List[Choice], others: List[str]) -> None:
        """Install packages in one step. If that fails, find out which is at fault."""
        if choices:
            tools.say(f"  {', '.join(each.name for each in choices)}, with pip")
            try:
                self._try([each.candidates[0] for each in choices] + others)
                return self._settle(choices)
            except Failed as error:
                if error.is_passing and "fatal:" not in error.output:
                    raise
        for choice in choices:
            self._one(choice)
        if others:
            self._try(others)

    def _one(self, choice: Choice) -> None:
        tools.say(f"  {choice.name}, with pip")
        reasons: List[str] = []
        candidates = list(choice.candidates)
        for candidate in candidates:  # it may grow
            try:
                self._try([candidate])
                if choice.name == "theano" and not (1, 0) <= version_tuple(self.versions().get("theano", ""))[:2] < (
                    1,
                    1,
                ):
                    raise Failed(f"install {candidate}", "it is not Theano 1.0, so it cannot run on this GPU")
                self.notes += [
                    f"{choice.name} is {self.versions().get(choice.name)}, since {each}" for each in reasons[:1]
                ]
                return self._settle([choice])
            except Failed as error:
                is_last = candidate == candidates[-1]
                if error.is_passing and (is_last or choice.name != "lasagne"):
                    raise
                # pip takes an index that is down for one that lacks the package.
                self._pip(
                    "reach pip's index", "install", "-q", "--no-deps", "--target", self._folder / "var/pip", "six"
                )
                if not reasons and not is_last:
                    candidates[1:1] = self._nearest(choice.name, candidate)
                if is_last and choice.is_needed:
                    cure = f"\nTo choose another version or address: gpuguard env --with {choice.name}==VERSION"
                    raise OSError(str(error) + cure)
                reasons.append(_gist(candidate, error))
        self.notes.append(f"{choice.name} is left out, since {reasons[0]}")

    def _try(self, requirements: List[str]) -> None:
        constraints = self._folder / "constraints.txt"
        constraints.write_text("".join(f"{name}=={version}\n" for name, version in self._settled.items()))
        compiled = ",".join(name for name, package in catalogue.BY_NAME.items() if package.is_compiled)
        words = ["install", "-q", "--prefer-binary", "--only-binary", compiled, "-c", str(constraints)]
        words += self._plan.project.declared.pip_options + requirements
        what = "install " + " ".join(requirements)
        try:
            self._pip(what, *words)
        except Failed as error:
            if not re.search(_CONFLICT, error.output):
                raise
            # The pip of the project's time let a pin override what a package asks for.
            self._pip(what, *words + self._lenient)

    def _nearest(self, name: str, candidate: str) -> List[str]:
        """Return the release with a wheel that is nearest to a pin, of those after it."""
        pin, listing = re.search(r"==(\d[\d.]*)", candidate), ""
        try:  # only its older resolver lists the releases, and only as it fails
            self._pip("list releases", "install", "--only-binary", name, f"{name}===none", *self._lenient)
        except Failed as error:
            listing = "".join(re.findall(r"\(from versions: (.*)\)", error.output))
        releases = sorted([each for each in listing.split(", ") if re.fullmatch(r"[\d.]+", each)], key=version_tuple)
        later = [each for each in releases if pin and version_tuple(each) > version_tuple(pin[1])]
        return [f"{name}=={each}" for each in later[:1]]

    def _settle(self, choices: List[Choice]) -> None:
        versions = self.versions()
        self._settled.update((each.name, versions[each.name]) for each in choices if each.name in versions)

    def _reconcile(self) -> None:
        """Step back each unpinned package that is too new for the others, which Python 2's pip does not do."""
        pinned = {
            name for name, choice in self._plan.choices.items() if choice.is_pinned or "://" in choice.candidates[0]
        }
        for _ in range(_MOST_STEPS_BACK):
            steps = {}
            for name, series, needed in re.findall(_TOO_NEW, "\n".join(self._complaints())):
                name, needed = canonicalize_name(name), canonicalize_name(needed)
                if name not in pinned and needed in self._settled:
                    steps[name] = f"{name}<{series}"
                elif needed == "numpy" and needed not in pinned:
                    steps[needed] = f"numpy>{self.versions()[needed]},<1.24"
                    self.notes.append(f"numpy is a later one, since {name} needs that")
            for name, requirement in steps.items():
                self._settled.pop(name, None)
                pinned.update(["numpy"] * (name == "numpy"))
                try:
                    self._try([requirement])
                except Failed as error:
                    if error.is_passing:
                        raise
                    pinned.add(name)
            if not steps:
                break
        self.notes += self._complaints()

    def _check_out(self, choice: Choice) -> None:
        """Put pylearn2 on the path as it is. Its setup.py asks questions, and imports what Theano has removed."""
        tools.say(f"  {choice.name}, with git")
        address, ref = re.findall(r"git\+(\w+://[^/]*/[^@#]*)@?([^#]*)", choice.candidates[0])[0]
        folder, what = self._folder / "src" / choice.name, f"fetch {choice.candidates[0]}"
        tools.run(what, "git", "clone", "-q", "--", address, folder, variables=self._variables)
        tools.run(
            what, "git", "-C", folder, "checkout", "-q", ref.lstrip("-") or "HEAD", "--", variables=self._variables
        )
        self.checkouts.append(folder)

    def _complaints(self) -> List[str]:
        try:
            self._pip("check", "check")
        except Failed as error:
            # Theano and Lasagne were chosen in spite of what any package asks for.
            return re.findall(r"(?im)^(\S+ \S+ (?:has requirement|requires) (?!theano|lasagne).*?)\.?$", error.output)
        return []

    def _pip(self, what: str, *words: object) -> str:
        return tools.run(what, self._folder / "bin/python", "-m", "pip", *words, variables=self._variables)


def _gist(candidate: str, error: Failed) -> str:
    found = re.search(r"No matching distribution found for (\S+)", error.output)
    if found:
        return f"the index has no build of {found[1]} for this Python"
    return f"{candidate} failed: {error.reason.splitlines()[-1].strip()[:160]}"
