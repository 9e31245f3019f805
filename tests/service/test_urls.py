"""The rules for a camera's address, as pure functions. Nothing here opens a socket."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ontal.ingest.urls import check_url, is_link_local, refuse_link_local
from ontal_models.errors import InputError

LINK_LOCAL = ["169.254.0.7", "2851995655", "0xa9.0xfe.0.7", "0251.0376.0.7", "169.254.7"]
LINK_LOCAL += ["[fe80::7]", "[FE80::7%25eth0]", "[::ffff:169.254.0.7]", "[fd00:ec2::7]"]


@pytest.mark.parametrize("host", LINK_LOCAL)
def test_link_local_addresses_are_refused_in_any_spelling(host):
    for url in (f"http://{host}/", f"rtsp://camera.example:554@{host}:554/main"):
        with pytest.raises(InputError, match="link-local"):
            check_url(url)


def test_one_link_local_answer_for_a_name_is_enough():
    refuse_link_local(["192.0.2.1", "2001:db8::1"])
    with pytest.raises(InputError, match="link-local"):
        refuse_link_local(["192.0.2.1", "fe80::1%eth0"])


@given(st.ip_addresses(v=4) | st.ip_addresses(network="169.254.0.0/16"))
def test_every_form_of_an_address_gets_one_answer(address):
    forms = str(address), str(int(address)), hex(int(address)), f"::ffff:{address}"
    assert {is_link_local(form) for form in forms} == {str(address).startswith("169.254.")}


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("rtsp://admin:p%40ss@192.168.1.20:554/Streaming/Channels/101", "192.168.1.20"),
        ("rtsp://admin:p@ss@camera.example/main", "camera.example"),
        ("rtmps://camera.example/live/key", "camera.example"),
        ("https://camera.example/@door/index.m3u8?token=a@b", "camera.example"),
        ("http://[2001:db8::1]:8080/video.mjpg", "2001:db8::1"),
    ],
)
def test_ordinary_addresses_are_accepted(url, host):
    assert check_url(url) == host


@pytest.mark.parametrize(
    "url",
    [
        *("file:///videos/a.mp4", "/videos/a.mp4", "concat:a|b", "tcp://camera.example:1"),
        *("hls+file://a", "RTSP://camera.example", "rtsp://", "rtsp://camera.example:port/"),
        *("http://a.example\\@b.example/", "http://a.example/ b", "http://a.example/\r\nX: y"),
        *("http://a.example#@b.example/", "http://a.example/" + "x" * 5000),
    ],
)
def test_other_addresses_are_refused(url):
    with pytest.raises(InputError):
        check_url(url)


@settings(max_examples=500)
@given(st.text("/:@[]#?%.\\ aé1"), st.text("/:@[]#?%.\\ aé1"))
def test_a_refusal_never_repeats_the_password(before, after):
    try:
        assert check_url(f"rtsp://{before}hunter2{after}")
    except InputError as error:
        assert "hunter2" not in str(error)
