import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import riskcheck
from riskcheck.results.reports import advice, wording
from riskcheck.results.reports.html import render_report
from riskcheck.results.reports.junit import render_junit
from riskcheck.results.reports.markdown import render_summary
from riskcheck.results.result import TuningTrial
from tests.fixtures import hostile


def shows_rows(text):
    return bool(re.search(r"7,?654,?\d{3}|secret-", text))


def test_only_the_report_shows_rows_and_only_if_allowed(hostile_result):
    assert shows_rows(render_report(hostile_result))
    assert not shows_rows(render_summary(hostile_result) + render_junit(hostile_result))
    suite = hostile_result.suite | {"tracking": {"samples": False}}
    private = hostile_result.model_copy(update={"suite": suite, "examples": [], "detectors": [{"name": "own"}]})
    report = render_report(private.without_row_values())
    assert "Withheld" in report and not shows_rows(report)


def test_the_summary_renders_names_as_code_and_nothing_else(hostile_result):
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(render_summary(hostile_result))
    tokens = [token for block in blocks for token in block.children or [block]]
    kinds = {re.sub("_(open|close)", "", token.type) for token in tokens}
    assert kinds <= {"heading", "paragraph", "bullet_list", "list_item", "strong", "text", "code_inline"}
    prose = " ".join(token.content for token in tokens if token.type == "text")
    assert not re.search(r"[@#<$|*~\x00-\x1f]|www\.|:smile:", prose)
    text = "".join(token.content for token in tokens)
    assert all(name in text for name in (hostile.NAME, hostile.AMOUNT, hostile.KIND, *hostile.CLASSES))


def test_a_priced_level_stays_text_in_the_summary(hostile_result):
    fields = [field.model_copy(update={"allows": "a move to <img> or @all"}) for field in hostile_result.fields]
    assert "a move to `<img>` or `@all`" in render_summary(hostile_result.model_copy(update={"fields": fields}))


def test_junit_has_a_case_for_each_gate(hostile_result):
    suite = ElementTree.parse(hostile_result.folder / "junit.xml").find("testsuite")
    assert suite.get("name") == hostile.NAME
    assert [(case.get("name"), case[0].tag) for case in suite.iter("testcase")] == [
        ("flip_rate <= 0.05", "failure"),
        (f"flip_rate <= 0.11 by {hostile.SEGMENT}", "skipped"),
        ("flip_rate <= 0.5", "system-out"),
        ("accuracy >= 0.5", "error"),
        ("median_perceptibility >= 0.01", "system-out"),
    ]
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["5", "1", "1", "1"]


@pytest.mark.parametrize(
    ("verdict", "level", "tag"), [("inconclusive", "fail", "failure"), ("fail", "warn", "skipped")]
)
def test_an_inconclusive_gate_fails_and_a_warning_never_does(hostile_result, verdict, level, tag):
    gates = [hostile_result.gates[0].model_copy(update={"verdict": verdict, "level": level})]
    root = ElementTree.fromstring(render_junit(hostile_result.model_copy(update={"gates": gates})))
    assert root.find(".//testcase")[0].tag == tag


@pytest.mark.parametrize("render", [render_report, render_summary, render_junit])
def test_a_reopened_result_reads_the_same(hostile_result, render):
    assert render(riskcheck.load_result(hostile_result.folder)) == render(hostile_result)


def test_a_wide_audit_stays_small_and_its_summary_keeps_the_gates(hostile_result):
    result = hostile_result
    fields = [f.model_copy(update={"name": f"{n}{'x' * 300}"}) for n in range(167) for f in result.fields]
    gates = [gate.model_copy(update={"parts": gate.parts * 200, "reason": "long " * 999}) for gate in result.gates]
    trials = {"noise": [TuningTrial(settings={}, value=n / 5000) for n in range(5000)]}
    wide = result.model_copy(update={"fields": fields, "gates": gates, "trials": trials})
    assert len(render_report(wide)) < 400_000
    summary = render_summary(wide, 8000)
    assert len(summary) <= 8000 and summary.endswith("`report.html`.\n")
    assert all(gate.name in summary for gate in gates)


@pytest.mark.quick
def test_a_rare_flip_is_not_rounded_away(hostile_result):
    metrics = hostile_result.metrics | {"flip_rate": 1e-4, "proved_safe_rate": 1 - 1e-4}
    result = hostile_result.model_copy(update={"metrics": metrics})
    assert wording.headline(result).startswith("0.010% of") and "99.990% are proved" in wording.headline(result)
    assert "from 0.010% to about" in advice.next_steps(result)[0]
