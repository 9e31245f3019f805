"""gRPC, HTTP and the command line, and who may use them."""

import asyncio
import json

import grpc
import pytest

from ontal_client import AsyncClient, Client, OntalError, clips
from tests.clips.fetching import clips_of, completed, contents, fetch

READ, PUSH = "read-token-of-some-length", "push-token-of-some-length"


@pytest.fixture
def stocked(serve, short_recording):
    served = serve(clips=True, http_port=0)
    served.clips = clips_of(
        served.client, completed(served.client, short_recording, "../a <b>\u00e9")
    )
    return served


def test_http_serves_ranges(stocked):
    server, clip = stocked.server, stocked.clips[0]
    data, path = contents(stocked.client, clip), f"/clips/{clip.id}.mp4"
    whole, size = fetch(server, path), len(data)
    assert (whole.status, whole.body, whole.headers["Content-Type"]) == (200, data, "video/mp4")
    assert whole.headers["Accept-Ranges"] == "bytes"
    for asked, start, end in [
        ("0-0", 0, 1),
        ("10-99", 10, 100),
        ("100-", 100, size),
        ("-50", size - 50, size),
        (f"-{2 * size}", 0, size),
        (f"5-{2 * size}", 5, size),
    ]:
        part = fetch(server, path, Range=f"bytes={asked}")
        assert (part.status, part.body) == (206, data[start:end])
        assert part.headers["Content-Range"] == f"bytes {start}-{end - 1}/{size}"
    beyond = fetch(server, path, Range=f"bytes={size}-")
    assert (beyond.status, beyond.headers["Content-Range"]) == (416, f"bytes */{size}")
    for ignored in ({"Range": "bytes=0-1,5-6"}, {"Range": "bytes=0-1", "If-Range": '"old"'}):
        assert fetch(server, path, **ignored).body == data
    head = fetch(server, path, "HEAD")
    assert (head.body, head.headers["Content-Length"]) == (b"", str(size))
    assert fetch(server, path, If_None_Match=whole.headers["ETag"]).status == 304
    assert fetch(server, f"/clips/{clip.id}.browser.mp4").body == data
    assert fetch(server, f"/clips/{clip.id}.jpg").body.startswith(b"\xff\xd8")
    assert json.loads(fetch(server, f"/clips/{clip.id}.json").body)["stream"] == clip.stream

    assert b"".join(stocked.client.clips.read(clip.id, offset=7, length=9)) == data[7:16]
    with pytest.raises(OntalError, match="beyond the file"):
        next(stocked.client.clips.read(clip.id, offset=size))


def test_an_id_is_never_a_path(stocked, home):
    (home / "clips" / "private.json").write_text("{}")
    (home / "clips" / "private.mp4").write_text("private")
    for id in ("../private", "", "*", "a" * 5000, "a\0"):
        with pytest.raises(OntalError) as failure:
            next(stocked.client.clips.read(id))
        assert failure.value.code == grpc.StatusCode.NOT_FOUND
    for name in ("..%2Fprivate.mp4", "%2A.mp4", "none.mp4", f"{stocked.clips[0].id}.txt"):
        assert fetch(stocked.server, f"/clips/{name}").status == 404
    for wait in ("nan", "soon", "-1", "1e9"):
        assert fetch(stocked.server, f"/clips/none.mp4?wait={wait}").status == 400


def test_another_site_cannot_read_a_loopback_server(stocked):
    path = f"/clips/{stocked.clips[0].id}.mp4"
    for host in ("site.test", "127.0.0.1.site.test:80", "localhost.site.test", "["):
        assert fetch(stocked.server, path, Host=host).status in (400, 403)
        assert fetch(stocked.server, "/metrics", Host=host).status in (400, 403)
    for host in ("localhost:8080", "127.0.0.1", "[::1]:1"):
        assert fetch(stocked.server, path, Host=host, Origin="http://site.test").status == 403
        response = fetch(stocked.server, path, Host=host)
        assert response.status == 200 and "Access-Control-Allow-Origin" not in response.headers
        assert response.headers["Cross-Origin-Resource-Policy"] == "same-origin"


