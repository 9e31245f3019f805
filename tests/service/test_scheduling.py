"""Lanes and the choice of a batch, with no device and no clock."""

import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontal.engine.lanes import Lane
from ontal.engine.scheduling import FILE_PATIENCE_SECONDS, choose_batch
from ontal.engine.work import Job
from ontal_models.recipe import FeatureRecipe
from ontal_models.video.snippets import Snippet

RECIPE = FeatureRecipe(width=1, stride_seconds=1, clip_frames=8, frames_per_stride=2)


def new_lane(live=True):
    track = SimpleNamespace(model=SimpleNamespace(manifest=SimpleNamespace(recipe=RECIPE)))
    lane = Lane(track, live=live, start_seconds=0, capacity=999, report=None, wake=lambda _: None)
    lane.served_at = 0
    return lane


def add(lane, count):
    """Pictures are their own numbers, and a snippet arrives at its end."""

    async def run():
        for _ in range(count):
            index = round(lane.covered_seconds)
            await lane.add(Snippet(index, index + 1, (2 * index, 2 * index + 1), 0), index + 1)

    asyncio.run(run())


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(0, 9))))
def test_shedding_leaves_no_hole_no_stale_job_and_whole_clips(moves):
    lane, position, history = new_lane(), 0, []
    for added, allowed_lag, taken in moves:
        add(lane, added)
        lane.shed(arrived_before=lane.covered_seconds - allowed_lag)
        for _ in range(min(taken, len(lane.waiting.items))):
            work = lane.take()
            assert work.start_seconds == position
            position = work.end_seconds
            if isinstance(work, Job):
                assert work.arrived_at >= lane.covered_seconds - allowed_lag
                history = [*history, *work.content.pictures][-8:]
                assert history == list(range(2 * position))[-8:]


@pytest.mark.parametrize("size", [1, 3, 7])
def test_lanes_take_equal_turns_however_much_they_hold(size):
    lanes, served = [new_lane() for _ in range(5)], Counter()
    for number, lane in enumerate(lanes):
        add(lane, 50 + 100 * number)
    for now in range(1, 21):
        served.update(lane for lane, _ in choose_batch(lanes, lambda *_: 1 / size, now))
    assert [served[lane] for lane in lanes] == [4 * size] * 5


def test_files_wait_for_live_streams_but_not_for_ever():
    file, live = new_lane(live=False), new_lane()
    add(file, 50)
    add(live, 50)
    early, late = (
        [lane for lane, _ in choose_batch([file, live], lambda *_: 1 / 4, now)]
        for now in (1, FILE_PATIENCE_SECONDS + 1)
    )
    assert (early, late) == ([live] * 4, [file, live, live, live])
