"""The names of actions, and the text encoder."""

import re
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from tokenizers import Tokenizer

from ontal_models.backbones.checkpoints import find_checkpoint
from ontal_models.errors import InputError
from ontal_models.prompts.actions import NOTICE, check_actions, split_actions
from ontal_models.prompts.model import PromptModels
from ontal_models.prompts.text import TextEncoder
from tests.prompts.tiny_text import POSITIONS


@pytest.fixture(scope="module")
def encoder(recipe):
    return TextEncoder(find_checkpoint(recipe.backbone))


def test_commas_separate_actions():
    assert split_actions(" dunking  basketball,falling\tdown, ") == [
        "dunking basketball",
        "falling down",
    ]
    check_actions([f"{number:0100}" for number in range(32)])


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([str(number) for number in range(33)], "32 actions, not 33"),
        (["a" * 101], "1 to 100 printable"),
        (["  "], "1 to 100 printable"),
        (["a\x1b[2J"], "1 to 100 printable"),
        (["falling down", "Falling  down"], "named twice"),
    ],
)
def test_bad_names_are_refused(actions, message):
    with pytest.raises(InputError, match=message):
        check_actions(actions)


@given(st.lists(st.text(max_size=8), min_size=1, max_size=4))
def test_a_phrase_means_the_same_in_any_company(encoder, phrases):
    alone = torch.cat([encoder.encode([phrase]) for phrase in phrases])
    torch.testing.assert_close(encoder.encode(phrases), alone, atol=1e-4, rtol=0)


def test_the_encoder_agrees_with_transformers(encoder, recipe):
    from transformers import XCLIPTextConfig, XCLIPTextModel

    checkpoint, phrase = find_checkpoint(recipe.backbone), "Falling down"
    sizes = {"vocab_size": 258, "max_position_embeddings": POSITIONS, "intermediate_size": 64}
    config = XCLIPTextConfig(**checkpoint.read_json("config.json")["text_config"] | sizes)
    theirs, weights = XCLIPTextModel(config).eval(), load_file(checkpoint.weight_files[0])
    theirs.load_state_dict(
        {
            name: weights["text_model." + name.removeprefix("text_model.")]
            for name in theirs.state_dict()
        }
    )
    ids = Tokenizer.from_file(str(checkpoint.fetch("tokenizer.json"))).encode(phrase).ids
    expected = (
        theirs(torch.tensor([ids])).last_hidden_state[:, -1] @ weights["text_projection.weight"].T
    )
    torch.testing.assert_close(
        encoder.encode([phrase]), expected / expected.norm(), atol=1e-4, rtol=0
    )


def test_a_phrase_of_too_many_tokens_is_refused_and_not_cut(encoder):
    with pytest.raises(InputError, match="too long for the text encoder"):
        encoder.encode(["short", "倒" * 20])


def test_a_backbone_folder_needs_a_tokenizer(recipe, tmp_path):
    shutil.copytree(recipe.backbone, tmp_path / "copy", ignore=lambda *_: ["tokenizer.json"])
    with pytest.raises(InputError, match=r"has no tokenizer\.json"):
        TextEncoder(find_checkpoint(str(tmp_path / "copy")))


def test_the_reference_tells_sets_of_actions_apart(tiny_preview):
    manifest = PromptModels().manifest
    sets = ["a", "b"], ["b", "a"], ["a, b"], ["a"]
    assert len({manifest(actions).reference for actions in sets}) == len(sets)
    assert PromptModels().manifest(["a"]).reference == manifest(["a"]).reference


def test_the_notice_gives_the_documented_figures():
    page = (Path(__file__).parents[2] / "docs" / "preview.md").read_text()
    rows = re.findall(r"^\| \*\*.*\*\*([\d.]+)\*\* \| ([\d.]+) ", page, re.MULTILINE)
    documented = [f"{float(figure):.0f}" for column in zip(*rows, strict=True) for figure in column]
    assert re.findall(r"\d+", NOTICE) == documented
