"""`riskcheck init`: write a commented suite from a model and a table."""

import shlex
from pathlib import Path

from riskcheck.cli.commands.options import naming_options
from riskcheck.cli.drafting.draft import Draft, draft_suite
from riskcheck.cli.drafting.suggestions import rounded
from riskcheck.errors import InputError
from riskcheck.results.reports import wording
from riskcheck.results.tracking import store
from riskcheck.suite.schema import Form
from riskcheck.text import listed, without_credentials

MOST_FIELDS = 12

_OPTIONS = {
    "`trust_pickle": "--trust-pickle",
    "classes`": "--classes",
    "`bands`": "--bands",
    "threat.gain": "--gain, with --goal higher or --goal lower",
    "`score`": "--score",
    "`inputs`": "--inputs",
    "model.environment": "--environment",
}


def init(
    model: str,
    reference: str,
    label: str,
    audit: str | None,
    goal: str | None,
    bands: list[str] | None,
    gain: str | None,
    score: str | None,
    threat: Form,
    classes: list[str] | None,
    inputs: list[str] | None,
    trust_pickle: bool,
    environment: str | None,
    out: Path,
    tracking_uri: str | None,
) -> int:
    if out.exists() or out.is_symlink():
        raise InputError(f"{out} exists already. Remove it, or name another file with --out")
    spec = {
        "uri": model,
        "classes": classes,
        "bands": [_number(item) if index % 2 else item for index, item in enumerate(bands or ())] or None,
        "score": score,
        "inputs": inputs,
        "trust_pickle": trust_pickle,
        "environment": environment,
    }
    data = {"reference": reference, "audit": audit or reference, "label": label}
    aim = {"goal": goal or "any", "gain": gain and _number(gain)}
    with naming_options("init", _OPTIONS):
        draft = draft_suite(spec, data, aim, threat, out.parent, store.tracking_uri(tracking_uri))
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("x", encoding="utf-8") as file:
        file.write(draft.text)
    classes_found = f"The classes{', matched to the label,' * draft.classes_inferred} are {listed(draft.classes)}."
    masked = without_credentials(model) != model
    first = (
        "Give each field a `tolerance`, or `change: never`"
        if threat == "tolerance"
        else "Review the goal, the budget and the importances"
    )
    lines = [
        f"Wrote {out}. {classes_found if draft.classes else 'The model gives a score.'}",
        *_reach(draft) * (threat == "importance"),
        *[f"Before it can run, add the `levels` of {listed(draft.indexed)} in the model's training order."]
        * bool(draft.indexed),
        *["The suite holds no credentials: give `run` the model's whole URI with --model."] * masked,
        f"{first}, then: riskcheck run {shlex.quote(str(out))} --out out",
    ]
    print("\n".join(wording.one_line(line, 1000) for line in lines))
    return 0


def _number(text: str) -> float | str:
    """Anything else stays text, for the suite to read or refuse."""
    try:
        return rounded(float(text), 17)
    except ValueError:
        return text


def _reach(draft: Draft) -> list[str]:
    allowed = [f"{field.name}: {field.allows}" for field in wording.movable(draft.fields)]
    beyond = wording.first_few(wording.out_of_reach(draft.fields), MOST_FIELDS)
    return [
        f"The suggested budget of {draft.budget:g} allows, one field at a time:",
        *(f"  {line}" for line in wording.first_few(allowed, MOST_FIELDS)),
        *[f"It cannot move {', '.join(beyond)}: give each an `importance`, or `change: never`."] * bool(beyond),
    ]
