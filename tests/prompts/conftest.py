import pytest

from ontal_models.backbones.recipe import resolve_recipe
from ontal_models.prompts import model
from tests.prompts.tiny_text import tiny_xclip_with_text
from tests.service.conftest import clip, http_camera, ontal, registry, serve, stack  # noqa: F401


@pytest.fixture(scope="session")
def recipe(tmp_path_factory):
    return resolve_recipe(str(tiny_xclip_with_text(tmp_path_factory.mktemp("backbone"))))


@pytest.fixture
def tiny_preview(recipe, monkeypatch):
    """Previews take the tiny X-CLIP in place of the default one."""
    monkeypatch.setattr(model, "resolve_recipe", lambda: recipe)
