"""Bad input gets the fitting status and a sentence, and no other stream notices."""

import uuid

import grpc
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ontal.ingest.camera_list import read_listed
from ontal_client import OntalError, ResumePoint, StreamConfig, container, features, frames, video
from ontal_client.v1 import ontal_pb2 as pb
from ontal_client.v1.ontal_pb2_grpc import OntalServiceStub
from ontal_models.errors import InputError
from ontal_models.recipe import FeatureRecipe
from tests.drawn_videos import write_video
from tests.service.expectations import assert_same, covered_seconds, everything, refused
from tests.service.feeds import Feed, one_by_one
from tests.service.models import publish_tiny

reusing_the_server = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def video_format(**fields):
    fields = {"codec": "h264", "time_base": pb.Fraction(numerator=1, denominator=24)} | fields
    return pb.PushRequest(format=pb.VideoFormat(**fields))


def test_each_kind_is_refused_while_another_stream_goes_on(client, registry, clip, rows, tmp_path):
    publish_tiny(registry, FeatureRecipe(width=5), name="sensors")
    requests = list(one_by_one(video(clip)))
    alone = list(client.push(everything(), requests, snippets=True))
    bystander = Feed(client, everything("bystander"))
    junk = pb.PushRequest(packets=pb.Packets(packets=[pb.Packet(data=b"x" * 99, keyframe=True)]))
    script = f"ffconcat version 1.0\nfile '{clip}'\n".encode()
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\nfile:{clip}\n#EXT-X-ENDLIST\n"
    too_fast = video(write_video(tmp_path / "fast.mp4", 1.2, fps=1000, width=16, height=16))
    short_frame = pb.Frame(data=b"abc", width=8, height=8, pixel_format="rgb24")
    bad = "INVALID_ARGUMENT"
    cases = [
        (bad, "not a video", {}, container([b"plain text " * 500])),
        (bad, "not a video", {}, container([script])),
        (bad, "not a video", {}, container([playlist.encode()])),
        (bad, "no frame that can be decoded", {}, [video_format(), junk]),
        (bad, "no decoder for the codec", {}, [video_format(codec="nonsense")]),
        (bad, "before the codec", {}, [junk]),
        (bad, "time base", {}, [video_format(time_base=None)]),
        (bad, "over the limit", {}, [video_format(width=20_000, height=20_000)]),
        (bad, "over the limit of 300", {}, too_fast),
        (bad, "192 bytes, not 3", {}, [pb.PushRequest(frame=short_frame)]),
        (bad, "width", {}, features([[1.0, 2.0]])),
        (bad, "NaN", {}, features(rows(3) * np.nan)),
        (bad, "NaN", {}, features(rows(3) * np.inf)),
        (bad, "expects `features`", {}, [*features(rows(3)), video_format()]),
        (bad, "video", {"model": "sensors"}, requests),
        (bad, "no class 'c'", {"classes": ["c"]}, []),
        (bad, "threshold", {"threshold": float("nan")}, []),
        (bad, "crop", {"crop": "1,1,0,0"}, []),
        (bad, "128 printable", {"id": "x" * 129}, []),
        (bad, "128 printable", {"id": "two\nlines"}, []),
        (bad, "128 printable", {"id": ""}, []),
        ("NOT_FOUND", "nonsense", {"model": "nonsense"}, []),
        ("NOT_FOUND", "tiny", {"model": "tiny@7"}, []),
        ("ALREADY_EXISTS", "bystander", {"id": "bystander"}, []),
        ("RESOURCE_EXHAUSTED", "larger than max", {}, [pb.PushRequest(container=bytes(33 << 20))]),
    ]
    share = len(requests) // len(cases) + 1
    for number, (code, words, fields, inputs) in enumerate(cases):
        bystander.send(requests[number * share : (number + 1) * share])
        with refused(code, words):
            list(client.push(StreamConfig(**{"id": "bad"} | fields), inputs))
    assert_same(bystander.end(), alone)


def test_what_came_before_bad_input_is_still_analysed(client, rows):
    received = []
    with refused("INVALID_ARGUMENT", "NaN"):
        inputs = features([*rows(40), *rows(1) * np.nan])
        received.extend(client.push(everything(), inputs, snippets=True))
    assert_same(received, list(client.push(everything(), features(rows(40)), snippets=True)))


