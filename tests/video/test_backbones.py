import pytest
import torch
import transformers
from huggingface_hub import constants

from ontal_models.backbones import motion
from ontal_models.backbones.backbone import Backbone, ClipHistory
from ontal_models.backbones.recipe import resolve_recipe
from ontal_models.devices import choose_device
from ontal_models.errors import InputError
from ontal_models.video.snippets import Snippet
from tests.drawn_videos import draw_frame
from tests.tiny_backbones import save_image_model, tiny_resnet, tiny_xclip
from tests.video.streaming import run_file

FP32 = choose_device("cpu", "fp32")


def embed_clip(backbone, pictures):
    return backbone.embed([ClipHistory()], [Snippet(0, 0.25, tuple(pictures), 0.25)])[0]


def drawn_clip(frames, step=1 / 8):
    return [torch.from_numpy(draw_frame(n * step, 32, 32)) for n in range(frames)]


@pytest.fixture(scope="module", params=[tiny_xclip, tiny_resnet])
def backbone(request, tmp_path_factory):
    return Backbone(resolve_recipe(str(request.param(tmp_path_factory.mktemp("backbone")))), FP32)


@pytest.mark.parametrize("onednn", [True, False], ids=["packed", "as on CUDA"])
def test_xclip_matches_transformers(tmp_path, monkeypatch, onednn):
    if not onednn:
        monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    folder, clip = tiny_xclip(tmp_path), drawn_clip(8)
    model = transformers.XCLIPModel.from_pretrained(folder)
    scaled = torch.stack(clip) / 255
    pixels = (scaled - torch.tensor([0.45, 0.5, 0.4])) / torch.tensor([0.25, 0.2, 0.3])
    with torch.no_grad():
        video = model.get_video_features(pixels.permute(0, 3, 1, 2)[None])
        newest = model.vision_model.post_layernorm(video.last_hidden_state[-2:]).mean(dim=0)
        change = (scaled.mean(dim=-1).diff(dim=0).abs() - 0.03).clamp(min=0)
        weights = torch.nn.functional.avg_pool2d(change, 16).mean(dim=0).flatten() + 1e-4
        moving = weights / weights.sum() @ newest[1:]
        expected = torch.cat([video.pooler_output[0], model.visual_projection(newest[0]), moving])
    feature = embed_clip(Backbone(resolve_recipe(str(folder)), FP32), clip)
    torch.testing.assert_close(feature[: -motion.PROFILE_WIDTH], expected, atol=1e-4, rtol=0)


def test_the_motion_profile_says_how_much_moved_and_where():
    pictures = torch.zeros(2, 28, 28, 3, dtype=torch.uint8)
    pictures[1] = 5  # noise
    pictures[1, 4:8, 20:28] = 255  # row 1, columns 5 and 6
    maps = motion.motion_maps(motion.brightness(pictures)[None])
    profile = motion.motion_profile(motion.recent_motion(maps))[0].exp() - 1e-3
    expected = [1, 1, 0, 0, 0, 0] + [0, 1, 0, 0, 0, 0, 0] + [0, 0, 0, 0, 0, 1, 1]  # noqa: RUF005
    assert profile.tolist() == pytest.approx([0.97 * each for each in expected], abs=1e-5)


def test_features_do_not_depend_on_batching_or_on_reuse(backbone, clip):
    snippets = run_file(clip, recipe=backbone.recipe)[:6]
    seen, alone = [], []
    for snippet in snippets:
        seen += snippet.pictures
        alone.append(embed_clip(backbone, seen[-backbone.recipe.clip_frames :]))
    history, other = ClipHistory(), ClipHistory()
    first = backbone.embed([history, other, history], [snippets[0], snippets[5], snippets[1]])
    rest = backbone.embed([history] * 4, snippets[2:])
    torch.testing.assert_close(torch.cat([first[::2], rest]), torch.stack(alone), atol=1e-4, rtol=0)


