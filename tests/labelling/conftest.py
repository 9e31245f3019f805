from contextlib import ExitStack

import pytest

from tests.browser import open_page  # noqa: F401
from tests.drawn_videos import write_video
from tests.labelling.journey import running_labeller


@pytest.fixture
def folder(tmp_path):
    """Two videos, with frames to label at 0.5, 1.5, 2.5 and 3.5 s."""
    (tmp_path / "videos").mkdir()
    for name in "ab":
        write_video(tmp_path / "videos" / f"{name}.mp4", seconds=4, fps=8)
    return tmp_path / "videos"


@pytest.fixture
def label():
    """`label(folder, *options)` starts `ontal label`."""
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(running_labeller(*arguments))
