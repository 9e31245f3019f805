import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontal_models.errors import InputError
from ontal_models.labels import documents
from ontal_models.labels.formats import table
from ontal_models.labels.reading import read_groups, read_labels
from ontal_models.labels.records import Labels, Point, Segment, Video, VideoFacts
from ontal_models.labels.values import parse_seconds


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "labels.csv"
        path.write_bytes(text.encode())
        return read_labels(path, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "video_id,timestamp,action_label\na,75.5,fall\nb,2,background\n",
        "\ufeffVideo Name , Time (s) , Class\r\n a , 75.5 , fall\r\nb,2 s,Background",
        "label;notes;time;file\nfall;x, y;75,500;a\nbackground;;2;b\n;;;\n",
        "sep=,\nExported today\n\nclip,timestamp_ms,event,\na,75500,fall,\nb,2000,background,\n",
        "id\tvideo\tt\taction\n1\ta\t00:01:15.5\tfall\n2\tb\t0:02\tbackground\n",
        'video,time,label\na,"75,5",fall\nvideo,time,label\nb,2,background\n',
        "a,75.5,fall\r\r\nb,2,background\r\r\n",
        "sep=;\na;75,5;fall\nb;2;background\n",
        "# by hand\na  1:15.5  fall\nb  2  background\n",
        "a,fall,75.5\nb,background,2\n",
    ],
)
def test_points_in_the_shapes_people_save(read, text):
    assert read(text).points == [Point("a", 75.5, "fall"), Point("b", 2, "background")]


@pytest.mark.parametrize(
    "text",
    [
        "video_id,start,end,action_label\na,1,2.5,sit down\n",
        "video-id,t-start,t-end,label\na,1,2.5,sit down\n",
        "filename,Onset (sec),Duration,Behavior\na,1,1.5,sit down\n",
        "video,start_frame,stop_frame,start_timestamp,stop_timestamp,label\na,9,99,1,2.5,sit down",
        "video,start_frame,end_frame,label\na,10,25,sit down\n",
        "a,1,2.5,sit down\n",
        "a;sit down;00:00:01,000;00:00:02,500\n",
    ],
)
def test_segments_in_the_shapes_people_save(read, text):
    assert read(text, frame_rate=10).segments == [Segment("a", 1, 2.5, "sit down")]


def test_segments_of_no_length_are_points(read):
    assert read("a,1,1,fall\na,2,2,background\n").points == [
        Point("a", 1, "fall"),
        Point("a", 2, "background"),
    ]


def test_facts_ignored_spans_and_videos_without_action(read):
    labels = read(
        "video_id,start,end,action_label,split,group\n"
        "a,1,2,fall,Training,ann\na,3,4,ambiguous\nb,,,background,test,bo\nc,0,9,background,test,bo\n"
    )
    assert labels.videos == {
        "a": VideoFacts("Training", "ann"),
        "b": VideoFacts("test", "bo"),
        "c": VideoFacts("test", "bo"),
    }
    assert labels.classes == ["fall"]
    assert labels.ignored == [Segment("a", 3, 4, "Ambiguous")]
    assert list(labels.subset("train").videos) == ["a"]
    with pytest.raises(InputError, match="no subset 'val', only Training, test"):
        labels.subset("val")


