import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from riskcheck import InputError
from riskcheck.data.reading import read_table
from riskcheck.suite import ReadOptions

pytestmark = pytest.mark.quick

CLEAN = "age,rate,region,paid\n31,0.5,NA,True\n45,1250.25,None,False\n52,,EU,True\n"
EXPECTED = pd.DataFrame(
    {"age": [31, 45, 52], "rate": [0.5, 1250.25, np.nan], "region": ["NA", "None", "EU"], "paid": [True, False, True]}
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(content, name="table.csv", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(Path(name), "audit", ReadOptions(**options))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace("1250", "1.250"),
        CLEAN.replace("1250.25", '"1,250.25"'),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("True\n", "True\n   \n"),
        "Loan book\n\n" + CLEAN,
        "\ufeff\r\nLoan book\r\n\r\n" + EUROPEAN.replace("\n", "\r\n"),
        "Loan book,,,\nExported,2020-01-01,,\n,,,\n" + CLEAN,
        CLEAN.replace("age,rate", " Age , RATE"),
        CLEAN.replace("52,,", " 52 ,NA,"),
        CLEAN.replace("True", "TRUE").rstrip(),
        EXPECTED.to_csv(),
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(text):
    pd.testing.assert_frame_equal(read(text).headed(EXPECTED).frame[list(EXPECTED)], EXPECTED)


def test_other_formats():
    EXPECTED.to_parquet("table.parquet")
    EXPECTED.to_excel("table.xlsx", index=False, startrow=2)
    tables = [read_table(Path(name), "audit", ReadOptions()) for name in ("table.parquet", "table.xlsx")]
    tables += [read(gzip.compress(CLEAN.encode()), "table.csv.gz"), read(CLEAN, "table[1]*.csv")]
    tables += [read(CLEAN.encode("utf-16"), encoding="utf-16")]
    for table in tables:
        pd.testing.assert_frame_equal(table.frame, EXPECTED)
    assert len({table.digest for table in tables}) == 1


def test_floats_survive_a_file_exactly():
    values = np.random.default_rng(0).lognormal(0, 10, 1000)
    assert (read(pd.DataFrame({"a": values, "b": 1}).to_csv(index=False)).frame["a"] == values).all()


def test_a_row_that_starts_with_a_hash_is_a_row():
    assert read("id,n\n#1,5\n#2,6\n3,7\n4,8\n").frame["n"].tolist() == [5, 6, 7, 8]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1,250;x\n2,500;y\n", r"`a`: `1,250`.*data.read.decimal"),
        ("a;b\n1.250;x\n2.500;y\n", r"`a`: `1.250`.*data.read.decimal"),
        (CLEAN + "60,1.5\n" + "61,2.5,EU,True\n", "line 5 has"),
        (CLEAN + "60,1.5,EU,True,9\n" + "61,2.5,EU,True\n", "line 5 has"),
        (CLEAN.replace("EU", "Zürich").encode("latin-1"), "`encoding`"),
        (CLEAN.replace("31,", "31,0,"), "line 2 has"),
        (CLEAN.replace("31,", ""), "line 2 has"),
        ("a,b\n", "no rows"),
        ("", "table.csv"),
    ],
)
def test_an_ambiguous_or_broken_table_names_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(("decimal", "value"), [(",", 1.25), (".", 1250)])
def test_the_option_settles_it(decimal, value):
    assert read("a;b\n1,250;x\n2,500;y\n", decimal=decimal).frame["a"][0] == value


def test_the_option_leaves_a_workbooks_numbers_alone():
    pd.DataFrame({"a": [1.125, 2.375], "b": 1}).to_excel("table.xlsx", index=False)
    assert read_table(Path("table.xlsx"), "audit", ReadOptions(decimal=",")).frame["a"][0] == 1.125


def test_the_digest_sees_the_last_row():
    frame = pd.DataFrame({"a": np.arange(20_000)})
    first, second = (read_table(each, "audit", ReadOptions()) for each in (frame, frame.replace(19_999, 0)))
    assert first.digest != second.digest


@pytest.mark.parametrize("options", [{}, {"decimal": ","}, {"missing": ["-9"]}])
def test_a_wide_table_reads_as_a_narrow_one(options):
    kinds = ["1|-9|007", "1||3", "0.5|1.25|2", "1e-3|2|3", "1.250|2.500|", "x|1|2", "||", "1.0|2.0|3.0", "1|NA|2"]
    rows = list(zip(*(kind.split("|") for kind in kinds), strict=True))

    def repeated(times):
        header = [f"c{index}" for index in range(times * len(kinds))]
        return read("\n".join(map(",".join, [header, *(row * times for row in rows)])), leave_out=[], **options).frame

    narrow, wide = repeated(1), repeated(15)
    pd.testing.assert_frame_equal(wide.iloc[:, -len(kinds) :].set_axis(narrow.columns, axis=1), narrow)
