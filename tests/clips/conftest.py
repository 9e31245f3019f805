import pytest

from tests.clips.talkies import write_talkie
from tests.service.conftest import (  # noqa: F401
    mediamtx,
    ontal,
    recipe,
    registry,
    rows,
    serve,
    slow_backbone,
    stack,
)


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """Twelve seconds with AAC and B-frames, and a keyframe every second."""
    return write_talkie(tmp_path_factory.mktemp("talkies") / "talkie.mp4")


@pytest.fixture(scope="session")
def short_recording(tmp_path_factory):
    return write_talkie(tmp_path_factory.mktemp("talkies") / "short.mp4", seconds=3)
