"""Choosing a plug-in's parameters with Optuna."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from riskcheck.plugins import Choice, Parameter, Plugin, Range
from riskcheck.process.surroundings import shared


@dataclass(frozen=True)
class Trial:
    settings: dict[str, Any]
    value: float


def tune(
    plugin: Plugin, fixed: dict[str, Any], objective: Callable[[dict[str, Any]], float], trials: int, seed: int
) -> tuple[dict[str, Any], list[Trial]]:
    """The settings that maximise `objective`, and every trial. The defaults go first, so tuning never loses to them."""
    defaults = plugin.defaults | fixed
    free = {name: each for name, each in plugin.parameters.items() if each.search and name not in fixed}
    if not (trials and free):
        return defaults, []
    import optuna

    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=min(10, max(trials // 3, 2)))
    with optuna_silent():
        study = optuna.create_study(direction="maximize", sampler=sampler)
    history = [Trial(defaults, objective(defaults))]
    for _ in range(trials - 1):
        asked = study.ask()
        settings = defaults | {name: _suggest(asked, name, parameter) for name, parameter in free.items()}
        history.append(Trial(settings, objective(settings)))
        with optuna_silent():
            study.tell(asked, history[-1].value)
    return max(history, key=lambda trial: trial.value).settings, history


@shared
def optuna_silent() -> Iterator[None]:
    import optuna

    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)


def _suggest(trial: Any, name: str, parameter: Parameter) -> Any:
    match parameter.search:
        case Choice(options):
            return trial.suggest_categorical(name, options)
        case Range(low, high, log) if parameter.annotation.__origin__ is int:
            return trial.suggest_int(name, int(low), int(high), log=log)
        case Range(low, high, log):
            return trial.suggest_float(name, low, high, log=log)
