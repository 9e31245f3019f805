"""Tokens, roles and TLS. Every server here listens on loopback."""

import shutil
import ssl
import subprocess
from urllib.error import HTTPError

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from ontal.rpc.access import Access
from ontal.settings import ServerSettings
from ontal_client import Client, OntalError, Tls, features
from ontal_models.errors import InputError
from tests.conftest import missing
from tests.service.expectations import everything, refused
from tests.service.scraping import metrics_text

READ, PUSH, ADMIN, SPARE = (f"{role}-0123456789abcdef" for role in ("r", "p", "a", "s"))
TOKENS = {"read_token": READ, "push_token": f"{SPARE}, {PUSH}", "admin_token": ADMIN}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "camera.example"])
def test_beyond_loopback_the_server_needs_a_token(host):
    with pytest.raises(InputError, match="needs a token"):
        Access(ServerSettings(host=host, admin_token=" , "))
    assert Access(ServerSettings(host=host, push_token=PUSH)).refusal("", "push")


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "::1", "localhost"])
def test_loopback_needs_no_set_up(host):
    assert Access(ServerSettings(host=host)).refusal("", "admin") is None


def test_a_short_token_is_refused_without_being_shown(ontal):
    result = ontal("serve", "--admin-token", "hunter2")
    assert (result.exit_code, "hunter2" in result.output) == (1, False)
    assert "at least 16" in result.stderr


def test_each_role_may_do_its_own_work_only(serve, rows, http_camera):
    served, url = serve(**TOKENS), http_camera(mute=True).url

    def watch(client):
        subscription = client.watch()
        with Client(served.server.address, token=ADMIN) as admin:
            list(admin.push(everything(), features(rows())))
        next(iter(subscription))

    calls = {
        "add": lambda client: client.add_stream(everything("door"), url),
        "get": lambda client: client.get_stream("door"),
        "list": lambda client: client.list_streams(),
        "watch": watch,
        "push": lambda client: list(client.push(everything(), features(rows(2)))),
        "remove": lambda client: client.remove_stream("door"),
    }
    allowed = {READ: {"get", "list", "watch"}, PUSH: {"push"}, ADMIN: set(calls)}
    for name, call in calls.items():
        for token in (None, "wrong", ADMIN[:-1], READ, PUSH, ADMIN):
            with Client(served.server.address, token=token) as client:
                if name in allowed.get(token, ()):
                    call(client)
                else:
                    with refused("PERMISSION_DENIED" if token in allowed else "UNAUTHENTICATED"):
                        call(client)


def test_metrics_need_a_token_and_health_does_not(serve):
    server = serve(http_port=0, **TOKENS).server
    for token, status in ((None, 401), (PUSH, 403)):
        with pytest.raises(HTTPError, match=str(status)):
            metrics_text(server, token)
    assert 'ontal_compute_info{device="cpu",precision="fp32"}' in metrics_text(server, READ)
    with grpc.insecure_channel(server.address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == health_pb2.HealthCheckResponse.SERVING


def test_a_client_cannot_name_a_model_by_path_or_hub_address(client, registry, home):
    folder = next((home / "models").rglob("*.safetensors")).parent
    for name in (str(folder), f"../models/{folder.parent.name}", "hf://someone/tiny", "tiny@../1"):
        with pytest.raises(OntalError) as caught:
            list(client.push(everything(model=name), []))
        assert caught.value.code == grpc.StatusCode.NOT_FOUND


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """Self-signed, so each certificate is its own authority."""
    folder, openssl = tmp_path_factory.mktemp("pem"), shutil.which("openssl") or missing("openssl")
    for name in ("server", "client", "stranger"):
        arguments = (
            f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} "
            f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
        )
        subprocess.run([openssl, *arguments.split()], cwd=folder, check=True, capture_output=True)
    return lambda name: (folder / f"{name}.crt", folder / f"{name}.key")


def reaches(server, tls):
    with Client(server.address, tls=tls) as client:
        try:
            return client.list_streams() == []
        except OntalError as error:
            assert error.code == grpc.StatusCode.UNAVAILABLE
            return False


def test_tls(serve, pem):
    cert, key = pem("server")
    server = serve(tls_cert=cert, tls_key=key, http_port=0).server
    assert reaches(server, Tls(cert))
    assert not reaches(server, None)
    assert not reaches(server, Tls(pem("stranger")[0]))
    assert server.http_url.startswith("https://")
    assert metrics_text(server, context=ssl.create_default_context(cafile=cert))


def test_mutual_tls(serve, pem, ontal):
    cert, key = pem("server")
    server = serve(tls_cert=cert, tls_key=key, client_ca=pem("client")[0], http_port=0).server
    assert reaches(server, Tls(cert, *pem("client")))
    assert not reaches(server, Tls(cert))
    assert not reaches(server, Tls(cert, *pem("stranger")))
    context = ssl.create_default_context(cafile=cert)
    with pytest.raises(OSError):
        metrics_text(server, context=context)
    context.load_cert_chain(*pem("client"))
    assert metrics_text(server, context=context)
    flags = "--server-ca", cert, "--client-cert", pem("client")[0], "--client-key", pem("client")[1]
    assert ontal("streams", "list", "--server", server.address, *flags).exit_code == 0


def test_incomplete_tls_settings_never_fall_back_to_plain_text(serve, pem):
    cert, _ = pem("server")
    with pytest.raises(InputError, match="needs both"):
        serve(client_ca=cert)
    with pytest.raises(InputError, match="the certificate's"):
        serve(tls_cert=cert, tls_key=pem("stranger")[1])
