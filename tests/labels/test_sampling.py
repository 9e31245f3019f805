import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontal_models.errors import InputError
from ontal_models.labels import samplers
from ontal_models.labels.reading import read_labels
from ontal_models.labels.records import Labels, Point, Segment
from ontal_models.labels.samplers import clustered_times, random_times, regular_times
from ontal_models.labels.simulation import points_from_segments


@pytest.mark.parametrize(
    ("name", "interval"), [("falls", 1), ("basketball", 1), ("activities", 3), ("activities", 10)]
)
def test_regular_sampling_gives_the_reference_points(shared_data, name, interval):
    labels = read_labels(shared_data / name / "segments.json").subset("train")
    times = {video: regular_times(seconds, interval) for video, seconds in labels.durations.items()}
    expected = read_labels(shared_data / name / f"points-{interval}s.csv")
    assert points_from_segments(labels, times).points == expected.points


@given(st.floats(0.1, 500), st.floats(0.05, 30))
def test_regular_and_random_take_as_many_distinct_frames_inside_the_video(duration, interval):
    regular = regular_times(duration, interval)
    random = random_times(duration, interval, np.random.default_rng(0))
    assert len(regular) == len(random) == pytest.approx(max(1, duration / interval), abs=0.51)
    for times in (regular, random):
        assert times == sorted(set(times)) and times[0] >= 0 and times[-1] < duration


def test_an_absurd_interval_is_refused():
    with pytest.raises(InputError, match="more than 1,000,000 frames"):
        regular_times(3600, 1e-9)


def scenes(lengths, width=100):
    generator = np.random.default_rng(0)
    looks = np.repeat(generator.normal(size=(len(lengths), width)), lengths, axis=0)
    return (looks + 0.01 * generator.normal(size=looks.shape)).astype(np.float16)


def test_clustering_finds_short_scenes_that_regular_sampling_misses():
    lengths = [90, 2, 26, 2]

    def scene_of(times):
        return np.searchsorted(np.cumsum(lengths) * 0.5, times).tolist()

    assert scene_of(clustered_times(scenes(lengths), 0.5, 15)) == [0, 1, 2, 3]
    assert scene_of(regular_times(60, 15)) == [0, 0, 0, 2]


def test_clustering_a_long_recording_in_stretches_keeps_the_count(monkeypatch):
    monkeypatch.setattr(samplers, "MAX_CLUSTERS_AT_ONCE", 4)
    times = clustered_times(scenes([1] * 103), 1, 10)
    assert times == sorted(set(times)) and len(times) == 10 and times[-1] > 70


@pytest.mark.filterwarnings("error")
def test_clustering_frozen_and_tiny_recordings():
    assert clustered_times(np.ones((100, 100)), 1, 10) == [50.5]
    assert clustered_times(scenes([1, 1]), 1, 0.1) == [0.5, 1.5]


def test_simulated_points_at_overlaps_boundaries_and_ignored_spans():
    spans = [(0, 2, "sit"), (1, 2, "talk"), (2, 3, "stand"), (4, 6, "Ambiguous")]
    labels = Labels.collect(Segment("a", *span) for span in spans)
    expected = [(1.5, "sit"), (1.5, "talk"), (2, "stand"), (3, "background")]
    simulated = points_from_segments(labels, {"a": [1.5, 2, 3, 5]})
    assert simulated.points == [Point("a", *point) for point in expected]
