"""What a validator sees in MLflow's own interface, served by `riskcheck ui` and by a tracking server."""

import re
import socket
from pathlib import Path

import pytest
from mlflow import MlflowClient
from playwright.sync_api import expect

import riskcheck
from riskcheck.cli import main
from tests.fixtures import loans
from tests.fixtures.releases import since

PATIENCE = 60_000  # milliseconds
LOCKED = loans.SUITE.replace("debt: {scale: 100, importance: 1}", "debt: {change: never}")
CUT = LOCKED.replace("classes:", "threshold: {refused: 0.3}, classes:")


def audits(*suites, **options):
    return [riskcheck.audit(loans.project(suite), workers=1, **options) for suite in suites]


def shows(page, *texts):
    for text in texts:
        expect(page.get_by_text(text).locator("visible=true").first).to_be_visible(timeout=PATIENCE)


def review(page, address, first, second):
    """The run's page, its samples and its report, and then both runs compared."""
    experiment = MlflowClient(address).get_run(first.run_id).info.experiment_id
    run = f"{address}/#/experiments/{experiment}/runs/{first.run_id}"
    page.goto(run)
    shows(page, "PASS 10.0% flipped", "What to do.", "10.0% of 500 decisions")
    page.goto(f"{run}/artifacts/samples.json")
    shows(page, "49 → 50", "refused → approved", "within budget")
    page.get_by_text("report.html", exact=True).click()
    expect(page.frame_locator("iframe").locator(".word")).to_have_text("PASS", timeout=PATIENCE)
    expect(page.frame_locator("iframe").locator("svg.chart").first).to_be_visible()
    page.goto(f'{address}/#/compare-runs?runs=["{first.run_id}","{second.run_id}"]&experiments=["{experiment}"]')
    differing = {"features.debt": "change: never", "threat.locked": "debt", "model.cutoff": "above 0.3"}
    for key, value in differing.items():
        expect(page.locator("tr", has_text=key).last).to_contain_text(value, timeout=PATIENCE)


@since("mlflow", "3")
def test_the_link_of_the_ui_leads_to_the_runs(own_store, page, monkeypatch):
    first, second = audits(loans.SUITE, CUT)
    audits(loans.SUITE.replace("name: loans", "name: other").replace("0.20", "0.01"))
    Path("below").mkdir()
    monkeypatch.chdir("below")
    with loans.start("ui", "--tracking-uri", "../mlruns") as ui:
        try:
            line = next(line for line in ui.stdout if "http" in line)
            page.goto(link := re.search(r"http\S+", line)[0])  # at once, as the server answers by now
            shows(page, "PASS 10.0% flipped", "FAIL 10.0% flipped")
            review(page, link.partition("/#")[0], first, second)
        finally:
            ui.terminate()
        assert "http" not in ui.communicate()[0] and ui.returncode == 0


@since("mlflow", "3")
def test_a_server_that_keeps_the_files_itself(serve, page, empty_database):
    Path("server.db").write_bytes(empty_database.read_bytes())
    options = ["--backend-store-uri", "sqlite:///server.db", "--artifacts-destination", "files", "--workers", "1"]
    with serve("mlflow", "server", "--host", "127.0.0.1", *options) as (address, _):
        first, second = audits(loans.SUITE, CUT, tracking_uri=address)
        assert MlflowClient(address).get_run(first.run_id).info.artifact_uri.startswith("mlflow-artifacts:")
        review(page, address, first, second)
        assert main(["verify", first.run_id, "--tracking-uri", address]) == 0


def test_a_busy_port_and_a_missing_store_are_bad_input(own_store, capsys):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert main(["ui", "--port", str(busy.getsockname()[1])]) == 2
    assert main(["ui", "--tracking-uri", "nowhere"]) == 2 and not Path("nowhere").exists()
    assert re.search("(?s)is in use.*no runs here yet", capsys.readouterr().err)


def test_another_threat_or_cut_off_starts_a_new_trend_and_says_why(own_store):
    first, locked, cut, again = audits(loans.SUITE, LOCKED, CUT, LOCKED, out="out")
    assert (first.trend_break, locked.trend, cut.trend) == (None, [], [])
    assert [each.trend_break.differences for each in (locked, cut)] == [["features.debt"], ["model.cutoff"]]
    assert [(run.run_id, run.attacked) for run in again.trend] == [(locked.run_id, 500)]
    assert "they differ in the cut-off" in Path("out/report.html").read_text()


def test_a_top_share_is_one_trend_whatever_number_it_gives(own_store):
    suite = loans.SUITE.replace("classes:", "threshold: {refused: top 30%}, classes:")
    first, second = (audits(suite, model=loans.model(cut))[0] for cut in (50, 20))
    assert first.model.cutoff != second.model.cutoff and len(second.trend) == 1


@pytest.mark.parametrize("role", ["model", "baseline"])
def test_parameters_show_another_model(role, own_store):
    results = [audits(loans.SUITE, **{role: loans.model(cut)})[0] for cut in (50, 40)]
    first, second = (own_store.get_run(result.run_id).data.params for result in results)
    assert {key for key in first if first[key] != second[key]} == {f"hash.{role}"}
    assert first[f"{role}.kind"].startswith("XGBoost") and len(results[1].trend) == 1
