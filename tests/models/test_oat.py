import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ontal_models.oat.instances import Candidate, InstancePicker, PickerState, whole_video_nms
from ontal_models.oat.network import OatNetwork, Observation
from ontal_models.oat.paper import PAPER_DECODING, PAPER_SHAPE
from ontal_models.oat.proposals import Proposals, propose, suppress_overlaps
from ontal_models.oat.shape import NetworkShape
from ontal_models.oat.suppress_net import SuppressNet
from ontal_models.training.anchor_targets import anchor_targets, fit_to_actions


def parameters(network):
    return sum(each.numel() for each in network.parameters())


def test_the_paper_preset_has_the_paper_s_size():
    with torch.device("meta"):
        assert parameters(OatNetwork(PAPER_SHAPE, 4096, classes=20)) == 92_432_407
    assert parameters(SuppressNet(PAPER_DECODING.history, PAPER_DECODING.gate_width, False)) == 8449


def targets_at(now, *segments):
    shape = NetworkShape(window=16, anchors=(4, 8, 16))
    targets = anchor_targets(shape, torch.tensor(segments).float(), torch.tensor([float(now)]), 2)
    return [each[0] for each in targets]


def test_anchors_match_by_overlap_and_regress_to_the_instance():
    classes, regression, positive = targets_at(20, (13, 19, 1), (100, 104, 0))
    assert classes.tolist() == [[0, 0], [0, 1], [0, 0]]
    assert positive.tolist() == [False, True, False]
    assert regression[1].tolist() == pytest.approx([-1 / 8, math.log(6 / 8)])


def test_the_extreme_anchors_catch_what_is_too_short_or_too_long():
    assert targets_at(20, (18, 19, 0))[2].tolist() == [True, False, False]
    assert targets_at(50, (0, 90, 0))[2].tolist() == [False, False, True]
    assert not targets_at(50, (0, 10, 0))[2].any()


def test_overlapping_classes_share_an_anchor_that_regresses_to_the_better():
    classes, regression, _ = targets_at(20, (12, 20, 0), (14, 21, 1))
    assert classes[1].tolist() == [1, 1]
    assert regression[1].tolist() == [0, 0]


@pytest.mark.parametrize(("lengths", "window"), [([1, 3, 5], 16), ([6, 40, 45], 64), ([900], 64)])
def test_the_window_and_anchors_follow_the_actions(lengths, window):
    shape = fit_to_actions(NetworkShape(), np.array(lengths))
    assert shape.window == shape.anchors[-1] == window
    assert shape.anchors[0] <= max(2, lengths[0] * 2)


def test_boundaries_move_towards_each_class_s_own_snippet_scores():
    shape = NetworkShape(window=16, anchors=(8,))
    logits = torch.full((1, 16, 2), -5.0)
    logits[0, 5:13, 0] = logits[0, 7:15, 1] = 5
    seen = Observation(torch.ones(1, 1, 2), torch.tensor([[[-0.25, 0.0]]]), logits)
    plain = propose(shape, torch.tensor([8.0]), seen, refine=False)
    assert (plain.starts.flatten().tolist(), plain.ends.flatten().tolist()) == ([-10] * 2, [-2] * 2)
    refined = propose(shape, torch.tensor([8.0]), seen, refine=True)
    assert refined.starts.flatten().tolist() == pytest.approx([-11, -9], abs=0.5)
    assert refined.ends.flatten().tolist() == pytest.approx([-3, -1], abs=0.5)


@given(st.integers(0, 10_000))
def test_batched_nms_keeps_what_plain_nms_keeps(seed):
    generator = torch.Generator().manual_seed(seed)
    starts, lengths, scores = torch.rand(3, 1, 2, 6, generator=generator)
    # Overlaps count alike at any scale: no floor on the denominator.
    proposals = Proposals(starts / 10, (starts + lengths) / 10, scores, torch.zeros(1, 2, 6, 0))

    def listed(each):
        rows = torch.stack(each[:3], -1)[0].tolist()
        return [Candidate(c, *row) for c in range(2) for row in rows[c] if row[2] > 0.1]

    assert sorted(listed(suppress_overlaps(proposals, 0.1))) == sorted(
        whole_video_nms(listed(proposals))
    )


def emissions(early, *steps):
    picker = InstancePicker(0.5, early, 64, PickerState())
    return [
        picker.step([Candidate(0, *each) for each in step], now)
        for now, step in enumerate(steps, 10)
    ]


def test_by_default_the_best_ended_proposal_goes_out_when_the_gate_opens():
    unfinished, weak, best, late = (
        (4, 12, 0.9, 1),
        (4, 10, 0.4, 0),
        (4, 11, 0.8, 0),
        (5, 12, 0.6, 1),
    )
    steps = [[unfinished], [weak], [best], [late], [late]]
    assert emissions(False, *steps) == [[], [], [], [Candidate(0, *best)], []]
    assert emissions(True, *steps) == [[Candidate(0, *unfinished)], [], [], [], []]


def test_a_held_proposal_goes_out_when_no_more_come_even_if_the_gate_stays_shut():
    assert emissions(False, [(4, 9, 0.7, 0)], []) == [[], [Candidate(0, 4, 9, 0.7, 0)]]
