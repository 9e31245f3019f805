import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontal_models.errors import InputError
from ontal_models.recipe import FeatureRecipe
from ontal_models.video.packets import RawFrame
from ontal_models.video.sampler import Sampler
from ontal_models.video.snippets import Gap
from ontal_models.video.stream import SnippetStream
from tests.drawn_videos import write_video
from tests.video.streaming import (
    RECIPE,
    covered_seconds,
    difference,
    gaps,
    read_packets,
    run,
    run_file,
    snippets,
)


def numbered(times):
    """Frames whose grey level is their number."""
    return [RawFrame(bytes([n] * 12), 2, 2, "rgb24", time) for n, time in enumerate(times)]


def numbers(snippet):
    return [round(picture.mean()) for picture in snippet.pictures]


def test_snippets_take_the_last_frame_before_each_instant():
    results = run(None, numbered(100 + np.arange(20) / 30))
    # The instants are 3.75, 7.5, 11.25, 15, 18.75 and 22.5 frames in.
    assert [numbers(snippet) for snippet in results] == [[0] * 6 + [3, 7], [11, 14], [18, 19]]
    assert [snippet.end_seconds for snippet in results] == [0.25, 0.5, 0.75]
    assert [s.source_seconds for s in results] == pytest.approx([100.25, 100.5, 100.75])


@given(
    st.lists(st.integers(1, 500), min_size=1, max_size=60),
    st.sampled_from([(0.25, 2), (0.2, 2), (0.05, 1), (2.0, 16)]),
)
def test_every_clip_matches_a_direct_search(steps, setting):
    stride, per_stride = setting
    recipe = RECIPE.model_copy(update={"stride_seconds": stride, "frames_per_stride": per_stride})
    times = np.cumsum([0, *steps]) * 0.0035
    results = run(None, numbered(times), recipe)
    assert 0 <= covered_seconds(results, stride) - times[-1] < stride + steps[-1] * 0.0035
    seen = []
    for snippet in results:
        seen += numbers(snippet)
        instants = snippet.end_seconds - np.arange(7, -1, -1) * stride / per_stride
        earliest, latest = (np.searchsorted(times, instants - early) for early in (11e-4, 9e-4))
        assert np.all(np.maximum(earliest - 1, 0) <= seen[-8:])
        assert np.all(seen[-8:] <= np.maximum(latest - 1, 0))


def test_only_sampled_frames_are_rendered_and_only_once():
    rendered, sampler = [], Sampler(RECIPE)
    for n in range(120):
        sampler.show(lambda n=n: rendered.append(n), n / 120, 1 / 120, 0.0)
    assert rendered == [0, 14, 29, 44, 59, 74, 89, 104, 119]


@pytest.mark.parametrize(("name", "fps"), [("a.mp4", 8), ("a.mkv", 48), ("a.ts", 120)])
def test_the_frame_rate_does_not_change_the_result(tmp_path, name, fps):
    def draw(seconds, width, height):
        return np.full((height, width, 3), 30 + 12 * int(seconds * 8 + 1e-6), np.uint8)

    usual = run_file(write_video(tmp_path / "usual.mp4", draw=draw))
    assert difference(run_file(write_video(tmp_path / name, fps=fps, draw=draw)), usual) < 2


def test_a_snippet_comes_out_with_its_last_frame(clip):
    config, packets = read_packets(clip)
    stream = SnippetStream(RECIPE)
    stream.configure(config)
    assert [n for n, packet in enumerate(packets[:24]) if stream.push(packet)] == [5, 11, 17, 23]
    assert stream.decoder == "software"


def test_cutting_a_stream_changes_no_earlier_snippet(clip):
    config, packets = read_packets(clip)
    assert difference(run(config, packets[:54]), run(config, packets)[:9]) == 0


def test_a_slow_camera_repeats_frames_and_a_pause_is_a_gap():
    results = run(None, numbered([0, 1, 2, 32.1, 33.1]))
    assert gaps(results) == [Gap(2.25, 32.0, "no frames")]
    assert [numbers(s) for s in snippets(results)[7:10]] == [[1, 1], [2, 2], [3] * 8]
    assert covered_seconds(results) == 34.25


def test_shedding_reports_one_gap_and_resumes_at_a_keyframe(tmp_path):
    config, packets = read_packets(write_video(tmp_path / "b.mp4", seconds=4, b_frames=2))
    stream = SnippetStream(RECIPE, live=True)
    results = stream.configure(config)
    for n, packet in enumerate(packets):
        results += stream.skip(packet) if 26 <= n < 52 else stream.push(packet)
    results += stream.finish()
    assert gaps(results) == [Gap(1.0, 2.5, "overload")]
    assert covered_seconds(results) == 4 == pytest.approx(stream.seconds)
    assert len(results[5].pictures) == 8
    assert difference(results[6:], run(config, packets)[11:]) == 0


@given(st.lists(st.booleans(), min_size=48, max_size=48))
def test_any_shedding_leaves_every_second_accounted_for(clip, shed):
    config, packets = read_packets(clip)
    stream = SnippetStream(RECIPE)
    results = stream.configure(config)
    for packet, skipped in zip(packets, shed, strict=False):
        results += stream.skip(packet) if skipped else stream.push(packet)
    assert covered_seconds(results + stream.finish()) == 2


def test_time_goes_on_from_the_next_stride_after_an_outage(clip):
    assert covered_seconds(run_file(clip, start_seconds=90.1), start=90.25) == 96.25


@pytest.mark.parametrize("first_packet", [0, 24])
def test_a_resumed_stream_gives_the_clips_of_an_unbroken_one(clip, first_packet):
    config, packets = read_packets(clip)
    packets = [replace(p, pts=p.pts + 10**7, dts=None) for p in packets]
    whole = run(config, packets)
    position = {"start_seconds": 2.25, "source_seconds": whole[8].source_seconds}
    resumed = run(config, packets[first_packet:], **position)
    first_clip = [picture for snippet in whole[6:10] for picture in snippet.pictures]
    assert np.array_equal(resumed[0].pictures, first_clip)
    assert difference(resumed[1:], whole[10:]) == 0


def test_resuming_late_leaves_a_gap_and_an_unrelated_clock_is_ignored(clip):
    config, packets = read_packets(clip)
    late = run(config, packets[72:], start_seconds=2.0, source_seconds=2.0)
    assert late[0] == Gap(2.0, 3.0, "no frames")
    for live in (False, True):
        unrelated = run(config, packets, start_seconds=2.0, source_seconds=5000.0, live=live)
        assert covered_seconds(unrelated, start=2.0) == 8
        assert not gaps(unrelated)


def test_a_model_trained_from_features_refuses_video():
    with pytest.raises(InputError, match="takes features and not video"):
        SnippetStream(FeatureRecipe(width=96))


def test_snippets_cross_processes_cheaply(clip):
    first, second, *_ = run_file(clip)
    picture_bytes = 32 * 32 * 3
    assert len(pickle.dumps(first)) < 3.3 * picture_bytes  # eight pictures, three distinct
    assert len(pickle.dumps(second)) < 2.3 * picture_bytes


def test_decoding_needs_no_torch():
    imports = "import sys, ontal_models.video.stream, ontal_models.video.demuxing"
    subprocess.run(
        [sys.executable, "-c", f"{imports}; sys.exit('torch' in sys.modules)"], check=True
    )
