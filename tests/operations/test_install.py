"""What an install holds and can do. scripts/check_install.sh makes real ones."""

import json
import shutil
import subprocess
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder
from huggingface_hub import constants

from ontal.demo.model import BACKBONE
from ontal.demo.scene import Scene
from ontal_models.backbones.recipe import resolve_recipe
from ontal_models.registry.store import Registry
from tests.operations.programs import ROOT, program, run
from tests.service.models import publish_tiny

SERVICE = "ontal.v1.OntalService"


@pytest.mark.parametrize(
    ("project", "packages"),
    [
        (".", ["service/ontal", "models/ontal_models", "clients/python/ontal_client"]),
        ("clients/python", ["clients/python/ontal_client"]),
    ],
)
def test_the_wheel_holds_every_file_of_its_packages(tmp_path, project, packages):
    [wheel] = WheelBuilder(str(ROOT / project)).build(
        directory=str(tmp_path), versions=["standard"]
    )
    held = {name for name in ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert held == {
        str(path.relative_to((ROOT / package).parent))
        for package in packages
        for path in (ROOT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert "ontal_client/py.typed" in held


def test_grpcurl_lists_the_api_adds_a_stream_and_follows_its_events(serve, http_camera):
    address = serve().server.address
    assert SERVICE in run("grpcurl", "-plaintext", address, "list").split()
    assert f"{SERVICE}.Watch" in run("grpcurl", "-plaintext", address, "list", SERVICE).split()
    request = json.dumps({"config": {"id": "door"}, "url": http_camera().url})
    run("grpcurl", "-plaintext", "-d", request, address, f"{SERVICE}/AddStream")
    command = [program("grpcurl"), "-plaintext", address, f"{SERVICE}/Watch"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watching:
        try:
            assert any('"stream": "door"' in line for line in watching.stdout)
            assert any("EVENT_KIND_COMPLETED" in line for line in watching.stdout)
        finally:
            watching.kill()


def test_a_machine_with_no_internet_runs_from_an_exported_folder(
    ontal, home, tmp_path, monkeypatch
):
    publish_tiny(Registry(home / "models"), resolve_recipe(BACKBONE))
    assert ontal("models", "export", "tiny", tmp_path / "exported").exit_code == 0
    detect = "detect", Scene.invent(0, 2).write(tmp_path), "--json", "--threshold=0", "--model"
    expected = ontal(*detect, "tiny").stdout
    carried = (tmp_path / "exported").rename(tmp_path / "carried")

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    assert "could not be downloaded" in ontal(*detect, "tiny").stderr
    shutil.rmtree(home)
    assert spans(ontal(*detect, carried).stdout) == spans(expected) != []


def spans(lines):
    events = map(json.loads, lines.splitlines())
    return [(event["kind"], event["label"], round(event["start_seconds"], 1)) for event in events]
