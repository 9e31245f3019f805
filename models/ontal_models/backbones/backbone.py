"""One backbone call over snippets from many streams."""

from collections.abc import Sequence
from functools import partial, reduce

import torch
from torch import Tensor

from ontal_models.backbones.checkpoints import find_checkpoint
from ontal_models.backbones.cpu_teams import CpuTeams, usable_threads
from ontal_models.backbones.networks import load_network
from ontal_models.backbones.stillness import Stillness
from ontal_models.cuda_graphs import BatchedFunction, BucketedGraphs, bucket_sizes
from ontal_models.devices import Compute
from ontal_models.errors import InputError
from ontal_models.recipe import FeatureRecipe
from ontal_models.video.snippets import Picture, Snippet

EncodedPicture = tuple[Tensor, ...]


class ClipHistory:
    """A stream's newest clip, kept encoded because the next one overlaps it."""

    def __init__(self) -> None:
        self.pictures: list[EncodedPicture] = []
        self.stillness = Stillness()
        self.feature = torch.empty(0)  # the newest, kept only where still clips are skipped


class Backbone:
    """Not thread-safe."""

    def __init__(self, recipe: FeatureRecipe, compute: Compute, skip_still: bool = False) -> None:
        network = load_network(find_checkpoint(recipe.require_backbone(), recipe.revision), compute)
        for setting in ("width", "image_size", "clip_frames"):
            if getattr(network, setting) != getattr(recipe, setting):
                raise InputError(
                    f"The model expects a {setting} of {getattr(recipe, setting)}, but the "
                    f"backbone {recipe.backbone} has {getattr(network, setting)}."
                )
        self.recipe = recipe
        self._device, self._skip_still = compute.device, skip_still
        self._encode_pictures: BatchedFunction
        self._describe_clips: BatchedFunction
        if compute.device.type == "cuda":
            self.batch_size = 64  # the most snippets worth one call
            self._encode_pictures = BucketedGraphs(network.encode_pictures)
            self._describe_clips = BucketedGraphs(network.describe_clips)
        else:
            teams = CpuTeams(usable_threads())
            self.batch_size = max(2, teams.count)
            self._encode_pictures = partial(teams.run, network.encode_pictures)
            self._describe_clips = partial(teams.run, network.describe_clips)

    @torch.inference_mode()
    def embed(self, histories: Sequence[ClipHistory], snippets: Sequence[Snippet]) -> Tensor:
        """float32 [len(snippets), width] on the device. A stream may repeat, oldest first.

        The histories change only if the call succeeds, so a failed batch can be tried again.
        """
        embed = self._embed_changed if self._skip_still else self._embed_all
        return embed(histories, snippets)

    def _embed_changed(
        self, histories: Sequence[ClipHistory], snippets: Sequence[Snippet]
    ) -> Tensor:
        """A clip is skipped if it and the one before lie within one run of still pictures."""
        runs: dict[ClipHistory, Stillness] = {}
        changed = []
        for row, (history, snippet) in enumerate(zip(histories, snippets, strict=True)):
            run = reduce(Stillness.after, snippet.pictures, runs.get(history, history.stillness))
            runs[history] = run
            if run.pictures < self.recipe.clip_frames + len(snippet.pictures):
                changed.append(row)
        chosen = [histories[row] for row in changed], [snippets[row] for row in changed]
        fresh = dict(zip(changed, self._embed_all(*chosen), strict=True)) if changed else {}
        features = []
        for row, history in enumerate(histories):
            history.stillness = runs[history]
            history.feature = fresh[row].clone() if row in fresh else history.feature
            features.append(history.feature)
        return torch.stack(features)

    def _embed_all(self, histories: Sequence[ClipHistory], snippets: Sequence[Snippet]) -> Tensor:
        length = self.recipe.clip_frames
        encoded = self._encode([picture for snippet in snippets for picture in snippet.pictures])
        newest: dict[ClipHistory, list[EncodedPicture]] = {}
        frames: list[EncodedPicture] = []
        for history, snippet in zip(histories, snippets, strict=True):
            known = newest.get(history, history.pictures)
            clip = (known + [encoded[id(picture)] for picture in snippet.pictures])[-length:]
            newest[history] = clip[:1] * (length - len(clip)) + clip
            frames += newest[history]
        (features,) = self._describe_clips(
            *(torch.stack(part).unflatten(0, (-1, length)) for part in zip(*frames, strict=True))
        )
        for history, clip in newest.items():
            history.pictures = clip
        return features

    def warm_up(self) -> None:
        """Pay for kernel choice and graph capture now, instead of on a stream's first snippets."""
        size = self.recipe.image_size
        count = min(self.recipe.frames_per_stride, self.recipe.clip_frames)
        largest = self.batch_size if self._device.type == "cuda" else 1
        for pictures_at_once in bucket_sizes(largest * count):
            shape = pictures_at_once, size, size, 3
            self._encode_pictures(torch.zeros(shape, dtype=torch.uint8, device=self._device))
        for batch in bucket_sizes(largest):
            pictures = torch.zeros(batch, count, size, size, 3, dtype=torch.uint8)
            snippets = [Snippet(0, 0.0, tuple(clip), 0.0) for clip in pictures]
            self.embed([ClipHistory() for _ in snippets], snippets)

    def _encode(self, pictures: Sequence[Picture]) -> dict[int, EncodedPicture]:
        """By the pictures' ids, since a slow or starting stream repeats them."""
        distinct = {id(picture): picture for picture in pictures}
        batch = torch.stack(
            [torch.as_tensor(picture, device=self._device) for picture in distinct.values()]
        )
        parts = self._encode_pictures(batch)
        # Copies, since a view would keep the whole batch alive for as long as one stream idles.
        return {key: tuple(part[row].clone() for part in parts) for row, key in enumerate(distinct)}
