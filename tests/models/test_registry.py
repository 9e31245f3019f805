import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from ontal.cli.main import app
from ontal_models.backbones.recipe import resolve_recipe
from ontal_models.errors import InputError
from ontal_models.oat.detections import StreamOptions
from ontal_models.oat.proposals import Proposals
from ontal_models.oat.replay import observe_recording, queues_of
from ontal_models.recipe import FeatureRecipe
from ontal_models.registry.oat_checkpoints import import_checkpoint
from ontal_models.registry.sources import load_model
from ontal_models.registry.store import Registry, UnknownModel
from tests.drawn_videos import write_video
from tests.models.conftest import features_showing, run
from tests.tiny_backbones import tiny_xclip
from tests.tiny_models import tiny_model

TINY = tiny_model(FeatureRecipe(width=6))


@pytest.fixture
def registry(home):
    registry = Registry(home / "models")
    registry.publish(TINY)
    return registry


def ontal_models(*arguments):
    return CliRunner().invoke(app, ["models", *map(str, arguments)])


def test_a_stored_model_detects_exactly_as_it_did(trained, registry):
    registry.publish(trained)
    features = features_showing([(2, 4, "kick")], 8)
    loaded = registry.load("made-up")
    assert run(loaded, features) == run(trained, features) != []
    assert loaded.state_dict().keys() == trained.state_dict().keys()


def test_a_new_version_serves_once_promoted_and_can_be_rolled_back(registry):
    for _ in range(2):
        registry.publish(TINY)
    assert [registry.resolve(r).version for r in ("tiny", "tiny@latest", "tiny@2")] == [1, 3, 2]
    assert "tiny@production is now tiny@3" in ontal_models("promote", "tiny").stdout
    ontal_models("promote", "tiny@2", "--alias", "trial")
    assert (registry.resolve("tiny").version, registry.resolve("tiny@trial").version) == (3, 2)
    assert "tiny@1 again" in ontal_models("rollback", "tiny").stdout
    assert registry.resolve("tiny").version == 1
    assert "no earlier version" in ontal_models("rollback", "tiny").stderr


def test_publishers_at_once_get_a_version_each(registry):
    with ThreadPoolExecutor(4) as pool:
        published = list(pool.map(lambda _: Registry(registry.folder).publish(TINY), range(8)))
    assert sorted(each.version for each in published) == list(range(2, 10))


def test_a_failed_publication_leaves_nothing(registry, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        registry.publish(TINY)
    assert [path.name for path in (registry.folder / "tiny").iterdir() if path.is_dir()] == ["1"]


@pytest.mark.parametrize(
    "reference", ["", "tin", "tiny@9", "tiny@no", "tiny@", "../models/tiny", "tiny/1", "x" * 9999]
)
def test_only_registry_names_resolve(registry, reference):
    with pytest.raises(UnknownModel):
        registry.resolve(reference)


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("weights.safetensors", lambda b: b[:-1] + b"?", "checksum"),
        ("manifest.json", lambda b: b[:50], "damaged"),
        ("manifest.json", lambda b: b.replace(b'_version": 1', b'_version": 2'), "newer ontal"),
        ("manifest.json", lambda b: b.replace(b'"window": 8', b'"window": -8'), "network.window"),
        ("manifest.json", lambda b: b.replace(b'"width": 16', b'"width": 32'), "do not fit"),
    ],
)
def test_a_damaged_version_is_named_and_cannot_be_promoted(registry, file, damage, message):
    registry.publish(TINY)
    path = registry.path("tiny", 2) / file
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        registry.promote("tiny@2")
    assert registry.load("tiny").manifest.version == 1
    assert "tiny@1" in ontal_models("list").stdout


def test_list_show_and_import_from_a_folder(registry, tmp_path):
    folder = shutil.copytree(registry.path("tiny", 1), tmp_path / "carried")
    assert load_model(str(folder), Registry(tmp_path / "empty")).manifest.classes == ("a", "b")
    assert "Published copy@1" in ontal_models("import", folder, "--name", "copy").stdout
    listed = [json.loads(line) for line in ontal_models("list", "--json").stdout.splitlines()]
    assert [(row["reference"], row["aliases"]) for row in listed] == [
        ("copy@1", ["production"]),
        ("tiny@1", ["production"]),
    ]
    assert "a, b" in ontal_models("show", "copy").stdout
    assert "did you mean 'copy'" in ontal_models("show", "coppy").stderr
    assert "cannot be a model's name" in ontal_models("import", folder, "--name", "../up").stderr


