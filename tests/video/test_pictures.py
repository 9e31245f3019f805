from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ontal_models.errors import InputError
from ontal_models.video.crop import Crop
from ontal_models.video.limits import LimitExceeded
from ontal_models.video.packets import CodecConfig, RawFrame
from tests.drawn_videos import draw_frame, write_video
from tests.video.streaming import (
    covered_seconds,
    difference,
    gaps,
    pictures,
    read_packets,
    run,
    run_file,
)


def error_from(results, rgb):
    expected = np.array(Image.fromarray(rgb).resize((32, 32), Image.Resampling.BILINEAR))
    return np.abs(pictures(results)[0] - expected).mean()


@pytest.mark.parametrize("crop", [None, Crop(0.5, 0.25, 1, 0.75)])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_turned_video_gives_the_upright_pictures(tmp_path, turns, mirrored, crop):
    def stored(seconds, *_):
        return np.rot90(draw_frame(seconds)[:, :: -1 if mirrored else 1], -turns)

    height, width, _ = stored(0).shape
    turned = write_video(
        tmp_path / "turned.mov",
        seconds=0.5,
        width=width,
        height=height,
        draw=stored,
        prepare=lambda track: track.set_display_rotation(90 * turns, hflip=mirrored),
    )
    upright = write_video(tmp_path / "upright.mov", seconds=0.5)
    assert difference(run_file(turned, crop=crop), run_file(upright, crop=crop)) < 2.5


def test_a_crop_takes_that_part_of_the_picture(clip):
    results = run_file(clip, crop=Crop.parse("0.5,0.25,1,0.75"))
    assert error_from(results, draw_frame(0)[16:48, 48:]) < 2


@pytest.mark.parametrize("text", ["", "0,0,1", "a,b,c,d", "0.5,0,0.5,1", "0,0,1,2", "nan,0,1,1"])
def test_a_bad_crop_is_refused(text):
    with pytest.raises(InputError, match="A crop"):
        Crop.parse(text)


edges = st.lists(st.floats(0, 1), min_size=2, max_size=2, unique=True).map(sorted)


@given(edges, edges, st.integers(1, 99), st.integers(1, 99), st.integers(0, 3))
def test_any_crop_leaves_some_of_the_picture(across, down, width, height, turns):
    x, y, box_width, box_height = Crop(across[0], down[0], across[1], down[1]).box(
        width, height, turns
    )
    assert 0 <= x < x + box_width <= width
    assert 0 <= y < y + box_height <= height


@pytest.mark.parametrize("name", ["a.mp4", "a.webm"])
@pytest.mark.parametrize("color_range", [1, 2], ids=["limited", "full"])
@pytest.mark.parametrize("color_space", [1, 6], ids=["bt709", "bt601"])
def test_color_range_and_matrix_are_honoured(tmp_path, name, color_space, color_range):
    def tag(track):
        track.codec_context.colorspace, track.codec_context.color_range = color_space, color_range

    def draw(_, width, height):
        return np.full((height, width, 3), (220, 40, 30), np.uint8)

    codec = "libx264" if name == "a.mp4" else "libvpx-vp9"
    path = write_video(tmp_path / name, 0.25, codec=codec, draw=draw, prepare=tag)
    # The wrong matrix or range is off by 15 levels or more.
    assert np.abs(pictures(run_file(path)) - (220, 40, 30)).max() <= 3


def test_colour_tags_that_the_scaler_refuses_do_no_harm(tmp_path):
    def tag(track):
        context = track.codec_context
        context.colorspace, context.color_trc, context.color_primaries = 8, 18, 9

    assert error_from(run_file(write_video(tmp_path / "a.mp4", prepare=tag)), draw_frame(0)) < 2


@pytest.mark.parametrize("pixel_format", ["rgb24", "bgr24", "yuv420p", "nv12", "gray"])
def test_raw_frames_in_every_format(pixel_format):
    rgb = draw_frame(0, 50, 34)
    frame = av.VideoFrame.from_ndarray(rgb, format="rgb24").reformat(format=pixel_format)
    pixels = frame.to_ndarray()
    results = run(None, [RawFrame(pixels.tobytes(), 50, 34, pixel_format, 0.0)])
    assert error_from(results, np.dstack([pixels] * 3) if pixel_format == "gray" else rgb) < 2


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (RawFrame(bytes(11), 2, 2, "rgb24", 0), "has 12 bytes, not 11"),
        (RawFrame(bytes(9), 3, 2, "nv12", 0), "not possible"),
        (RawFrame(b"", 0, 2, "gray", 0), "not possible"),
        (RawFrame(bytes(4), 2, 2, "cuda", 0), "pixel format must be one of"),
        (RawFrame(bytes(4), 2, 2, "gray", float("nan")), "time cannot be nan"),
        (RawFrame(bytes(9000), 9000, 1, "gray", 0), "over the limit"),
    ],
)
def test_a_bad_raw_frame_is_refused(frame, cause):
    with pytest.raises(InputError, match=cause):
        run(None, [frame])


def joined(first, second):
    """The packets of two videos, one after the other, under the first one's settings."""
    (config, packets), (later_config, later) = read_packets(first), read_packets(second)
    shift = packets[-1].pts + packets[-1].duration - later[0].pts
    later = [replace(p, pts=p.pts + shift, dts=None) for p in later]
    if first.suffix == ".mp4":
        later[0] = replace(later[0], new_extradata=later_config.extradata)
    return config, packets + later


@pytest.mark.parametrize("suffix", [".ts", ".mp4"])
def test_the_resolution_may_change(tmp_path, suffix):
    crop = Crop(0.25, 0, 1, 0.5)
    large = write_video(tmp_path / f"large{suffix}", 1, width=192, height=160)
    results = run(*joined(write_video(tmp_path / f"small{suffix}", 1), large), crop=crop)
    assert covered_seconds(results) == 2
    assert not gaps(results)
    assert np.array_equal(pictures(results)[-8:], pictures(run_file(large, crop=crop))[-8:])


def test_an_oversized_stream_is_refused_and_the_next_is_unaffected(tmp_path, clip):
    before = run_file(clip)
    wide = write_video(tmp_path / "wide.ts", 1 / 8, width=8208, height=16)
    with pytest.raises(LimitExceeded, match="8208x16"):
        run_file(wide)
    config, packets = read_packets(write_video(tmp_path / "small.ts", 0.5))
    with av.open(str(wide)) as container:
        grown = replace(packets[0], data=bytes(next(container.demux())))
    with pytest.raises(LimitExceeded, match="8208x16"):
        run(config, [*packets, grown])
    assert difference(run_file(clip), before) == 0


def test_a_header_that_lies_about_its_size_gets_no_memory(tmp_path):
    config, packets = read_packets(write_video(tmp_path / "a.avi", 0.25, codec="mjpeg"))
    data = packets[0].data
    at = data.index(b"\xff\xc0") + 5  # the height and width in JPEG's frame header
    lying = data[:at] + (8000).to_bytes(2) * 2 + data[at + 4 :] + bytes(2_000_000)
    # Had the decoder made a frame of it, that would have been refused by its size instead.
    with pytest.raises(InputError, match="no frame that can be decoded"):
        run(config, [replace(packets[0], data=lying)])


@pytest.mark.parametrize("codec", ["", "aac", "nothing", "wrapped_avframe"])
def test_what_is_not_a_video_codec_is_refused(codec):
    with pytest.raises(InputError, match="codec"):
        run(CodecConfig(codec, Fraction(1, 25)), [])