POINTS = "video_id,timestamp,action_label\na,1,fall\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("video_id,timestamp,action_label\n", "holds no labels"),
        ("dear diary\n", "neither a label nor a header"),
        ("a 1.5 2.5\n", "neither a label nor a header"),
        ("video_id,timestamp\na,1\n", "row 1 names no column action_label"),
        ("video,start,label\na,1,x\n", "names no column end"),
        ("video,time,label,label\na,1,x,y\n", "two columns named 'label'"),
        ("video,frame,label\na,1,x\n", "--frame-rate"),
        ("video,time,label,group\na,1,x,g\na,2,x,h\n", "row 3 gives 'a' the group 'h'"),
        ("a,1,3\na,4,5.5\n", "starts with 'a,1,3', which is neither"),
        ("a,1,2,fall\nthe end\n", "row 2: the label is empty"),
        ("a,5,2,fall\n", "row 1 ends at 2 s, before it starts at 5 s"),
        ("a,1,fall\nvideo,time,label\nb,1,fall\n", "row 2: 'time' is not a time"),
        ("a,soon,fall\nb,1,fall\n", "neither a label nor a header"),
        (POINTS + "\na,soon,fall\n", "row 4: 'soon' is not a time"),
        (POINTS + "a,nan,fall\n", "row 3: 'nan' is not a time"),
        (POINTS + "a,-1,fall\n", "row 3: '-1' is not a time"),
        (POINTS + "a,1700000000,fall\n", "counted from the video's start"),
        (POINTS + "a,0:75,fall\n", "row 3: '0:75' is not a time"),
        (POINTS + 'a,"1,500",fall\n', "could be 1.500 or 1500"),
        (POINTS + "a,2,5,fall\n", "row 3: it has 4 cells"),
        (POINTS + "a,2,\n", "row 3: the label is empty"),
        (POINTS + ",2,fall\n", "row 3: the video id is empty"),
        (POINTS + "a,2,\x1b[31mfall\n", "row 3: .* control character"),
        (POINTS + 'a,2,"fall\na,3,fall\n', "misplaced quote after row 2"),
        (POINTS + "a,2,Fall\n", r"'fall' \(labels.csv row 2\) and 'Fall' \(labels.csv row 3\)"),
        (POINTS + "a,2,sit_down\na,3,sit down\n", "spelt two ways"),
        (POINTS + "a,1,background\n", "row 2 labels a frame 'fall', but labels.csv row 3"),
    ],
)
def test_a_fault_is_named_with_its_row(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_numbered_classes_are_not_misspellings(read):
    assert read("video,time,label\na,1,1\na,2,-1\na,3,1.1\na,4,11\n").classes == [
        "-1",
        "1",
        "1.1",
        "11",
    ]


def test_a_repeated_row_is_kept_and_named(read, caplog):
    assert len(read("a,1,2,fall\na,1,2,fall\n").segments) == 2
    assert "row 2" in caplog.text


def test_unreadable_files(tmp_path, monkeypatch):
    path = tmp_path / "labels.csv"
    with pytest.raises(InputError, match="Cannot read"):
        read_labels(path)
    path.write_text(POINTS, encoding="utf-16")
    with pytest.raises(InputError, match="not UTF-8"):
        read_labels(path)
    monkeypatch.setattr(documents, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        read_labels(path)


def test_groups_from_a_table_of_their_own(tmp_path):
    path = tmp_path / "groups.csv"
    path.write_text("video_id,group\na,1\nb,1\n")
    assert read_groups(path) == {"a": "1", "b": "1"}
    with pytest.raises(InputError, match="holds no labels"):
        read_labels(path)
    path.write_text(POINTS)
    with pytest.raises(InputError, match="names no groups"):
        read_groups(path)


def written(labels):
    text = io.StringIO()
    table.write(labels, text)
    return text.getvalue()


def test_no_written_cell_is_a_formula():
    assert written(Labels.collect([Point("-x", 1, "=1+1")])).endswith("\n'-x,1.0,'=1+1\n")


names = st.text("ab1 ,;|\"'=-@#é猫", min_size=1, max_size=6).map(str.strip).filter(bool)
times = st.integers(0, 10**7).map(lambda milliseconds: milliseconds / 1000)
facts = st.builds(VideoFacts, st.none() | names, st.none() | names, st.none() | times)
spans = st.lists(times, min_size=2, max_size=2, unique=True).map(sorted)


@given(st.dictionaries(names, st.tuples(facts, st.lists(spans, max_size=3)), min_size=1), names)
def test_written_labels_read_back_the_same(videos, label):
    records = []
    for video, (video_facts, video_spans) in videos.items():
        records += [Video(video, video_facts), *(Segment(video, *s, label) for s in video_spans)]
    labels = Labels.collect(records)
    assert Labels.collect(table.read(written(labels), "labels.csv", None)) == labels


@given(st.integers(0, 99), st.integers(0, 59), st.integers(0, 59_999))
def test_clock_times(hours, minutes, milliseconds):
    text = f"{hours:02}:{minutes:02}:{milliseconds / 1000:06.3f}"
    assert parse_seconds(text) == (hours * 3_600_000 + minutes * 60_000 + milliseconds) / 1000


@given(st.text('a1.:,; \t"\n#\0-', max_size=40), st.sampled_from(["", POINTS]))
def test_any_text_is_read_or_refused_in_one_line(text, top):
    try:
        labels = Labels.collect(table.read(top + text, "labels.csv", None))
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert all(point.seconds >= 0 and point.label for point in labels.points)
