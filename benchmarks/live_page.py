"""How smooth the live page is with many streams and a long log, in headless Chromium.

python -m benchmarks.live_page [--streams 200] [--events 100000]

A tiny model serves the streams at real speed. The first few are pictures, and the rest features.
"""

import argparse
import asyncio
import os
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from itertools import count
from pathlib import Path

import numpy as np
from anyio.from_thread import start_blocking_portal
from playwright.sync_api import Page, expect

from ontal.demo.scene import Scene
from ontal.registry import open_registry
from ontal.server import running_server
from ontal.settings import ServerSettings
from ontal_client import AsyncClient, StreamConfig, features, frames
from ontal_client.v1.ontal_pb2 import PushRequest
from ontal_models.backbones.recipe import resolve_recipe
from ontal_models.recipe import FeatureRecipe
from tests.browser import running_chromium, screenshot
from tests.service.models import publish_tiny
from tests.tiny_backbones import tiny_xclip
from tests.web.calls import made_up, store_events

WITH_PICTURES = 9
# Scrolls the element by so many pixels in each frame, and returns the times between frames.
SCROLL = """([id, pixels, seconds]) => new Promise((done) => {
  const times = [], element = document.getElementById(id);
  const frame = (now) => {
    times.push(now);
    element.scrollTop += pixels;
    if (now - times[0] < 1000 * seconds) requestAnimationFrame(frame);
    else done(times.slice(1).map((at, index) => at - times[index]));
  };
  requestAnimationFrame(frame);
})"""
TO_THE_END = """async () => {
  const [feed, note] = ["feed", "feed-note"].map((id) => document.getElementById(id));
  while (note.textContent.includes("older")) {
    feed.scrollTop = feed.scrollHeight;
    await new Promise(requestAnimationFrame);
  }
  feed.scrollTop = 1;
}"""


async def push_all(address: str, ids: list[str], recipe: FeatureRecipe) -> None:
    scene = Scene.invent(1, 10)
    pictures = [np.array(scene.draw(step / 4).resize((96, 72))) for step in range(40)]
    rows = np.random.default_rng(0).normal(size=(100, recipe.width))
    wandering = list(features(rows.tolist()))

    async def source(number: int) -> AsyncIterator[PushRequest]:
        for step in count():
            if number < WITH_PICTURES:
                yield next(frames([(step / 4, pictures[(step + 4 * number) % 40])]))
            else:
                yield wandering[(step + 7 * number) // 12 % 100]
            await asyncio.sleep(0.25 - time.monotonic() % 0.25)

    async def push(client: AsyncClient, number: int) -> None:
        config = StreamConfig(id=ids[number], classes=["falling"], threshold=0.99)
        async for _ in client.push(config, source(number), live=True):
            pass

    async with AsyncClient(address) as client:
        await asyncio.gather(*(push(client, number) for number in range(len(ids))))


def frame_meter(page: Page) -> Callable[[str, str, int], None]:
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def read() -> dict[str, float]:
        return {m["name"]: m["value"] for m in tools.send("Performance.getMetrics")["metrics"]}

    def measure(name: str, element: str, pixels: int) -> None:
        before, waits, after = read(), page.evaluate(SCROLL, [element, pixels, 5]), read()
        work = 1000 * (after["TaskDuration"] - before["TaskDuration"]) / len(waits)
        print(
            f"{name}: {np.median(waits):.1f} ms between frames, {np.percentile(waits, 95):.1f} at "
            f"the 95th percentile; {work:.1f} ms of the page's CPU a frame; "
            f"{after['JSHeapUsedSize'] / 1e6:.0f} MB of heap"
        )

    return measure


def watch(url: str, streams: int) -> None:
    with running_chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        started = time.monotonic()
        page.goto(url)
        expect(page.locator(".event").first).to_be_visible()
        print(f"The newest events show after {time.monotonic() - started:.2f} s")
        expect(page.locator("#summary")).to_have_text(f"{streams} streams")
        measure = frame_meter(page)
        measure("Watching", "scroller", 0)
        screenshot(page, "live-many")
        measure("Scrolling the streams", "scroller", 40)
        page.evaluate(TO_THE_END)
        measure(f"Scrolling {page.locator('#feed-note').inner_text()}", "feed", 150)
        started = time.monotonic()
        with page.expect_download(timeout=0) as download:
            page.get_by_text("Export CSV").click()
        size = download.value.path().stat().st_size
        print(f"Exported {size / 1e6:.0f} MB in {time.monotonic() - started:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--events", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(ONTAL_HOME=folder, ONTAL_REGISTRY="")
        recipe, store = resolve_recipe(str(tiny_xclip(Path(folder, "net")))), f"{folder}/events.db"
        publish_tiny(open_registry(), recipe, classes=("falling", "jumping", "waving"))
        ids = [f"camera-{number}" for number in range(1, arguments.streams + 1)]
        store_events(store, made_up(arguments.events, ids))
        settings = ServerSettings(
            model="tiny", port=0, http_port=0, store=store, max_streams=len(ids)
        )
        with start_blocking_portal() as portal, running_server(settings) as server:
            pushing = portal.start_task_soon(push_all, server.address, ids, recipe)
            try:
                watch(server.http_url or "", len(ids))
            finally:
                pushing.cancel()


if __name__ == "__main__":
    main()
