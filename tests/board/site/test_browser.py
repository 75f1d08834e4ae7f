"""The site in Chromium, opened from disk."""

import shutil
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from playwright.sync_api import expect, sync_playwright

from sinobench.cli import main

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = "gpu", "quic", "background-networking", "component-update", "sync"
CUT_OFF = """[...document.querySelectorAll(".plot li, figcaption, .scale")]
    .filter(part => part.scrollWidth > part.clientWidth + 1).map(part => part.textContent)"""
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")


@pytest.fixture(scope="module")
def site(scored, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site with spaces")
    places = {"site": folder, "board": scored.board, "receipts": folder, "plugin": scored.plugin}
    with pytest.raises(SystemExit, match="0"):
        main(["leaderboard", "build", *(f"--{name}={path}" for name, path in places.items())])
    return folder


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in QUIET)]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags).new_page()


@pytest.fixture
def visit(tab, site):
    """Opens a page. A test fails if a script does, or if anything is asked for from elsewhere."""
    problems = []

    def note_request(request):
        if not request.url.startswith(site.as_uri()):
            problems.append(request.url)

    def note_failure(request):
        if request.failure != "net::ERR_ABORTED":  # by going on to the next page
            problems.append(request)

    def note(event):
        problems.append(event)

    def go(path, address="", width=1280, scheme="light"):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(color_scheme=scheme)
        tab.goto("about:blank")
        tab.goto((site / path).as_uri() + address)
        return tab

    listeners = {"request": note_request, "requestfailed": note_failure, "pageerror": note}
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield go
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not problems


@pytest.mark.slow
def test_every_page_fits_a_phone_and_its_links_and_pictures_work(visit, site):
    pages = sorted(site.rglob("*.html"))
    assert len(pages) == 10
    for path in pages:
        page = visit(path, width=340)
        assert page.evaluate("document.documentElement.scrollWidth") == 340, path
        for source in page.evaluate("[...document.images].map(image => image.src)"):
            assert Path(url2pathname(urlparse(source).path)).is_file()
        assert page.evaluate(CUT_OFF) == [], path
        for link in map(urlparse, page.evaluate("[...document.links].map(link => link.href)")):
            target = Path(url2pathname(link.path)).read_text(encoding="utf-8")
            assert not link.fragment.isalpha() or f'id="{link.fragment}"' in target


def test_a_plugins_texts_stay_text(visit, scored):
    page = visit("index.html")
    expect(page.locator(".about")).to_contain_text(scored.summary)
    assert any(t.startswith(scored.name) for t in page.locator("svg title").all_text_contents())
    page.locator("#methods").get_by_text(scored.name, exact=True).click()
    expect(page.locator("h1")).to_have_text(scored.name)
    expect(page.locator(".lede")).to_have_text(scored.summary)
    assert page.title().startswith(scored.name)
    assert page.locator("script").count() == page.locator("img").count() == 1


def test_a_table_sorts_by_keyboard_best_first(visit):
    page = visit("results/spots/wide.html")
    table = page.get_by_role("region", name="Metrics")

    def sorted_by(name):
        heading = table.locator("thead th").filter(has=page.get_by_role("button", name=name)).first
        heading.get_by_role("button").press("Enter")
        column = heading.evaluate("cell => cell.cellIndex") + 1
        cells = table.locator(f"tbody.completion td:nth-child({column})").all_text_contents()
        values = [float(cell.split()[0].replace("\N{MINUS SIGN}", "-")) for cell in cells]
        return values, heading.get_attribute("aria-sort")

    expect(table.locator("[aria-sort=descending]")).to_contain_text("psnr")
    values, order = sorted_by("nrmse")
    assert len(set(values)) > 1
    assert (values, order) == (sorted(values), "ascending")
    assert sorted_by("nrmse") == (values[::-1], "descending")
    shown = table.locator("[aria-sort]").evaluate("th => getComputedStyle(th, ':before').content")
    assert "worst first" in shown
    values, order = sorted_by("ssim")
    assert (values, order) == (sorted(values, reverse=True), "descending")
    values, _ = sorted_by("suvmax_bias")
    assert values == sorted(values, key=abs)


def test_both_tracks_together_keep_the_chosen_order(visit):
    page = visit("results/spots/wide.html")
    table = page.get_by_role("region", name="Ranking")
    groups = table.locator(".group:visible")
    expect(groups).to_contain_text(["Sinogram completion", "Image reconstruction", "References"])
    table.get_by_role("button", name="suvmean_error").click()
    page.get_by_label("Both tracks together").press("Space")
    expect(groups).to_contain_text(["References"])
    column = table.locator("[aria-sort]").evaluate("cell => cell.cellIndex") + 1
    cells = table.locator(f"tbody:not(.reference) td:nth-child({column})").all_text_contents()
    errors = [float(cell.split()[0]) for cell in cells]
    assert (len(errors), errors) == (4, sorted(errors))
    page.get_by_label("Both tracks together").press("Space")
    expect(table.locator("tbody.reconstruction .name")).to_contain_text(["masked-mlem"])