def test_a_push_must_open_first(serve, rows):
    with grpc.insecure_channel(serve().server.address) as channel:
        for requests in ([], list(features(rows(1)))):
            with pytest.raises(grpc.RpcError, match="must begin with"):
                list(OntalServiceStub(channel).Push(iter(requests)))


def test_the_client_raises_its_inputs_own_errors(client, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    with pytest.raises(FileNotFoundError):
        list(client.push(everything(), video(tmp_path / "absent.mp4")))
    with pytest.raises(ValueError, match="not a video"):
        list(client.push(everything(), video(tmp_path / "notes.mp4")))
    with pytest.raises(ValueError, match="uint8"):
        list(client.push(everything(), frames([(0, np.zeros((8, 8, 3)))])))


int32, int64 = st.integers(-(2**31), 2**31 - 1), st.integers(-(2**63), 2**63 - 1)
uint32 = st.integers(0, 4) | st.integers(0, 2**32 - 1)
fractions = st.builds(pb.Fraction, numerator=st.just(1) | int32, denominator=st.just(24) | int32)
odd_requests = st.one_of(
    st.builds(
        video_format,
        codec=st.sampled_from(["h264", "rawvideo", "mjpeg", "aac", "\0"]) | st.text(max_size=5),
        extradata=st.binary(max_size=20),
        time_base=fractions,
        sample_aspect_ratio=fractions,
        width=uint32,
        height=uint32,
        pixel_format=st.sampled_from(["", "gray", "cuda", "nonsense"]),
        color_space=uint32,
        codec_tag=st.binary(max_size=5),
        bits_per_coded_sample=uint32,
    ),
    st.builds(
        pb.Packet,
        data=st.binary(max_size=20),
        pts=st.none() | int64,
        duration=int64,
        keyframe=st.booleans(),
        new_extradata=st.binary(max_size=4),
    ).map(lambda packet: pb.PushRequest(packets=pb.Packets(packets=[packet]))),
    st.builds(
        pb.Frame,
        data=st.just(bytes(4)),
        width=st.just(2) | uint32,
        height=st.just(2),
        pixel_format=st.just("gray"),
        source_seconds=st.floats(),
    ).map(lambda frame: pb.PushRequest(frame=frame)),
    st.builds(pb.PushRequest, features=st.builds(pb.Features, values=st.binary(), width=uint32)),
    st.builds(pb.PushRequest, container=st.binary()),
    st.just(pb.PushRequest()),
)
resume_points = st.builds(
    ResumePoint, run=st.just("r"), position_seconds=st.floats(), source_seconds=st.floats()
)


def outcome(push):
    try:
        return list(push)
    except OntalError as error:
        assert error.code in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND), error
        assert "crashed" not in str(error)
        return []


@settings(reusing_the_server, max_examples=150)
@given(st.lists(odd_requests, max_size=4), st.none() | resume_points, st.booleans())
def test_no_request_makes_the_server_fail(client, requests, resume, live):
    outcome(client.push(everything(uuid.uuid4().hex), requests, resume=resume, live=live))


@reusing_the_server
@given(st.builds(StreamConfig, id=st.text(min_size=1), model=st.text(), crop=st.text(",.01-nae")))
def test_no_stream_settings_make_the_server_fail(client, config):
    outcome(client.push(config, []))


@settings(reusing_the_server, max_examples=20)
@given(st.randoms(use_true_random=False), st.booleans())
def test_mangled_video_is_still_all_accounted_for(client, clip, random, live):
    requests = list(one_by_one(video(clip)))[:97]
    for request in random.sample(requests[2:], 6):
        [packet] = request.packets.packets
        packet.data = packet.data[: random.randrange(9)] + random.randbytes(random.randrange(40))
        packet.pts += random.choice([0, 0, 2**40, -(2**40)])
    messages = list(client.push(everything(), requests, snippets=True, live=live))
    assert covered_seconds(messages) > 3


toml_values = st.recursive(
    st.text() | st.integers() | st.floats() | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
)
keys = st.sampled_from([*StreamConfig.DESCRIPTOR.fields_by_name, "url"]) | st.text()


@settings(max_examples=300)
@given(st.text() | st.dictionaries(keys, toml_values, max_size=2))
def test_a_listed_camera_is_read_or_refused_without_its_password(entry):
    url = "rtsp://admin:hunter2@camera/"
    entry = {"id": "door", "url": url} | entry if isinstance(entry, dict) else f"{entry}={url}"
    try:
        [request] = read_listed([entry])
    except InputError as error:
        assert "hunter2" not in str(error)
    else:
        assert request.config.id
