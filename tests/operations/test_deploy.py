"""The Dockerfile and deploy/, as far as they can be checked with no Docker engine or cluster."""

import json
import os
import re
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml

from ontal.settings import TYPES, check_variables, read_settings_file
from ontal.web.probes import LIVENESS, READINESS
from tests.operations.programs import ROOT, program, run
from tests.outputs.receivers import write_certificate
from tests.service.live_sources import free_ports

DOCKERFILE = (ROOT / "Dockerfile").read_text()
KUBERNETES_VERSION = "1.34"


def test_the_dockerfile_passes_its_linter():
    assert not run("hadolint", "Dockerfile")


def test_the_build_context_has_what_the_dockerfile_copies():
    copied = " ".join(re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.MULTILINE)).split()
    let_in = re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert sorted(copied) == sorted(let_in)
    assert all((ROOT / path).exists() for path in copied)


def test_the_image_s_health_check_tells_a_server_from_none(serve, tmp_path):
    program("curl")
    command = json.loads(re.search(r"HEALTHCHECK .*\n *CMD (.*)", DOCKERFILE)[1])
    write_certificate(tmp_path)
    plain, secure, closed = free_ports(3)
    serve(http_port=plain, model=None, store=None)
    serve(
        http_port=secure, model=None, tls_cert=tmp_path / "cert.pem", tls_key=tmp_path / "key.pem"
    )
    for port, status in ((plain, 0), (secure, 0), (closed, 1)):
        environment = os.environ | {"ONTAL_HTTP_PORT": str(port)}
        assert subprocess.run(command, env=environment).returncode == status


def test_every_variable_is_a_setting(monkeypatch):
    files = [ROOT / "Dockerfile", *(ROOT / "deploy").rglob("*.yaml")]
    names = {name for file in files for name in re.findall(r"ONTAL_(\w+)", file.read_text())}
    assert {name.lower() for name in names} - {*TYPES, "config"} == {"redis_password"}
    monkeypatch.setenv("ONTAL_REDIS_PASSWORD", "secret")
    check_variables()  # which must not take it for a misspelling


@pytest.fixture
def deploy(tmp_path):
    return shutil.copytree(ROOT / "deploy", tmp_path / "deploy", ignore=lambda *_: [".env"])


def test_compose_does_not_start_without_secrets(deploy):
    with pytest.raises(AssertionError, match=r"run deploy/make-secrets\.sh first"):
        run("docker-compose", "config", cwd=deploy)


@pytest.mark.parametrize("files", [["compose.yaml"], ["compose.yaml", "compose.gpu.yaml"]])
def test_compose_is_valid_and_exposes_nothing_beyond_loopback(deploy, files):
    subprocess.run([deploy / "make-secrets.sh"], check=True)
    secrets = (deploy / ".env").read_text()
    subprocess.run([deploy / "make-secrets.sh"], check=True)
    assert (deploy / ".env").read_text() == secrets
    assert (deploy / ".env").stat().st_mode & 0o077 == 0
    flags = [f"--file={file}" for file in files]
    project = json.loads(run("docker-compose", *flags, "config", "--format=json", cwd=deploy))
    services = project["services"]
    assert {name for name in services if "ports" in services[name]} == {"ontal", "grafana"}
    for service in services.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        for volume in service["volumes"]:
            assert volume["type"] == "volume" or (deploy / volume["source"]).exists()
    password = services["redis"]["command"][-1]
    assert f"REDIS_PASSWORD={password}\n" in secrets
    assert services["ontal"]["environment"]["ONTAL_STORE"] == f"redis://:{password}@redis:6379"


@pytest.mark.parametrize("variant", ["base", "gpu"])
def test_the_kubernetes_manifests_fit_their_schemas_and_the_server(variant):
    folder = ROOT / "deploy" / "kubernetes"
    resources = list(yaml.safe_load_all(run("kustomize", "build", folder / variant)))
    for resource in resources:
        kubernetes_validate.validate(resource, KUBERNETES_VERSION, strict=True)
    by_name = {(each["kind"], each["metadata"]["name"]): each for each in resources}
    [server] = by_name["StatefulSet", "ontal"]["spec"]["template"]["spec"]["containers"]
    paths = [
        server[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "liveness", "readiness")
    ]
    assert paths == [LIVENESS, LIVENESS, READINESS]
    assert server["image"].endswith("-cuda") == (variant == "gpu")
    assert read_settings_file(folder / "base" / "ontal.toml")
