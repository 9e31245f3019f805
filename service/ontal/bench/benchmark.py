"""A whole benchmark: get a server and a feed, run the trials, and gather the report."""

import asyncio
import secrets
import tempfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from ontal.bench import feeds, machine
from ontal.bench.plan import Plan
from ontal.bench.results import AddedMemory, Report, Trial
from ontal.bench.scene import KEYFRAME_SECONDS, draw_video
from ontal.bench.search import next_count
from ontal.bench.sender import Load
from ontal.bench.target import Say, Target, own_target
from ontal.bench.trial import OPENING_SECONDS, run_trial
from ontal.bench.wording import describe_trial
from ontal.settings import ServerSettings
from ontal_client import StreamConfig
from ontal_client.v1 import ontal_pb2 as pb
from ontal_models.errors import InputError

# A server sheds what has waited for its lag limit, so a later answer is rare.
PATIENCE_SECONDS = 2 * ServerSettings.max_lag_seconds


def run_benchmark(plan: Plan, say: Say, target: Target | None = None) -> Report:
    """With no target, it starts a server of its own. A failed push raises OntalError."""
    with tempfile.TemporaryDirectory(prefix="ontal-bench-") as name:
        folder = Path(name)
        video = None if plan.input == "features" else _video_feed(plan, folder, say)
        if target:
            return measure(plan, target, video, say)
        with own_target(plan, folder, say) as target:
            return measure(plan, target, video, say)


def _video_feed(plan: Plan, folder: Path, say: Say) -> feeds.Feed:
    if (path := plan.video) is None:
        say("Drawing a video.")
        seconds = 2 * KEYFRAME_SECONDS
        path = draw_video(folder / "scene.mp4", seconds, plan.height, plan.fps, plan.megabits)
    return feeds.frame_feed(path) if plan.input == "frames" else feeds.video_feed(path)


def measure(plan: Plan, target: Target, video: feeds.Feed | None, say: Say) -> Report:
    """With no video, the streams send features."""
    model = asyncio.run(_ask_for_model(target))
    stride = model.stride_seconds
    feed = video or feeds.feature_feed(model.feature_width, stride)
    if plan.seconds < stride:
        raise InputError(f"--seconds must cover the model's stride of {stride:g} s.")
    patience = PATIENCE_SECONDS + plan.target_ms / 1000
    warm_up = max(plan.warm_up_seconds, 2 * stride)  # every stream has begun by then
    load = Load(target.connect, target.model, stride, feed, warm_up, plan.seconds, patience)
    report = Report(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        timing_only=bool(target.random_weights),
        hardware=machine.hardware(target.gpu),
        versions=machine.versions(),
        server=target.description,
        server_start_seconds=target.own.start_seconds if target.own else None,
        model=f"{target.random_weights or model.reference}, with {len(model.classes)} classes "
        f"and a stride of {stride:g} s",
        input=feed.description,
        target_ms=plan.target_ms,
        warm_up_seconds=warm_up,
        seconds=plan.seconds,
        searched=not plan.streams,
    )
    trials, counts = report.trials, list(plan.streams or [plan.search_from])
    lone = None
    if target.own and counts[0] > 1:  # what the first stream costs is not an added stream's
        brief = replace(load, warm_up_seconds=2 * stride, seconds=max(stride, min(2, plan.seconds)))
        lone = run_trial(brief, 1, plan.target_ms, target.own)
    while counts:
        trials.append(run_trial(load, counts.pop(0), plan.target_ms, target.own, plan.senders))
        say(describe_trial(trials[-1]))
        if report.searched and (count := next_count(trials)):
            counts.append(count)
    report.added_memory = _added_memory(lone or trials[0], trials)
    return report


async def _ask_for_model(target: Target) -> pb.Model:
    """A push with no input, which also has the server load the model."""
    config = StreamConfig(id=f"bench-{secrets.token_hex(3)}", model=target.model)
    try:
        async with target.connect() as client, asyncio.timeout(OPENING_SECONDS):
            async for _ in (push := client.push(config, [])):
                pass
    except TimeoutError:
        raise InputError(f"The server did not answer within {OPENING_SECONDS:.0f} s.") from None
    assert push.opened
    return push.opened.model


def _added_memory(lone: Trial, trials: list[Trial]) -> AddedMemory | None:
    """Allocators keep what they have had, so only a trial larger than all before it can tell."""
    highs: list[Trial] = []
    for trial in trials:
        if trial.server and trial.streams > (highs[-1].streams if highs else 1):
            highs.append(trial)
    if not (highs and lone.server):
        return None
    chosen = ([trial for trial in highs if not trial.missed] or highs[:1])[-1]
    assert chosen.server

    def each(after: float | None, before: float | None) -> float | None:
        if after is None or before is None:
            return None
        return round((after - before) / (chosen.streams - 1), 2)

    return AddedMemory(
        streams=chosen.streams,
        overloaded=bool(chosen.missed),
        host_megabytes=each(chosen.server.host_megabytes, lone.server.host_megabytes) or 0,
        gpu_megabytes=each(chosen.server.gpu_megabytes, lone.server.gpu_megabytes),
    )
