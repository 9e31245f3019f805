"""A model made from the names of actions, which runs in the same detector as a trained one."""

import hashlib
import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

from ontal_models.backbones.checkpoints import find_checkpoint
from ontal_models.backbones.recipe import resolve_recipe
from ontal_models.devices import Compute
from ontal_models.prompts.actions import check_actions
from ontal_models.prompts.head import DECODING, SHAPE, PromptHead
from ontal_models.prompts.text import TextEncoder
from ontal_models.registry.manifest import Manifest
from ontal_models.standardisation import Standardise

# Goes up whenever the same phrases would score otherwise, so that old checkpoints are refused.
VERSION = 1
# What an action has to match better than. The phrases go in bare, as X-CLIP's training had them.
BACKGROUNDS = (
    "an empty room",
    "an empty place",
    "standing",
    "sitting",
    "walking",
    "looking around",
    "playing sports",
)


class PromptManifest(Manifest):
    @property
    def reference(self) -> str:
        """No registry name has a colon."""
        identity = json.dumps([VERSION, self.recipe.revision, self.classes])
        return f"{self.name}:{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


@dataclass
class PromptModel:
    manifest: Manifest
    standardise: Standardise
    head: PromptHead

    def head_on(self, compute: Compute) -> PromptHead:
        return deepcopy(self.head).to(compute.device)


class PromptModels:
    """Holds the text encoder, and nothing for any set of actions."""

    def __init__(self) -> None:
        self.recipe = resolve_recipe()
        checkpoint = find_checkpoint(self.recipe.require_backbone(), self.recipe.revision)
        self.encoder = TextEncoder(checkpoint)
        self._backgrounds = self.encoder.encode(BACKGROUNDS)

    def manifest(self, actions: Sequence[str]) -> Manifest:
        check_actions(actions)
        return PromptManifest(
            name="preview",
            classes=tuple(actions),
            recipe=self.recipe,
            standardised=False,
            network=SHAPE,
            decoding=DECODING,
        )

    def build(self, actions: Sequence[str]) -> PromptModel:
        return PromptModel(
            self.manifest(actions),
            Standardise(self.recipe.width, active=False),
            PromptHead(self.encoder.encode(actions), self._backgrounds),
        )
