"""Tables as people save them give the audit that a clean file gives, or a message with the way out."""

import bz2
import gzip
import lzma
import unicodedata
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from riskcheck import InputError
from riskcheck.evaluation.class_order import class_indices
from riskcheck.runner.inputs import prepare
from riskcheck.suite import load_suite

ROWS = 40
random = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "note": [f"l’été {n}, à 5 €, ou non" for n in range(ROWS)],
        "amount": random.integers(-200_000, 3_000_000, ROWS) / 100,
        "rate": random.integers(1, 300, ROWS) / 1000,
        "region": random.choice(["Côte d’Or", "north"], ROWS),
        "opened": pd.date_range("2020-01-01", periods=ROWS, freq="17D").strftime("%Y-%m-%d"),
        "paid": random.random(ROWS) < 0.5,
        "status": random.choice(["default", "repaid"], ROWS),
    }
)
INPUTS = ["amount", "rate", "region", "opened", "paid"]
CSV = CLEAN.to_csv(index=False)
TOTAL = pd.DataFrame({"note": ["Total"], "amount": [CLEAN["amount"].sum()], "rate": [CLEAN["rate"].sum()]})


def black_box(rows):
    return 0.1 + 0.8 * ((rows["amount"] > 9000) | (rows["region"] == "north") & rows["paid"])


def prepared(reference="clean.csv", audit="clean.csv", model=black_box, inputs=INPUTS, features=None, **read):
    Path("clean.csv").write_text(CSV, encoding="utf-8")
    suite = {
        "name": "saved",
        "model": {"classes": ["default", "repaid"], "inputs": inputs},
        "data": {"label": "status", "read": read},
        "features": features,
        "threat": {"goal": "repaid", "budget": 0.1},
        "gates": ["flip_rate <= 0.1"],
    }
    return prepare(suite, model=model, reference=reference, audit=audit)


def assert_as_clean(reference="clean.csv", audit="clean.csv", model=black_box, inputs=INPUTS, **options):
    def seen(setup):
        subject = setup.candidate
        features = [(f.kind, f.low, f.high, f.step, f.scale, f.importance, f.levels) for f in setup.space.features]
        labels = class_indices(setup.audit.frame["status"], subject)
        return features, subject.victim.reference, subject.victim.audit, subject.predicted, labels

    clean = seen(prepared(model=model, inputs=inputs))
    np.testing.assert_equal(seen(prepared(reference, audit, model, inputs, **options)), clean)


def saved(content, name="table.csv"):
    content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def written(**formats):
    return CLEAN.assign(**{name: CLEAN[name].map(form) for name, form in formats.items()})


def dated(pattern):
    return written(opened=lambda day: pd.Timestamp(day).strftime(pattern))


FORMS = {
    "totals": pd.concat([CLEAN, TOTAL]),
    "total-of-money": pd.concat([CLEAN, TOTAL.drop(columns="rate")]).assign(
        amount=lambda rows: rows["amount"].map("${:,.2f}".format)
    ),
    "footnote": CSV + "\nSource: the loan book\n",
    "utf-16": CLEAN.to_csv(index=False, sep="\t").encode("utf-16"),
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "dollars": written(amount=lambda x: f"${x:,.2f}" if x >= 0 else f"(${-x:,.2f})"),
    "euros": written(amount=lambda x: f"{x:,.2f}\u00a0€".translate(str.maketrans(",.-", ".,−"))),
    "trailing-minus": written(amount=lambda x: f"{abs(x)}{'-' * (x < 0)}"),
    "yes-and-no": written(paid={True: "Yes", False: "no"}),
    "day-first": dated("%d.%m.%Y"),
    "unpadded-dates": written(opened=lambda day: "{0.month}/{0.day}/{0.year}".format(pd.Timestamp(day))),
    "label-case": CLEAN.assign(status=CLEAN["status"].mask(CLEAN.index % 3 == 0, CLEAN["status"].str.upper())),
    "repeated-header": pd.concat([CLEAN, CLEAN["note"].str.upper()], axis=1),
    "repeated-beside-its-new-name": pd.concat([CLEAN, CLEAN["note"], CLEAN["note"].rename("note.1")], axis=1),
    "spaces": CLEAN.drop(columns="note").to_csv(index=False).replace(",", ", "),
}


