import re

from typer.testing import CliRunner

from ontal.cli.main import app


def test_the_demo_trains_a_real_backbone_s_model_and_finds_the_actions_of_an_unseen_scene():
    result = CliRunner().invoke(app, ["demo", "--seconds", "10"])
    assert result.exit_code == 0, result.output
    assert re.search(r"completed +jumping .* jumping ", result.stdout)
    assert "Found 2 of 2 actions, with 0 false alarms." in result.stdout
