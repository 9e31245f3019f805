import pytest

from ontal_models.errors import InputError
from ontal_models.labels.checks import check_durations, match_videos
from ontal_models.labels.records import Labels, Point, Segment


def points_in(*videos):
    return Labels.collect(Point(video, 1, "fall", f"row {n}") for n, video in enumerate(videos, 2))


def test_videos_may_be_spelt_with_a_folder_a_suffix_or_composed_accents():
    ids = ["a", "b.1", "cafe\u0301"]
    labels = match_videos(points_in("clips\\a.mp4", "b.1", "caf\xe9"), [*ids, "b"])
    assert [point.video_id for point in labels.points] == list(labels.videos) == ids


@pytest.mark.parametrize(
    ("videos", "message"),
    [
        (["b", "kitchen_1"], r"'kitchen_1' \(row 3\); the closest recording is 'kitchen-1'"),
        (["b.2"], r"no recording: 'b\.2'"),
        (["x/b.mp4", "y/b.mp4"], "one video twice"),
    ],
)
def test_videos_that_do_not_match_are_named(videos, message):
    with pytest.raises(InputError, match=message):
        match_videos(points_in(*videos), ["b", "kitchen-1"])


def test_a_label_past_the_end_is_named_but_rounding_is_not():
    labels = Labels.collect([Segment("a", 0, 5.2, "x", "row 2"), Segment("a", 4, 50, "x", "row 3")])
    with pytest.raises(InputError, match=r"video: row 3 \(at 50 s of 5 s\)\.$"):
        check_durations(labels, {"a": 5})
