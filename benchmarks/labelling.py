"""How soon `ontal label` starts on long footage, and how soon a key brings the next frame.

python -m benchmarks.labelling [--hours 10] [--files 1] [--suffix mp4] [--clip FILE]
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import av
import numpy as np
from playwright.sync_api import Browser

from benchmarks.long_videos import repeat
from ontal.demo.scene import Scene
from tests.browser import running_chromium
from tests.drawn_videos import write_video
from tests.labelling.journey import frame_on_show, running_labeller

CLIP_SECONDS = 10
# From the key's own timestamp until the browser has rendered the next frame's picture.
STOPWATCH = """() => {
  window.waits = [];
  addEventListener("keydown", ({ timeStamp }) => {
    const place = document.getElementById("place"), before = place.dataset.frame;
    const look = () => {
      const isUp = place.dataset.frame !== before && !document.getElementById("large").hidden;
      if (isUp) setTimeout(() => waits.push(performance.now() - timeStamp));
      else requestAnimationFrame(look);
    };
    requestAnimationFrame(look);
  }, true);
}"""


def draw_clip(path: Path) -> Path:
    """720p at 30 frames a second, with a keyframe every 2 s."""
    scene = Scene.invent(1, CLIP_SECONDS)

    def draw(seconds: float, width: int, height: int) -> np.ndarray:
        return np.array(scene.draw(seconds).resize((width, height)))

    def compress(track: av.VideoStream) -> None:
        track.options = {"preset": "veryfast", "crf": "34"}

    options = {"keyframe_interval": 60, "b_frames": 2, "draw": draw, "prepare": compress}
    return write_video(path, CLIP_SECONDS, 30, 1280, 720, **options)


def measure(browser: Browser, name: str, folder: Path, options: list[str], pace: float) -> None:
    page, started = browser.new_page(), time.monotonic()
    page.set_default_timeout(600_000)
    with running_labeller(folder, *options) as labeller:
        listening = time.monotonic() - started
        page.goto(labeller.url)
        frame_on_show(page)
        first = time.monotonic() - started
        page.evaluate(STOPWATCH)
        page.keyboard.press("Escape")  # out of the field for a new class
        page.evaluate(f"() => new Promise((wake) => setTimeout(wake, {1000 * pace}))")
        for _ in range(60):
            page.keyboard.press("b")
            frame_on_show(page)
            time.sleep(pace)
        waits = np.array(page.evaluate("() => waits")[1:])
        page.close()
    median, most = np.percentile(waits, [50, 95])
    print(
        f"{name}: listening after {listening:.1f} s, first frame after {first:.1f} s; "
        f"key to picture {median:.0f} ms (median), {most:.0f} ms (95%), {waits.max():.0f} ms (most)"
    )


def answer_up_to(folder: Path, share: float, seconds: float) -> None:
    frames = [
        f"{path.stem},{at + 0.5},background\n"
        for path in sorted(folder.glob("part-*"))
        for at in range(round(seconds))
    ]
    rows = frames[: int(share * len(frames))]
    (folder / "labels.csv").write_text("video_id,timestamp,action_label\n" + "".join(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=10)
    parser.add_argument("--files", type=int, default=1)
    parser.add_argument("--suffix", default="mp4")
    parser.add_argument("--clip", type=Path, help="repeat this in place of the demo scene")
    parser.add_argument("--pace", type=float, default=0.4, help="seconds spent on each frame")
    arguments = parser.parse_args()
    seconds = 3600 * arguments.hours / arguments.files
    with tempfile.TemporaryDirectory() as scratch, running_chromium() as browser:
        os.environ["ONTAL_HOME"] = scratch
        (folder := Path(scratch, "videos")).mkdir()
        first = folder / f"part-0000.{arguments.suffix}"
        repeat(arguments.clip or draw_clip(Path(scratch, "clip.mp4")), first, seconds)
        for number in range(1, arguments.files):
            first.with_stem(f"part-{number:04}").hardlink_to(first)
        size = first.stat().st_size * arguments.files / 1e9
        print(f"{arguments.hours:g} h in {arguments.files} {arguments.suffix} files, {size:.1f} GB")
        budget = ["--budget", "500", "--labels", str(Path(scratch, "budget.csv"))]
        measure(browser, "a frame a second", folder, [], arguments.pace)
        measure(browser, "a budget of 500", folder, budget, arguments.pace)
        answer_up_to(folder, 0.9, seconds)
        measure(browser, "90% labelled elsewhere", folder, [], arguments.pace)
        measure(browser, "resumed there", folder, [], arguments.pace)
        print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
