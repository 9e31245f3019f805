"""The pictures on the page are those that training has at the same times."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from ontal.labelling.keyframes import KeyframeIndex
from ontal.labelling.loops import LoopReader, NoPicture
from ontal.labelling.seeking import SeekableVideo
from ontal_models.errors import InputError
from ontal_models.recipe import FeatureRecipe
from ontal_models.video.crop import Crop
from ontal_models.video.demuxing import open_file
from ontal_models.video.files import find_recordings
from ontal_models.video.probing import probe
from tests.drawn_videos import write_video
from tests.video.streaming import run_file, snippets

SIZE = 32
# Training's sample is the last frame before its instant, and the page's is the frame at it.
BEFORE = 0.0021
RECIPE = FeatureRecipe(backbone="any", width=1, stride_seconds=0.5, image_size=SIZE)


def training_pictures(path, crop=None):
    results = snippets(run_file(path, recipe=RECIPE, crop=crop))
    return {each.end_seconds: np.array(each.pictures[-1], int) for each in results}


def pixels(picture):
    image = Image.open(io.BytesIO(picture.jpeg))
    return np.array(image.resize((SIZE, SIZE), Image.Resampling.BILINEAR), int)


def numbered(seconds, width, height):
    """Each frame at 24 a second is far from its neighbours."""
    number = round(seconds * 24)
    return np.full((height, width, 3), [40 + number * step % 180 for step in (67, 23, 7)], np.uint8)


def still(reader, seconds):
    return reader.read(seconds).pictures[seconds]


def assert_same_as_training(path, cache, crop=None):
    """Backwards first, so that every frame takes a seek, and then in the page's order."""
    expected = training_pictures(path, crop)
    index = KeyframeIndex(path, cache)
    index.before(1e9)
    times = [at for at in expected if at < index.end_seconds]
    assert len(times) >= len(expected) - 1
    for order in times[::-1], times:
        reader = LoopReader(KeyframeIndex(path, cache), crop)
        for seconds in order:
            shown = pixels(still(reader, seconds - BEFORE))
            assert np.abs(shown - expected[seconds]).mean() < 3, (path.name, seconds)
        reader.close()


@pytest.fixture
def stills_only(monkeypatch):
    monkeypatch.setattr("ontal.labelling.loops.REACH_SECONDS", 0)


def test_every_ordinary_video(shared_data, tmp_path, monkeypatch, stills_only):
    monkeypatch.setattr("ontal.labelling.loops.MAX_PICTURE_SIDE", SIZE)
    monkeypatch.setattr("ontal.labelling.loops.JPEG_QUALITY", 100)
    paths = find_recordings(shared_data / "video-formats")
    with pytest.raises(InputError, match="only audio"):
        KeyframeIndex(paths.pop("audio_only"), tmp_path)
    for path in paths.values():
        reader = LoopReader(KeyframeIndex(path, tmp_path))
        reader.index.before(1e9)
        with open_file(path) as video:
            facts = probe(video, read_to_end=True)
        assert reader.index.end_seconds == pytest.approx(facts.duration_seconds, abs=0.1), path
        assert still(reader, 0).aspect_ratio == pytest.approx(facts.display_aspect_ratio, abs=0.01)
        expected = training_pictures(path)
        for seconds in [*expected][::-1]:
            at = min(seconds - BEFORE, facts.duration_seconds - 0.01)
            # Through the same JPEG coder, the same frame gives the very same bytes.
            jpeg = io.BytesIO()
            Image.fromarray(expected[seconds].astype(np.uint8)).save(jpeg, "JPEG", quality=100)
            assert still(reader, at).jpeg == jpeg.getvalue(), (path.name, seconds)


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        *((suffix, "libx264") for suffix in ("mp4", "mkv", "ts", "flv", "avi", "h264")),
        ("avi", "mpeg4"),
        ("mpg", "mpeg2video"),
        ("mjpeg", "mjpeg"),
        ("wmv", "wmv2"),
        ("webm", "libvpx"),
    ],
)
def test_seeking_finds_the_same_frame(tmp_path, suffix, codec, stills_only):
    b_frames = 0 if codec in ("mjpeg", "wmv2", "libvpx") else 2
    path = write_video(tmp_path / f"a.{suffix}", 5, codec=codec, b_frames=b_frames, draw=numbered)
    assert_same_as_training(path, tmp_path)


