"""Every ordinary video, from disk and as pushed bytes, and `ontal probe`."""

import io
import json

import av
import pytest
from typer.testing import CliRunner

from ontal.cli.main import app
from ontal_models.errors import InputError
from ontal_models.video.demuxing import open_bytes, open_file
from ontal_models.video.files import find_recordings
from ontal_models.video.probing import probe
from tests.drawn_videos import write_video
from tests.video.streaming import covered_seconds, difference, gaps, run, run_file

# Seconds from the first frame that decodes, upright width and height, and codec.
SAMPLES = {
    "anamorphic_sar2.mp4": (5.0, 640, 360, "h264"),
    "av1.mkv": (5.0, 640, 360, "av1"),
    "derived_cover_art_first.mp4": (8.93, 388, 300, "h264"),
    "derived_resolution_change.ts": (8.0, 388, 300, "h264"),
    "h264_10bit.mp4": (1.0, 200, 200, "h264"),
    "h264_aac.flv": (1.0, 1080, 720, "h264"),
    "h264_bframes.mp4": (4.0, 800, 640, "h264"),
    "h264_fragmented.mp4": (1.0, 1080, 720, "h264"),
    "h264_start_10s.mp4": (4.0, 800, 640, "h264"),
    "hevc.ts": (1.0, 854, 480, "hevc"),
    "hevc_bframes.mp4": (1.0, 854, 480, "hevc"),
    "interlaced_camera.mts": (0.52, 1920, 1080, "h264"),
    "mjpeg_camera.avi": (2.73, 320, 240, "mjpeg"),
    "mpeg4.avi": (4.09, 960, 400, "mpeg4"),
    "rotated_iphone.mov": (0.47, 720, 1280, "h264"),
    "starts_mid_gop.ts": (0.5, 640, 352, "h264"),
    "two_video_streams.mp4": (13.0, 320, 180, "h264"),
    "vfr_audio_first.mov": (7.35, 640, 480, "h264"),
    "vp8.webm": (1.0, 1280, 720, "vp8"),
    "vp9.webm": (2.74, 320, 240, "vp9"),
}


class Pipe:
    """Reads in small pieces and cannot seek."""

    def __init__(self, data):
        self._file = io.BytesIO(data)

    def read(self, size):
        return self._file.read(min(size, 1000))


def run_pushed(data):
    with open_bytes(Pipe(data)) as video:
        return run(video.config, video.packets())


@pytest.mark.parametrize("name", SAMPLES)
def test_real_samples(shared_data, name):
    path = shared_data / "video-formats" / name
    seconds, *shape = SAMPLES[name]
    with open_file(path) as video:
        facts = probe(video, read_to_end=True)
    assert facts.duration_seconds == pytest.approx(seconds, abs=0.01)
    assert [facts.width, facts.height, facts.codec] == shape
    results = run_file(path)
    assert 0 <= covered_seconds(results) - seconds < 0.25
    assert not gaps(results)
    data = path.read_bytes()
    if data.find(b"moov") <= data.find(b"mdat"):  # else it cannot be read without seeking
        assert difference(run_pushed(data), results) == 0


def test_audio_alone_is_refused(shared_data):
    with pytest.raises(InputError, match="only audio and no video"):
        open_file(shared_data / "video-formats" / "audio_only.mp4")


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("a.mpg", "mpeg2video", "yuv420p"),
        ("a.wmv", "wmv2", "yuv420p"),
        ("a.flv", "flv", "yuv420p"),
        ("a.avi", "msmpeg4", "yuv420p"),
        ("a.avi", "rawvideo", "bgr24"),
        ("a.avi", "utvideo", "yuv422p"),
        ("a.avi", "huffyuv", "yuv422p"),
        ("a.mkv", "ffv1", "yuv444p16le"),
        ("a.mov", "prores", "yuv444p10le"),
        ("a.mov", "png", "rgba"),
        ("a.nut", "mpeg4", "yuv420p"),
        ("a.m4v", "mpeg4", "yuv420p"),
        ("a.mxf", "mpeg2video", "yuv420p"),
        ("a.ivf", "libvpx", "yuv420p"),
        ("a.ogv", "libvpx", "yuv420p"),
        ("a.y4m", "rawvideo", "yuv420p"),
        ("a.hevc", "libx265", "yuv420p10le"),
    ],
)
def test_older_and_editing_formats(tmp_path, name, codec, pixel_format):
    def prepare(track):
        track.pix_fmt, track.bit_rate = pixel_format, 2_000_000
        if codec == "libx265":
            track.options = {"x265-params": "log-level=none:pools=none"}

    results = run_file(write_video(tmp_path / name, 1, codec=codec, prepare=prepare))
    assert difference(results, run_file(write_video(tmp_path / "usual.mp4", 1))) < 3


