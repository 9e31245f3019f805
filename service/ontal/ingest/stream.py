"""One open stream, pushed or pulled: its lease, its model, and its place in the engine."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from ontal.engine.lanes import Lane
from ontal.engine.models import Choice, LoadedModel
from ontal.engine.tracks import Successor, Track
from ontal.errors import Interrupted, StreamExists, StreamRemoved, StreamTakenOver
from ontal.events.checkpoints import Checkpoint
from ontal.events.journal import Writer
from ontal.events.runs import Run
from ontal.events.stores.interface import Standing
from ontal.ingest.reporting import Reporter
from ontal.ingest.requests import check_classes, check_config, options_of
from ontal.pipeline import Pipeline
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError

log = logging.getLogger(__name__)

LEASE_PREFIX = "stream/"


class Stream:
    task: asyncio.Task[InputError | None]  # set once admitted; its result is why the stream ended

    def __init__(
        self, pipeline: Pipeline, config: pb.StreamConfig, *, live: bool, pulled: bool = False
    ) -> None:
        check_config(config)
        self.pipeline, self.config, self.live, self.pulled = pipeline, config, live, pulled
        self.reporter = Reporter(pipeline, config, live, pulled)
        self.status, self.glimpses = self.reporter.status, self.reporter.glimpses
        self.recorder = pipeline.clips.recorder(
            live, lambda: self.run.position_seconds, config.crop
        )
        self.model: LoadedModel | None = None  # the newest version that suits this stream
        self.stopped_by: InputError | None = None
        self.has_begun = asyncio.Event()  # or has failed to
        self.is_ending = False
        self._work: asyncio.Future[None] | None = None
        self._track: Track | None = None
        self._restored: Track | None = None  # from a checkpoint, until a lane takes it
        self._has_lease = False

    @property
    def run(self) -> Run:
        return self.reporter.run

    @property
    def is_idle(self) -> bool:
        return not self.run.state.started

    @property
    def follows_promotions(self) -> bool:
        return self.model is not None and not self.config.actions

    @property
    def next_model(self) -> LoadedModel:
        """The version that the next lane begins with."""
        assert self.model
        return self._restored.model if self._restored else self.model

    def describe(self) -> pb.Stream:
        state = self.run.state
        return self.status.message(state.id, state.model, state.position_seconds)

    async def stored_checkpoint(self) -> Checkpoint | None:
        data = await self.pipeline.store.checkpoint(LEASE_PREFIX + self.config.id)
        return None if data is None else Checkpoint.load(data)

    async def claim(self, *, force: bool = False) -> Checkpoint | None:
        """Become the id's one writer, and return what the last one left."""
        lease = await self.pipeline.leases.acquire(
            LEASE_PREFIX + self.config.id,
            self._lose_lease,
            lambda: self.describe().SerializeToString(),
            force=force,
        )
        if lease is None:
            raise StreamExists(f"The stream {self.config.id!r} already has a source.")
        self._has_lease = True
        self.reporter.writer = Writer(
            self.pipeline.journal, lease, self.reporter.deliver, lambda: self._lose_lease("lost")
        )
        return await self.stored_checkpoint()

    async def restore(self, checkpoint: Checkpoint) -> None:
        """Take up the checkpoint's run. Its detector goes on in the next lane."""
        self.reporter.run = Run(self.config.id, checkpoint.run)
        try:
            if checkpoint.track:
                config = pb.StreamConfig.FromString(checkpoint.config)
                model = await self.pipeline.models.version(checkpoint.run.model, config.actions)
                self._restored = Track(model, options_of(config), checkpoint.track)
        except InputError as error:
            log.warning("The open actions of %r are cancelled: %s", self.config.id, error)
        if self._restored is None and checkpoint.run.started:
            self.reporter.close_detector()

    async def close_restored(self) -> None:
        """Close the actions that a checkpoint holds open, where no video will follow them."""
        if self._restored:
            async with self.lane():
                pass

    async def begin_run(self, run: Run, earlier: Checkpoint | None) -> None:
        if earlier:
            await self.restore(earlier)
            await self.close_restored()
        self.reporter.run = run
        if self.model:
            run.state.model = self.model.manifest.reference
        self.reporter.commit(b"")
        await self.reporter.writer.settled.wait()

    async def live_out(
        self, begin: Callable[[], Awaitable[None]], work: Callable[[], Awaitable[None]]
    ) -> InputError | None:
        """Only `work` is ever cancelled, so that no lease or event is left halfway."""
        try:
            await begin()
            await self.pipeline.leases.renew(self.reporter.writer.lease)  # shows it to others
            self.has_begun.set()
            # Only now: the video of the actions that `begin` closed went with their server.
            self.reporter.on_event = self.recorder.note if self.recorder else None
            if self.stopped_by is None:
                self._work = asyncio.ensure_future(work())
                await asyncio.wait([self._work])
                if not self._work.cancelled():
                    self._work.result()
        except InputError as error:
            self.stopped_by = self.stopped_by or error
        finally:
            self.is_ending = True
            self.has_begun.set()
            await self._end()
        return self.stopped_by

    def stop(self, reason: InputError) -> None:
        """After `Interrupted`, open actions stay open in the checkpoint for whoever goes on."""
        if self.stopped_by is None and not self.is_ending:
            self.stopped_by, self.is_ending = reason, True
            self.reporter.is_detached |= isinstance(reason, Interrupted)
            if self._work:
                self._work.cancel()

    async def choose_model(self) -> LoadedModel:
        models, actions = self.pipeline.models, self.config.actions
        self.follow(
            await (models.preview(actions) if actions else models.choose(self.config.model))
        )
        assert self.model
        return self.model

    def follow(self, choice: Choice) -> None:
        """Take the version that the stream's model name now stands for, if it suits."""
        if choice.problem:
            self.status.last_error = choice.problem
        if choice.model is self.model:
            return
        try:
            check_classes(self.config, choice.model.manifest)
            if self.model and self.model.backbone:
                choice.model.manifest.recipe.require_backbone()
        except InputError as error:
            if self.model is None:
                raise
            self.status.last_error = str(error)
            return
        self.model = choice.model
        self.pipeline.metrics.expect_classes(self.model.manifest.classes)
        if self._track:
            self._offer_model(self._track)
        elif not self._restored:
            self.run.state.model = choice.model.manifest.reference

    def lane(self) -> AbstractAsyncContextManager[Lane]:
        """A place in the engine, from where the run stands."""
        track, self._restored = self._restored, None
        return self._lane(track or Track(self.next_model, options_of(self.config)))

    @asynccontextmanager
    async def _lane(self, track: Track) -> AsyncIterator[Lane]:
        self._track = track
        self._offer_model(track)
        try:
            async with self.pipeline.engine.lane(
                track,
                live=self.live,
                start_seconds=self.run.position_seconds,
                report=self.reporter.report,
            ) as lane:
                yield lane
        finally:
            self._track = None
            if self.run.state.started:
                self.reporter.close_detector()

    def _offer_model(self, track: Track) -> None:
        if self.model and (track.successor or self.model is not track.model):
            deadline = time.monotonic() + self.pipeline.settings.model_switch_seconds
            track.successor = Successor(self.model, deadline)

    def _lose_lease(self, standing: Standing) -> None:
        if standing == "recalled":
            return self.stop(StreamRemoved(self.config.id))
        self.reporter.is_detached = True
        self.stop(StreamTakenOver())
        self.stopped_by = StreamTakenOver()  # even if it was ending, since its end was not stored
        return None

    async def _end(self) -> None:
        if not self._has_lease:
            return
        writer = self.reporter.writer
        try:
            if not self.reporter.is_detached:
                await self.close_restored()
                if self._work and not self.pulled and isinstance(self.stopped_by, StreamRemoved):
                    self.run.state.removed = True
                    self.reporter.commit()
            await writer.settled.wait()
        finally:
            self.reporter.is_detached |= not writer.settled.is_set()
            # Without a run of its own, it cannot vouch for what the last writer left open.
            goes_on = self.pulled and not isinstance(self.stopped_by, StreamRemoved)
            unfinished = goes_on or self.reporter.is_detached or self._work is None
            await self.pipeline.leases.release(writer.lease, unfinished=unfinished)
