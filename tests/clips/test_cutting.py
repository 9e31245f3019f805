"""From packets through the ring to an MP4, with no server."""

from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from ontal.clips import jobs
from ontal.clips.ring import Ring
from ontal_models.errors import InputError
from ontal_models.video.demuxing import open_file
from ontal_models.video.packets import AudioConfig, AudioPacket, Packet
from tests.clips.talkies import (
    FPS,
    check_pictures,
    check_sound,
    number_of,
    shown,
    write_talkie,
)


def read(path):
    with open_file(path, audio=True) as video:
        return video.config, list(video.packets())


def fill(config, packets, max_bytes=1e9, live=False):
    ring = Ring(max_bytes, live, 0.0, None)
    ring.configure(config)
    for packet in packets:
        ring.add(packet)
        assert ring.size <= max_bytes
    return ring


def cut(ring, folder, start, end):
    path = folder / "cut.mp4"
    return jobs.cut(path, start, end, *ring.take(start, end, (start + end) / 2)), path.read_bytes()


@pytest.fixture(scope="module")
def talkie(tmp_path_factory):
    return read(write_talkie(tmp_path_factory.mktemp("talkie") / "talkie.mp4", seconds=8))


@pytest.fixture(scope="module")
def full_ring(talkie):
    return fill(*talkie)


@settings(max_examples=25)
@given(start=st.floats(0, 7.5), length=st.floats(0.01, 4))
def test_any_span_is_cut_to_the_frame(full_ring, tmp_path_factory, start, length):
    written, data = cut(full_ring, tmp_path_factory.getbasetemp(), start, start + length)
    assert -0.003 < start - written.start < 1 / FPS
    assert -0.003 < written.end - min(8, start + length) < 4 / FPS  # B-frames need a later one
    check_pictures(data, written.start, written.end)


def test_pictures_and_aac_are_the_sources_own_bytes(talkie, tmp_path):
    written, data = cut(fill(*talkie), tmp_path, 2.5, 5.5)
    _, packets = read(tmp_path / "cut.mp4")
    assert {packet.data for packet in packets} <= {packet.data for packet in talkie[1]} | {b""}
    sound = {each.data for packet in packets for each in packet.audio}
    assert sound and sound <= {each.data for packet in talkie[1] for each in packet.audio}
    assert written.plays_in_browsers and not written.reencoded
    assert data.index(b"moov") < data.index(b"mdat")


@pytest.mark.parametrize(
    ("name", "tracks", "codec", "plays"),
    [
        ("a.ts", {}, "h264", True),
        ("a.mkv", {"audio": "libopus", "rate": 48000}, "h264", True),
        ("a.flv", {"audio": "pcm_mulaw", "rate": 8000}, "h264", True),
        ("a.mp4", {"codec": "libx265"}, "hevc", False),
        ("a.avi", {"codec": "mjpeg", "audio": "pcm_s16le"}, "mjpeg", False),
        ("a.webm", {"codec": "libvpx", "audio": "libopus", "rate": 48000}, "h264", True),
    ],
)
def test_formats_keep_pictures_and_sound_in_step(tmp_path, name, tracks, codec, plays):
    ring = fill(*read(write_talkie(tmp_path / name, seconds=5, **tracks)))
    written, data = cut(ring, tmp_path, 1.5, 4.5)
    assert (written.codec, written.plays_in_browsers) == (codec, plays)
    assert written.reencoded == (name == "a.webm")
    jobs.transcode(tmp_path / "cut.mp4", tmp_path / "browser.mp4")
    for each in (data, (tmp_path / "browser.mp4").read_bytes()):
        check_pictures(each, 1.5, written.end)
        check_sound(each, 1.5, written.end)


def test_recordings_from_the_field_are_cut_transcoded_and_drawn(shared_data, tmp_path):
    names = {"audio_only.mp4", "licences", "sources.csv"}
    for source in sorted((shared_data / "video-formats").iterdir()):
        if source.name in names:
            continue
        config, packets = read(source)
        ring = fill(config, packets)
        end = min(ring.end_seconds, 0.5)
        written, _ = cut(ring, tmp_path, end / 4, end)
        jobs.transcode(tmp_path / "cut.mp4", tmp_path / "browser.mp4")
        jobs.draw_thumbnail(tmp_path / "cut.mp4", tmp_path / "thumbnail.jpg", 0.1)
        counts = []
        for name in ("cut.mp4", "browser.mp4"):
            made, _ = read(tmp_path / name)
            assert made.rotation_degrees == config.rotation_degrees, source.name
            assert made.sample_aspect_ratio == config.sample_aspect_ratio, source.name
            with av.open(str(tmp_path / name)) as container:
                frames = list(container.decode(video=0))
            assert frames and not any(frame.is_corrupt for frame in frames), source.name
            counts.append(len(frames))
        assert counts[0] == counts[1], source.name
        assert (made.codec, made.pixel_format) == ("h264", "yuv420p"), source.name
        assert written.has_audio or not config.audio, source.name
        width, height = Image.open(tmp_path / "thumbnail.jpg").size
        shape = config.width * config.sample_aspect_ratio / config.height
        shape = 1 / shape if config.rotation_degrees % 180 else shape
        assert width / height == pytest.approx(float(shape), rel=0.02), source.name


