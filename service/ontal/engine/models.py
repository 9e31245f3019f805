"""The models in memory, and which version each name stands for at the moment."""

import asyncio
import logging
import math
import time
from collections.abc import Collection, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from weakref import WeakValueDictionary

import torch

from ontal.engine.loading import on_passing_thread
from ontal.errors import NotReady
from ontal_models.backbones.backbone import Backbone
from ontal_models.detector import Detector, StepModel
from ontal_models.devices import Compute
from ontal_models.errors import InputError
from ontal_models.prompts.actions import NOTICE
from ontal_models.prompts.model import PromptModels
from ontal_models.recipe import FeatureRecipe
from ontal_models.registry.manifest import Manifest
from ontal_models.registry.sources import load_model
from ontal_models.registry.store import Registry, UnknownModel

log = logging.getLogger(__name__)

KEEP_UNUSED_SECONDS = 300.0
RETRY_BROKEN_SECONDS = 30.0


@dataclass(eq=False)
class LoadedModel:
    manifest: Manifest
    detector: Detector
    backbone: Backbone | None  # None for a model trained from .npy features
    # What a snippet cost in the latest batch, by which the engine sizes the next.
    embed_seconds: float = math.inf
    step_seconds: float = 0.0

    def reads_like(self, other: "LoadedModel") -> bool:
        """Whether both models make the same features from a stream."""
        mine, theirs = self.manifest, other.manifest
        return mine.recipe == theirs.recipe and mine.crop == theirs.crop


@dataclass
class Choice:
    """What one name, such as falls or falls@staging, stands for."""

    model: LoadedModel
    used_at: float
    problem: str = ""  # why the version that it should stand for is not in use
    broken: Manifest | None = None
    retry_at: float = 0.0


class ModelPool:
    def __init__(
        self, registry: Registry, compute: Compute, device_thread: Executor, skip_still: bool
    ) -> None:
        self._skip_still = skip_still
        self._registry, self._compute, self._device_thread = registry, compute, device_thread
        self._default = ""
        self._default_is_fixed = False
        self._choices: dict[str, Choice] = {}
        self._versions: WeakValueDictionary[str, LoadedModel] = WeakValueDictionary()
        self._backbones: WeakValueDictionary[FeatureRecipe, Backbone] = WeakValueDictionary()
        self._loading = asyncio.Lock()
        self._prompt_models: PromptModels | None = None
        # Any other preview lasts only while a stream holds it. This one keeps the backbone loaded.
        self._last_preview: LoadedModel | None = None

    @property
    def default_name(self) -> str:
        """The default model's name in the registry, if that is where it is from."""
        return self._default

    async def set_default(self, source: str) -> None:
        """The operator's choice, which alone may be a folder or a hub address."""
        try:
            self._registry.resolve(source)
        except InputError:
            model = await on_passing_thread(load_model, source, self._registry)
            self._choices[""] = Choice(await self._prepare(model), time.monotonic())
            self._default_is_fixed = True
        else:
            self._default = source
            await self.choose("")

    async def set_default_actions(self, actions: Sequence[str]) -> None:
        self._choices[""] = await self.preview(actions)
        self._default_is_fixed = True

    async def preview(self, actions: Sequence[str]) -> Choice:
        """A model of these actions' names, shared by the streams that name the same ones."""
        async with self._loading:
            if self._prompt_models is None:
                try:
                    self._prompt_models = await on_passing_thread(PromptModels)
                except InputError as error:
                    raise NotReady(str(error)) from None
                log.warning(NOTICE)
            reference = self._prompt_models.manifest(actions).reference
            if (loaded := self._versions.get(reference)) is None:
                model = await on_passing_thread(self._prompt_models.build, actions)
                loaded = self._versions[reference] = await self._prepare(model)
            self._last_preview = loaded
            return Choice(loaded, time.monotonic())

    async def choose(self, name: str) -> Choice:
        """Look a name up in the registry. If that fails, its last good version stands."""
        known = self._choices.get(name)
        if not name and self._default_is_fixed:
            return self._choices[name]
        if not (name or self._default):
            raise InputError(
                "The stream names no model and no actions, and the server has no default."
            )
        manifest = None
        try:
            manifest = await asyncio.to_thread(self._registry.resolve, name or self._default)
            if known and manifest == known.broken and time.monotonic() < known.retry_at:
                return known
            model = await self._load(manifest)
        except InputError as error:
            if known is None:
                raise error if isinstance(error, UnknownModel) else NotReady(str(error)) from None
            if known.problem != str(error):
                log.error("%s keeps serving: %s", known.model.manifest.reference, error)
            known.problem, known.broken = str(error), manifest
            known.retry_at = time.monotonic() + RETRY_BROKEN_SECONDS
            return known
        self._choices[name] = Choice(model, time.monotonic())
        return self._choices[name]

    async def version(self, reference: str, actions: Sequence[str]) -> LoadedModel:
        """The very version that a checkpoint names."""
        if actions:
            return (await self.preview(actions)).model
        default = self._choices.get("")
        if default and default.model.manifest.reference == reference:
            return default.model
        return (await self.choose(reference)).model

    def forget_unused(self, names_in_use: Collection[str]) -> None:
        for name, choice in list(self._choices.items()):
            if not name or name in names_in_use:
                choice.used_at = time.monotonic()
            elif time.monotonic() - choice.used_at > KEEP_UNUSED_SECONDS:
                del self._choices[name]

    async def _load(self, manifest: Manifest) -> LoadedModel:
        loaded = self._versions.get(manifest.reference)
        if loaded and loaded.manifest == manifest:
            return loaded
        async with self._loading:
            loaded = self._versions.get(manifest.reference)
            if not (loaded and loaded.manifest == manifest):
                model = await on_passing_thread(self._registry.load, manifest.reference)
                loaded = self._versions[manifest.reference] = await self._prepare(model)
            return loaded

    async def _prepare(self, model: StepModel) -> LoadedModel:
        recipe, compute = model.manifest.recipe, self._compute
        # CUDA graphs are captured on the thread that replays them, while it runs nothing else.
        on_device = partial(asyncio.get_running_loop().run_in_executor, self._device_thread)
        backbone = self._backbones.get(recipe)
        try:
            if backbone is None and recipe.backbone:
                backbone = await on_passing_thread(Backbone, recipe, compute, self._skip_still)
                await on_device(backbone.warm_up)
                self._backbones[recipe] = backbone
            build = partial(Detector, model, compute)
            is_cuda = compute.device.type == "cuda"
            detector = await (on_device(build) if is_cuda else on_passing_thread(build))
        except torch.OutOfMemoryError:
            raise NotReady(f"{model.manifest.reference} does not fit in memory.") from None
        log.info("Loaded %s.", model.manifest.reference)
        return LoadedModel(model.manifest, detector, backbone)
