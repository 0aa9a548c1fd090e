"""A table of the user's, with the name that errors call it by."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import pandas as pd

from riskcheck.data.labels import folded
from riskcheck.data.pandas2 import as_text
from riskcheck.errors import InputError
from riskcheck.suite import ReadOptions
from riskcheck.text import suggestion


@dataclass(frozen=True)
class Table:
    name: str
    frame: pd.DataFrame
    path: Path | None = None
    from_text: bool = False  # its types were inferred, as the file holds none
    own_names: Mapping[str, Hashable] = field(default_factory=dict)  # of the columns that the user named by no text
    repeated: frozenset[str] = frozenset()  # names that head several columns
    padded: bool = False  # it has a space after each separator, in the header too
    options: ReadOptions = field(default_factory=ReadOptions)
    as_read: pd.DataFrame | None = None  # the frame before it was matched to the other table, if that changed it

    @cached_property
    def digest(self) -> str:
        """A hash of every value, whatever the file's format or the order of its columns."""
        digest = sha256()
        frame = self.frame if self.as_read is None else self.as_read
        for name in sorted(frame):
            digest.update(f"{name}\0".encode())
            column = frame[name]
            column = as_text(column) if column.dtype == object else column  # lists and the like have no hash
            digest.update(pd.util.hash_pandas_object(column, index=False).to_numpy().tobytes())
        return digest.hexdigest()

    def headed(self, names: Iterable[str]) -> "Table":
        """The table with headers that differ from `names` only in case or padding spelt as `names` are."""
        wanted = dict.fromkeys(names)
        absent = {folded(name): name for name in wanted if name not in self.frame}
        spare = {column: folded(column) for column in self.frame if column not in wanted}
        counts = Counter(spare.values())
        renames = {column: absent[key] for column, key in spare.items() if key in absent and counts[key] == 1}
        if not renames:
            return self
        return replace(
            self,
            frame=self.frame.rename(columns=renames),
            as_read=None if self.as_read is None else self.as_read.rename(columns=renames),
            repeated=frozenset(renames.get(name, name) for name in self.repeated),
        )

    def require(self, columns: Iterable[str]) -> None:
        for column in columns:
            if column not in self.frame:
                raise InputError(f"{self.name}: no column `{column}`. {suggestion(column, self.frame, 'It has')}")
            if column in self.repeated:
                advice = "Rename one. If that line is not the header, set `data.read.skip`."
                raise InputError(f"{self.name}: two columns are named `{column}`. {advice}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Names this table in any bad input met inside."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
