import errno
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontal.labelling.answers import Answers, NotSaved
from ontal.labelling.plan import Sampling, choose_frames
from ontal.labelling.session import Session
from ontal_models.labels.point_file import Frame
from ontal_models.labels.reading import read_labels

NAMES = ["fall", "=1+1", 'a, "b"', "'@x", "7", "#é"]
HEADER = "video_id,timestamp,action_label"


def give(answers, frame, new, old=None):
    with answers.locked():
        answers.change(frame, old, new)


@given(
    st.lists(
        st.tuples(
            st.integers(0, 1),
            st.builds(Frame, st.sampled_from(NAMES), st.sampled_from([0.0, 0.333, 36000.5])),
            st.none() | st.just(["background"]) | st.lists(st.sampled_from(NAMES), max_size=3),
        ),
        max_size=12,
    )
)
def test_training_reads_what_two_writers_answered(changes):
    with tempfile.TemporaryDirectory() as folder:
        path, expected = Path(folder, "labels.csv"), {}
        writers = [Answers(path, NAMES) for _ in range(2)]
        with writers[0].locked():
            for name in NAMES:
                writers[0].add_class(name)
        times = {video: [0.0, 0.333] for video in NAMES}
        chosen = [Frame(video, seconds) for video in times for seconds in times[video]]
        sessions = [Session(each, times) for each in writers]
        for writer, frame, new in changes:
            give(writers[writer], frame, new, expected.get(frame))
            expected[frame] = None if new is None else sorted(set(new))
            state, waiting = sessions[writer].act(), [f for f in chosen if expected.get(f) is None]
            assert [Frame(*each.values()) for each in state["upcoming"]] == waiting
            assert state["done"] == len(chosen) - len(waiting)
        with (fresh := Answers(path, NAMES)).locked():
            assert {frame: fresh.of(frame) for frame in expected} == expected
        if points := [(*frame, label) for frame in expected for label in expected[frame] or []]:
            read = [(each.video_id, each.seconds, each.label) for each in read_labels(path).points]
            assert sorted(read) == sorted(points)


def test_appending_and_rewriting_at_once_lose_nothing(tmp_path):
    def work(video):
        answers = Answers(tmp_path / "labels.csv", "abcd")
        for seconds in range(20):
            give(answers, Frame(video, seconds), ["background"])
            if seconds % 2:
                give(answers, Frame(video, seconds), None, ["background"])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, "abcd"))
    points = read_labels(tmp_path / "labels.csv").points
    assert sorted((each.video_id, each.seconds) for each in points) == [
        (video, seconds) for video in "abcd" for seconds in range(0, 20, 2)
    ]


def test_a_file_from_elsewhere_is_continued(tmp_path):
    path, link = tmp_path / "theirs.csv", tmp_path / "labels.csv"
    rows = f"{HEADER},note\r\nclips/a.mp4,00:01.5,fall,blurred\r\n\r\ngone,2,Background"
    path.write_text(rows, encoding="utf-8-sig")
    path.chmod(0o640)
    link.symlink_to(path)
    answers = Answers(link, ["a"])
    give(answers, Frame("a", 2.5), ["fall"])
    assert path.read_bytes().decode("utf-8-sig") == f"{rows}\nclips/a.mp4,2.5,fall\n"
    with answers.locked():
        assert answers.of(Frame("a", 1.5)) == ["fall"]
        answers.rename_class("fall", "Fall")
    assert path.read_text() == (
        f"{HEADER},note\nclips/a.mp4,00:01.5,Fall,blurred\n\n"
        "gone,2,Background\nclips/a.mp4,2.5,Fall\n"
    )
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640


def test_a_file_that_is_broken_meanwhile_is_left_alone(tmp_path):
    path = tmp_path / "labels.csv"
    give(answers := Answers(path, "a"), Frame("a", 1), ["background"])
    path.write_text(text := f"{HEADER}\na,soon,fall\n")
    with pytest.raises(NotSaved, match="row 2"):
        give(answers, Frame("a", 2), ["background"])
    assert path.read_text() == text


def test_a_full_disk_leaves_the_file_as_it_was(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "labels.csv"
    give(answers := Answers(path, "a"), Frame("a", 1), ["background"])
    before = path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        for change in (Frame("a", 2), ["background"]), (Frame("a", 1), None, ["background"]):
            with pytest.raises(NotSaved, match="No space left"):
                give(answers, *change)
    assert path.read_bytes() == before
    give(answers, Frame("a", 2), ["background"])
    assert len(read_labels(path).points) == 2


@given(
    st.lists(st.floats(1, 5000), min_size=1, max_size=20),
    st.integers(1, 300),
    st.sampled_from(["regular", "random"]),
)
def test_a_budget_is_met_and_a_new_video_moves_no_frame(lengths, budget, sampler):
    durations = {f"v{index}": seconds for index, seconds in enumerate(lengths)}
    sampling = Sampling(sampler=sampler).with_budget(budget, durations)
    times = choose_frames(sampling, durations, None)
    assert sum(map(len, times.values())) == budget
    assert all(0 <= at < durations[video] for video in times for at in times[video])
    more = {"new": 100.0} | durations
    kept = Sampling.model_validate_json(sampling.model_dump_json()).with_budget(budget, more)
    later = choose_frames(kept, more, None)
    assert later.pop("new") and later == times


def test_clustering_spends_a_budget_on_what_differs():
    rows = np.zeros((40, 4))
    rows[33] = 1
    sampling = Sampling(sampler="clustering").with_budget(2, {"a": 10})
    assert choose_frames(sampling, {"a": 10}, lambda _: ([rows], 0.25)) == {"a": [0.125, 8.375]}
