from http.client import HTTPConnection

from ontal_client import COMPLETED, StreamConfig, video


def completed(client, source, stream="court", **options):
    """Push a file or some inputs, and return the instances."""
    inputs = video(source) if hasattr(source, "suffix") else source
    events = client.push(StreamConfig(id=stream), inputs, **options)
    found = [event for event in events if event.kind == COMPLETED]
    assert len(found) >= 3
    return found


def clips_of(client, events):
    assert all(event.has_clip for event in events)
    return [client.clips.get(event.id, wait_seconds=60) for event in events]


def contents(client, clip, file="original"):
    return b"".join(client.clips.read(clip.id, file))


def fetch(server, path, method="GET", **headers):
    connection = HTTPConnection(server.http_url.removeprefix("http://"), timeout=60)
    connection.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response
