import pytest

from tests.drawn_videos import write_video


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Six seconds at 24 frames a second, with a keyframe every half second."""
    return write_video(tmp_path_factory.mktemp("video") / "clip.mp4", seconds=6)
