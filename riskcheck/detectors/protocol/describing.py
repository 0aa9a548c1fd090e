"""A fitted detector in plain data, for `result.json` and the report."""

import json
from typing import Any

import numpy as np

from riskcheck.detectors.columns import Columns
from riskcheck.detectors.examples import Examples
from riskcheck.detectors.guard import Fitted
from riskcheck.detectors.methods.unsupervised import isolation_forest, range_check
from riskcheck.detectors.protocol.evidence import Evidence
from riskcheck.detectors.protocol.splitting import SHARES
from riskcheck.detectors.scorers import Boxes
from riskcheck.plugins import Plugin

UNSUPERVISED = (isolation_forest, range_check)


def describe(plugin: Plugin, fitted: Fitted, evidence: Evidence) -> dict[str, Any]:
    rules = []
    rankings = []
    notes = list(evidence.doubts)
    for predicted in evidence.classes:
        name = str(evidence.names[predicted])
        if (guard := fitted.guards.get(predicted)) is None:
            notes.append(f"too few edits landed in `{name}` to learn from, so no row of that class is flagged")
        elif isinstance(guard.score, Boxes):
            boxes = guard.score.at(guard.threshold)
            findings = json.loads(guard.score.findings)
            own = _rules(boxes, fitted.columns, evidence.examples("fit", predicted))
            rules += [{"class": name, **rule} for rule in own]
            rankings += [{"class": name, **entry} for entry in _rankings(findings.get("rankings", {}), fitted.columns)]
            notes += [f"no usable region for `{name}`"] * (not own)
            if agreement := findings.get("agreement_with_svdd"):
                notes.append(f"for `{name}`, the rules agree with the SVDD on {agreement:.0%} of the fitting rows")
    taught = [evidence.edits[name] for name in evidence.trained_on]
    return {
        "about": (plugin.function.__doc__ or "").strip().partition("\n")[0],
        "settings": fitted.settings,
        "thresholds": {str(evidence.names[each]): guard.threshold for each, guard in fitted.guards.items()},
        "trained_on": [] if plugin.function in UNSUPERVISED else evidence.trained_on,
        "rows": {part: len(evidence.legitimate((part,))) for part in SHARES},
        "edits": {part: sum(len(evidence.within(each, (part,))) for each in taught) for part in ("fit", "tune")},
        "rules": rules,
        "rankings": rankings,
        "notes": notes,
    }


def _rules(boxes: Boxes, columns: Columns, examples: Examples) -> list[dict[str, Any]]:
    edits, legitimate = (
        (boxes.depths(rows) >= 0).sum(axis=1) / max(len(rows), 1) for rows in (examples.edits, examples.legitimate)
    )
    rules = [
        {
            "describes": "edit" if of_edits else "legitimate",
            "text": text,
            "covering": float(edits[index] if of_edits else legitimate[index]),
            "error": float(legitimate[index] if of_edits else edits[index]),
        }
        for index, of_edits in enumerate(boxes.of_edits)
        if (text := columns.text(boxes.lows[index], boxes.highs[index]))
    ]
    return sorted(rules, key=lambda rule: (rule["describes"], -rule["covering"]))


def _rankings(rankings: dict[str, list[Any]], columns: Columns) -> list[dict[str, Any]]:
    entries = []
    for kind, ranked in rankings.items():
        for column, relevance, low, high in ranked:
            own = np.arange(len(columns.sources)) == column
            values = columns.text(np.where(own, low, -np.inf), np.where(own, high, np.inf))
            entries.append(
                {"describes": kind, "feature": columns.name(column), "relevance": relevance, "values": values}
            )
    return entries