def test_the_thumbnail_is_the_frame_asked_for(talkie, tmp_path):
    cut(fill(*talkie), tmp_path, 2.5, 6)
    jobs.draw_thumbnail(tmp_path / "cut.mp4", tmp_path / "thumbnail.jpg", 1.25)
    assert number_of(np.asarray(Image.open(tmp_path / "thumbnail.jpg"))) == 3.75 * FPS


@pytest.mark.parametrize("jump_seconds", [3600, -3600, -(1 << 33) / 90_000])
def test_a_clock_that_jumps_or_wraps_inside_the_clip_leaves_no_mark(talkie, tmp_path, jump_seconds):
    config, packets = talkie
    ticks = round(jump_seconds / config.time_base)
    samples = round(jump_seconds / config.audio.time_base)
    jumped = [
        replace(p, pts=p.pts + ticks, audio=tuple(a._replace(pts=a.pts + samples) for a in p.audio))
        for p in packets[4 * FPS :]
        if p.data
    ]
    ring = fill(config, packets[: 4 * FPS] + jumped, live=True)
    written, data = cut(ring, tmp_path, 2.5, 5.5)
    check_pictures(data, 2.5, written.end)
    check_sound(data, 2.5, written.end)


def test_an_edit_list_hides_the_same_frames_as_from_the_detector(talkie, tmp_path):
    cut(fill(*talkie), tmp_path, 2.5, 6)  # begins half a second after its keyframe
    ring = fill(*read((tmp_path / "cut.mp4").rename(tmp_path / "trimmed.mp4")))
    shift = ring.align(1.0, source_seconds=1.0)
    _, data = cut(ring, tmp_path, shift, 1 + shift)
    assert shown(data)[0] == (0, 2.5 * FPS)


def test_the_ring_keeps_to_its_bytes_in_whole_groups(talkie, tmp_path):
    whole = fill(*talkie).size
    ring = fill(*talkie, max_bytes=whole * 0.3)
    written, data = cut(ring, tmp_path, 1, 7.5)
    assert written.start == pytest.approx(6)
    check_pictures(data, 6, written.end)
    with pytest.raises(InputError, match="left the ring"):
        cut(ring, tmp_path, 1, 3)
    assert not fill(*talkie, max_bytes=whole / 50).groups  # smaller than one group


def test_a_change_of_format_ends_the_clip(talkie, tmp_path):
    config, packets = talkie
    ring = fill(config, packets[: 5 * FPS])
    ring.configure(replace(config, sample_aspect_ratio=Fraction(2)))
    for packet in packets[5 * FPS :]:
        ring.add(packet)
    written, data = cut(ring, tmp_path, 2, 7)
    check_pictures(data, 2, 5)
    assert written.end == pytest.approx(5)


@pytest.mark.parametrize(
    "audio",
    [
        AudioConfig("aac", Fraction(1, 16000), 16000, 1, b"nonsense"),
        AudioConfig("h264", Fraction(1, 16000), 16000, 1),
        AudioConfig("no such codec", Fraction(1, 16000), 16000, 1),
        AudioConfig("pcm_mulaw", Fraction(1, 16000), 2**32 - 1, 2**32 - 1),
    ],
)
def test_bad_sound_costs_only_the_sound(talkie, tmp_path, audio):
    config, packets = talkie
    noise = Packet(b"", None, discard=True, audio=(AudioPacket(b"\xff" * 99, 16000 * 2),))
    silent = [replace(packet, audio=()) for packet in packets]
    ring = fill(replace(config, audio=audio), [*silent[:50], noise, *silent[50:]])
    written, data = cut(ring, tmp_path, 1, 3)
    assert not written.has_audio
    check_pictures(data, 1, written.end)
