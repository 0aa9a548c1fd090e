"""A result as MLflow's metrics, tags, table of samples and data sets."""

import json
from functools import partial
from itertools import accumulate
from operator import attrgetter

import numpy as np
import pandas as pd
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, RunTag

from riskcheck.results.edits import changed_fields, described, moves
from riskcheck.results.figures import rounded, size
from riskcheck.results.reports import wording
from riskcheck.results.reports.markdown import render_summary
from riskcheck.results.result import CURVE_PERCENTAGES, Result
from riskcheck.results.tracking.parameters import key_of
from riskcheck.space import max_cost
from riskcheck.stores.hosts import Limits

OTHER_TAGS = 20  # room for those that are not a gate's, the store's own included
SAMPLE_TABLE = "samples.json"
TABLE_ROWS = 1_000  # in the table that the MLflow UI shows; samples.parquet has them all


def metrics(result: Result, limits: Limits) -> list[Metric]:
    """Where a store holds only so many names, those that a gate checks come first."""
    when = int(result.started.timestamp() * 1000)  # not now, so that a second upload adds no points
    found = [(name, value, 0) for name, value in result.metrics.items() if value is not None]
    found += [(f"seconds.{name}", value, 0) for name, value in result.seconds.items()]
    found += [(f"queries.{name}", value, 0) for name, value in result.queries.items()]
    found.append(("attacked_rows", result.attacked, 0))
    # MLflow lists a series by its last point, so that point must be the audit's own figure, or the best trial's.
    for step, point in zip(CURVE_PERCENTAGES, result.curve, strict=False):
        for name, value in (("flip_rate", point.flipped), ("not_proved_safe_rate", point.possible)):
            found.append((f"curve_to_4x_budget.{name}", value, step))
            found += [(f"curve.{name}", value, step)] * (step <= 100)
    for name, trials in result.trials.items():
        for step, best in enumerate(accumulate(trials, partial(max, key=attrgetter("value")))):
            numbers = {key: value for key, value in best.settings.items() if isinstance(value, int | float)}
            found += [(f"tuning.{name}.{k}", v, step) for k, v in {"objective": best.value, **numbers}.items()]
    names = dict.fromkeys([*(gate.metric for gate in result.gates), *(name for name, _, _ in found)])
    kept = set(list(names)[: limits.metric_names])
    return [Metric(key_of(name), float(value), when, step) for name, value, step in found if name in kept]


def verdict_tags(result: Result) -> dict[str, str]:
    evidence = sorted({gate.evidence for gate in result.gates if gate.evidence and gate.level == "fail"})
    return {
        "riskcheck.verdict": result.verdict,
        "riskcheck.evidence": evidence[-1] if result.passed and evidence else "",
    }


def tags(result: Result, limits: Limits) -> list[RunTag]:
    found = {"riskcheck.threat_hash": result.hashes["threat"]}
    gates = result.gates[: limits.tags - OTHER_TAGS]
    found |= {f"riskcheck.gate.{n}": f"{gate.verdict}: {gate.name}" for n, gate in enumerate(gates, 1)}
    found |= {"riskcheck.model": result.model.uri, "mlflow.note.content": render_summary(result, limits.tag_length)}
    if has_sample_table(result):
        found["mlflow.loggedArtifacts"] = json.dumps([{"path": SAMPLE_TABLE, "type": "table"}])
    return [RunTag(key, value[: limits.tag_length]) for key, value in found.items() if value]


def sample_table(result: Result) -> pd.DataFrame:
    """The smallest edits first, each as a change. An edit that `minimal` took over from another attack stands once."""
    lines = result.rows.dropna(subset="perceptibility").drop_duplicates(["row", "perceptibility", "score_after"])
    lines = lines.sort_values(["perceptibility", "row"], kind="stable").head(TABLE_ROWS)
    samples = result.samples.merge(lines[["row", "attack"]].add_prefix("_"))
    features = result.suite["features"]
    edits = changed_fields(samples, result.originals, features)
    texts = edits.assign(move=moves(edits, features), change=described(edits, features)).drop(columns=["old", "new"])
    lines = lines.join(texts.groupby(["row", "attack"]).agg("; ".join), on=["row", "attack"])
    has_classes = len(result.model.classes) > 1
    has_score = not has_classes or "bands" in result.suite["model"]
    # MLflow shows some twenty characters of a cell until it is clicked, so the change comes in halves first.
    table = {
        "fields": lines["field"],
        "from → to": lines["move"],
        **({"decision": lines["predicted"] + " → " + lines["predicted_after"]} if has_classes else {}),
        **(
            {"score": lines["score_before"].map(rounded) + " → " + lines["score_after"].map(rounded)}
            if has_score
            else {}
        ),
        "within budget": np.where(lines["perceptibility"] <= max_cost(result.budget), "yes", "no"),
        wording.size(result): lines["perceptibility"].map(size),
    }
    return pd.DataFrame(table).join(lines.filter(["row", "id", "attack", "change"]))


def has_sample_table(result: Result) -> bool:
    return result.originals is not None and len(result.samples) > 0


def datasets(result: Result) -> list[DatasetInput]:
    """MLflow's own digest overlooks rows past the first 10,000, so these carry ours."""
    return [
        DatasetInput(
            Dataset(
                name=role,
                digest=result.hashes[role][:32],
                source_type="local",
                source=json.dumps({"uri": table.source}),
                profile=json.dumps({"num_rows": table.rows}),
            ),
            [InputTag("mlflow.data.context", role)],
        )
        for role, table in result.tables.items()
    ]
