"""Turns a stream's results into events, and writes them together with its checkpoint."""

import time
from collections.abc import Callable

from ontal.engine.work import Job, Outcome, Result
from ontal.events.checkpoints import Checkpoint, RunState
from ontal.events.journal import Message, Writer, set_seconds
from ontal.events.kinds import kind_of
from ontal.events.runs import Run
from ontal.events.subscriptions import Subscriber
from ontal.ingest.glimpses import Glimpses
from ontal.ingest.status import Status
from ontal.pipeline import Pipeline
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.video.snippets import Gap, Snippet


class Reporter:
    writer: Writer  # set once the stream holds its lease

    def __init__(
        self, pipeline: Pipeline, config: pb.StreamConfig, live: bool, pulled: bool
    ) -> None:
        self._pipeline, self._config, self._live, self._pulled = pipeline, config, live, pulled
        self.run = Run(config.id, RunState())
        self.status = Status(config, pipeline.worker)
        self.glimpses = Glimpses()
        self.sender: Subscriber | None = None
        self.acknowledges = False
        self.on_event: Callable[[pb.Event], None] | None = None  # before it is stored
        self.lead_seconds = 0.0
        self.shed_seconds = 0.0
        # Whoever goes on with the run does so from its last checkpoint, so nothing more counts.
        self.is_detached = False
        self._track = b""

    def resume_point(self) -> pb.ResumePoint:
        state = self.run.state
        return pb.ResumePoint(
            run=state.id,
            position_seconds=state.position_seconds,
            sequence=state.sequence,
            source_seconds=self.run.source_seconds(state.position_seconds),
            lead_seconds=self.lead_seconds,
        )

    def commit(self, track: bytes | None = None) -> None:
        """Write the run's new events. Without `track`, the detector's last saved state stands."""
        events = self.run.take_events()
        if self.is_detached:
            return
        self._track = self._track if track is None else track
        if self.on_event:
            for event in events:
                self.on_event(event)
        checkpoint = Checkpoint(
            config=self._config.SerializeToString(),
            pulled=self._pulled,
            run=self.run.state,
            track=self._track,
        )
        acknowledgement = [self.resume_point()] if self.acknowledges else []
        self.writer.write([*events, *acknowledgement], checkpoint.dump())

    def close_detector(self) -> None:
        self.run.cancel_started()
        self.commit(b"")

    def report(self, result: Result) -> None:
        self.run.state.model = result.model.reference
        work = result.work if isinstance(result, Outcome) else None
        if isinstance(work, Job):
            self._advance(work)
        for detection in result.detections:
            self.run.report_detection(detection)
        if not isinstance(result, Outcome):
            return
        if result.failed:
            self.run.cancel_started()
        if isinstance(work, Gap):
            self.report_gap(work.end_seconds, work.reason)
        if result.checkpoint is not None:
            self.commit(result.checkpoint)
        if isinstance(work, Job) and not self.is_detached:
            self._report_snippet(work, result)

    def report_gap(self, end_seconds: float, reason: str) -> None:
        state = self.run.state
        if self._live and state.origin is not None:  # video that was lost had arrived too
            state.origin = min(state.origin, time.time() - end_seconds)
        self.status.gap_seconds += end_seconds - state.position_seconds
        if reason == "overload":
            self.shed_seconds += end_seconds - state.position_seconds
        self.run.report_gap(end_seconds, reason)

    def deliver(self, message: Message) -> None:
        """Called once the message, or every event before it, has been stored."""
        if isinstance(message, pb.Event):
            self._pipeline.metrics.count_event(kind_of(message), message.label)
        if not isinstance(message, pb.ResumePoint):
            self._pipeline.subscriptions.publish(message)
        if self.sender:
            self.sender.offer(message)

    def _advance(self, job: Job) -> None:
        if self._live:
            self.run.note_arrival(job.end_seconds, time.time() - time.monotonic() + job.arrived_at)
        if isinstance(job.content, Snippet):
            self.run.note_source_clock(job.end_seconds, job.content.source_seconds)
            self.glimpses.note_snippet(job.content)
        self.run.state.position_seconds = job.end_seconds
        self.status.analysed_seconds += job.end_seconds - job.start_seconds

    def _report_snippet(self, job: Job, outcome: Outcome) -> None:
        """All the time that the server did not spend on the snippet itself counts as `queue`."""
        lag, decode = time.monotonic() - job.arrived_at, job.queued_at - job.arrived_at
        backbone, head = outcome.backbone_seconds, outcome.head_seconds
        stages = {"decode": decode, "backbone": backbone, "head": head}
        stages["queue"] = lag - decode - backbone - head
        self.status.lag_seconds = lag
        histograms = self._pipeline.metrics.stages
        histograms["total"].observe(lag)
        for stage, seconds in stages.items():
            histograms[stage].observe(seconds)
        if (self.sender and self.sender.snippets) or self._pipeline.subscriptions.want_snippets:
            assert outcome.scores is not None
            snippet = pb.Snippet(
                stream=self._config.id,
                start_seconds=job.start_seconds,
                end_seconds=job.end_seconds,
                scores=dict(zip(outcome.model.classes, outcome.scores.tolist(), strict=True)),
            )
            for stage, seconds in stages.items():
                set_seconds(getattr(snippet, stage), seconds)
            self.writer.pass_on(snippet)
