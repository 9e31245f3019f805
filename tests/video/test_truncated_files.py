import io
import warnings

import av
import pytest

from ontal_client import video
from ontal_models.errors import InputError
from ontal_models.video.demuxing import open_bytes, open_file
from tests.clips.talkies import add_tracks, send
from tests.drawn_videos import write_video


def complaints(path, caplog):
    """Those of the library, and those of the client."""
    caplog.clear()
    with open_file(path) as demuxer:
        assert list(demuxer.packets())
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        list(video(path))
    return caplog.messages, [str(warning.message) for warning in warned]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "flv", "avi"])
def test_a_file_that_is_cut_short_says_so(tmp_path, caplog, suffix):
    options = {"movflags": "faststart"} if suffix == "mp4" else None
    path = write_video(tmp_path / f"a.{suffix}", seconds=6, container_options=options)
    assert complaints(path, caplog) == ([], [])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    [logged], [warned] = complaints(path, caplog)
    for message in (logged, warned):
        assert message.startswith(f"{path} is cut short: it ends at ")
        assert 2 < float(message.split("ends at ")[1].split()[0]) < 4
        assert message.endswith("of the 6.0 s that it states.")


def test_pushed_bytes_that_are_cut_short_fail_after_their_last_packet(tmp_path):
    data = write_video(tmp_path / "a.mkv", seconds=6).read_bytes()
    packets = []
    with pytest.raises(InputError, match="cut short"), open_bytes(io.BytesIO(data[:20_000])) as v:
        packets.extend(v.packets())
    assert packets


def test_sound_that_outlasts_the_pictures_is_no_truncation(tmp_path, caplog):
    path = tmp_path / "a.mkv"
    with av.open(str(path), "w") as container:
        pictures, sound = add_tracks(container, b_frames=0)
        for index in range(24):
            send(container, pictures, sound, index)
        silence = av.AudioFrame("s16", "mono", 48_000)
        silence.sample_rate, silence.pts = 16_000, 16_000
        container.mux([*pictures.encode(), *sound.encode(silence), *sound.encode()])
    assert complaints(path, caplog) == ([], [])


def test_whole_recordings_from_the_field_give_no_warning(shared_data, caplog):
    for path in (shared_data / "video-formats").glob("*.*"):
        if path.name not in ("audio_only.mp4", "sources.csv"):
            assert complaints(path, caplog) == ([], [])