@pytest.mark.parametrize("role", ["reference", "audit"])
@pytest.mark.parametrize("form", FORMS)
def test_either_table_may_be_saved_in_its_own_way(form, role):
    assert_as_clean(**{role: saved(FORMS[form])})


@pytest.mark.parametrize("form", [str.upper, lambda word: unicodedata.normalize("NFD", word), "{}.".format])
def test_a_category_in_another_spelling_is_the_references(form):
    assert_as_clean(audit=saved(written(region=form, status=form)))


def test_levels_that_differ_only_in_case_stay_apart():
    cased = saved(CLEAN.assign(region=["a", "A"] * (ROWS // 2)), "cased.csv")
    assert prepared(cased, cased).space.features[2].levels == ("A", "a")
    lower = saved(CLEAN.assign(region="a"))
    assert prepared(lower, lower, features={"region": {"levels": ["a", "A"]}}).space.features[2].levels == ("a", "A")


def test_decimal_commas_in_every_cell_are_not_separators():
    table = saved(CLEAN[["amount", "rate", "status"]].to_csv(index=False, sep=";", decimal=","))
    assert_as_clean(table, table, lambda rows: rows["rate"] * 3, ["amount", "rate"])


def test_each_table_has_its_own_options():
    reference = saved(CSV.encode("cp1252"), "reference.csv")
    with pytest.raises(InputError, match=r"reference.csv: line 2 is not utf-8 text. Set `encoding`.*windows-1252"):
        prepared(reference)
    audit = saved(CSV.encode("utf-16"))
    suite = {"name": "a", "threat": {"goal": 1, "budget": 1}, "gates": ["flip_rate <= 0.1"]}
    read = load_suite(suite | {"data": {"read": {"skip": 1, "audit": {"skip": 0, "sheet": "b"}}}}).data.read
    assert [(read.of(role).skip, read.of(role).sheet) for role in ("reference", "audit")] == [(1, None), (0, "b")]
    suite |= {"model": {"inputs": INPUTS}, "data": {"label": "status", "read": {"reference": {"encoding": "cp1252"}}}}
    setup = prepare(suite, model=black_box, reference=reference, audit=audit)
    assert setup.reference.digest == setup.audit.digest == prepared().audit.digest


def test_a_percentage_is_asked_about():
    table = saved(written(rate="{:.1%}".format))
    with pytest.raises(InputError, match=r"`rate`, row 0: .*%`.*data.read.percent"):
        prepared(table, table)
    assert_as_clean(table, table, percent="fraction")
    assert prepared(table, table, percent="number").audit.frame["rate"].tolist() == pytest.approx(CLEAN["rate"] * 100)


def test_yes_and_no_are_numbers_or_words_as_the_model_takes_them():
    worded = FORMS["yes-and-no"]
    table = saved(worded)
    numeric = make_pipeline(StandardScaler(), LogisticRegression()).fit(CLEAN[["rate", "paid"]], CLEAN["status"])
    assert_as_clean(table, table, numeric, ["rate", "paid"])
    encoder = make_column_transformer((OneHotEncoder(), ["paid"]), remainder="passthrough")
    words = make_pipeline(encoder, LogisticRegression()).fit(worded[["rate", "paid"]], CLEAN["status"])
    assert prepared(table, table, words, ["rate", "paid"]).space.features[1].levels == ("Yes", "no")
    assert_as_clean(table, table, lambda rows: 0.1 + rows["paid"] / 2)
    table = saved(worded.assign(region=worded["paid"]))  # a function might take one as words, and the other not
    with pytest.raises(InputError, match="To read yes and no"):
        prepared(table, table, lambda rows: 0.1 + rows["paid"] / 2)


def subtotalled():
    halves = CLEAN[:20], CLEAN[20:]
    totals = [TOTAL.assign(note="North Total", amount=half["amount"].sum(), rate=None) for half in halves]
    return pd.concat([halves[0], totals[0], halves[1], totals[1]])


def with_cell(column, value, row=7):
    return CLEAN.assign(**{column: CLEAN[column].astype(object).mask(CLEAN.index == row, value)})


@pytest.mark.parametrize(
    ("table", "message", "leave_out"),
    [
        (pd.concat([CLEAN, TOTAL.drop(columns="note")]), "row 40 looks like a row of totals", [-1]),
        (pd.concat([CLEAN, TOTAL, TOTAL.assign(note="Average")]), "row 40 looks like a row of totals", [-2, -1]),
        (pd.concat([TOTAL, CLEAN]), "row 0 looks like a row of totals", [0]),
        (subtotalled(), "row 20 looks like a row of totals", [20, 41]),
        (pd.concat([subtotalled(), TOTAL]), "row 20 looks like a row of totals", [20, 41, 42]),
        (pd.concat([CLEAN, pd.DataFrame({"note": ["Checked by audit"]})]), "row 40 has one cell", [-1]),
        (pd.concat([pd.DataFrame({"amount": ["USD"]}), CLEAN]), "like a row of units", [0]),
    ],
)
def test_a_row_that_may_be_no_record_is_asked_about(table, message, leave_out):
    with pytest.raises(InputError, match=message) as refusal:
        prepared(audit=saved(table))
    assert f"Under `data.read.audit`, set `leave_out: {leave_out}`" in str(refusal.value)
    assert_as_clean("table.csv", "table.csv", leave_out=leave_out)


@pytest.mark.parametrize("name", ["Suma Patel", "Total Energies", "average"])
def test_a_record_named_like_a_total_is_kept_though_a_column_adds_up(name):
    table = with_cell("note", name, ROWS - 1).assign(claims=[1, 1, *[0] * (ROWS - 3), 2])
    assert_as_clean(audit=saved(table))


def test_yes_and_no_are_not_matched_to_other_codes():
    coded = saved(written(paid={True: 1, False: 2}), "coded.csv")
    with pytest.raises(InputError, match=r"found `(Yes|no)`. Yes and no are read only where"):
        prepared(coded, saved(FORMS["yes-and-no"]), lambda rows: rows["paid"] / 3)


def test_an_accountants_dash_is_zero():
    table = FORMS["dollars"].replace({FORMS["dollars"]["amount"][7]: " $ -   "})
    assert prepared(audit=saved(table)).audit.frame["amount"].tolist() == with_cell("amount", 0)["amount"].tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_encoding_meant_for_the_other_table_garbles_nothing(encoding):
    assert_as_clean(saved(CSV.encode("cp1252"), "old.csv"), saved(CSV.encode(encoding)), encoding="windows-1252")


def test_a_record_that_looks_like_a_total_can_be_kept():
    table = saved(with_cell("note", "Total loss", ROWS - 1))
    assert_as_clean(table, table, leave_out=[])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (with_cell("amount", "about 5"), "`amount`, row 7: expected a finite number, found `about 5`"),
        (FORMS["dollars"].replace({FORMS["dollars"]["amount"][7]: "tbc"}), "row 7: .* found `tbc`"),
        (FORMS["dollars"].replace({FORMS["dollars"]["amount"][7]: "€5.00"}), "one currency"),
        (written(amount=lambda x: f"€{1000 + abs(x):,.0f}"), "set `decimal`"),
        (with_cell("region", "#REF!"), "row 7 of `region` has the spreadsheet error `#REF!`"),
        (CLEAN.assign(opened=range(44_000, 44_000 + ROWS)), "has `44000`. Save that column as dates"),
        (pd.concat([CLEAN, CLEAN["rate"] * 2], axis=1), "two columns are named `rate`"),
    ],
)
def test_what_cannot_be_read_is_named_by_its_row_in_the_results(table, message):
    with pytest.raises(InputError, match=message):
        prepared(audit=saved(table))


def test_a_workbook_with_notes_totals_and_errors():
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"About": ["Exported"], "When": ["today"]}).to_excel(book, sheet_name="Notes", index=False)
        pd.concat([CLEAN, TOTAL]).to_excel(book, sheet_name="Loans", index=False)
    assert_as_clean("book.xlsx", "book.xlsx")
    book = openpyxl.load_workbook("book.xlsx")
    book["Loans"]["C9"] = "#DIV/0!"
    book.save("book.xlsx")
    with pytest.raises(InputError, match="`rate`, row 7: expected a finite number, found `#DIV/0!`"):
        prepared(audit="book.xlsx")
    assert np.isnan(prepared(audit="book.xlsx", missing=["#DIV/0!"]).audit.frame["rate"][7])
    book.copy_worksheet(book["Loans"])
    book.save("book.xlsx")
    with pytest.raises(InputError, match=r"`Loans`, `Loans Copy`. Name one in `data.read.sheet`"):
        prepared(audit="book.xlsx")


