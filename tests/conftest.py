import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# No cloud client may ask a metadata address, in this process or in one that a test starts.
os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", TF_CPP_MIN_LOG_LEVEL="3")

# Otherwise each of the many processes that the tests start would compile Shardwright anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# Nothing is timed, as a busy machine would then fail a test.
UNTIMED = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("seeded", derandomize=True, database=None, max_examples=60, **UNTIMED)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if a test is skipped, as for a missing server")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, which --no-skips makes a failure. Add -rs to see why.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def samples():
    """The folder of real videos, photos and label lists that SHARDWRIGHT_SAMPLES names."""
    if not os.environ.get("SHARDWRIGHT_SAMPLES"):
        pytest.skip("SHARDWRIGHT_SAMPLES is not set")
    return Path(os.environ["SHARDWRIGHT_SAMPLES"]).resolve()


@pytest.fixture(scope="session")
def tf():
    import tensorflow

    return tensorflow
