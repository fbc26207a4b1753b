import html.parser
import json
import shutil

import pytest

import lfjax
import tiny
from lfjax.cli import main
from lfjax.data.rows import Row
from lfjax.report.page import Output, render

MARKUP = '</td></table><script>document.title="run"</script><img src=x onerror="document.title=1"><b>&amp; {{ 7*7 }}'


@pytest.fixture(scope="module")
def page(given_run):
    """Markup in every place that takes a user's or a model's text."""
    results = json.loads((given_run / "results.json").read_text()) | {"models": {"llm": MARKUP}, "edited": {}}
    trace = [{"draft": f"old {MARKUP}", "rewrite": f"new {MARKUP}", "actions": [MARKUP], "outcome": "kept"}]
    fields = {"source": MARKUP, "reference": MARKUP, "output": MARKUP, "failure": MARKUP, "confidence": 0.5}
    row = Row.model_validate(fields | {"candidates": [{"text": MARKUP, "score": 1}], "trace": trace})
    tables = {MARKUP: ([MARKUP], [[MARKUP]], [MARKUP])}
    histories = {MARKUP: [{"epoch": 1, "train_loss": 1, "dev_loss": 1}]}
    outputs = [Output(row.model_copy(update={"references": [MARKUP, str(n)]}), n) for n in range(1000)]
    return render(MARKUP, results, tables, "chrf", outputs, histories)


def test_the_report_holds_the_results_the_worst_rows_and_no_markup_of_the_data_s(page, given_run):
    tags = []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert "script" not in dict(tags)
    assert [found["src"][:10] for tag, found in tags if tag == "img"] == ["data:image"] * 3
    assert sum(tag == "details" for tag, _ in tags) == 300
    assert page.index("<summary><b>0</b>") < page.index("<summary><b>99</b>") < page.index("A sample of the rest")
    real = (given_run / "report.html").read_text()
    assert "<b>100%</b>of the gap" in real
    assert all(row["output"] in real for row in tiny.read_jsonl(given_run / "predictions.jsonl"))


def test_the_report_says_how_many_outputs_are_literal_renderings(given_run, page):
    results = json.loads((given_run / "results.json").read_text())
    rows = [Row(source=str(n), output="a", method="fused" if n else "literal") for n in range(4)]
    assert "<b>25%</b>are literal" in render("run", results, {}, "chrf", [Output(row, 0) for row in rows], {})
    assert "are literal" not in page


@pytest.mark.browser
def test_in_a_browser_the_report_asks_for_nothing_and_shows_markup_as_text(page, tmp_path):
    from playwright.sync_api import sync_playwright

    (path := tmp_path / "report.html").write_text(page, "utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab, requested = browser.new_page(offline=True), []
        tab.on("request", lambda request: requested.append(request.url))
        tab.goto(path.as_uri())
        assert [url for url in requested if not url.startswith("data:")] == [path.as_uri()]
        assert tab.title() == f"{MARKUP} · lfjax"
        assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
        second = tab.locator("details").nth(1)
        assert not second.locator("code").is_visible()
        second.locator("summary").click()
        assert second.locator("code").inner_text() == MARKUP
        assert [second.locator(tag).inner_text() for tag in ("del", "ins")] == ["old", "new"]


def test_a_user_s_own_confidence_is_kept_aside(given_run):
    (row,) = lfjax.load(given_run).predict(tiny.rated_rows(1)[0] | {"confidence": "high", "trace": "mine"})
    assert (row.original_confidence, row.trace, type(row.confidence)) == ("high", "mine", float)


def test_predict_keeps_the_top_distinct_wordings_above_a_confidence(given_run, tmp_path):
    row = {"source": "lake(7)", "candidates": ["ZZZZ lake ZZ", "the lake 7", "the  lake 7", "ZQZQZQZQ 7"]}
    run = lfjax.load(given_run)
    top = run.predict([row, row], top=9)
    assert [found.output.count("Z") > 0 for found in top] == [False, True, True] * 2
    assert all(0 < found.confidence < 1 for found in top)
    assert run.predict(row, min_confidence=top[0].confidence) == run.predict(row)
    assert run.predict(row, min_confidence=1) == []
    rows, output = tiny.write_jsonl(tmp_path / "in.jsonl", [row]), tmp_path / "out.jsonl"
    assert main(["predict", str(given_run), str(rows), "--top", "2", "--output", str(output)]) == 0
    assert [row["output"] for row in tiny.read_jsonl(output)] == [found.output for found in top[:2]]