def test_every_format_gives_the_same_table():
    CLEAN.to_feather("a.feather")
    CLEAN.to_json("a.jsonl.gz", orient="records", lines=True)
    CLEAN.to_json("a.json", orient="records")
    CLEAN.to_parquet("a.parquet.gzip", compression="gzip")
    with ZipFile("a.csv.zip", "w") as archive:
        archive.writestr("a.csv", CSV)
        archive.writestr("__MACOSX/._a.csv", "")
    for name, module in (("A.CSV.GZ", gzip), ("a.csv.bz2", bz2), ("a.csv.xz", lzma)):
        saved(module.compress(CSV.encode()), name)
    for number, part in enumerate((CLEAN[:25], CLEAN[25:])):
        saved(part.to_parquet(index=False), f"a.spark/part-{number}.snappy.parquet")
        saved(part, f"a.text/part-{number}.csv")
    saved("", "a.spark/_SUCCESS")
    sources = [*Path().glob("[aA].*"), pa.Table.from_pandas(CLEAN)]
    assert len(sources) == 11
    assert {prepared(audit=source).audit.digest for source in sources} == {prepared().audit.digest}
    Path("a.spark/_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta"):
        prepared(audit="a.spark")


def test_a_polars_frame():
    frame = pytest.importorskip("polars").from_pandas(CLEAN)
    assert_as_clean(frame, frame)


