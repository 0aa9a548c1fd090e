"""The example suites, trained on made-up loans, and the reference case with rules."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import riskcheck
from riskcheck.runner.inputs import prepare
from tests.fixtures.answers import assert_exact

SUITES = Path(__file__).parents[1] / "suites"


def made_up_loans(count=1500):
    random = np.random.default_rng(0)
    amount, income = random.integers(20, 600, count) * 50, random.lognormal(11, 0.4, count).round(-2)
    term, rate, accounts = (
        random.choice([36, 60], count),
        random.uniform(6, 22, count).round(2),
        random.integers(3, 40, count),
    )
    years = ["< 1 year", "1 year", *(f"{n} years" for n in range(2, 10)), "10+ years", None]
    risk = rate / 8 + 3 * amount / income + term / 50 - 6.5
    return pd.DataFrame(
        {
            "loan_amnt": amount,
            "term": [f" {months} months" for months in term],
            "int_rate": [f"{percent}%" for percent in rate],
            "installment": (amount * rate / 1200 / (1 - (1 + rate / 1200) ** -term)).round(2),
            "emp_length": random.choice(years, count),
            "home_ownership": random.choice(["OWN", "MORTGAGE", "RENT"], count),
            "annual_inc": income,
            "purpose": random.choice(["car", "educational", "home_improvement"], count),
            "dti": random.uniform(0, 30, count).round(2),
            "inq_last_6mths": random.integers(0, 5, count),
            "open_acc": random.binomial(accounts, 0.6),
            "revol_bal": random.integers(0, 40_000, count),
            "revol_util": np.where(random.random(count) < 0.02, np.nan, random.uniform(0, 99, count).round(1)),
            "total_acc": accounts,
            "loan_status": np.where(random.logistic(size=count) < risk, "Charged Off", "Fully Paid"),
        }
    )


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suites")
    for file in (*SUITES.glob("*.yaml"), SUITES / "train_examples.py"):
        shutil.copy(file, folder)
    made_up_loans().to_csv(folder / "loans.csv", index=False)
    runpy.run_path(str(folder / "train_examples.py"))["main"]([str(folder / "loans.csv")])
    return folder


@pytest.mark.parametrize(
    "name", ["lending-club", "pipeline", "lending-tolerances", "lending-perverse", "scorecard", "price", "fraud"]
)
def test_an_example_suite_runs_and_decides_every_row(trained, name):
    metrics = riskcheck.audit(trained / f"{name}.yaml").metrics
    assert 0 < metrics["flip_rate"] < 1
    assert metrics["undecided_rate"] == 0


def test_every_row_of_the_reference_case_is_optimal_and_proved(shared):
    case = shared / "cases" / "lending-rules"
    optimum = pd.read_csv(case / "best.csv")["perceptibility"].to_numpy()
    assert_exact(prepare(case / "suite.yaml").candidate.problem, optimum)
