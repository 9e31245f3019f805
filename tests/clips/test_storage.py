"""The quota, sharing between workers, and storage that fails."""

import errno
import threading
import uuid
from types import SimpleNamespace

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given
from hypothesis import strategies as st

from ontal.clips import storage
from ontal.clips.storage import Storage
from ontal_client import Clip, OntalError, StreamConfig, video
from ontal_models.errors import InputError
from tests.clips.fetching import clips_of, completed, contents
from tests.service.feeds import Feed
from tests.service.scraping import scrape
from tests.service.waiting import wait_for


def add(store, folder, id, size):
    (folder / "video.mp4").write_bytes(bytes(size))
    clip = Clip(id=id)
    clip.create_time.GetCurrentTime()
    store.add(clip, folder / "video.mp4")


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 4000)), min_size=1, max_size=12))
def test_two_workers_keep_the_newest_clips_within_one_quota(tmp_path_factory, additions):
    url = f"memory://{uuid.uuid4().hex}"
    workers = [Storage(url, 10_000), Storage(url, 10_000)]
    for number, (who, size) in enumerate(additions):
        workers[who].records()  # as every few seconds
        add(workers[who], tmp_path_factory.getbasetemp(), f"{number:02}", size)
        used = fsspec.filesystem("memory").du(url)
        kept = sorted(int(clip.id) for clip in workers[not who].records())
        assert kept == list(range(kept[0], number + 1))
        assert used <= 10_000 and (kept[0] == 0 or used > 10_000 - 4300)


def test_on_a_disk_smaller_than_the_quota_the_oldest_clips_make_way(tmp_path, monkeypatch):
    def usage(folder):
        used = sum(path.stat().st_size for path in (tmp_path / "clips").rglob("*.*"))
        return SimpleNamespace(free=storage.RESERVE_BYTES + 10_000 - used)

    monkeypatch.setattr(storage.shutil, "disk_usage", usage)
    store = Storage(str(tmp_path / "clips"), 10**9)
    for number in range(6):
        add(store, tmp_path, str(number), 3000)
    assert sorted(clip.id for clip in store.records()) == ["3", "4", "5"]


def test_only_its_own_files_are_deleted(tmp_path, monkeypatch):
    (folder := tmp_path / "videos").mkdir()
    (folder / "holiday.mp4").write_bytes(bytes(9000))
    store, own = Storage(str(folder), 3000), folder / "clips-v1"
    add(store, tmp_path, "old", 2000)
    (own / "old.jpg").write_bytes(b"thumbnail")
    (own / "unfinished.mp4").write_bytes(b"its worker died")
    (own / "torn.json").write_bytes(b'{"id": ')
    assert [clip.id for clip in store.records()] == ["old"]
    with pytest.raises(InputError, match="larger than the whole quota"):
        add(store, tmp_path, "huge", 4000)
    add(store, tmp_path, "new", 2000)
    assert (own / "unfinished.mp4").exists()  # another worker may be writing it
    monkeypatch.setattr(storage, "ORPHAN_SECONDS", 0)
    store.records()
    assert {p.name for p in folder.rglob("*.*")} == {"holiday.mp4", "new.mp4", "new.json"}


@pytest.mark.parametrize("kind", ["folder", "url"])
def test_a_clip_outlives_its_worker(serve, short_recording, tmp_path, kind):
    place = str(tmp_path / "shared") if kind == "folder" else f"memory://{uuid.uuid4().hex}"
    first, second = (serve(clips=True, clip_storage=place, store=None) for _ in range(2))
    clips = clips_of(second.client, completed(first.client, short_recording))
    data = contents(first.client, clips[0])
    first.stop()
    assert contents(second.client, clips[0]) == data
    assert contents(second.client, clips[0], "thumbnail").startswith(b"\xff\xd8")
    assert len(list(second.client.clips.list())) == len(clips)


def test_a_full_disk_stops_only_clips(serve, short_recording, monkeypatch, home, caplog):
    served = serve(clips=True, http_port=0)
    with monkeypatch.context() as patch:
        patch.setattr(storage, "RESERVE_BYTES", 1e18)
        events = completed(served.client, short_recording)
        for event in events:
            with pytest.raises(OntalError, match="No space left on device"):
                served.client.clips.get(event.id, wait_seconds=60)
    assert scrape(served.server)["ontal_clips_total", "failed"] == len(events)
    assert "could not be made" in caplog.text and not list((home / "clips").rglob("*.*"))
    assert len(clips_of(served.client, completed(served.client, short_recording))) == len(events)


def test_a_write_that_fails_halfway_leaves_nothing(tmp_path, monkeypatch):
    def fill_up(source, target):
        target.write_bytes(b"half")
        if source.suffix == ".json":
            raise OSError(errno.ENOSPC, "No space left on device")

    store = Storage(str(tmp_path / "clips"), 10_000)
    monkeypatch.setattr(storage.shutil, "copyfile", fill_up)
    with pytest.raises(OSError, match="No space"):
        add(store, tmp_path, "a", 100)
    assert not list((tmp_path / "clips").rglob("*.*")) and store.used_bytes == 0


def test_storage_that_hangs_holds_up_no_live_stream(serve, short_recording, monkeypatch):
    released, put_file = threading.Event(), MemoryFileSystem.put_file
    monkeypatch.setattr(
        MemoryFileSystem, "put_file", lambda *a, **k: released.wait(60) and put_file(*a, **k)
    )
    client = serve(clips=True, clip_storage=f"memory://{uuid.uuid4().hex}").client
    feed = Feed(client, StreamConfig(id="a"), live=True)
    feed.send(video(short_recording))
    feed.end()
    assert feed.snippets()[-1].end_seconds == 3 and not list(client.clips.list())
    released.set()
    wait_for(lambda: list(client.clips.list()))


def test_an_unusable_place_is_refused_at_the_start(serve, tmp_path):
    (tmp_path / "file").touch()
    for place in (str(tmp_path / "file"), "nowhere://me:hunter2@host/clips"):
        with pytest.raises(InputError, match="Clips cannot be kept") as failure:
            serve(clips=True, clip_storage=place)
        assert "hunter2" not in str(failure.value)
