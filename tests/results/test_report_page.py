"""The report, and a notebook's output, as a browser lays them out."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from riskcheck.results.reports.html import render_report
from tests.fixtures import hostile
from tests.fixtures.audits import audited

PREVIEW = 514  # the width of MLflow's
SECTIONS = [
    *("Decisions under attack", "Gates", "Read with the verdict", "What verifying fields would do", "Trend"),
    *("Threat model", "Robustness curve", "Fields exploited", "Example edits", "Attacks compared", "Tuning history"),
    *("Detectors", "Classes and segments", "Is this the served model?", "Data checks", "Provenance"),
    "What was not tested",
]
CHART_TEXT = """() => [...document.querySelectorAll("svg.chart text")].map(text => {
    const own = text.getBoundingClientRect(), chart = text.ownerSVGElement.getBoundingClientRect();
    const scale = chart.width / text.ownerSVGElement.viewBox.baseVal.width;
    const inside = own.left >= chart.left && own.right <= chart.right
        && own.top >= chart.top && own.bottom <= chart.bottom;
    return [text.textContent, parseFloat(getComputedStyle(text).fontSize) * scale, inside];
})"""
BROKEN_WORDS = """() => {
    const broken = [], texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/\\b\\w{2,26}\\b/g)) {
        const range = new Range();
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (range.getClientRects().length > 1) broken.push(word[0]);
    }
    return broken;
}"""


@pytest.fixture(scope="module")
def wide_result():
    """A hundred fields with long names, a baseline, segments and `goal: any`."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 100))).add_prefix("months_since_inquiry_")
    labels = table.iloc[:, :5].sum(axis=1) > 0
    model, baseline = (LogisticRegression(C=strength).fit(table, labels) for strength in (1, 0.01))
    gates = ["flip_rate <= 0.1", "flip_rate_increase <= 0.5", {"check": "flip_rate <= 0.5", "by": table.columns[0]}]
    return audited(model, table, baseline=baseline, goal="any", gates=gates, norm="inf")


def test_it_is_silent_self_contained_and_all_text(hostile_result, page):
    messages, requests, address = [], [], (hostile_result.folder / "report.html").as_uri()
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", messages.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address, wait_until="networkidle")
    assert (messages, requests) == ([], [address])
    assert page.title() == f"FAIL: {hostile.NAME}"
    assert page.locator("h2").all_inner_texts() == SECTIONS
    assert page.locator("script, img, a, u, s, iframe").count() == 0
    text = page.inner_text("main")
    for name in (hostile.NAME, hostile.AMOUNT, hostile.KIND, hostile.SEGMENT, *hostile.LEVELS, *hostile.CLASSES):
        assert name in text
    assert not set(text) & set("\x07\x1b\u202e")
    assert "10.0% of 300 decisions" in text and "30 rows: an edit within the budget" in text


@pytest.mark.parametrize("width", [1280, PREVIEW])
@pytest.mark.parametrize("name", ["hostile_result", "wide_result"])
def test_it_opens_on_the_cause_and_the_next_step_and_is_legible(name, width, page, request):
    page.set_viewport_size({"width": width, "height": 800})
    page.set_content(render_report(request.getfixturevalue(name)))
    assert "must be at most" in page.inner_text(".verdict") and "breaks the limit" in page.inner_text(".verdict")
    box = page.locator(".next").bounding_box()
    assert box["y"] + box["height"] < 800 and page.inner_text(".next").startswith("What to do.")
    overflowing = "[...document.querySelectorAll('html, section')].filter(e => e.scrollWidth > e.clientWidth + 1)"
    assert page.evaluate(f"{overflowing}.map(e => e.innerText.slice(0, 30))") == []
    assert page.evaluate(BROKEN_WORDS) == []
    texts = page.evaluate(CHART_TEXT)
    assert [text for text, pixels, inside in texts if pixels < 11.5 or not inside] == []
    assert {"Budget (perceptibility)", "Flipped, of 300 rows"} <= {text for text, _, _ in texts}
    assert "`" not in page.inner_text("main").replace(hostile.KIND, "")


def test_detectors_and_segments_explain_themselves(hostile_result, page):
    page.set_content(render_report(hostile_result))
    detectors = page.inner_text("section:has(h2:text('Detectors'))")
    counts = [hostile_result.counts[f"detector.decision_tree.{key}"] for key in ("minimal.fpr", "undetected_flip_rate")]
    assert all(f"%\t{count}\t" in detectors for count in counts)
    assert all(words in detectors for words in ("at most 10.0% of real rows", "One decision tree", "% to "))
    segments = page.inner_text("section:has(h2:text('Classes and segments'))")
    places = [segments.index(part.reason) for part in sorted(hostile_result.gates[1].parts, key=lambda p: -p.value)]
    assert places == sorted(places)


def test_a_notebook_shows_the_verdict_gates_and_curve_and_keeps_its_own_style(hostile_result, page):
    page.set_content(f"<p id='outside' class='aside'>text</p>{hostile_result._repr_html_()}")
    assert page.inner_text(".word") == "FAIL" and page.locator(".gates tr").count() == 5
    assert page.locator("svg.chart").is_visible() and page.locator("script, img").count() == 0
    colour = "each => getComputedStyle(each).color"
    assert (page.eval_on_selector("#outside", colour), page.eval_on_selector(".word", colour)) == (
        "rgb(0, 0, 0)",
        "rgb(180, 35, 24)",
    )
