"""One open stream, pushed or pulled: its model, its run, and what it reports."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ontal.engine.lanes import Lane
from ontal.engine.models import Choice, LoadedModel
from ontal.engine.tracks import Successor, Track
from ontal.engine.work import Job, Outcome, Result
from ontal.events.runs import Run
from ontal.events.subscriptions import Subscriber
from ontal.ingest.requests import check_classes, check_config, options_of
from ontal.pipeline import Pipeline
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError
from ontal_models.video.snippets import Gap, Snippet


class Stream:
    task: asyncio.Task[None]  # set once the stream has been admitted

    def __init__(
        self,
        pipeline: Pipeline,
        config: pb.StreamConfig,
        *,
        live: bool,
        resume: pb.ResumePoint | None = None,
        sender: Subscriber | None = None,
    ) -> None:
        check_config(config)
        self.pipeline = pipeline
        self.config = config
        self.live = live
        self.run = Run(config.id, resume, self._publish_event)
        self.status = pb.Stream(config=config, run=self.run.id)
        self.model: LoadedModel | None = None  # the newest version that suits this stream
        self.stopped_by: InputError | None = None
        self._sender = sender
        self._track: Track | None = None

    def describe(self) -> pb.Stream:
        self.status.model = self.run.model
        self.status.position_seconds = self.run.position_seconds
        return self.status

    def stop(self, reason: InputError) -> None:
        if self.stopped_by is None:
            self.stopped_by = reason
            self.task.cancel()

    async def choose_model(self) -> LoadedModel:
        self.follow(await self.pipeline.models.choose(self.config.model))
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
        if self._track:
            deadline = time.monotonic() + self.pipeline.settings.model_switch_seconds
            self._track.successor = Successor(choice.model, deadline)
        else:
            self.run.model = choice.model.manifest.reference

    @asynccontextmanager
    async def lane(self) -> AsyncIterator[Lane]:
        """A place in the engine, from where the run stands, with a fresh detector."""
        assert self.model
        self._track = Track(self.model, options_of(self.config))
        try:
            async with self.pipeline.engine.lane(
                self._track,
                live=self.live,
                start_seconds=self.run.position_seconds,
                report=self._report,
            ) as lane:
                yield lane
        finally:
            self._track = None
            self.run.cancel_started()

    def report_gap(self, end_seconds: float, reason: str) -> None:
        if self.live and self.run.origin is not None:  # video that was lost had arrived too
            self.run.origin = min(self.run.origin, time.time() - end_seconds)
        self.status.gap_seconds += end_seconds - self.run.position_seconds
        self.run.report_gap(end_seconds, reason)

    def _report(self, result: Result) -> None:
        self.run.model = result.model.reference
        work = result.work if isinstance(result, Outcome) else None
        if isinstance(work, Job):
            self._advance(work)
        for detection in result.detections:
            self.run.report_detection(detection)
        if isinstance(result, Outcome) and result.failed:
            self.run.cancel_started()
        if isinstance(work, Gap):
            self.report_gap(work.end_seconds, work.reason)
        elif isinstance(work, Job) and isinstance(result, Outcome):
            self._report_snippet(work, result)

    def _advance(self, job: Job) -> None:
        if self.live:
            self.run.note_arrival(job.end_seconds, time.time() - time.monotonic() + job.arrived_at)
        if isinstance(job.content, Snippet):
            self.run.note_source_clock(job.end_seconds, job.content.source_seconds)
        self.run.position_seconds = job.end_seconds
        self.status.analysed_seconds += job.end_seconds - job.start_seconds

    def _report_snippet(self, job: Job, outcome: Outcome) -> None:
        lag = time.monotonic() - job.arrived_at
        self.status.lag.FromNanoseconds(round(lag * 1e9))
        stages = {
            "decode": job.queued_at - job.arrived_at,
            "queue": outcome.started_at - job.queued_at,
            "backbone": outcome.backbone_seconds,
            "head": outcome.head_seconds,
        }
        for stage, seconds in (*stages.items(), ("total", lag)):
            self.pipeline.metrics.stages[stage].observe(seconds)
        if (self._sender and self._sender.snippets) or self.pipeline.subscriptions.want_snippets:
            assert outcome.scores is not None
            snippet = pb.Snippet(
                stream=self.config.id,
                start_seconds=job.start_seconds,
                end_seconds=job.end_seconds,
                scores=dict(zip(outcome.model.classes, outcome.scores.tolist(), strict=True)),
            )
            for stage, seconds in stages.items():
                getattr(snippet, stage).FromNanoseconds(round(seconds * 1e9))
            self._publish(snippet)

    def _publish_event(self, event: pb.Event) -> None:
        kind = pb.EventKind.Name(event.kind).removeprefix("EVENT_KIND_").lower()
        self.pipeline.metrics.events.labels(kind, event.label).inc()
        self._publish(event)

    def _publish(self, message: pb.Event | pb.Snippet) -> None:
        self.pipeline.subscriptions.publish(message)
        if self._sender:
            self._sender.offer(message)
