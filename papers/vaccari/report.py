"""The study's results as text, beside the published ones."""

from typing import Any

import pandas as pd

from papers.vaccari.study import PUBLISHED


def detector_table(results: list[dict[str, Any]]) -> str:
    """One data set's detectors by attack."""
    columns: dict[str, dict[str, str]] = {}
    for result in results:
        key = result["data"], result["attack"], result["detector"]
        about = {"(rows flipped)": f"{result['success']:.2f}", "(median size)": f"{result['size']:.3f}"}
        published = f" ({_pair(PUBLISHED.loc[key], 2)})" if key in PUBLISHED.index else ""
        columns.setdefault(result["attack"], about)[result["detector"]] = _pair(result) + published
    return pd.DataFrame(columns).fillna("-").to_string(justify="left")


def contest_table(contests: list[dict[str, Any]]) -> str:
    rows = [
        {key: contest[key] for key in ("data", "attack", "method")}
        | {"published": _pair(contest["published"], 2), "same method": _pair(contest["same"])}
        | {"chosen": contest["chosen"], "its result": _pair(contest["best"]), "matched": _matched(contest)}
        for contest in contests
    ]
    matched = sum(map(_matched, contests))
    return f"{pd.DataFrame(rows).to_string(index=False)}\n\nMatched or beaten: {matched} of {len(rows)}"


def _matched(contest: dict[str, Any]) -> bool:
    """To the paper's two decimals."""
    return round(contest["best"]["tpr"] or 0, 2) >= contest["published"]["tpr"]


def _pair(rates: Any, digits: int = 3) -> str:
    return "/".join("-" if rates[name] is None else f"{rates[name]:.{digits}f}" for name in ("fpr", "tpr"))
