"""Choosing the refit's settings with Optuna: first a search for the strength that spends the allowed loss, then TPE."""

from collections.abc import Callable
from dataclasses import asdict
from math import inf, sqrt

from riskcheck.attacks.tuning import optuna_silent
from riskcheck.hardening.refit import Settings
from riskcheck.results.hardening import Trial

BISECTIONS = 5  # trials at most, in each search for a strength
NEARBY_TRIALS = 5  # by TPE, around the best
TRIALS = 2 + 3 * BISECTIONS + NEARBY_TRIALS  # at most
FIRST_STRENGTH = 0.5
STRIDE = 4.0
CLOSE = 1.2  # a search ends once the strength is known within this factor
NEARBY = 1.5  # TPE tries strengths within this factor of the best
NEARBY_LABELS = 0.5
FEW_ENOUGH = 0.01  # of the original's flips; to remove those too costs much, and on few rows the cost may go unseen
RANGES = {"strength": (1e-7, 1e7), "labels": (0.0, 1.0), "width": (0.03, 0.3), "pace": (0.5, 2.0)}


def is_allowed(trial: Trial, max_loss: float) -> bool:
    """Whether the loss keeps to the limit after allowing for chance, which a choice among trials would else exploit.

    On few rows no loss could be shown to be so small. It is then enough that none was seen or, while the gates are not
    met, that half of the limit is left.
    """
    most = max_loss / 2 if trial.meets_gates is False else max_loss
    return not trial.fault and trial.loss + min(trial.margin, most) <= max_loss


def best_of(trials: list[Trial], max_loss: float) -> Trial:
    """The allowance for chance is given up only for the gates. The original is a trial, so there is always a choice."""
    meeting = [trial for trial in trials if trial.meets_gates and not trial.fault and trial.loss <= max_loss]
    allowed = [trial for trial in meeting or trials if is_allowed(trial, max_loss)]
    enough = FEW_ENOUGH * trials[0].flip_rate
    return min(allowed or meeting, key=lambda trial: (max(trial.flip_rate, enough), trial.settings.get("strength", 0)))


def _next_strength(too_strong: dict[float, bool]) -> float | None:
    """Between the weakest that was too strong and the strongest below it; None once those are close."""
    high = min((strength for strength in too_strong if too_strong[strength]), default=inf)
    low = max((strength for strength in too_strong if strength < high), default=0.0)
    if high == inf:
        return low * STRIDE
    if low == 0:
        return high / STRIDE
    return sqrt(low * high) if high >= CLOSE * low else None


def tune(original: Trial, attempt: Callable[[Settings], Trial], max_loss: float, seed: int) -> list[Trial]:
    import optuna

    with optuna_silent():
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=BISECTIONS))
    trials = [original]
    enough = FEW_ENOUGH * original.flip_rate

    def run(ranges: dict[str, tuple[float, float]]) -> Trial:
        asked = study.ask()
        values = {name: asked.suggest_float(name, *ends, log=name != "labels") for name, ends in ranges.items()}
        trials.append(trial := attempt(Settings(**values)))
        with optuna_silent():
            study.tell(asked, trial.flip_rate if is_allowed(trial, max_loss) else 1 + trial.loss + trial.margin)
        return trial

    def run_at(strength: float, labels: float) -> Trial:
        study.enqueue_trial(asdict(Settings(strength, labels)))
        return run(RANGES)

    def bisect(labels: float, is_too_strong: Callable[[Trial], bool]) -> None:
        for _ in range(BISECTIONS):
            tried = {t.settings["strength"]: is_too_strong(t) for t in trials[1:] if t.settings["labels"] == labels}
            if strength := _next_strength(tried):
                run_at(strength, labels)

    def best() -> dict[str, float]:
        """While the original is still the best, the settings that lost least."""
        return best_of(trials, max_loss).settings or min(trials[1:], key=lambda trial: trial.loss).settings

    def more_than_meets_gates(trial: Trial) -> bool:
        return bool(trial.meets_gates and (trial.loss > max_loss or trial.fault or trial.flip_rate <= enough))

    # Labels win accuracy back where the original left some unlearnt. Where it did not, they only add their noise.
    without, taught = (run_at(FIRST_STRENGTH, labels) for labels in (0.0, 1.0))
    labels_help = taught.loss < without.loss
    for labels in (0.0, 1.0) if labels_help else (0.0,):
        bisect(labels, lambda trial: not is_allowed(trial, max_loss) or trial.flip_rate <= enough)
    if all(trial.meets_gates is False for trial in trials if is_allowed(trial, max_loss)):
        # This ends at the limit if the gates can be met within it, and else at the loss that they need.
        bisect(best()["labels"], more_than_meets_gates)
    for _ in range(NEARBY_TRIALS):
        if best_of(trials, max_loss).flip_rate <= enough:
            break
        strength, labels = best()["strength"], best()["labels"]
        shares = (max(labels - NEARBY_LABELS, 0), min(labels + NEARBY_LABELS, 1)) if labels_help else (0, 0)
        run(RANGES | {"strength": (strength / NEARBY, strength * NEARBY), "labels": shares})
    return trials
