"""The HTML report, and users' text in it and in the brief."""

import shutil

import pytest

from tests.templates.test_report import rendered

MARKUP = "<script>x</script> <img src=x> **b** [a](b) {{ 7*7 }} &amp;"


@pytest.fixture(params=["en", "zh"])
def task(make, request):
    task = make([MARKUP, "Sum up"], name=MARKUP, description=MARKUP, lang=request.param)
    known = [{"key": key, "text": f"{key} costs 25 {MARKUP}"} for key in "abcd"]
    task.done(result={"note": MARKUP}, findings=known)
    task.brief(publish=True)
    task.finding_add(f"a costs 29 {MARKUP}", key="a", source=MARKUP)
    task.finding_add(**known[1])
    task.finding_retract("f3", reason=MARKUP)
    task.fail(error=MARKUP + "x" * 300)
    return task


def test_users_text_stays_text_and_corrections_are_shown_word_by_word(task):
    page = task.report("html")
    assert "<script" not in page and "<img" not in page and "{{ 7*7 }}" in page
    assert "a costs <del>25</del><ins>29</ins> &lt;script&gt;" in page
    assert sum(block.endswith(MARKUP) for block in rendered(task.brief()["text"])) == 8


@pytest.mark.browser
def test_the_page_is_self_contained_and_fits_a_phone_in_light_and_dark(task, project):
    from playwright.sync_api import sync_playwright

    path = project / "report.html"
    path.write_text(task.report("html"))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests, backgrounds = [], set()
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        for scheme, width in (("light", 1200), ("dark", 340)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.inner_text("h1") == MARKUP
    assert requests == [path.as_uri()] and len(backgrounds) == 2
