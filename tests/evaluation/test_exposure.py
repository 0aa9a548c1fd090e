"""`data.weight`: known answers, and the stated coverage of its bounds."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import riskcheck
from riskcheck import InputError
from riskcheck.cli import main
from riskcheck.evaluation.exposure import WeightedRate
from riskcheck.evaluation.limits import Limit
from riskcheck.evaluation.measures import clopper_pearson
from riskcheck.results.figures import total
from tests.fixtures import loans
from tests.fixtures.audits import audited, problem_for
from tests.fixtures.incomes import UNIT, incomes, stump


def weighted(flips, stakes, rows=None, **more):
    rows = np.arange(len(stakes)) if rows is None else rows
    factor = len(stakes) / len(rows)
    weights = np.full(len(rows), factor)
    return WeightedRate(rows, flips[rows], weights=weights, stakes=stakes, heaviest=stakes * factor, **more)


def audit(table, *gates, model=None, goal=1, **data):
    keys = {"data": {"weight": "amount", **data}, "features": {"income": UNIT}, "gates": list(gates)}
    return audited(model or stump(), table, incomes().assign(amount=1), goal=goal, **keys)


@pytest.mark.parametrize("hits", [0, 1, 17, 50])
@pytest.mark.quick
def test_equal_weights_give_clopper_pearson(hits):
    found = weighted(np.arange(50) < hits, np.full(50, 7.5)).bounds(0.95)
    assert found == pytest.approx(clopper_pearson(hits, 50, 0.95))


BOOKS = {
    "lognormal": lambda random, count: random.lognormal(0, 1.5, count),
    "pareto": lambda random, count: 1 + random.pareto(1.1, count),
    "a few huge": lambda random, count: np.where(np.arange(count) < 4, 1000.0, 1),
    "many large": lambda random, count: np.where(np.arange(count) < 40, 20.0, 1),
}
CHANCES = {
    "rare": lambda stakes: np.full(len(stakes), 0.01),
    "common": lambda stakes: np.full(len(stakes), 0.4),
    "heavy rows": lambda stakes: np.where(stakes >= np.quantile(stakes, 0.995), 0.5, 0.01),
    "light rows": lambda stakes: np.where(stakes >= np.quantile(stakes, 0.995), 0.0, 0.2),
}


@pytest.mark.parametrize("book", BOOKS)
@pytest.mark.parametrize("chance", CHANCES)
@pytest.mark.parametrize("design", ["whole", "sampled", "grouped"])
@pytest.mark.quick
def test_each_bound_misses_no_more_often_than_it_says(book, chance, design):
    random = np.random.default_rng(0)
    stakes = BOOKS[book](random, 600)
    groups = np.arange(600) // 10 if design == "grouped" else np.arange(600)
    chances = CHANCES[chance](stakes)
    truth, missed = np.average(chances, weights=stakes), np.zeros(2)
    for _ in range(300):
        rows = np.sort(random.permutation(600)[: 100 if design == "sampled" else None])
        low, high = weighted(random.random(600)[groups] < chances, stakes, rows, groups=groups[rows]).bounds(0.9)
        missed += [low > truth, high < truth]
    assert missed.max() / 300 <= 0.135  # two standard errors above a tenth


def test_known_answers_and_their_wording():
    table = incomes().assign(amount=lambda rows: 1000.0 * rows["income"])
    result = audit(table, "exposure <= 4 million", "weighted_flip_rate <= 45%", "flip_rate <= 0.3")
    assert result.metrics["exposure"] == pytest.approx(10_000 * sum(range(40, 50)))
    assert result.metrics["weighted_flip_rate"] == pytest.approx(sum(range(40, 50)) / sum(range(50)))
    assert [(gate.verdict, gate.evidence) for gate in result.gates] == [("fail", None), *[("pass", "proved")] * 2]
    assert result.gates[0].reason == "4.45 million on 500 rows breaks the limit of 4 million."


def test_a_huge_weight_holds_a_pass_back_even_if_the_sample_missed_it():
    table = pd.DataFrame({"income": 10, "amount": np.ones(2000)})
    light = audit(table, "weighted_flip_rate <= 0.05", max_rows=100)
    table.loc[np.setdiff1d(table.index, light.rows["row"])[0], "amount"] = 500
    heavy = audit(table, "weighted_flip_rate <= 0.05", max_rows=100)
    assert (light.verdict, heavy.verdict, heavy.metrics["exposure"]) == ("pass", "inconclusive", 0)
    assert "`data.max_rows`" in heavy.gates[0].reason


def test_a_sample_is_scaled_to_all_rows_and_a_total_is_not_judged_by_class():
    table = pd.DataFrame(
        {"income": np.repeat([49, 50, 99], [900, 50, 50]), "amount": np.repeat([2, 3, 3], [900, 50, 50])}
    )
    result = audit(table, "exposure <= 1900", goal="any", max_rows=200)
    assert (result.metrics["exposure"], result.verdict) == (pytest.approx(1950), "fail")


def test_groups_count_once_and_a_limit_by_segment_is_for_each_alone():
    table = incomes(2000).assign(amount=1, who=np.arange(2000) // 100, branch=np.arange(2000) // 500)
    [gate] = audit(table, {"check": "exposure <= 80", "by": "branch"}).gates
    assert (gate.verdict, gate.value) == ("pass", pytest.approx(200))
    assert [part.value for part in gate.parts] == pytest.approx([50] * 4)
    [gate] = audit(table.assign(income=10), "weighted_flip_rate <= 0.1", group="who").gates
    assert (gate.verdict, gate.bound) == ("inconclusive", pytest.approx(1 - 0.05 ** (1 / 20)))


@pytest.mark.quick
def test_undecided_rows_count_by_their_weight():
    stakes, nothing, first = np.where(np.arange(1000) < 5, 10.0, 1), np.zeros(1000, bool), np.arange(1000) < 5
    limit, measure = Limit("weighted_flip_rate", "<=", 0.04, 0.95), weighted(nothing, stakes)
    light, heavy = (limit.judge("", replace(measure, proved=undecided)) for undecided in (first[::-1], first))
    assert (light.evidence, heavy.evidence) == ("proved", "searched")
    unsettled = replace(measure, proved=first, unconverged=np.arange(1000) > 996)
    assert "still finding flips" in limit.judge("", unsettled).reason


def test_a_field_that_nobody_ruled_on_holds_exposure_back_too():
    table = pd.DataFrame({"flag": np.arange(400) % 2, "x": np.arange(400), "amount": 5})
    model = DecisionTreeClassifier().fit(table[["flag", "x"]], table["flag"])
    [gate] = audited(model, table, data={"weight": "amount"}, gates=["exposure <= 100"]).gates
    assert gate.verdict == "inconclusive" and "`flag`" in gate.reason and "1,000" in gate.reason


@pytest.mark.parametrize(
    ("cell", "gate", "message"),
    [
        (-1, "exposure <= 9", r"data.weight: .*`amount` is negative in row 70"),
        (None, "flip_rate <= 0.1", r"data.weight: .*is blank in row 70"),
        ("lots", "exposure <= 9", "not a finite number in row 70"),
        (np.inf, "exposure <= 9", "not a finite number in row 70"),
        (1, "exposure <= 500", "could pass these gates.*weigh 500 in all"),
        (1, {"check": "exposure <= 10", "by": "income"}, "could pass these gates"),
        (1, "exposure >= 9", "could pass these gates"),
        (1, "exposure <= 5%", "use `weighted_flip_rate`"),
    ],
)
def test_bad_input(cell, gate, message):
    with pytest.raises(InputError, match=message):
        audit(incomes().assign(amount=[cell if row == 70 else 1 for row in range(1000)]), gate)


def test_the_metrics_need_a_weight():
    with pytest.raises(InputError, match=r"`exposure` needs `data.weight`"):
        audited(stump(), incomes(), gates=["exposure <= 9"])


@pytest.mark.parametrize("inputs", [["income"], ["income", "amount"]])
def test_a_model_without_names_reads_the_weight_only_if_it_has_room_for_it(inputs):
    table = incomes().assign(amount=np.arange(1000))
    model = DecisionTreeClassifier().fit(table[inputs].to_numpy(), table["income"] >= 50)
    for form in (model, lambda rows: model.predict_proba(rows.to_numpy())):
        assert problem_for(form, table, data={"weight": "amount"}).victim.model.inputs == inputs


@pytest.mark.quick
def test_totals_read_as_people_say_them():
    assert [total(each) for each in (0, 12.5, 52_300.4, 999_990, 4_100_000, 2.345e10)] == [
        *("0", "12.5", "52,300", "1 million", "4.1 million", "23.4 billion")
    ]


def test_every_report_gives_the_exposure_and_verify_recomputes_it(capsys):
    gates = "  - exposure <= 5000\n  - {check: weighted_flip_rate <= 0.3, by: debt}\n"
    suite = loans.project(loans.SUITE.replace("id: loan", "id: loan, weight: debt") + gates)
    assert main(["check", suite]) == 0 and "with no flip at all" in capsys.readouterr().out
    result = riskcheck.audit(suite, out="out", workers=1)
    lost = loans.table().query("45 <= income < 50")["debt"].sum()
    for name in ("report.html", "summary.md", "junit.xml"):
        assert f"{lost:,.0f} of exposure" in Path("out", name).read_text()
    assert main(["verify", "out"]) == 0 and "Not replayed" not in capsys.readouterr().out
    stored = Path("out/result.json")
    stored.write_text(stored.read_text().replace(f'"exposure": {result.metrics["exposure"]}', '"exposure": 1.0'))
    assert main(["verify", "out"]) == 1 and "exposure is stored as 1.0" in capsys.readouterr().out
