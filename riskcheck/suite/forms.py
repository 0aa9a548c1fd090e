"""A suite says what an edit costs by tolerances, by costs or by importances, and never by two of them."""

from riskcheck.suite.schema import Suite

# Of each section, the keys that belong to importances.
OF_IMPORTANCES = {
    "suite": {"importance"},
    "threat": {"norm", "scale"},
    "feature": {"importance", "inferred_importance", "scale"},
}


def check_form(suite: Suite) -> None:
    form = suite.form
    if form != "tolerance" and "budget" not in suite.threat.model_fields_set:
        raise suite.error("threat", "budget", message="this key is required")
    if form == "importance":
        return
    foreign = OF_IMPORTANCES["feature"] | {"tolerance", "cost"} - {form}
    mixed: list[tuple[str, ...]] = [
        ("features", name, key) for name, spec in suite.features.items() for key in sorted(spec.stated & foreign)
    ]
    mixed += [("threat", key) for key in sorted(suite.threat.model_fields_set & OF_IMPORTANCES["threat"])]
    mixed += [(key,) for key in suite.model_fields_set & OF_IMPORTANCES["suite"]]
    if mixed:
        first = next(name for name, spec in suite.features.items() if form in spec.model_fields_set)
        problem = f"`{first}` has a `{form}`. Tolerances, costs and importances do not mix, so remove this key"
        raise suite.error(*mixed[0], message=problem)
    for name, spec in suite.features.items():
        if form in spec.stated and spec.change == "never":
            problem = (
                f"`{name}` is locked, so its {form} would have no effect. Give it `change: any`, or remove this key"
            )
            raise suite.error("features", name, form, message=problem)
