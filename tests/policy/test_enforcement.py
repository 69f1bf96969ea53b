import pytest

from gpuguard import Finding, GpuGuardError, GpuGuardWarning, Report
from gpuguard.policy import enforcement, settings
from gpuguard.rules import RULES

pytestmark = pytest.mark.filterwarnings("error::gpuguard.GpuGuardWarning")

ROUTES = {
    "a report": lambda finding, options: enforcement.enforce(Report([finding]), options),
    "the start": lambda finding, options: enforcement.enforce_start([finding], options),
    "a failure of Theano's": lambda finding, options: enforcement.enforce_failure(finding, options, ImportError),
}


@pytest.mark.parametrize("route", sorted(ROUTES))
def test_every_rule_obeys_the_level_and_allow_by_every_route(route, monkeypatch):
    def outcome(rule, **options):
        monkeypatch.setattr(enforcement, "_has_warned_of_start", False)
        monkeypatch.setattr(enforcement, "_warned", {})
        try:
            ROUTES[route](Finding(rule, "error", "what"), settings.current(options))
        except (GpuGuardError, GpuGuardWarning) as error:
            return type(error).__name__

    for rule in RULES:
        assert outcome(rule, level="raise") in (RULES[rule].raises, "BackendError")
        assert outcome(rule, level="warn") == "GpuGuardWarning"
        assert outcome(rule, level="off") is outcome(rule, level="strict", allow=[rule]) is None
