"""The example clients, run as programs against a real server."""

import json
import signal
import subprocess
import sys
from pathlib import Path

from tests.clips.fetching import clips_of, completed
from tests.clips.talkies import FPS, heard, pitch_at, pitch_of, shown
from tests.service.waiting import wait_for

EXAMPLES = Path(__file__).parents[2] / "clients" / "examples"


def start(name, server, *arguments):
    command = [sys.executable, EXAMPLES / name, "--server", server.address, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_the_reel_shows_the_best_clips_in_order_with_their_sound(serve, short_recording, tmp_path):
    served = serve(clips=True, clip_pre_roll_seconds=0.25, clip_post_roll_seconds=0.25)
    clips = clips_of(served.client, completed(served.client, short_recording))
    reel = tmp_path / "reel.mp4"
    options = "--best", 2, "--output", reel
    output, errors = start("highlight_reel.py", served.server, "court", *options).communicate()
    assert "2 clips" in output, errors
    starts = [line.split()[0] for line in output.splitlines()[:2]]
    chosen = [next(c for c in clips if f"{c.action_start_seconds:.2f}" == s) for s in starts]
    assert max(clip.score for clip in chosen) == max(clip.score for clip in clips)
    frames, sound = shown(reel.read_bytes()), heard(reel.read_bytes())
    spans = [range(round(c.start_seconds * FPS), round(c.end_seconds * FPS)) for c in chosen]
    assert spans[0][0] < spans[1][0]
    assert {number for _, number in frames} == {*spans[0], *spans[1]}
    pitches = [
        abs(pitch_of(sound[round(seconds * 8000) :][:200]) - pitch_at(number / FPS)) < 30
        for seconds, number in frames
    ]
    assert sum(pitches) > 0.85 * len(pitches)  # the rest lie where the pitch changes

    nothing = start("highlight_reel.py", served.server, "elsewhere")
    assert "has no such clips" in nothing.communicate()[1] and nothing.returncode == 1


def test_the_feed_cools_down_each_class_and_goes_on_after_a_restart(
    serve, short_recording, tmp_path
):
    served, state, saved = serve(clips=True), tmp_path / "feed.json", tmp_path / "alerts"

    def run_feed(during):
        options = "--cool-down", 600, "--cool-down", "b=0", "--state", state, "--save", saved
        feed = start("surveillance_feed.py", served.server, *options)
        try:
            assert "Watching" in feed.stderr.readline()
            last = during()[-1]
            wait_for(lambda: json.loads(state.read_text())["cursor"] == last.cursor)
        finally:
            feed.send_signal(signal.SIGINT)
        return [line.split()[-1] for line in feed.communicate()[0].splitlines()]

    def expected(events, first_of_a):
        of_a = [event for event in events if event.label == "a"]
        assert len(of_a) > 1 and len(events) - len(of_a) > 1
        return [e.id for e in events if e.label == "b" or (first_of_a and e is of_a[0])]

    live = []
    alerts = run_feed(lambda: live.extend(completed(served.client, short_recording)) or live)
    assert alerts == expected(live, first_of_a=True)
    assert {p.name for p in saved.iterdir()} == {f"{a}.{s}" for a in alerts for s in ("jpg", "mp4")}
    missed = completed(served.client, short_recording) + completed(
        served.client, short_recording, "yard"
    )
    same, other = ([e for e in missed if e.stream == name] for name in ("court", "yard"))
    assert run_feed(lambda: missed) == expected(same, False) + expected(other, True)

    state.write_text("[]")
    errors = start("surveillance_feed.py", served.server, "--state", state).communicate()[1]
    assert errors == f"Error: {state} is not a state file of this program.\n"