def test_focus_never_hides_under_the_column_of_names(visit):
    table = visit("results/spots/wide.html", width=390).get_by_role("region", name="Metrics")
    names = table.locator("thead .name").bounding_box()
    *earlier, last = table.get_by_role("button").all()
    last.focus()
    for button in earlier[::-1]:
        table.page.keyboard.press("Shift+Tab")
        assert button.bounding_box()["x"] >= names["x"] + names["width"] - 1


def test_a_download_is_named_after_its_data_and_scenario(visit):
    page = visit("results/spots/wide.html")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.suggested_filename == "spots_wide.csv"


def compared(page):
    """The viewer's scenario, and the methods whose images it shows, from left to right."""
    figures = page.locator(".case:visible .panels").first.locator("figure:visible")
    places = [(f.bounding_box()["x"], f.get_attribute("data-method")) for f in figures.all()]
    methods = [method for _, method in sorted(places) if method]
    chosen = [page.locator(f"[name={name}]").input_value() for name in ("scenario", "a", "b")]
    assert chosen == [page.locator(".case:visible").get_attribute("data-scenario"), *methods]
    return chosen


def test_the_viewers_address_keeps_the_choice(visit, scored):
    page = visit("viewer.html")
    page.get_by_label("Second method").select_option("linear")
    page.get_by_label("First method").select_option(scored.name)
    page.get_by_label("Scenario").select_option("wide")
    page = visit("viewer.html", "#" + urlparse(page.url).fragment)
    assert compared(page) == ["wide", scored.name, "linear"]
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")  # skips to the content
    page.wait_for_url("**scenario=wide*")
    assert compared(page) == ["wide", scored.name, "linear"]
    page.reload()
    assert compared(page) == ["wide", scored.name, "linear"]
    expect(page.get_by_role("status")).to_have_text("")


def test_the_viewer_says_what_it_lacks_and_knows_a_method_without_its_recipe(visit, site):
    text = (site / "viewer.html").read_text(encoding="utf-8")
    (site / "recipe.htm").write_text(text.replace('d="linear"', 'd="linear (small)"'), "utf-8")
    page = visit("recipe.htm", "#a=linear&b=<i>gone&scenario=gap7")
    assert compared(page)[:2] == ["narrow", "linear (small)"]
    expect(page.get_by_role("status")).to_contain_text(
        "no pictures of gap7 here, so this is narrow"
    )
    expect(page.get_by_role("status")).to_contain_text("no pictures of <i>gone")


def test_a_picture_that_is_slow_to_come_is_not_stood_in_for(visit):
    page = visit("viewer.html", "#a=masked-mlem&b=linear")
    sources = "[...document.images].map(image => image.src)"
    before, shown = page.evaluate(sources), page.locator(".a:visible img").first.element_handle()
    page.get_by_label("First method").select_option("la-mlem")
    assert (page.evaluate(sources), shown.is_visible()) == (before, False)


@pytest.mark.parametrize("width", [390, 1280])
def test_a_result_opens_its_images_in_line_and_next_to_their_scales(visit, width):
    page = visit("results/spots/wide.html", width=width)
    page.get_by_role("row", name="linear").get_by_role("link", name="images").click()
    page.wait_for_url("**/viewer.html*")
    page.wait_for_load_state()
    assert compared(page)[::2] == ["wide", "linear"]
    for strip in page.locator(".case:visible .panels").all():
        a, b, scale = (strip.locator(part).bounding_box() for part in (".a", ".b", ".scale"))
        assert (a["y"], a["width"]) == pytest.approx((b["y"], b["width"]), abs=1)
        assert 0 < a["y"] - scale["y"] < 60
        expect(strip.locator(".scale")).to_contain_text("≥")


def test_the_first_tab_stop_skips_to_the_content(visit):
    page = visit("index.html")
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_be_in_viewport()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("main :focus")).to_have_count(1)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_the_contrast_that_wcag_asks_for(visit, scheme):
    page = visit("index.html", scheme=scheme)

    def luminance(name):
        code = page.evaluate(f"getComputedStyle(document.body).getPropertyValue('--{name}')")
        linear = [((value / 255 + 0.055) / 1.055) ** 2.4 for value in bytes.fromhex(code[1:])]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    assert (luminance("paper") < 0.5) == (scheme == "dark")
    for text in "ink", "soft", "accent", "warn":
        darker, lighter = sorted([luminance(text), luminance("panel")])
        assert (lighter + 0.05) / (darker + 0.05) > 4.5, text