def retimed(source, target, shift):
    """The same packets, each later by `shift(its seconds)`."""
    with av.open(source) as reading, av.open(target, "w") as writing:
        track = writing.add_stream_from_template(reading.streams.video[0])
        for packet in reading.demux(video=0):
            if packet.size:
                ticks = int(Fraction(shift(packet.pts * packet.time_base)) / packet.time_base)
                packet.pts, packet.dts, packet.stream = (
                    packet.pts + ticks,
                    packet.dts + ticks,
                    track,
                )
                writing.mux(packet)
    return target


def test_a_clock_that_starts_again_or_jumps(tmp_path, stills_only):
    clip = write_video(tmp_path / "clip.mp4", 3, draw=numbered)
    other = write_video(tmp_path / "other.mp4", 3)
    parts = [(clip, 50), (other, 50), (clip, 5000), (other, 2**33 / 90_000 - 1)]
    joined = tmp_path / "joined.ts"
    with joined.open("wb") as file:
        for source, start in parts:
            file.write(retimed(source, tmp_path / "part.ts", lambda _, s=start: s).read_bytes())
    assert KeyframeIndex(joined, tmp_path).duration_seconds == pytest.approx(12, abs=0.01)
    assert_same_as_training(joined, tmp_path)


def test_an_edit_list_that_starts_between_keyframes(tmp_path, stills_only):
    clip = write_video(tmp_path / "clip.mp4", 5, keyframe_interval=48, draw=numbered)
    assert_same_as_training(retimed(clip, tmp_path / "cut.mp4", lambda _: -1.25), tmp_path)


def test_a_pause_in_the_recording_has_no_picture(tmp_path):
    clip = write_video(tmp_path / "clip.mp4", 4, draw=numbered)
    paused = retimed(clip, tmp_path / "paused.mkv", lambda at: 20 * (at >= 2))
    reader = LoopReader(KeyframeIndex(paused, tmp_path))
    for seconds in (2.5, 12, 21.5, 24.5):
        with pytest.raises(NoPicture):
            reader.read(seconds)
    assert min(reader.read(22.5).pictures) == 22
    after_it = training_pictures(paused)[23]
    assert np.abs(pixels(still(reader, 23 - BEFORE)) - after_it).mean() < 3


def test_damage_costs_the_frames_up_to_the_next_keyframe(tmp_path):
    path = write_video(tmp_path / "a.mp4", 5, keyframe_interval=24, draw=numbered)
    with av.open(path) as video:
        packet = list(video.demux(video=0))[26]
    with path.open("r+b") as file:
        file.seek(packet.pos)
        file.write(b"\xff" * packet.size)
    reader = LoopReader(KeyframeIndex(path, tmp_path))
    with pytest.raises(NoPicture):
        reader.read(1.5)
    assert min(reader.read(2.5).pictures) == 2
    assert np.abs(pixels(still(reader, 3 - BEFORE)) - training_pictures(path)[3]).mean() < 3


def test_a_crop_is_of_the_upright_picture(tmp_path, stills_only):
    path = write_video(tmp_path / "a.mp4", prepare=lambda track: track.set_display_rotation(90))
    crop = Crop(0.5, 0, 1, 0.25)
    assert_same_as_training(path, tmp_path, crop)
    assert still(LoopReader(KeyframeIndex(path, tmp_path), crop), 1).aspect_ratio == 32 / 24


def test_a_loop_reaches_a_second_each_way_within_the_video(tmp_path):
    reader = LoopReader(KeyframeIndex(write_video(tmp_path / "a.mp4", 3), tmp_path))
    assert list(reader.read(0.5).pictures) == [step / 8 for step in range(13)]
    assert list(reader.read(2.7).pictures) == sorted([2.7, *(step / 8 for step in range(14, 24))])


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "flv", "avi", "h264"])
def test_a_second_start_reads_only_near_the_frame(tmp_path, monkeypatch, suffix):
    path = write_video(tmp_path / f"a.{suffix}", 300, 2, 16, 16, keyframe_interval=4, draw=numbered)
    late = KeyframeIndex(path, tmp_path).duration_seconds - 10
    first = LoopReader(KeyframeIndex(path, tmp_path)).read(late)
    read, counted = SeekableVideo._read, []
    monkeypatch.setattr(
        SeekableVideo, "_read", lambda video: (counted.append(0) or each for each in read(video))
    )
    assert LoopReader(KeyframeIndex(path, tmp_path)).read(late) == first
    assert 0 < len(counted) < 100
