"""Flags, variables and the settings file."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

from ontal import logs
from ontal.cli import serve as serve_command
from ontal.ingest.camera_list import read_listed
from ontal.outputs.receivers import Receiver
from ontal.settings import GROUPS, TYPES, read_settings_file

SAMPLE = Path(__file__).parents[2] / "ontal.sample.toml"


@pytest.fixture
def settings_of(ontal, monkeypatch):
    seen = []

    async def record(settings):
        seen.append(settings)

    def run(*arguments):
        result = ontal(*arguments)
        assert result.exit_code == 0, result.output
        return seen.pop()

    monkeypatch.setattr(serve_command, "_serve_until_stopped", record)
    monkeypatch.setattr(logs, "log_to_stderr", lambda settings: None)
    return run


def test_a_flag_beats_a_variable_which_beats_the_file(settings_of, ontal, tmp_path, monkeypatch):
    file = tmp_path / "ontal.toml"
    file.write_text("port = 1\nmax_batch = 1\nmax_streams = 1\n")
    monkeypatch.setenv("ONTAL_PORT", "2")
    monkeypatch.setenv("ONTAL_MAX_BATCH", "2")
    for arguments in (["--config", file, "serve"], ["serve", "--config", file]):
        settings = settings_of(*arguments, "--port", 3)
        assert (settings.port, settings.max_batch, settings.max_streams) == (3, 2, 1)
    file.write_text("max_stream = 1\n")
    assert "did you mean 'max_streams'?" in ontal("serve", "--config", file).stderr


def test_the_settings_file_keeps_its_secrets(ontal, tmp_path):
    file = tmp_path / "ontal.toml"
    file.write_text('admin_token = "hunter2"\ntoken = "hunter2"\ncamera = ["a=http://:hunter2@b"]')
    for command in ("serve", "watch"):
        shown = ontal(command, "--config", file, "--help", env={"COLUMNS": "300"}).stdout
        assert "--config" in shown
        assert "hunter2" not in shown
    file.write_text('admin_token = ["hunter2hunter2hunter2"]')
    assert "must be a single value" in ontal("serve", "--config", file).stderr


def test_the_sample_file_holds_the_defaults(settings_of):
    assert settings_of("serve", "--config", SAMPLE) == settings_of("serve")
    defaults = {each.name: each.default for group in GROUPS for each in fields(group)}
    stated = {key: value for key, value in defaults.items() if value not in (None, "")}
    assert read_settings_file(SAMPLE) == stated


def test_the_sample_file_has_every_setting_and_its_examples_load(
    settings_of, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "ontal.toml"
    file.write_text(re.sub(r"^#(?=[\w\[])", "", SAMPLE.read_text(), flags=re.MULTILINE))
    assert read_settings_file(file).keys() == TYPES.keys()
    for name in ("server.crt", "server.key", "ca.crt"):
        Path(name).touch()
    settings = settings_of("serve", "--config", file)
    [camera], [webhook], [broker] = settings.camera, settings.webhook, settings.mqtt
    assert read_listed([camera])[0].config.class_thresholds
    assert Receiver.read(webhook, ["https"]).model_fields_set == Receiver.model_fields.keys()
    assert Receiver.read(broker, ["mqtts"]).address.path == "/home/ontal"


def test_a_file_saved_on_windows_is_read(settings_of, tmp_path):
    file = tmp_path / "ontal.toml"
    file.write_text(
        'max_streams = 3\nmodel = "café"\nlog_level = "ERROR"', encoding="utf-8-sig", newline="\r\n"
    )
    settings = settings_of("serve", "--config", file)
    assert (settings.max_streams, settings.model, settings.log_level) == (3, "café", "error")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("MAX_STREAMS = 1", "did you mean 'max_streams'?"),
        ("max-streams = 1", "did you mean 'max_streams'?"),
        ('[[cameras]]\nid = "a"', "did you mean 'camera'?"),
        ('[camera]\nid = "a"', "[[camera]] tables"),
        ("max_streams = 1.5", "a whole number"),
        ("retention_days = false", "a number"),
        ("clips = 2", "true or false"),
        ("admin_token = 12345678901234567", "text in quotes"),
        ("retention_days = nan", "--retention-days"),
    ],
)
def test_a_mistake_in_the_file_is_named(settings_of, ontal, tmp_path, text, said):
    (tmp_path / "ontal.toml").write_text(text)
    result = ontal("serve", "--config", tmp_path / "ontal.toml", env={"COLUMNS": "300"})
    assert result.exit_code
    assert said in result.stderr


def test_a_misspelt_variable_is_an_error_and_a_stranger_is_not(settings_of, ontal, monkeypatch):
    monkeypatch.setenv("ONTAL_SERVICE_HOST", "10.0.0.1")
    settings_of("serve")
    for name in ("ONTAL_ADMIN_TOKENS", "ONTAL_admin_token"):
        with monkeypatch.context() as patch:
            patch.setenv(name, "hunter2")
            said = ontal("serve").stderr
        assert said == f"Error: {name} is no setting; did you mean ONTAL_ADMIN_TOKEN?\n"
