"""A user's way through the labelling page, from a folder of videos to a published model."""

import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from playwright.sync_api import expect

from ontal.demo.scene import ACTIONS, Scene
from tests.browser import screenshot

TRAINING_MILLISECONDS = 240_000


@dataclass
class Labeller:
    process: subprocess.Popen
    url: str


@contextmanager
def running_labeller(folder, *options):
    command = [sys.executable, "-m", "ontal", "label", folder, "--port", 0, *options]
    with subprocess.Popen(map(str, command), stdout=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Label at "), "ontal label did not start"
            yield Labeller(process, line.split()[-1])
        finally:
            process.terminate()


def frame_on_show(page):
    """(video id, seconds) once its picture is up, or None once no frame is left."""
    shown = page.locator(
        "#main:not([hidden]) :is(.work:has(#large:not([hidden])) #place, #finished:not([hidden]))"
    )
    seconds, _, video = (shown.get_attribute("data-frame") or "").partition(" ")
    return (video, float(seconds)) if video else None


def press(page, *keys):
    """Each key once there is a picture to answer for."""
    for key in keys:
        frame_on_show(page)
        page.keyboard.press(key)


def add_class(page, name):
    page.get_by_label("New class").fill(name)
    page.keyboard.press("Enter")
    expect(page.get_by_label(f"Rename {name}", exact=True)).to_be_visible()


def label_scenes(page, scenes, limit=None):
    """Answer truthfully, with the keys of classes that were added in the order of ACTIONS."""
    actions = {scene.name: scene.actions for scene in scenes}
    while limit != 0 and (frame := frame_on_show(page)):
        video, seconds = frame
        shown = [
            each for each in actions[video] if each.start_seconds <= seconds < each.end_seconds
        ]
        page.keyboard.press(str(ACTIONS.index(shown[0].label) + 1) if shown else "b")
        limit = limit and limit - 1


def start_training(page, name):
    page.locator("#open-training").click()
    page.get_by_label("Model name").fill(name)
    page.keyboard.press("Enter")


def label_and_train(
    open_page, folder, backbone, *options, name="yard", scenes=2, seconds=16, updates=10
):
    """Draws demo scenes 1 and up into `folder`, labels them in the page and trains from it.

    The model goes into ONTAL_HOME's registry. Returns the page, which shows the report.
    """
    folder.mkdir(exist_ok=True)
    drawn = [Scene.invent(seed, seconds) for seed in range(1, scenes + 1)]
    for scene in drawn:
        scene.write(folder)
    options = ("--backbone", backbone, "--updates", updates, *options)
    with running_labeller(folder, *options) as labeller:
        page = open_page(labeller.url)
        for action in ACTIONS:
            add_class(page, action)
        label_scenes(page, drawn)
        screenshot(page, "label-finished")
        start_training(page, name)
        expect(page.locator("#stages progress").first).to_be_visible()
        ended = page.locator("#report table, #training-messages.error")
        expect(ended).to_be_visible(timeout=TRAINING_MILLISECONDS)
        expect(page.locator("#training")).to_contain_text(f"{name}@1 is ready", timeout=1)
        screenshot(page, "label-report")
    return page
