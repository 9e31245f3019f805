"""What waits for what: lanes, the choice of a batch, and what is done together."""

import asyncio
import time
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontal.engine.lanes import Lane
from ontal.engine.models import LoadedModel
from ontal.engine.runner import Entry, run_batch
from ontal.engine.scheduling import FILE_PATIENCE_SECONDS, choose_batch
from ontal.engine.tracks import Track
from ontal.engine.work import Job
from ontal.ingest.inbox import Inbox
from ontal_client import features
from ontal_models.detector import Detector
from ontal_models.devices import choose_device
from ontal_models.oat.detections import StreamOptions
from ontal_models.recipe import FeatureRecipe
from ontal_models.video.packets import Packet
from ontal_models.video.snippets import Gap, Snippet
from tests.service.expectations import everything
from tests.service.feeds import Feed
from tests.tiny_models import tiny_model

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


def test_a_camera_is_decoded_a_few_packets_at_a_time_but_a_snippet_never_waits():
    async def run():
        inbox, batches = Inbox(live=True, max_lag_seconds=60), []

        async def decode():
            end = 0.25
            while await inbox.waiting.has_more():
                await inbox.gather(end, tick_seconds=1 / 30)
                batches.append([arrival.video.pts for arrival in inbox.take_batch()])
                end += 0.25 * (batches[-1][-1] + 1 >= end * 30)

        decoding = asyncio.create_task(decode())
        for pts in range(15):
            await inbox.put(Packet(b"frame", pts, pts, 1, keyframe=pts == 0))
            for _ in range(3):
                await asyncio.sleep(0)
        decoding.cancel()
        return batches

    assert asyncio.run(run()) == [[0], [1, 2, 3, 4], [5, 6], [7], [8, 9, 10, 11], [12, 13], [14]]


def test_streams_that_open_together_are_not_saved_together(recipe):
    model = tiny_model(recipe)
    tracks = [Track(model, StreamOptions()) for _ in range(200)]
    assert 50 < sum(track.is_due(time.monotonic() + 500, 1000) for track in tracks) < 150
    assert all(track.is_due(time.monotonic() + 1000, 1000) for track in tracks)


def test_a_lone_stream_never_waits_for_a_batch(serve, rows):
    feed = Feed(serve(batch_wait_seconds=3600).client, everything(), live=True)
    for count in (1, 2, 3):
        feed.send(features(rows(1)), until_snippets=count)
    feed.end()


def test_short_gaps_are_bridged_in_shared_batches(recipe, monkeypatch):
    model, step, sizes = tiny_model(recipe), Detector.step, []
    loaded = LoadedModel(model.manifest, Detector(model, choose_device("cpu", "fp32")), None)
    monkeypatch.setattr(
        Detector, "step", lambda *given: sizes.append(len(given[1])) or step(*given)
    )
    tracks, row = [Track(loaded, StreamOptions()) for _ in range(3)], np.ones(recipe.width, "f4")
    batch = [Entry(track, Job(row, 0, 0.25, 0, 0)) for track in tracks]
    batch += [Entry(track, Gap(0.25, 0.5 + 0.25 * n, "overload")) for n, track in enumerate(tracks)]
    run_batch(batch, checkpoint_seconds=5)
    assert sizes == [3, 3, 2, 1]
