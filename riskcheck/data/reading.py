"""Reading a table as people save it."""

from pathlib import Path

import pandas as pd

from riskcheck.data.tables import Table
from riskcheck.suite import ReadOptions


def read_table(source: Path | pd.DataFrame, role: str, options: ReadOptions) -> Table:
    if isinstance(source, pd.DataFrame):
        return Table(f"the {role} table", source.rename(columns=str).reset_index(drop=True))
    if source.suffix == ".parquet":
        return Table(str(source), pd.read_parquet(source))
    return Table(str(source), pd.read_csv(source, keep_default_na=False, na_values=[""]))