def test_a_model_loads_from_the_hub_s_cache(registry, tmp_path, monkeypatch):
    repository, commit = tmp_path / "hub" / "models--team--falls", "a" * 40
    shutil.copytree(registry.path("tiny", 1), repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for reference in ("hf://team/falls", f"hf://team/falls@{commit}"):
        assert load_model(reference, registry).manifest.reference == "tiny@1"
    for reference in ("hf://team/absent", "hf://not a name"):
        with pytest.raises(InputError, match="Cannot download"):
            load_model(reference, registry)


@pytest.fixture
def exported(registry, tmp_path, monkeypatch):
    """A model of a backbone from the hub, carried to where neither hub nor registry is left."""
    hub, commit = tmp_path / "hub", "b" * 40
    tiny_xclip(hub / "models--team--net" / "snapshots" / commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(hub))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    registry.publish(tiny_model(resolve_recipe(f"team/net@{commit}"), name="seeing"))
    video = write_video(tmp_path / "my.mp4", seconds=3)
    expected = found_by("seeing", video)
    assert expected
    assert "Wrote seeing@1" in ontal_models("export", "seeing", tmp_path / "out").stdout
    assert "exists already" in ontal_models("export", "seeing", tmp_path / "out").stderr
    shutil.rmtree(hub)
    shutil.rmtree(registry.folder)
    return (tmp_path / "out").rename(tmp_path / "carried"), video, expected


def found_by(model, video):
    arguments = ["detect", video, "--model", model, "--offline", "--threshold", 0, "--json"]
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    events = map(json.loads, result.stdout.splitlines())
    return [(each["label"], each["start_seconds"], each["score"]) for each in events]


def test_an_exported_model_needs_only_its_folder(exported, home, tmp_path, monkeypatch):
    folder, video, expected = exported
    assert found_by(folder, video) == expected
    assert "team/net@bbb" in ontal_models("show", folder).stdout

    for name in ("one", "two"):
        assert ontal_models("import", folder, "--name", name).exit_code == 0
    shutil.rmtree(folder)
    monkeypatch.setenv("ONTAL_HOME", str(home.rename(tmp_path / "moved")))
    assert found_by("one", video) == expected
    moved = Registry(tmp_path / "moved" / "models")
    assert moved.names() == ["one", "two"]
    assert moved.resolve("one").recipe == moved.resolve("two").recipe


def test_a_backbone_that_was_damaged_on_the_way_is_refused(exported, registry):
    weights = exported[0] / "backbone" / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "has changed" in ontal_models("import", exported[0], "--name", "one").stderr
    assert not registry.names()


def test_an_imported_checkpoint_gives_its_authors_outputs(shared_data, registry):
    folder = shared_data / "oat-checkpoint"
    options = ["--name", "oat", "--classes", "run, hop,sit", "--feature-stride", "0.2"]
    assert ontal_models("import", folder, *options).exit_code == 0
    model, expected = registry.load("oat"), np.load(folder / "expected.npz")
    assert model.manifest.classes == ("hop", "run", "sit")

    [network] = model.head.members
    [queues] = queues_of(model.head, model.standardise, expected["features"])
    class_logits, regression = network(network.windows(queues[:, :, 0]))
    np.testing.assert_allclose(class_logits, expected["class_logits"], atol=1e-4)
    np.testing.assert_allclose(regression, expected["regression"], atol=1e-4)

    blank = Proposals(*torch.zeros(3, 8, 3, 1), torch.zeros(8, 3, 1, 0))
    gates = model.head.gate(blank, torch.from_numpy(expected["histories"]).transpose(1, 2))
    np.testing.assert_allclose(gates[:, :, 0, -1], expected["gates"], atol=1e-4)

    # Their step t is one snippet before the time at which snippet t is complete.
    proposals, _ = observe_recording(model.head, model.standardise, expected["features"])
    ends = expected["regression"][..., 0] * model.manifest.network.anchors - 1
    np.testing.assert_allclose(proposals.ends[:, 0], ends, atol=1e-2)
    assert run(model, expected["features"], StreamOptions(early=True))


def test_importing_runs_no_pickled_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    torch.save({"state_dict": Trap()}, tmp_path / "ckp_best.pth.tar")
    with pytest.raises(InputError, match="more than weights"):
        import_checkpoint(tmp_path, "oat", ["a"], 0.2)
    assert not (tmp_path / "sprung").exists()


def test_import_needs_as_many_names_as_classes(shared_data):
    with pytest.raises(InputError, match="has 3 classes, but 2"):
        import_checkpoint(shared_data / "oat-checkpoint", "oat", ["a", "b"], 0.2)
