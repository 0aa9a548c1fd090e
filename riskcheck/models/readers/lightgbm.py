"""LightGBM's boosters, classifiers and regressors."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riskcheck.data.labels import positions
from riskcheck.errors import InputError
from riskcheck.models.base import Opaque
from riskcheck.models.links import both_classes, each_alone, logistic_link, score_link
from riskcheck.models.objects import qualified
from riskcheck.models.preprocessing.trees import CODES, Trees, rounding, spread
from riskcheck.models.readers.reader import CUSTOM, Reader, coded
from riskcheck.models.signature import own_inputs
from riskcheck.models.sources.integrity.lightgbm import check_lightgbm
from riskcheck.models.structure import Link
from riskcheck.space import Space
from riskcheck.text import counted

ZERO = float(np.float32(1e-35))  # LightGBM reads anything this near to zero as zero
OBJECTIVES = ("binary", "cross_entropy", "multiclass", "multiclassova")
CURVES: dict[str, Any] = {  # from a regressor's sum to its score
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), np.positive),
    **dict.fromkeys(("lambdarank", "rank_xendcg", "custom"), np.positive),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), np.exp),
    "cross_entropy": each_alone,
}
# a split's way with missing values
NO_GAPS = 0
ZERO_IS_GAP = 1


class LightGBM(Reader):
    flavour = "lightgbm"
    margin = 0.0
    may_overrule = False
    thread_safe = True

    @classmethod
    def matches(cls, estimator: Any) -> bool:
        return qualified(estimator).startswith("lightgbm.")

    @staticmethod
    def load(path: Path, content: bytes) -> Any:
        if not content.startswith((b"tree\n", b"tree\r\n")):
            return None
        import lightgbm

        text = content.decode().replace("\r\n", "\n")
        check_lightgbm(text)
        return lightgbm.Booster(model_str=text)

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.booster = getattr(estimator, "booster_", estimator)
        self.text = self.booster.model_to_string()  # up to the best iteration, as in `predict`
        self.header = _fields(self.text.partition("\nTree=")[0])
        self.objective = self.header.get("objective", "custom").split()[0]
        self.has_custom_objective = self.objective == "custom"
        self.levels = self.booster.pandas_categorical or []
        self.takes_matrix = estimator is self.booster and not self.levels  # its classifier warns without names
        stated = re.search(r"\[categorical_feature: ([\d,]+)\]", self.text.rpartition("\nparameters:")[2])
        self.stated = set(map(int, stated[1].split(","))) if stated else set()

    @property
    def kind(self) -> str:
        return f"LightGBM, {counted(len(self.header['tree_sizes'].split()), 'tree')}"

    @property
    def is_classifier(self) -> bool:
        return self.objective.startswith(("binary", "multiclass")) or super().is_classifier

    def names(self, columns: Sequence[str]) -> list[str] | None:
        return own_inputs(self.booster, columns)

    @property
    def width(self) -> int:
        return self.booster.num_feature()

    @property
    def categorical(self) -> set[int]:
        return self.stated

    def categories(self, raw: Sequence[str | None], space: Space | None) -> dict[str, list[Any]]:
        """LightGBM keeps the levels of its pandas categories, in column order, but not whose they are."""
        owners = [name for index, name in enumerate(raw) if index in self.stated]
        if len(owners) == len(self.levels) and not self._codes_fit():
            owners = []
        if space and len(owners) != len(self.levels):  # an ordered category is read as a number, so is not stated
            known = [level for levels in self.levels for level in levels]
            worded = {
                feature.name
                for feature in space.features
                if isinstance(feature.dtype, pd.CategoricalDtype) or any(isinstance(x, str) for x in feature.levels)
                if (positions(list(feature.levels), known) >= 0).any()
            }
            choices = ([name for name in raw if name in among] for among in (worded, {*worded, *owners}))
            owners = next((choice for choice in choices if len(choice) == len(self.levels)), [])
        if len(owners) != len(self.levels):
            return {}
        return {name: levels for name, levels in zip(owners, self.levels, strict=True) if name}

    def numbers(self, raw: Sequence[str | None]) -> list[str | None]:
        return [] if self.levels else list(raw)

    def take_as_logits(self) -> None:
        self.gives_logits = self.has_custom_objective

    def predict_proba(self, given: Any) -> np.ndarray:
        """What LGBMClassifier would say with a bare booster."""
        if self.gives_logits:
            return self.booster.predict(given, raw_score=True)
        if self.objective not in OBJECTIVES:
            raise InputError(f"expected a classifier; this LightGBM model's objective is `{self.objective}`. {CUSTOM}")
        found = self.booster.predict(given)
        return both_classes(found[:, None]) if found.ndim == 1 else found

    def _codes_fit(self) -> bool:
        """Whether the stated columns hold codes of the levels. A column of plain integers may be stated too."""
        seen = self.header["feature_infos"].split()
        codes = (map(int, re.findall(r"-?\d+", seen[index])) for index in sorted(self.stated))
        return all(max(own, default=0) < len(levels) for own, levels in zip(codes, self.levels, strict=False))

    def columns(self, given: Any) -> np.ndarray:
        levels = iter(self.levels)
        types = given.dtypes if isinstance(given, pd.DataFrame) else ()
        return coded(given, [next(levels) if isinstance(each, pd.CategoricalDtype) else None for each in types])

    def describe(self) -> Trees:
        trees = [_fields(block) for block in self.text.partition("\nend of trees")[0].split("\nTree=")[1:]]
        if (
            not trees
            or not (self.objective in (CURVES if self.gives_score else OBJECTIVES) or self.gives_logits)
            or any(tree.get("is_linear") == "1" for tree in trees)
        ):
            raise Opaque("LightGBM's linear trees are not read, nor unusual objectives")

        def joined(key: str, dtype: type) -> np.ndarray:
            return np.array(" ".join(tree.get(key, "") for tree in trees).split(), dtype)

        # Each tree's splits come first, then its leaves.
        splits = joined("num_leaves", int) - 1
        sizes = 2 * splits + 1
        inner = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes) < np.repeat(splits, sizes)

        def placed(values: np.ndarray, where: np.ndarray = inner, filler: int = 0) -> np.ndarray:
            nodes = np.full(len(where), filler, values.dtype)
            nodes[where] = values
            return nodes

        def children(key: str) -> np.ndarray:
            own = joined(key, int)
            return placed(np.where(own < 0, np.repeat(splits, splits) + ~own, own), filler=-1)

        column = joined("split_feature", int)
        threshold = joined("threshold", float)
        kinds = joined("decision_type", int)
        named = kinds & 1 == 1
        gaps = kinds >> 2 & 3
        missing_left = ~named & np.where(gaps == NO_GAPS, threshold >= 0, kinds & 2 == 2)
        near_zero = np.where(threshold < 0, np.nextafter(-ZERO, -1), ZERO)
        sums = int(self.header["num_tree_per_iteration"])
        leaves = placed(joined("leaf_value", float), ~inner)
        values = spread(leaves, sizes, np.arange(len(trees)) % sums, sums)
        error = 2 * rounding(sizes, values, np.zeros(sums), np.float64) + 1e-12
        slope = self._slope(len(trees) // sums)
        link = logistic_link(sums, error, slope)
        if self.objective == "multiclassova":
            link = Link("ranks", partial(each_alone, slope=slope), error)
        if self.gives_score:
            link = score_link(sums, error, partial(self._score, slope))
        return Trees(
            sizes,
            placed(column),
            children("left_child"),
            children("right_child"),
            placed(np.where(named, np.nan, np.where(np.abs(threshold) <= ZERO, near_zero, threshold))),
            placed(missing_left),
            values,
            np.zeros(sums),
            link,
            _listed(trees, np.flatnonzero(inner)[named], threshold[named].astype(int)),
            dict.fromkeys(column[~named & (gaps == ZERO_IS_GAP)].tolist(), ((-ZERO, ZERO),)),
        )

    def _score(self, slope: float, sums: np.ndarray) -> np.ndarray:
        scores = CURVES[self.objective](slope * sums)
        return scores * np.abs(scores) if "sqrt" in self.header.get("objective", "").split() else scores

    def _slope(self, rounds: int) -> float:
        sigmoid = re.search(r"sigmoid:(\S+)", self.header.get("objective", ""))
        return (float(sigmoid[1]) if sigmoid else 1.0) / (rounds if "average_output" in self.header else 1)


def _fields(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.splitlines())}


def _listed(trees: list[dict[str, str]], nodes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`Trees.listed`, from each tree's bit sets. `places` says which of its tree's sets each node uses."""
    trees = [tree for tree in trees if "cat_threshold" in tree]
    if not trees:
        return np.empty(0, int)
    lengths = [np.diff(np.array(tree["cat_boundaries"].split(), int)) for tree in trees]
    counts = np.array([len(each) for each in lengths])
    owners = np.empty(counts.sum(), int)
    widths = np.concatenate(lengths)
    owners[np.repeat(np.cumsum(counts) - counts, counts) + places] = nodes
    words = np.array(" ".join(tree["cat_threshold"] for tree in trees).split(), "<u4")
    bits = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
    starts = 32 * (np.cumsum(widths) - widths)
    sets = np.searchsorted(starts, bits, side="right") - 1
    return owners[sets] * CODES + bits - starts[sets]
