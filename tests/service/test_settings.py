"""Flags, variables and the settings file."""

from dataclasses import fields
from pathlib import Path

import pytest

from ontal.cli import serve as serve_command
from ontal.ingest.camera_list import read_listed
from ontal.settings import ClusterSettings, ConnectionSettings, ServerSettings

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def settings_of(ontal, monkeypatch):
    seen = []

    async def record(settings):
        seen.append(settings)

    def run(*arguments):
        result = ontal(*arguments)
        assert result.exit_code == 0, result.output
        return seen.pop()

    monkeypatch.setattr(serve_command, "_serve_until_signalled", record)
    monkeypatch.setattr(serve_command, "log_to_stderr", lambda: None)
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


def test_the_settings_page_is_complete_and_its_sample_loads(settings_of, tmp_path):
    page = (DOCS / "settings.md").read_text()
    for setting in fields(ServerSettings) + fields(ConnectionSettings) + fields(ClusterSettings):
        assert f"`{setting.name}`" in page
    (tmp_path / "ontal.toml").write_text(page.split("```toml")[1].split("```")[0])
    listed = read_listed(settings_of("serve", "--config", tmp_path / "ontal.toml").camera)
    assert listed[1].config.class_thresholds
