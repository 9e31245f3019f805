"""The quota, sharing between workers, and storage that fails."""

import errno
import shutil
import subprocess
import sys
import tempfile
import threading
import tracemalloc
import uuid
from types import SimpleNamespace

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given
from hypothesis import strategies as st

from ontal.clips import cutter, storage
from ontal.clips.storage import Storage
from ontal.scratch import scratch_folder
from ontal_client import COMPLETED, Client, Clip, OntalError, StreamConfig, video
from ontal_client.v1.clips_pb2 import ListClipsRequest
from ontal_models.errors import InputError
from tests.clips.fetching import clips_of, completed, contents
from tests.service.feeds import Feed
from tests.service.scraping import scrape
from tests.service.server_process import ServerProcess
from tests.service.waiting import wait_for


@pytest.fixture(autouse=True)
def scanning_at_each_listing(monkeypatch):
    monkeypatch.setattr(storage, "RESCAN_SECONDS_PER_FILE", 0)


def listed(store, **fields):
    return [clip.id for clip in store.page(ListClipsRequest(**fields)).clips]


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
        listed(workers[who])  # as every few seconds
        add(workers[who], tmp_path_factory.getbasetemp(), f"{number:02}", size)
        used = fsspec.filesystem("memory").du(url)
        kept = sorted(map(int, listed(workers[not who])))
        assert kept == list(range(kept[0], number + 1))
        assert used <= 10_000 and (kept[0] == 0 or used > 10_000 - 4300)


def test_on_a_disk_smaller_than_the_quota_the_oldest_clips_make_way(tmp_path, monkeypatch):
    def usage(folder):
        used = sum(path.stat().st_size for path in (tmp_path / "clips").rglob("*.*"))
        return SimpleNamespace(free=storage.RESERVE_BYTES + 10_000 - used)

    monkeypatch.setattr(shutil, "disk_usage", usage)
    store = Storage(str(tmp_path / "clips"), 10**9)
    for number in range(6):
        add(store, tmp_path, str(number), 3000)
    assert listed(store) == ["5", "4", "3"]


def test_only_its_own_files_are_deleted(tmp_path, monkeypatch):
    (folder := tmp_path / "videos").mkdir()
    (folder / "holiday.mp4").write_bytes(bytes(9000))
    store, own = Storage(str(folder), 3000), folder / "clips-v1"
    add(store, tmp_path, "old", 2000)
    (own / "old.jpg").write_bytes(b"thumbnail")
    (own / "unfinished.mp4").write_bytes(b"its worker died")
    (own / "torn.json").write_bytes(b'{"id": ')
    assert listed(store) == ["old"]
    with pytest.raises(InputError, match="larger than the whole quota"):
        add(store, tmp_path, "huge", 4000)
    add(store, tmp_path, "new", 2000)
    assert (own / "unfinished.mp4").exists()  # another worker may be writing it
    monkeypatch.setattr(storage, "ORPHAN_SECONDS", 0)
    listed(store)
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
    monkeypatch.setattr(shutil, "copyfile", fill_up)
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


def test_memory_does_not_grow_with_the_stored_clips(tmp_path):
    (folder := tmp_path / "clips-v1").mkdir()
    for number in range(1500):
        (folder / f"{number:032}.mp4").write_bytes(b"x")
        (folder / f"{number:032}.json").write_text(f'{{"id": "{number:032}"}}')
    store = Storage(str(tmp_path), 10**9)
    tracemalloc.start()
    newest = listed(store, page_size=2)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert list(map(int, newest)) == [1499, 1498] and store.used_bytes == 1500 * 43
    assert kept < 1500 * 100  # less than the names alone


def test_a_busy_stream_loses_clips_and_a_quiet_one_none(serve, recording, monkeypatch):
    released, put_file = threading.Event(), MemoryFileSystem.put_file
    monkeypatch.setattr(
        MemoryFileSystem, "put_file", lambda *a, **k: released.wait(60) and put_file(*a, **k)
    )
    monkeypatch.setattr(cutter, "FULL_BACKLOG", 6)
    client = serve(clips=True, clip_storage=f"memory://{uuid.uuid4().hex}").client
    busy, quiet = (completed(client, recording, id, live=True) for id in ("busy", "quiet"))
    released.set()
    assert clips_of(client, busy[:1] + quiet[:1])
    with pytest.raises(OntalError, match="faster than they can be stored"):
        client.clips.get(busy[-1].id, wait_seconds=60)


def test_a_clip_that_a_kill_cost_says_so(serve, recording, home, stack):
    store = str(home / "events.db")
    other = serve(clips=True, store=store).client
    doomed = ServerProcess(home, store, clip_post_roll_seconds=600, lease_seconds=2, http_port=0)
    stack.callback(doomed.close)
    feed = Feed(stack.enter_context(Client(doomed.address)), StreamConfig(id="a"), live=True)
    feed.send(video(recording))
    event = wait_for(lambda: feed.events(COMPLETED))[0]

    def reason():
        with pytest.raises(OntalError) as refusal:
            other.clips.get(event.id)
        return str(refusal.value)

    wait_for(lambda: "is not cut yet" in reason())
    doomed.kill()
    feed.end()
    wait_for(lambda: "its server ended before it could be cut" in reason())


def test_a_starting_server_clears_the_scratch_of_dead_ones_only(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    dying = "import os, ontal.scratch as s\nwith s.scratch_folder(): os._exit(0)"
    subprocess.run([sys.executable, "-c", dying], check=True)
    [left] = tmp_path.glob("ontal-scratch-*")
    with scratch_folder() as in_use:
        serve()
        assert in_use.exists() and not left.exists()
    assert not in_use.exists()


def test_an_unusable_place_is_refused_at_the_start(serve, tmp_path):
    (tmp_path / "file").touch()
    for place in (str(tmp_path / "file"), "nowhere://me:hunter2@host/clips"):
        with pytest.raises(InputError, match="Clips cannot be kept") as failure:
            serve(clips=True, clip_storage=place)
        assert "hunter2" not in str(failure.value)