def test_clips_need_the_read_role(serve, short_recording):
    served = serve(token=PUSH, clips=True, http_port=0, read_token=READ, push_token=PUSH)
    events = completed(served.client, short_recording)
    with Client(served.server.address, token=READ) as reader:
        clip = clips_of(reader, events)[0]
        assert contents(reader, clip) and list(reader.clips.list())
    pusher = served.client.clips
    for call in (lambda: pusher.get(clip.id), pusher.list, lambda: pusher.read(clip.id)):
        with pytest.raises(OntalError) as failure:
            list(call())
        assert failure.value.code == grpc.StatusCode.PERMISSION_DENIED
    path = f"/clips/{clip.id}.mp4"
    assert fetch(served.server, path).status == 401
    assert fetch(served.server, path, Authorization=f"Bearer {PUSH}").status == 403
    assert fetch(served.server, path, Authorization=f"Bearer {READ}", Host="a.test").status == 200


def test_listing_filters_and_pages(stocked, short_recording, monkeypatch, tmp_path):
    monkeypatch.setattr(clips, "PAGE_SIZE", 2)
    client = stocked.client
    others = clips_of(client, completed(client, short_recording, "other"))
    everything = list(client.clips.list())
    assert sorted(c.id for c in everything) == sorted(c.id for c in stocked.clips + others)
    times = [clip.create_time.ToNanoseconds() for clip in everything]
    assert times == sorted(times, reverse=True)
    best = max(others, key=lambda clip: clip.score)
    lowest = min(clip.score for clip in others if clip.label == best.label) + 1e-9
    found = client.clips.list(["other"], classes=[best.label], min_score=lowest)
    assert {c.id for c in found} == {
        c.id for c in others if c.label == best.label and c.score > lowest
    }
    assert not list(client.clips.list(classes=["no such class"]))

    async def the_same_with_asyncio():
        async with AsyncClient(client.address) as other:
            assert [clip async for clip in other.clips.list()] == everything
            assert await other.clips.get(best.id) == best
            await other.clips.save(best.id, tmp_path / "best.mp4")
            with pytest.raises(OntalError):
                await other.clips.save("none", tmp_path / "best.mp4")

    asyncio.run(the_same_with_asyncio())
    assert (tmp_path / "best.mp4").read_bytes() == contents(client, best)


def test_the_commands(stocked, ontal, tmp_path):
    server, clip = ("--server", stocked.server.address), stocked.clips[0]
    lines = ontal("clips", "list", *server, "--json").stdout.splitlines()
    assert {json.loads(line)["id"] for line in lines} == {clip.id for clip in stocked.clips}
    short = ontal("clips", "list", *server, "--limit", 1)
    assert len(short.stdout.splitlines()) == 1 and "There are more" in short.stderr
    ontal("clips", "list", *server, "--classes", clip.label, "--save", tmp_path / "all")
    saved = {path.stem: path.read_bytes() for path in (tmp_path / "all").iterdir()}
    assert saved.keys() == {each.id for each in stocked.clips if each.label == clip.label}
    assert saved[clip.id] == contents(stocked.client, clip)
    assert ontal("clips", "get", clip.id, *server, "-o", tmp_path).exit_code == 0
    assert (tmp_path / f"{clip.id}.mp4").read_bytes() == contents(stocked.client, clip)
    ontal("clips", "get", clip.id, *server, "--file", "thumbnail", "-o", tmp_path / "a.jpg")
    assert (tmp_path / "a.jpg").read_bytes().startswith(b"\xff\xd8")
    for arguments, message in [
        (["none"], "There is no clip"),
        ([clip.id, "-o", tmp_path / "no" / "a.mp4"], "cannot be written"),
    ]:
        result = ontal("clips", "get", *arguments, *server)
        assert result.exit_code == 1 and message in result.stderr
