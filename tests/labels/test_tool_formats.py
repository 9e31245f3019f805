import json

import pytest

from ontal_models.errors import InputError
from ontal_models.labels.reading import read_labels
from ontal_models.labels.records import Point, Segment, VideoFacts


@pytest.fixture
def read(tmp_path):
    def read(document, **options):
        path = tmp_path / "labels.json"
        path.write_text(document if isinstance(document, str) else json.dumps(document))
        return read_labels(path, **options)

    return read


def test_real_samples(shared_data):
    folder = shared_data / "label-formats"
    assert read_labels(folder / "via3-project.json").segments == [
        Segment("01NVb-003-063-2 echo", 346.1843, 354.4843, "4CV"),
        Segment("01NVb-003-063-2 echo", 366.52325, 368.461, "4CV"),
    ]
    assert read_labels(folder / "label-studio-timeline.json").segments == [
        Segment("opossum_snow_short", 0, 0.4, "Car"),
        Segment("opossum_snow_short", 0.16, 0.6, "croquet_ball"),
    ]
    gtea = folder / "points-without-header.txt"
    assert len(read_labels(gtea).points) == len(gtea.read_text().split())
    thumos = read_labels(folder / "thumos")
    lines = sum(len(file.read_text().splitlines()) for file in (folder / "thumos").iterdir())
    assert thumos.classes == ["CliffDiving", "Diving"]
    assert len(thumos.segments) + len(thumos.ignored) == lines


def test_class_files_of_two_subsets(tmp_path):
    (tmp_path / "high_jump_val.txt").write_text("a  1.0 2.0\n")
    (tmp_path / "high_jump_test.txt").write_text("b\t3\t4\n")
    (tmp_path / "Ambiguous_test.txt").write_text("b 5 6\n")
    (tmp_path / "Diving_val.txt").write_text("")
    labels = read_labels(tmp_path).subset("test")
    assert labels.segments == [Segment("b", 3, 4, "high_jump")]
    assert labels.ignored == [Segment("b", 5, 6, "Ambiguous")]
    (tmp_path / "Diving_val.txt").write_text("a 1 2\na 3\n")
    with pytest.raises(InputError, match=r"Diving_val\.txt row 2"):
        read_labels(tmp_path)