def test_features_tell_motion_from_stillness(backbone):
    moving = drawn_clip(backbone.recipe.clip_frames)
    still = embed_clip(backbone, moving[-1:])
    assert still.shape == (backbone.recipe.width,)
    assert (embed_clip(backbone, moving) - still).abs().max() > 1


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        pytest.param(
            "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
        ),
    ],
)
def test_bf16_stays_close_to_fp32(backbone, device):
    fast = Backbone(backbone.recipe, choose_device(device, "bf16"))
    fast.warm_up()
    clip = drawn_clip(backbone.recipe.clip_frames)
    feature, exact = embed_clip(fast, clip).cpu(), embed_clip(backbone, clip)
    assert feature.dtype == torch.float32
    assert 0 < (feature - exact)[:16].norm() / exact[:16].norm() < 0.03


SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = SMALL | {"intermediate_size": 16, "image_size": 32, "patch_size": 16}


@pytest.mark.parametrize(
    "make",
    [
        lambda: transformers.ViTForImageClassification(transformers.ViTConfig(**VISION)),
        lambda: transformers.Dinov2Model(transformers.Dinov2Config(**VISION)),
        lambda: transformers.SiglipModel(
            transformers.SiglipConfig(text_config=SMALL, vision_config=VISION)
        ),
    ],
    ids=["vit classifier", "dinov2", "siglip"],
)
def test_image_models_give_the_same_features_on_every_load(tmp_path, make):
    recipe = resolve_recipe(str(save_image_model(make(), tmp_path)))
    assert (recipe.width, recipe.frames_per_stride) == (2 * 16 + 20 + 49, 1)
    first, second = (embed_clip(Backbone(recipe, FP32), drawn_clip(2)) for _ in range(2))
    assert torch.equal(first, second)


def test_unusable_backbones_are_refused_with_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    text_model = transformers.BertModel(transformers.BertConfig(**SMALL, vocab_size=9))
    (tiny_xclip(tmp_path / "broken") / "model.safetensors").write_bytes(b"broken")
    (tiny_xclip(tmp_path / "pickled") / "model.safetensors").rename(tmp_path / "pickled/model.bin")
    for name, cause in [
        (save_image_model(text_model, tmp_path / "text"), "not pictures"),
        (tmp_path / "broken", "neither X-CLIP nor an image model"),
        (tmp_path / "pickled", r"no model\.safetensors"),
        (tmp_path / "absent", "does not exist"),
        ("example/absent", "could not be downloaded"),
    ]:
        with pytest.raises(InputError, match=cause):
            resolve_recipe(str(name))


def test_a_changed_folder_is_not_the_backbone_that_was_pinned(tmp_path):
    recipe = resolve_recipe(str(tiny_xclip(tmp_path)))
    tiny_xclip(tmp_path, seed=1)
    with pytest.raises(InputError, match="has changed"):
        Backbone(recipe, FP32)


def test_a_warm_hub_cache_needs_no_network(tmp_path, monkeypatch):
    commit, repository = "a" * 40, tmp_path / "models--example--tiny"
    tiny_xclip(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("asked the network"))
    recipe = resolve_recipe("example/tiny")
    assert recipe.revision == commit
    assert Backbone(recipe, FP32).recipe == resolve_recipe(f"example/tiny@{commit}")


@pytest.mark.parametrize(("stride", "frames"), [(0.05, 1), (0.2, 2), (0.25, 2), (2.0, 16)])
def test_a_stride_holds_a_whole_number_of_frames(tmp_path, stride, frames):
    assert resolve_recipe(str(tiny_xclip(tmp_path)), stride).frames_per_stride == frames


@pytest.mark.parametrize("stride", [0, -1, 1e6, float("nan")])
def test_an_impossible_stride_is_refused(stride):
    with pytest.raises(InputError, match="stride must be"):
        resolve_recipe("any", stride)
