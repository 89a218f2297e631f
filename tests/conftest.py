import os

import pytest
from hypothesis import HealthCheck, Phase, settings

from fp8ref.targets import targets, using_target

settings.register_profile(
    "fp8ref",
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("fp8ref")


@pytest.fixture(params=targets())
def target(request):
    """Repeats a test on every instruction set that this CPU has."""
    with using_target(request.param):
        yield request.param


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    # A clone has no third-party dumps, and they may not be redistributed.
    excuses = ("third-party", "needs a GPU")
    skipped = [r for r in skipped or () if not any(excuse in str(r.longrepr) for excuse in excuses)]
    if skipped and os.environ.get("FP8REF_FORBID_SKIPS"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
