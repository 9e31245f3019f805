import logging
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def missing(what):
    """Skip on a developer's machine, but fail in CI, where everything must be present."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


@pytest.fixture(scope="session")
def shared_data():
    """Recordings and expected values whose licences keep them out of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        missing("the reference data folder ../shared/data")
    return folder


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Keep every test away from the user's own settings, models and cache."""
    for name in [name for name in os.environ if name.startswith("ONTAL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ONTAL_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def restored_logging(monkeypatch):
    """`ontal serve` sets up the whole process's logging, also when a test runs it in this one."""
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    root, ours = logging.getLogger(), logging.getLogger("ontal")
    handlers, level = list(root.handlers), ours.level
    yield
    for handler in root.handlers[:]:
        if type(handler) is logging.StreamHandler and handler not in handlers:
            root.removeHandler(handler)
    ours.setLevel(level)
    logging.captureWarnings(False)