def test_a_locked_column_may_hold_any_number_of_notes_or_times():
    many = CLEAN.sample(12_000, replace=True, random_state=0, ignore_index=True)
    many["note"] = [f"note {n}" for n in many.index]
    many["opened"] = pd.date_range("2020-01-01", periods=len(many), freq="61s").astype(str)
    locked = {name: {"change": "never"} for name in ("note", "opened")}
    setup = prepared(saved(many), "table.csv", inputs=["note", *INPUTS], features=locked)
    given = setup.space.decode(setup.candidate.victim.audit)
    assert given[list(locked)].to_numpy().tolist() == many[list(locked)].to_numpy().tolist()


def test_a_suite_copied_from_a_page():
    text = "name: a\nfeatures:\n  x:\n    change: never\n    min: 2024-01-31\nthreat: {goal: 1, budget: 1}\n"
    text += "gates:\n  - flip_rate <= 0.1\n"
    copied = text.replace("never", "Never").replace("2024-01-31", "2024/01/31").replace(": ", ":\u00a0")
    copied = f"```yaml\n{copied}```\n".replace("  ", "\u00a0\u00a0").replace("- ", "-\u00a0")
    clean = load_suite(saved(text, "clean.yaml")).model_dump()
    assert load_suite(saved(copied.encode("utf-16"), "copied.yaml")).model_dump() == clean
