"""`ontal label` in real Chromium."""

import re

from playwright.sync_api import expect

from ontal_models.labels.reading import read_labels
from tests.browser import screenshot
from tests.drawn_videos import write_video
from tests.labelling.journey import add_class, frame_on_show, press, start_training

MARKUP = '=<img src=x onerror="alert(1)">, "a"'


def saved(page, folder):
    expect(page.locator("#saved")).to_have_text("Saved")
    points = read_labels(folder / "labels.csv").points
    return [(point.video_id, point.seconds, point.label) for point in points]


def test_labelling_by_keyboard(open_page, label, folder):
    (folder / "b.mp4").rename(folder / "b <i>&amp;#%41 é.mp4")
    (folder / "broken.mp4").write_text("not a video")
    page = open_page(label(folder).url, color_scheme="dark")
    expect(page.get_by_label("New class")).to_be_focused()
    expect(page.locator("#problems")).to_contain_text("broken.mp4 is not a video")
    screenshot(page, "label-empty")
    add_class(page, "fall")
    page.keyboard.press("n")
    page.keyboard.type("bs")  # no shortcuts while typing
    add_class(page, MARKUP)
    add_class(page, "falls")
    page.get_by_label("New class").fill("FALL")
    page.keyboard.press("Enter")
    expect(page.locator("#toasts")).to_have_text("There is already a class 'fall'.")
    page.keyboard.press("Escape")

    press(page, "1", "Space", "Shift+Digit1", "2", "s", "Shift+Digit2", "Enter", "1", "z")
    other = "b <i>&amp;#%41 é"
    assert frame_on_show(page) == (other, 1.5)
    expected = [
        ("a", 0.5, "fall"),
        ("a", 1.5, "background"),
        ("a", 2.5, MARKUP),
        ("a", 2.5, "fall"),
    ]
    assert saved(page, folder) == [*expected, (other, 0.5, MARKUP)]
    expect(page.locator("#done")).to_have_text("5 of 8, 1 skipped")
    expect(page.locator("#time-left")).to_have_text(re.compile(r"about \d+ s left"))
    expect(page.locator(".choice .count")).to_have_text(["1", "2", "2", "0"])
    expect(page.locator("#place")).to_have_text(f"{other} 0:01.5")
    expect(page.locator(".choice").nth(2)).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0
    screenshot(page, "label-dark")

    page.get_by_label(f"Rename {MARKUP}").click()
    page.get_by_label("Name", exact=True).fill("wave")
    page.keyboard.press("Enter")
    expect(page.locator("#editing")).to_be_hidden()
    page.get_by_label("Rename falls").click()
    page.get_by_role("button", name="Remove").click()
    expect(page.locator(".choice")).to_have_count(3)
    page.reload()
    press(page, "z", "z", "z")  # through a reload, a renaming and a skip
    assert frame_on_show(page) == ("a", 2.5)
    assert saved(page, folder) == expected[:2]

    press(page, "2", "s", "b", "b", "b", "b")
    expect(page.get_by_text("No frames are left")).to_be_visible()
    page.get_by_text("Go through the skipped frames").click()
    expect(page.locator("#place")).to_have_text("a 0:03.5")

    start_training(page, "few")
    expect(page.locator("#training-messages")).to_have_text(
        "Training needs at least 4 labels of an action, not 2."
    )
    screenshot(page, "label-refused")


def test_a_killed_process_loses_nothing_and_the_page_carries_on(open_page, label, folder):
    first = label(folder, "--classes", "fall", "--interval", 2)
    page = open_page(first.url)
    press(page, "1", "s")
    saved(page, folder)
    frame_on_show(page)
    first.process.kill()
    first.process.wait()
    press(page, "b")
    expect(page.get_by_role("alert")).to_contain_text("it still holds 1 answer")
    page.keyboard.press("1")  # not taken while nothing can be saved
    screenshot(page, "label-stopped")

    label(folder, "--port", first.url.split(":")[-1].rstrip("/"))
    assert saved(page, folder) == [("a", 1, "fall"), ("b", 1, "background")]
    expect(page.locator("#trouble")).to_be_hidden()
    assert frame_on_show(open_page(first.url)) == ("b", 3)


def test_two_processes_keep_each_other_s_answers(open_page, label, folder):
    one, two = (open_page(label(folder, "--classes", "fall").url) for _ in range(2))
    assert frame_on_show(one) == frame_on_show(two) == ("a", 0.5)
    press(one, "1", "1")
    saved(one, folder)
    press(two, "b")
    expect(two.locator("#toasts")).to_contain_text("was labelled fall elsewhere")
    expect(two.locator("#undo")).to_be_disabled()
    press(two, "s", "b")  # a skip takes no answer away either
    saved(two, folder)
    press(one, "z")
    assert saved(one, folder) == [("a", 0.5, "fall"), ("a", 2.5, "background")]


def test_frames_that_a_cut_off_file_lacks_are_left_out(open_page, label, folder):
    whole = write_video(folder / "0.mkv", seconds=12, fps=8).read_bytes()
    (folder / "0.mkv").write_bytes(whole[: len(whole) // 6])
    page = open_page(label(folder, "--classes", "fall").url)
    expect(page.locator("#problems")).to_contain_text("sooner than it states")
    seen = []
    while frame := frame_on_show(page):
        seen.append(frame)
        page.keyboard.press("b")
    assert ("0", 0.5) in seen and ("0", 3.5) not in seen and seen[-1] == ("b", 3.5)
    expect(page.locator("#done")).to_have_text(f"{len(seen)} of {len(seen)}")