@pytest.mark.parametrize("wrap", [lambda videos: {"database": videos}, lambda videos: videos])
def test_activitynet(read, wrap):
    labels = read(
        wrap(
            {
                "a": {"annotations": [{"label": "fall", "segment": ["1.5", 2]}], "group": 7},
                "b": {"annotations": [], "subset": "test", "duration": 9},
            }
        )
    )
    assert labels.segments == [Segment("a", 1.5, 2, "fall")]
    assert labels.videos == {"a": VideoFacts(group="7"), "b": VideoFacts("test", None, 9)}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('{"database": {', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ('{"a": {"annotations": []}, "a": {"annotations": []}}', "'a' appears twice"),
        ({"database": {"a": {"annotations": [{"label": "x"}]}}}, r"\['a'\].*\['segment'\]"),
        (
            {"database": {"a": {"annotations": [{"label": "x", "segment": [0, True]}]}}},
            "not a time",
        ),
        ({"database": []}, "dictionary"),
        ({"results": {}}, "holds predictions"),
        ({"images": []}, "not ActivityNet labels"),
        ([{"data": {"image": "a.png"}}], "task 1 names no video"),
        ([{"data": {"video": "x/a.mp4"}}, {"data": {"video": "y/a.mp4"}}], "share one video id"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_faults_in_json(read, document, message):
    with pytest.raises(InputError, match=message):
        read(document)


def via(*regions):
    return {
        "attribute": {
            "1": {"aname": "row", "type": 1, "options": {"default": "Default"}},
            "2": {"aname": "action", "type": 2, "options": {"0": "take", "1": "pour"}},
        },
        "file": {"1": {"fname": "C:\\videos\\a.b.mp4"}, "2": {"fname": "quiet.mp4"}},
        "view": {"5": {"fid_list": [1]}, "6": {"fid_list": ["2"]}},
        "metadata": {f"r{n}": {"vid": "5", "xy": [], **each} for n, each in enumerate(regions)},
    }


def test_via_points_with_option_ids_and_no_background_class(read, caplog):
    labels = read(
        via(
            {"z": [1, 1], "av": {"1": "_DEFAULT", "2": "0,1"}},
            {"z": [2, 2], "av": {"1": "_DEFAULT"}},
            {"z": [3], "av": {"2": 1}},
        )
    )
    expected = [(1, "take"), (1, "pour"), (2, "background"), (3, "pour")]
    assert labels.points == [Point("a.b", *point) for point in expected]
    assert list(labels.videos) == ["a.b"]
    assert "no point: 'quiet'" in caplog.text


def test_via_segments_keep_quiet_videos_and_mention_boxes(read, caplog):
    labels = read(via({"z": [1, 2], "av": {"1": "fall"}}, {"z": [3], "xy": [2, 0, 0, 9, 9]}))
    assert labels.segments == [Segment("a.b", 1, 2, "fall")]
    assert list(labels.videos) == ["a.b", "quiet"]
    assert "left out 1 boxes" in caplog.text and "'quiet'" in caplog.text


def test_via_does_not_guess(read):
    project = via({"z": [1, 2], "av": {"1": "left hand", "2": "1"}})
    with pytest.raises(InputError, match=r"'row', 'action'.*--attribute"):
        read(project)
    assert read(project, via_attribute="action").classes == ["pour"]
    with pytest.raises(InputError, match="all be of one kind"):
        read(via({"z": [1, 2], "av": {"2": "1"}}, {"z": [3], "av": {"2": "1"}}))
    with pytest.raises(InputError, match=r"region 'r1'.*has no class"):
        read(via({"z": [1, 2], "av": {"2": "1"}}, {"z": [3, 4]}))


def frames(start=11, end=20, label="fall"):
    return {"ranges": [{"start": start, "end": end}], "timelinelabels": [label]}


def annotation(*values, **more):
    return {"result": [{"value": value} for value in values], **more}


def webhook(video_tag, **data):
    return {
        "annotation": annotation(frames()),
        "task": {"data": {"video": "a.mp4", **data}},
        "project": {"label_config": f"<View>{video_tag}</View>"},
    }


def task(video, *annotations, **data):
    return {"data": {"video": video, **data}, "annotations": list(annotations)}


@pytest.mark.parametrize(
    ("document", "frame_rate"),
    [
        ([task("/data/upload/3/0a1b2c3d-a.mp4", annotation(frames()))], 10),
        (task("/data/local-files/?d=my%20clips/a.mp4", annotation(frames()), fps=10), None),
        ([{"clip": "https://example.com/a.mp4?t=1", "annotation_id": 1, "tag": [frames()]}], 10),
        (annotation(frames(), task={"data": {"video": "s3://bucket/a.mov"}}), 10),
        (webhook('<Video frameRate="10"/>'), None),
        (webhook('<Video frameRate="$rate"/>', rate=10.0), None),
        ([task("a.mp4", annotation({"start": 1, "end": 2, "labels": ["fall"]}))], None),
    ],
)
def test_label_studio_shapes(read, document, frame_rate):
    assert read(document, frame_rate=frame_rate).segments == [Segment("a", 1, 2, "fall")]


def test_label_studio_frame_rate_is_never_guessed(read):
    assert read(webhook("<Video/>")).segments[0].end_seconds == 20 / 24
    with pytest.raises(InputError, match="--frame-rate"):
        read([task("a.mp4", annotation(frames()))])


def test_label_studio_tells_done_tasks_from_the_rest(read, caplog):
    old, new = (
        annotation(frames(), updated_at="2024"),
        annotation(frames(label="sit"), updated_at="2025"),
    )
    labels = read(
        [
            task("twice.mp4", new, old),
            task("agreed.mp4", {**old, "ground_truth": True}, new),
            task("quiet.mp4", annotation()),
            task("skipped.mp4", annotation(was_cancelled=True)),
            task("waiting.mp4"),
        ],
        frame_rate=10,
    )
    assert labels.segments == [Segment("twice", 1, 2, "sit"), Segment("agreed", 1, 2, "fall")]
    assert list(labels.videos) == ["twice", "agreed", "quiet"]
    assert "'skipped', 'waiting'" in caplog.text and "'twice', 'agreed'" in caplog.text


def test_label_studio_single_frames_are_points(read):
    document = [task("a.mp4", annotation(frames(11, 11), frames(21, 21, "background")))]
    assert read(document, frame_rate=10).points == [
        Point("a", 1, "fall"),
        Point("a", 2, "background"),
    ]
