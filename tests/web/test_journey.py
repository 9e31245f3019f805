"""From a folder of videos to a live event's clip, and on to the next training run."""

import json
import re
import shlex
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

from playwright.sync_api import expect

from ontal.demo.scene import ACTIONS, Scene
from ontal.marks import Marks
from ontal.registry import open_registry
from ontal_client import Client, StreamConfig, video
from tests.browser import screenshot
from tests.labelling.journey import label_and_train
from tests.service.waiting import wait_for


@contextmanager
def running(command):
    """Yields the page's address and gRPC's, as the command printed them."""
    command = [sys.executable, "-m", *command, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = ""
            while "Listening on" not in said:
                line = server.stderr.readline()
                assert line, said
                said += line
            yield re.search(r"Watch at (\S+).*Listening on (\S+)", said, re.DOTALL).groups()
        finally:
            server.terminate()


def test_label_train_serve_watch_mark_and_train_again(open_page, tmp_path, home, recipe, ontal):
    folder = tmp_path / "yard"
    page = label_and_train(open_page, folder, recipe.backbone, "--crop", "0.1,0,1,1")
    manifest = open_registry().resolve("yard")
    assert manifest.classes == ACTIONS
    assert str(manifest.crop) == "0.1,0,1,1"
    validation = manifest.validation
    for row, name in zip(page.locator("#report tbody tr").all(), ACTIONS, strict=True):
        label, frames, precision = row.inner_text().split()
        assert (label, int(frames)) == (name, validation.labels_by_class[name])
        assert abs(float(precision) - validation.ap_by_class[name]) < 0.06
    command = ["ontal", "serve", "--model", "yard", "--home", str(home)]
    expect(page.locator("#report code")).to_have_text(shlex.join(command))

    with running(command) as (url, address), Client(address) as client:
        page.goto(url)
        expect(page.locator("#connection")).to_have_text("Live")
        scene = Scene.invent(0, 12).write(tmp_path)
        list(client.push(StreamConfig(id="gate", threshold=0), video(scene)))
        expect(page.locator(".event img").nth(1)).to_have_js_property("naturalWidth", 320)
        page.locator(".event").first.click()
        wait_for(lambda: page.locator("#clip").evaluate("video => video.currentTime") > 0.2)
        page.keyboard.press("r")
        expect(page.locator("#mark-note")).to_contain_text(str(home / "marks" / "yard"))
        page.keyboard.press("j")
        page.keyboard.press("w")
        expect(page.locator("#mark-wrong")).to_have_attribute("aria-pressed", "true")
        screenshot(page, "live-clip")
        page.reload()
        expect(page.locator(".event .badge")).to_have_text(["right", "wrong"])

    added = Counter(point.label for point in Marks("yard").points())
    assert added.pop("background") and added
    result = ontal(
        *("train", folder, "--labels", folder / "labels.csv", "--name", "yard", "--json"),
        *("--backbone", recipe.backbone, "--crop", "0.1,0,1,1", "--updates", 2),
    )
    assert "Marked events added: 2" in result.stderr
    after = json.loads(result.stdout)["validation"]
    assert after["labels_by_class"] == added + Counter(validation.labels_by_class)
