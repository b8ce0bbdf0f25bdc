"""The pages of `view` in headless Chromium."""

import shutil
from contextlib import contextmanager

import pytest

from tests.support.pages import NAMES, build_demo, run, write_named
from tests.support.sounds import write_film

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--enable-unsafe-swiftshader",  # WebGL with no graphics card
]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("run .ci/install browser")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@contextmanager
def viewing(browser, path):
    """Fails on any request or error. What the page's own policy blocks is an error on the console."""
    file = path.parent / "page.html"
    run("view", path, "--html", file)
    requests, errors = [], []
    with browser.new_context(offline=True, reduced_motion="reduce") as context:
        context.set_default_timeout(180_000)  # WebGL in software is slow on a busy machine.
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.goto(file.as_uri())
        page.wait_for_selector("body[data-drawn]")
        assert page.locator(".plot").count() == page.locator(".plot:has(.main-svg)").count() > 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        yield page
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [file.as_uri()]
    assert errors == []


def test_clips_play_and_their_masks_switch_off(browser, tmp_path):
    with viewing(browser, build_demo("clips", tmp_path)) as page:
        player = page.locator(".player").first
        pane = player.locator(".pane")
        first = pane.screenshot()
        player.get_by_role("button", name="Play").click()
        player.get_by_text("1/32", exact=True).wait_for(state="detached")
        player.get_by_role("slider").fill("5")
        masked = pane.screenshot()
        page.get_by_label("Show masks").uncheck()
        assert len({first, masked, pane.screenshot()}) == 3
        assert player.locator("output").text_content() == "6/32"


def test_a_clips_frames_follow_its_sound(browser, tmp_path):
    write_film(tmp_path / "in/v.mp4", 1)
    run("build", "clips", tmp_path / "in", tmp_path / "out", "--frames", "all", "--audio", 8000, "--workers", 1)
    with viewing(browser, tmp_path / "out") as page:
        sound = page.locator("audio")
        sound.evaluate("sound => { sound.currentTime = 0.5; }")
        page.get_by_text("13/25", exact=True).wait_for()
        page.get_by_role("heading", name="Samples").click()  # A page may play only after a click.
        sound.evaluate("sound => sound.play()")
        page.get_by_text("25/25", exact=True).wait_for()


def test_windows_have_frames_targets_and_a_path(browser, tmp_path):
    with viewing(browser, build_demo("egomotion", tmp_path)) as page:
        card = page.locator("#samples article").first
        assert [card.locator(part).count() for part in ("img", "tr", ".scatterlayer .js-line")] == [4, 4, 2]


def test_magnified_frames_flicker(browser, tmp_path):
    with viewing(browser, build_demo("magnification", tmp_path)) as page:
        player = page.locator("article", has_not_text="still").locator(".player").first
        before = [pane.screenshot() for pane in player.locator(".pane").all()]
        player.get_by_role("slider").fill("1")
        after = [pane.screenshot() for pane in player.locator(".pane").all()]
        assert before[0] != after[0]
        assert before[1] != after[1]


def bearing(plot):
    return plot.evaluate("({layout}) => Math.atan2(layout.scene.camera.eye.y, layout.scene.camera.eye.x)")


def test_voxels_turn_when_dragged(browser, tmp_path):
    with viewing(browser, build_demo("scenes", tmp_path)) as page:
        solid = page.locator(".plot:has(.gl-container canvas)").first
        before, box = solid.screenshot(), solid.bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        first = bearing(solid)
        # The camera trails the pointer, and the plot notes it on release. So one drag may be noted only in part.
        for _ in range(10):
            page.mouse.move(x, y)
            page.mouse.down()
            page.mouse.move(x + 90, y, steps=4)
            page.mouse.up()
            if (turned := abs(bearing(solid) - first)) > 0.2:
                break
        assert turned > 0.2
        assert solid.screenshot() != before


def test_names_stay_text_in_charts_and_tables(browser, tmp_path):
    with viewing(browser, write_named(tmp_path / "out")) as page:
        assert page.locator("#classes .ytick text").all_text_contents() == NAMES[::-1]
        page.locator("#classes .point").last.hover(force=True)
        assert page.locator("#classes .hovertext").text_content() == f"{NAMES[0]}: 1"
        page.locator("#classes .point").first.hover(force=True)
        page.locator("#classes .hovertext", has_text=f"{NAMES[4]}: 5").wait_for()
        assert page.locator("#rejects td").all_text_contents() == [NAMES[1], NAMES[2]]
        assert page.locator("b, svg a, img[src=x]").count() == 0
