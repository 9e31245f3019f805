"""Cameras behind TLS, on loopback."""

import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest

from ontal_models.errors import InputError
from ontal_models.video.demuxing import SourceLost, open_url
from tests.conftest import missing


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder, openssl = tmp_path_factory.mktemp("pem"), shutil.which("openssl") or missing("openssl")
    for name, subject in (("own", "IP:127.0.0.1"), ("named", "DNS:camera.test")):
        command = (
            f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
            f"-subj /CN={name} -addext subjectAltName={subject} -keyout {name}.key -out {name}.pem"
        )
        subprocess.run([openssl, *command.split()], cwd=folder, check=True, capture_output=True)
    return folder


def attempt(certificates, presents, scheme, fragment):
    """What the camera was told inside TLS, and the error, since it never answers."""
    context, told = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain(certificates / f"{presents}.pem", certificates / f"{presents}.key")

    def listen():
        with suppress(OSError), context.wrap_socket(server.accept()[0], server_side=True) as peer:
            told.append(peer.recv(4096))

    with socket.create_server(("127.0.0.1", 0)) as server:
        (thread := threading.Thread(target=listen)).start()
        url = f"{scheme}://me:hunter2@127.0.0.1:{server.getsockname()[1]}/live/a"
        with pytest.raises(SourceLost) as failure:
            open_url(url + fragment.format(certificates))
        thread.join()
    assert "hunter2" not in str(failure.value)
    return b"".join(told), str(failure.value)


@pytest.mark.parametrize("scheme", ["https", "rtsps", "rtmps"])
@pytest.mark.parametrize(
    ("presents", "fragment", "trusted"),
    [
        ("own", "", False),
        ("own", "#ca={}/own.pem", True),
        ("own", "#ca={}/named.pem", False),
        ("named", "#ca={}/named.pem", False),
        ("named", "#ca={}/named.pem&name=camera.test", True),
        ("named", "#verify=no", True),
    ],
)
def test_only_a_trusted_camera_is_spoken_to(certificates, scheme, presents, fragment, trusted):
    told, error = attempt(certificates, presents, scheme, fragment)
    assert bool(told) == trusted
    assert b"ca=" not in told and b"verify=" not in told
    assert trusted or "#ca=FILE" in error


def test_the_systems_authorities_are_trusted(certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "own.pem"))
    assert attempt(certificates, "own", "https", "")[0]


@pytest.mark.parametrize("fragment", ["#verify=maybe", "#ca=", "#ca=/no/such.pem", "#name=a&b=c"])
def test_a_wrong_fragment_is_refused_before_connecting(fragment):
    with pytest.raises(InputError, match=r"fragment|#ca=") as failure:
        open_url(f"https://127.0.0.1:1/{fragment}")
    assert not isinstance(failure.value, SourceLost)
