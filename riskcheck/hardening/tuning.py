"""Choosing the refit's settings with Optuna: first a search for the strength that spends the allowed loss, then TPE."""

from collections.abc import Callable
from dataclasses import asdict
from math import sqrt

from riskcheck.attacks.tuning import optuna_silent
from riskcheck.hardening.refit import Settings
from riskcheck.results.hardening import Trial

TRIALS = 12
BRACKETING = 6  # of them, at most
PRICING = 4  # more, at most, to find what the gates would cost
FIRST_STRENGTH = 0.5
STRIDE = 4.0
STRENGTHS = (1e-4, 1e4)
NEARBY = 2.0  # TPE tries strengths within this factor of the best
WIDTHS = (0.03, 0.3)
PACES = (0.5, 2.0)


def is_safe(trial: Trial, max_loss: float) -> bool:
    """Whether the loss keeps to the limit after allowing for chance, which a choice among trials would else exploit.

    On few rows no loss could be shown to be so small. It is then enough that none was seen.
    """
    return not trial.fault and trial.loss + min(trial.margin, max_loss) <= max_loss


def is_allowed(trial: Trial, max_loss: float) -> bool:
    """The allowance for chance is given up while the gates are not met."""
    return is_safe(trial, max_loss) or (trial.meets_gates is False and not trial.fault and trial.loss <= max_loss)


def best_of(trials: list[Trial], max_loss: float) -> Trial:
    """The original is a trial too, so there is always a choice."""
    meeting = [trial for trial in trials if trial.meets_gates and not trial.fault and trial.loss <= max_loss]
    if allowed := [trial for trial in meeting or trials if is_allowed(trial, max_loss)]:
        return min(allowed, key=lambda trial: (trial.flip_rate, trial.loss))
    return min(meeting, key=lambda trial: trial.loss + trial.margin)


def tune(original: Trial, attempt: Callable[[Settings], Trial], max_loss: float, seed: int) -> list[Trial]:
    import optuna

    with optuna_silent():
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=BRACKETING + 1))
    trials = [original]

    def run(strengths: tuple[float, float], fixed: Settings | None = None) -> Trial:
        if fixed:
            study.enqueue_trial(asdict(fixed))
        asked = study.ask()
        ranges = {"strength": strengths, "width": WIDTHS, "pace": PACES}
        trial = attempt(Settings(**{name: asked.suggest_float(name, *ends, log=True) for name, ends in ranges.items()}))
        trials.append(trial)
        with optuna_silent():
            study.tell(asked, trial.flip_rate if is_allowed(trial, max_loss) else 1 + trial.loss + trial.margin)
        return trial

    # The loss grows with the strength, so the best strength lies between one that is allowed and one that is not.
    allowed = refused = 0.0
    strength = FIRST_STRENGTH
    for _ in range(BRACKETING):
        trial = run(STRENGTHS, Settings(strength))
        if is_allowed(trial, max_loss):
            allowed = strength
        else:
            refused = strength
        if allowed and (refused < 1.5 * allowed if refused else trial.flip_rate == 0):
            break
        strength = sqrt(allowed * refused) or allowed * STRIDE or refused / STRIDE
    while len(trials) <= TRIALS and best_of(trials, max_loss).flip_rate > 0:
        centre = best_of(trials, max_loss).settings.get("strength", strength)
        run((centre / NEARBY, centre * NEARBY))
    for _ in range(PRICING):
        if any(not each.fault and (each.meets_gates is not False or each.flip_rate == 0) for each in trials):
            break
        strongest = max(trial.settings.get("strength", 0) for trial in trials)
        run(STRENGTHS, Settings(min(STRIDE * strongest, STRENGTHS[1])))
    return trials
