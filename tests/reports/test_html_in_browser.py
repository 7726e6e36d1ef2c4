"""The HTML report, rendered by the system's Chromium."""

import os
import shutil

import pytest
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

import certlm
from certlm.sweeps.result import Sweep

TITLE = '</title><script>document.title = 1</script><img src=x> &amp; "{{ 7 * 7 }}" $x$ ' + "w" * 80
CHROMIUM_PATH = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM_PATH is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium or Chrome executable is on PATH")
    is_root = os.geteuid() == 0  # Chromium's sandbox does not start as root
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=CHROMIUM_PATH, args=CHROMIUM_FLAGS, chromium_sandbox=not is_root
        ) as browser,
    ):
        yield browser


@pytest.fixture(scope="module")
def report_urls(tmp_path_factory, sweep_file):
    problem = certlm.Problem("x**2", x0=[1], x_true=["0.9"], noise=[0], delta="1e-3", sigma=0.5, tau=5, title=TITLE)
    points = [replace(point, constants={TITLE: TITLE}, failure=TITLE) for point in certlm.read_sweep(sweep_file).points]
    directory = tmp_path_factory.mktemp("reports")
    results = {"run": certlm.verify(problem), "sweep": Sweep("", TITLE, points, "finite")}
    return {name: certlm.report(result, directory / f"{name}.html")[0].as_uri() for name, result in results.items()}


@pytest.fixture
def run_page(browser, report_urls):
    with browser.new_page(viewport={"width": 1200, "height": 800}) as page:
        page.goto(report_urls["run"])
        yield page


@pytest.mark.parametrize("width", [360, 1200])
@pytest.mark.parametrize(("name", "plot_count"), [("run", 9), ("sweep", 3)])
def test_page_is_self_contained_fits_viewport_and_escapes_text(browser, report_urls, name, plot_count, width):
    requested_urls, console_messages = [], []
    with browser.new_page(viewport={"width": width, "height": 800}, is_mobile=width < 500) as page:
        page.on("request", lambda request: requested_urls.append(request.url))
        page.on("console", lambda message: console_messages.append(message.text))
        page.goto(report_urls[name])
        assert page.text_content("h1") == TITLE
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * plot_count
        page.evaluate("document.querySelectorAll('details').forEach(element => element.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert [url for url in requested_urls if not url.startswith("data:")] == [report_urls[name]]
    assert console_messages == []


def test_click_expands_links_of_step(run_page):
    step = run_page.locator("#step-2")
    assert "F6" not in step.inner_text()
    step.locator("summary").first.click()
    assert all(link in step.inner_text() for link in ("R7", "E6", "F6", "A3", "T8"))


def test_printed_report_has_2_to_6_pages(run_page):
    assert 2 <= run_page.pdf().count(b"/Type /Page\n") <= 6