def test_cover_art_is_not_the_video(tmp_path, clip):
    art = write_video(tmp_path / "art.avi", 1 / 24, codec="mjpeg")
    for name, sources in [("both.mp4", [art, clip]), ("art.mp4", [art])]:
        with av.open(str(tmp_path / name), "w") as output:
            inputs = [av.open(str(source)) for source in sources]
            tracks = [output.add_stream_from_template(each.streams[0]) for each in inputs]
            tracks[0].disposition = av.stream.Disposition.attached_pic
            for each, track in zip(inputs, tracks, strict=True):
                for packet in filter(lambda packet: packet.size, each.demux()):
                    packet.stream = track
                    output.mux(packet)
    assert difference(run_file(tmp_path / "both.mp4"), run_file(clip)) == 0
    with pytest.raises(InputError, match="has no video"):
        run_file(tmp_path / "art.mp4")


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.flv"])
def test_a_recording_that_was_cut_off_is_read_as_far_as_it_goes(tmp_path, name):
    path = write_video(tmp_path / name, 4)
    whole = run_file(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert difference(run_file(path)[:6], whole[:6]) == 0
    with open_file(path) as video:
        assert 1.5 < probe(video, read_to_end=True).duration_seconds < 2.5


def test_a_pushed_mp4_needs_its_index_first(tmp_path):
    late = write_video(tmp_path / "late.mp4", 8, codec="mjpeg", width=320, height=240)
    with pytest.raises(InputError, match="index"):
        run_pushed(late.read_bytes())
    early = write_video(tmp_path / "early.mp4", container_options={"movflags": "faststart"})
    assert difference(run_pushed(early.read_bytes()), run_file(early)) == 0


def test_probe_prints_json_or_lines(tmp_path):
    def prepare(track):
        track.set_display_rotation(-90)
        track.codec_context.sample_aspect_ratio = 2

    path = write_video(tmp_path / "a:b|c.mp4", b_frames=2, prepare=prepare)
    facts = json.loads(CliRunner().invoke(app, ["probe", str(path), "--json"]).stdout)
    assert (facts["duration_seconds"], facts["frames_per_second"]) == (2.0, 24.0)
    assert (facts["width"], facts["height"], facts["display_aspect_ratio"]) == (64, 96, 0.333)
    assert facts["codec"] == "h264"
    assert "codec h264" in " ".join(CliRunner().invoke(app, ["probe", str(path)]).stdout.split())


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent.mp4", "No such file"), ("text.mp4", "not a video"), (".", "directory")],
)
def test_probe_names_the_cause(tmp_path, name, cause):
    (tmp_path / "text.mp4").write_text("Not a video.")
    result = CliRunner().invoke(app, ["probe", str(tmp_path / name)])
    assert result.exit_code == 1
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1


def test_recordings_are_found_by_id(tmp_path):
    for name in ["a.MP4", "day/b.1.npy", "notes.txt", "._a.mp4", ".trash/c.mp4"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_recordings(tmp_path) == {"a": tmp_path / "a.MP4", "b.1": tmp_path / "day/b.1.npy"}
    (tmp_path / "day/a.mkv").touch()
    with pytest.raises(InputError, match="same video id, 'a'"):
        find_recordings(tmp_path)
