"""How a push begins a run, or goes on with one from its checkpoint."""

import time
from collections.abc import AsyncIterator

from ontal.errors import CursorExpired, NotReady, StreamRemoved
from ontal.events.checkpoints import Checkpoint, RunState
from ontal.events.cursors import PER_MILLISECOND, parse_cursor
from ontal.events.log import EventLog, Page
from ontal.events.runs import Run
from ontal.ingest.stream import Stream
from ontal.settings import ServerSettings
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.recipe import FeatureRecipe
from ontal_models.video.limits import MAX_FRAME_SECONDS

# For a highlight clip of the action under way. A live stream may go back by a minute at most.
ACTION_SECONDS, MOST_FOOTAGE_SECONDS = 10.0, 30.0


def lead_seconds(recipe: FeatureRecipe, settings: ServerSettings) -> float:
    """The backbone's clip, and the frame that was on show when it began."""
    if recipe.backbone is None:
        return 0.0
    clip = recipe.clip_frames * recipe.stride_seconds / recipe.frames_per_stride
    footage = min(settings.clip_pre_roll_seconds + ACTION_SECONDS, MOST_FOOTAGE_SECONDS)
    return max(clip + MAX_FRAME_SECONDS, footage if settings.clips else 0)


async def begin_push(stream: Stream, opening: pb.PushOpen) -> None:
    await stream.choose_model()
    id, point = stream.config.id, opening.resume if opening.HasField("resume") else None
    # The run's own sender need not wait for the lease of a server that is gone.
    is_own = _continues(point, await stream.stored_checkpoint()) if point else False
    earlier = await stream.claim(force=is_own)
    if point and earlier and _continues(point, earlier):
        # Should the store have lost its last writes, numbers must still not repeat.
        earlier.run.sequence = max(earlier.run.sequence, point.sequence)
        return await stream.restore(earlier)
    run = Run.from_point(id, point) if point else Run(id, RunState())
    if not opening.live:
        run.state.origin = time.time() - run.position_seconds
    return await stream.begin_run(run, earlier)


def _continues(point: pb.ResumePoint, checkpoint: Checkpoint | None) -> bool:
    if checkpoint and (checkpoint.pulled or checkpoint.run.id != point.run):
        raise NotReady("The run cannot be resumed, since another has begun under its stream's id.")
    if checkpoint and checkpoint.run.removed:
        raise StreamRemoved(pb.StreamConfig.FromString(checkpoint.config).id)
    return checkpoint is not None


async def missed_events(log: EventLog, opening: pb.PushOpen, last: int) -> AsyncIterator[pb.Event]:
    """Those that were stored but did not reach the sender, up to the sequence number `last`."""
    point, filter = opening.resume, pb.EventFilter(streams=[opening.config.id])
    if point.cursor:  # as a time, since the cursor's own event need not be kept any more
        filter.since.FromMilliseconds(parse_cursor(point.cursor) // PER_MILLISECOND)
    sequence, page = point.sequence, Page([], "", has_more=True)
    while sequence < last:
        if not page.has_more:
            raise CursorExpired("The log no longer holds the events that the push has missed.")
        page = await log.read(page.cursor, filter)
        for event in page.events:
            if event.run == point.run and sequence + 1 == event.sequence <= last:
                sequence += 1
                yield event
