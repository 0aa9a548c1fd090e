"""Edits that reach past the budget only together with something else, and models that refuse some of them."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from tests.fixtures.audits import audited

RANDOM = np.random.default_rng(0)


def test_a_constraint_does_not_hide_a_frozen_field():
    guarantor = RANDOM.integers(0, 2, 300)
    table = pd.DataFrame({"guarantor": guarantor, "backing": guarantor * RANDOM.integers(1, 5000, 300)})
    model = DecisionTreeClassifier().fit(table[["guarantor"]], guarantor)
    rule = ["guarantor == 0 or backing > 0"]
    result = audited(model, table, constraints=rule, features={"backing": {"change": "any"}})
    assert result.verdict == "inconclusive"
    assert "keeps `guarantor` out" in result.gates[0].reason and "100.0%" in result.gates[0].reason


def test_blanks_that_real_rows_leave_together_are_tried_together():
    table = pd.DataFrame(RANDOM.normal(size=(600, 2)).round(2), columns=["score", "accounts"])
    table = table.mask(RANDOM.random(table.shape) < 0.3)
    model = DecisionTreeClassifier(random_state=0).fit(table, 1 * table.isna().all(axis=1))
    result = audited(model, table.dropna(), table, budget=0.01)
    assert result.verdict == "inconclusive"
    assert "`score`, `accounts` blank" in result.gates[0].reason
    assert audited(model, table.dropna(), table, budget=0.01, threat={"max_fields": 1}).passed


def test_a_model_may_refuse_a_blank_in_some_rows_only():
    table = pd.DataFrame({"employed": np.arange(80) % 2, "years": np.arange(80.0), "retired": np.arange(80) % 4 == 0})
    table.loc[table["retired"], "years"] = np.nan

    def approves(frame):
        if ((frame["employed"] == 1) & frame["years"].isna()).any():
            raise ValueError("the employed must state their years")
        return 1 * frame["years"].isna()

    locked = {"employed": {"change": "never"}, "retired": {"change": "never"}}
    result = audited(approves, table, features=locked, effort=0.25)
    assert result.verdict == "inconclusive"
    assert "33.3%" in result.gates[0].reason  # 20 of the 60 refused rows may leave it blank


def test_an_inferred_importance_does_not_rule_out_a_blank_that_the_suite_allows():
    table = pd.DataFrame({"debt": np.where(np.arange(300) % 7, RANDOM.normal(size=300), np.nan)})
    model = DecisionTreeClassifier().fit(table, 1 * table["debt"].isna())
    result = audited(model, table, features={"debt": {"optional": True}})
    assert result.verdict == "inconclusive" and "keeps a blank in `debt`" in result.gates[0].reason
    assert audited(model, table, features={"debt": {"optional": True, "importance": 1}}).passed
