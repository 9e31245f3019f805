"""The live page in Chromium."""

import json

from playwright.sync_api import expect

from ontal.ingest.glimpses import Glimpse
from tests.browser import screenshot
from tests.service.live_sources import PASSWORD
from tests.service.models import publish_tiny
from tests.service.scraping import scrape
from tests.service.waiting import wait_for
from tests.web.calls import TOKENS, made_up, store_events

MARKUP = '<img src=x onerror="alert(1)">'
HIDE = """hidden => {
  Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""


def test_cameras_and_models(serve, http_camera, registry, recipe, open_page, monkeypatch):
    encoded, encode = [], Glimpse.jpeg.func
    monkeypatch.setattr(Glimpse, "jpeg", property(lambda self: encoded.append(1) or encode(self)))
    served, camera = serve(http_port=0), http_camera()
    page = open_page(served.server.http_url)
    expect(page.get_by_text("No streams yet")).to_be_visible()
    expect(page.get_by_text("This server cuts no clips")).to_be_visible()
    screenshot(page, "live-empty")
    page.keyboard.press("a")
    page.get_by_label("Name", exact=True).fill(MARKUP)
    page.get_by_label("Address").fill("camera.mp4")
    page.keyboard.press("Enter")
    expect(page.locator("#camera [role=alert]")).to_contain_text("rtsp")
    screenshot(page, "live-camera")
    page.get_by_label("Address").fill(camera.url)
    page.keyboard.press("Enter")
    card = page.locator(".stream")
    expect(card.locator("h3")).to_have_text(MARKUP)
    expect(card.locator(".lag")).to_contain_text("lag")
    expect(card.locator(".legend")).to_have_text("ab")
    expect(card.locator(".screen p")).to_be_empty()
    assert encoded
    assert PASSWORD not in page.content()

    page.evaluate(HIDE, True)
    wait_for(lambda: page.evaluate("1") and scrape(served.server)["ontal_subscribers"] == 0)

    def let_it_run():
        later = served.client.get_stream(MARKUP).position_seconds + 0.75
        wait_for(lambda: served.client.get_stream(MARKUP).position_seconds >= later)
        return len(encoded)

    assert let_it_run() == let_it_run()
    page.evaluate(HIDE, False)

    publish_tiny(registry, recipe, seed=1)
    page.keyboard.press("m")
    page.get_by_label("Promote tiny@2").click()
    expect(page.get_by_label("Promote tiny@1")).to_be_visible()
    assert registry.resolve("tiny").version == 2
    screenshot(page, "live-models")
    page.keyboard.press("Escape")
    card.get_by_role("button").click()
    page.get_by_role("button", name="Remove", exact=True).click()
    expect(page.get_by_text("No streams yet")).to_be_visible()
    assert served.client.list_streams() == []
    served.stop()
    expect(page.locator("#connection")).to_have_text("Disconnected")


def test_a_reader_signs_in_filters_scrolls_and_exports(serve, home, open_page):
    store_events(home / "events.db", made_up(900, ["a", "b", MARKUP], ["fall", "<b>wave"]))
    page = open_page(serve(http_port=0, **TOKENS).server.http_url, color_scheme="dark")
    for token, refusal in (("wrong", "valid token"), (TOKENS["push_token"], "read role")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("#sign-in [role=alert]")).to_contain_text(refusal)
    screenshot(page, "live-sign-in")
    page.get_by_label("Token").fill(TOKENS["read_token"])
    page.keyboard.press("Enter")
    rows, note = page.locator(".event"), page.locator("#feed-note")
    expect(rows.first).to_contain_text(f"<b>wave0.99{MARKUP}")
    expect(page.get_by_role("button", name="Add camera")).to_be_disabled()
    page.keyboard.press("e")
    wait_for(lambda: page.keyboard.press("End") or note.inner_text() == "900 events")
    assert rows.count() < 30
    page.get_by_label("Stream", exact=True).fill(MARKUP)
    page.get_by_label("Class", exact=True).fill("fall")
    expect(note).to_have_text("150 events")
    store_events(home / "events.db", made_up(2, [MARKUP], ["fall", "other"]))
    expect(note).to_have_text("151 events")
    with page.expect_download() as download:
        page.get_by_label("Export JSON").click()
    exported = json.loads(download.value.path().read_text())
    assert [(each["stream"], each["label"]) for each in exported] == [(MARKUP, "fall")] * 151


def test_a_dropped_video_shows_its_detections(serve, clip, open_page):
    page = open_page(serve(http_port=0).server.http_url)
    expect(page.locator("#connection")).to_have_text("Live")
    drop = """([name, bytes]) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
      dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    page.evaluate(drop, ["notes.txt", list(b"words")])
    expect(page.locator("#upload-note.error")).to_contain_text("notes.txt")
    page.evaluate(drop, ["clip.mp4", list(clip.read_bytes())])
    expect(page.locator("#upload-note")).to_contain_text("Found")
    found = page.locator("#found button").count()
    assert found >= 3
    expect(page.locator("#feed-note")).to_have_text(f"{found} events")
