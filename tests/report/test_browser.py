import dataclasses
import shutil

import pytest

from whyerr._compare import plots
from whyerr._core.wording import printable
from whyerr._report import page
from whyerr._report.summary import CODE_WIDTH, Code

pytestmark = pytest.mark.long

OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
SIDEWAYS = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
DECODED = "Promise.all([...document.images].map(image => image.decode().then(() => image.currentSrc)))"


@pytest.fixture
def tab():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*OFFLINE.split(), "--disable-sync"])
        yield browser.new_page()
        browser.close()


def test_a_report_in_a_real_browser(tab, tmp_path, saved, renamed, hostile):
    name = hostile + "W" * 60
    diagnosis = dataclasses.replace(renamed("diagnosis", name), loss="squared")
    plain = dataclasses.replace(diagnosis, segments=())
    several = [plain, plain, renamed("remedies", name), renamed("sweep", name)]
    diagnosis.to_html(tmp_path / "one.html")
    (tmp_path / "many.html").write_text(page.page(plots.stories([("", each) for each in several])), "utf-8")
    complaints, requests = [], []
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        tab.on(event, lambda what: complaints.append(what))
    tab.on("request", lambda request: requests.append(request.url))

    for file, verdict, n_figures in (("one.html", diagnosis.headline, 3), ("many.html", "No clear winner", 8)):
        shown = set()
        for width in (380, 700, 830):
            tab.set_viewport_size({"width": width, "height": 800})
            tab.goto((tmp_path / file).as_uri())
            assert tab.inner_text("h1").startswith(verdict)
            assert tab.locator(".next").first.bounding_box()["y"] < 800
            assert tab.evaluate(SIDEWAYS) == 0
            sources = tab.evaluate(DECODED)
            assert len(sources) == n_figures
            shown.add(sources[0])
        assert len(shown) == 2, "a phone gets pictures of its own"
        assert all(len(image.get_attribute("alt")) > 40 for image in tab.locator("img").all())
        assert printable(name) in tab.inner_text("main")
        assert tab.locator("script").count() == 0
    assert not complaints
    assert all(url.startswith(("data:", tmp_path.as_uri())) and not url.endswith("/x") for url in requests)


def test_code_that_was_broken_to_fit_is_not_broken_again(tab):
    tab.set_viewport_size({"width": 1100, "height": 800})
    code = (Code("", "x" * CODE_WIDTH),)
    tab.set_content(page.page([page.Story(title="", headline="", next_steps=("",), code=code)]))
    assert tab.evaluate("document.querySelector('pre code').getClientRects().length") == 1
