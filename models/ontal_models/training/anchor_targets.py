"""What each anchor should say at each step. Times are in snippets."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ontal_models.oat.proposals import iou
from ontal_models.oat.shape import NetworkShape

POSITIVE_IOU = 0.5
ANCHORS = 6


class Targets(NamedTuple):
    classes: Tensor  # [steps, anchors, classes] of 0 and 1
    regression: Tensor  # [steps, anchors, 2], towards the best-overlapping instance
    positive: Tensor  # [steps, anchors]


def anchor_targets(shape: NetworkShape, segments: Tensor, now: Tensor, classes: int) -> Targets:
    """For steps whose newest snippets are complete at the times `now`."""
    # One instance that matches nothing, so that there is always a best one.
    segments = torch.cat([segments, segments.new_tensor([[-1e6, -1e6, 0]])])
    near = (segments[:, 1] > now[:, None] - shape.window) & (segments[:, 0] < now[:, None])
    nearest = near.byte().topk(max(1, int(near.sum(1).max())), dim=1).indices
    starts, ends, labels = segments[nearest][:, None].unbind(-1)  # [steps, 1, instances]
    # What lies before the window cannot be seen; the tracker supplies such starts.
    starts, ends = (starts - now[:, None, None]).clamp(min=-shape.window), ends - now[:, None, None]
    anchors = now.new_tensor(shape.anchors)[:, None]

    overlap = iou(-anchors, torch.zeros_like(anchors), starts, ends)
    matches = overlap >= POSITIVE_IOU
    matches |= (anchors == anchors.max()) & (starts <= -anchors) & (ends >= 0)
    matches |= (anchors == anchors.min()) & (starts >= -anchors) & (ends <= 0)
    matches &= near.gather(1, nearest)[:, None]

    present = now.new_zeros(*matches.shape[:2], classes)
    present.scatter_add_(2, labels.long().expand_as(matches), matches.float())
    best = (overlap + matches).argmax(-1, keepdim=True)
    start, end = (times.expand_as(overlap).gather(-1, best) for times in (starts, ends))
    # An end far ahead cannot be foreseen, and would swamp the loss.
    end = end.clamp(max=shape.window)
    regression = torch.cat([end / anchors, ((end - start).clamp(min=1) / anchors).log()], dim=-1)
    return Targets(present.clamp(max=1), regression, matches.any(-1))


def fit_to_actions(shape: NetworkShape, lengths: np.ndarray) -> NetworkShape:
    """A window that holds most actions whole, with anchors to match."""
    short, long = np.percentile(lengths, [5, 95])
    window = int(np.clip(2 ** np.ceil(np.log2(1.25 * long)), 16, 64))
    anchors = np.geomspace(np.clip(short, 2, window / 4), window, ANCHORS).round().astype(int)
    fitted = {"window": window, "anchors": sorted(set(anchors.tolist()))}
    return NetworkShape.model_validate(shape.model_dump() | fitted)
