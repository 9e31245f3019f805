"""What cameras and networks do to timestamps and packets."""

from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontal_models.errors import InputError
from ontal_models.video.clock import StreamClock
from ontal_models.video.limits import LimitExceeded
from ontal_models.video.snippets import Gap
from tests.drawn_videos import write_video
from tests.video.streaming import covered_seconds, difference, gaps, read_packets, run, run_file

SECOND = 90_000


def retimed(clip, ticks_at):
    """The clip on a 90 kHz clock, with each true time in ticks passed through `ticks_at`."""
    config, packets = read_packets(clip)
    scale = config.time_base * SECOND
    packets = [
        replace(p, pts=ticks_at(int(p.pts * scale)), dts=None, duration=int(p.duration * scale))
        for p in packets
    ]
    return replace(config, time_base=Fraction(1, SECOND)), packets


@pytest.mark.parametrize("bits", [32, 33])
@pytest.mark.parametrize("signed", [False, True])
def test_a_wrapping_clock_changes_nothing(clip, bits, signed):
    def wrapped(ticks):
        return (ticks - 2 * SECOND - 7000) % 2**bits - signed * 2 ** (bits - 1)

    assert difference(run(*retimed(clip, wrapped), live=True), run_file(clip)) == 0


@pytest.mark.parametrize("bits", [32, 33])
def test_three_wraps_lose_no_time(bits):
    clock, step = StreamClock(live=True), 9 * SECOND + 1
    count = 3 * 2**bits // step + 10
    for n in range(count + 1):
        clock.advance(n * step % 2**bits, 0, Fraction(1, SECOND))
    assert clock.seconds == pytest.approx(count * step / SECOND, abs=1e-4)


def test_a_transport_stream_that_wraps_reads_like_one_that_does_not(tmp_path):
    offset = {"output_ts_offset": str(2**33 / SECOND - 1)}
    wrapping = write_video(tmp_path / "wrapping.ts", container_options=offset)
    assert read_packets(wrapping)[1][0].pts < 0
    assert difference(run_file(wrapping), run_file(write_video(tmp_path / "plain.ts"))) == 0


def test_small_steps_back_break_nothing(clip):
    results = run(*retimed(clip, lambda ticks: ticks - ticks // (3 * SECOND) * 4500), live=True)
    assert covered_seconds(results) == 6
    assert not gaps(results)
    assert all(len(snippet.pictures) == 2 for snippet in results[1:])  # never a fresh start


@pytest.mark.parametrize("live", [False, True])
def test_a_clock_set_an_hour_forward_and_back_changes_nothing(clip, live):
    def jumping(ticks):
        return ticks + 3600 * SECOND * (2.1 * SECOND < ticks < 4.1 * SECOND)

    results = run(*retimed(clip, jumping), live=live)
    assert difference(results, run_file(clip)) == 0
    assert [results[n].source_seconds for n in (3, 11, 19)] == pytest.approx([1, 3603, 5])


@pytest.mark.parametrize("name", ["b.mkv", "b.ts", "b.flv", "b.avi", "b.h264"])
def test_b_frames_are_not_taken_for_a_reset(tmp_path, name):
    expected = run_file(write_video(tmp_path / "b.mp4", b_frames=3))
    config, packets = read_packets(write_video(tmp_path / name, b_frames=3))
    if name == "b.mkv":
        packets = [replace(packet, dts=None) for packet in packets]
    assert difference(run(config, packets), expected) == 0


def test_joining_between_keyframes_starts_at_the_next(clip):
    config, packets = read_packets(clip)
    joined = run(config, packets[5:])
    assert difference(joined, run(config, packets[12:])) == 0
    assert covered_seconds(joined) == 5.5


@pytest.mark.parametrize(
    "damage",
    [
        lambda packet: replace(packet, data=b"\xff" * 200),
        lambda packet: replace(packet, data=packet.data[:20] + bytes(len(packet.data) - 20)),
    ],
    ids=["refused", "concealed"],
)
def test_a_corrupt_packet_costs_a_gap_until_the_next_keyframe(clip, damage):
    config, packets = read_packets(clip)
    packets[26] = damage(packets[26])
    results = run(config, packets)
    assert gaps(results) == [Gap(1.0, 1.5, "damaged video")]
    assert covered_seconds(results) == 6
    assert difference(results[6:], run_file(clip)[7:]) == 0


@pytest.mark.parametrize(("codec", "lost"), [("libx264", []), ("libvpx", [(1.0, 1.5)])])
def test_a_demuxer_is_believed_where_the_decoder_cannot_tell_damage(tmp_path, codec, lost):
    config, packets = read_packets(write_video(tmp_path / "a.mkv", codec=codec))
    packets[26] = replace(packets[26], corrupt=True)
    assert [(gap.start_seconds, gap.end_seconds) for gap in gaps(run(config, packets))] == lost


def test_one_lost_frame_before_a_keyframe_is_no_gap(clip):
    config, packets = read_packets(clip)
    packets[23] = replace(packets[23], data=b"\xff" * 200)
    assert not gaps(run(config, packets))


def test_damage_to_the_end_is_a_gap_too(clip):
    config, packets = read_packets(clip)
    results = run(config, packets[:24] + [replace(p, data=b"\xff" * 9) for p in packets[24:]])
    assert gaps(results) == [Gap(1.0, 6.0, "damaged video")]


def test_a_stream_with_no_keyframe_is_refused(clip):
    config, packets = read_packets(clip)
    with pytest.raises(InputError, match="no frame that can be decoded"):
        run(config, packets[1:12])


def test_frames_cut_by_an_edit_list_are_not_shown(clip):
    config, packets = read_packets(clip)
    cut = run(config, [replace(packet, discard=n < 6) for n, packet in enumerate(packets)])
    assert covered_seconds(cut) == 5.75
    assert (cut[1].pictures[-1] == run_file(clip)[2].pictures[-1]).all()


@pytest.mark.parametrize(("step", "refused"), [(SECOND // 300, False), (200, True), (0, True)])
def test_the_frame_rate_is_limited(clip, step, refused):
    config, packets = retimed(clip, int)
    fast = [replace(packets[n % len(packets)], pts=n * step) for n in range(1200)]
    if refused:
        with pytest.raises(LimitExceeded, match="limit of 300 a second"):
            run(config, fast)
    else:
        assert covered_seconds(run(config, fast)) == 4


@given(st.lists(st.none() | st.integers(-(2**63), 2**63 - 1) | st.integers(0, 20 * SECOND)))
def test_time_never_goes_back_or_leaps(timestamps):
    clock = StreamClock(live=True)
    for ticks in timestamps:
        before = clock.seconds
        clock.advance(ticks, ticks or 0, Fraction(1, SECOND))
        assert before <= clock.seconds <= before + 10.001
