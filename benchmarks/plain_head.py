"""The baseline head: stock `torch.nn` layers in fp32, run over each whole window at every step."""

from copy import deepcopy

import torch
from torch import Tensor

from ontal_models.oat.detections import Step, StreamOptions
from ontal_models.oat.tracker import Tracker, class_thresholds
from ontal_models.registry.model import Model


class PlainHead:
    """All of its streams step together. Its post-processing is the server's."""

    def __init__(self, model: Model, device: torch.device, streams: int = 1) -> None:
        manifest = model.manifest
        self._model = deepcopy(model).to(device)
        classes, network, decoding = manifest.classes, manifest.network, manifest.decoding
        self._queues = torch.zeros(
            streams, network.queue_length, manifest.recipe.width, device=device
        )
        self._histories = self._queues.new_zeros(streams, len(classes), decoding.history)
        thresholds = class_thresholds(classes, manifest.threshold, StreamOptions())
        self._trackers = [
            Tracker(classes, network.window, decoding, manifest.recipe.stride_seconds, thresholds)
            for _ in range(streams)
        ]

    @torch.inference_mode()
    def step(self, features: Tensor) -> list[Step]:
        head, newest = self._model.head, self._model.standardise(features.to(self._queues))
        self._queues = torch.cat([self._queues[:, 1:], newest[:, None]], dim=1)
        proposals, scores = head.observe(head.project(self._queues))
        ranked = head.rank(proposals)
        self._histories = torch.cat([self._histories[..., 1:], ranked.scores[..., :1]], dim=-1)
        rows = head.gate(ranked, self._histories).cpu().numpy()
        scores = head.decoding.snippet_calibration(scores.cpu().numpy())
        return [each.step(rows[i], scores[i]) for i, each in enumerate(self._trackers)]
