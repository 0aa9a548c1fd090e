"""Measuring a refitted model on the validation rows, by the ordinary search."""

from dataclasses import replace

import numpy as np

from riskcheck.attacks.campaign import PlannedAttack, run_campaign
from riskcheck.attacks.minimal import minimal
from riskcheck.evaluation.gates import judge_gates
from riskcheck.evaluation.limits import Limit
from riskcheck.evaluation.metrics import search_measures
from riskcheck.hardening.adjustable import Adjustable
from riskcheck.hardening.examples import hybrids
from riskcheck.hardening.quality import AUC, Labels, calibration_error
from riskcheck.hardening.shares import FEW_ROWS, HYBRID_ROWS, Shares
from riskcheck.models import Victim
from riskcheck.plugins import load_plugin
from riskcheck.problem.judge import judge
from riskcheck.problem.parallel import run_locally
from riskcheck.problem.subject import Setup, Subject
from riskcheck.process.progress import Progress
from riskcheck.results.hardening import MOST_MISCALIBRATION, Trial

MOST_DRIFT = 0.1  # of a score from the original's, over deciles, in standard deviations


class Examiner:
    def __init__(self, validation: Setup, model: Adjustable, shares: Shares) -> None:
        self.shares = shares
        self.labels = Labels.of(validation, "validation")
        self.original = validation.candidate
        self.quality = self.labels.quality(self.original.scores)
        suite = validation.suite
        data = suite.data.model_copy(update={"max_rows": min(suite.data.max_rows, model.trial_rows)})
        threat = suite.threat.model_copy(update={"effort": min(suite.threat.effort, model.trial_effort)})
        gates = [g for g in suite.gates if g.level == "fail" and Limit(*g.parts, suite.confidence).holds_flips]
        self.setup = replace(
            validation, suite=suite.model_copy(update={"data": data, "threat": threat, "gates": gates})
        )
        eligible = self.original.victim.audit[self.original.eligible]
        self.hybrids = eligible[:0]
        if len(eligible) < FEW_ROWS:
            self.hybrids = hybrids(self.original.victim, eligible, HYBRID_ROWS, np.random.default_rng(suite.seed))

    def __call__(self, victim: Victim, settings: dict[str, float]) -> Trial:
        scores = victim.scores(victim.audit)
        predicted = victim.predict(victim.audit, scores)
        subject = replace(self.original, suite=self.setup.suite, victim=victim, scores=scores, predicted=predicted)
        quality = self.labels.quality(scores)
        flip_rate, meets_gates = self._attack(replace(self.setup, candidate=subject))
        if len(self.hybrids):
            flip_rate = _flip_rate(subject, self.hybrids)
        return Trial(
            settings=settings,
            flip_rate=flip_rate,
            loss=self.quality.value - quality.value,
            margin=self.labels.margin(self.quality, quality),
            meets_gates=meets_gates,
            fault=self._fault(subject, quality.calibration),
        )

    def _attack(self, setup: Setup) -> tuple[float, bool | None]:
        subject = setup.candidate
        if not len(subject.problem):
            return 0.0, None
        metrics = {gate.parts[0] for gate in setup.suite.gates}
        # Filling the cached property: no more is searched for, or proved, than the gates read.
        vars(subject)["problem"] = replace(
            subject.problem, budget_only="median_perceptibility" not in metrics, proofs="proved_safe_rate" in metrics
        )
        attacks = {"minimal": PlannedAttack(load_plugin("attacks", "minimal"), {}, 0)}
        findings = run_campaign(subject, None, attacks, run_locally, Progress())
        measures = search_measures(setup, findings, None)
        gates = [gate for gate in setup.suite.gates if gate.parts[0] in measures]
        judged = judge_gates(replace(setup, suite=setup.suite.model_copy(update={"gates": gates})), measures, list)
        return findings.share(findings.flipped), all(gate.verdict == "pass" for gate in judged) if gates else None

    def _fault(self, subject: Subject, calibration: float | None) -> str:
        """Why this model would be no drop-in replacement; empty if it would be one."""
        if not self.shares.are_kept(subject.victim, subject.predicted):
            return "it changes the share of a decision"
        if calibration is None and self.labels.metric == AUC:  # squeezed scores keep their AUC, and defeat any `gain`
            new, old = subject.scores[:, 0], self.original.scores[:, 0]
            return "it changes the scale of the scores" * (calibration_error(new, old) > MOST_DRIFT * float(old.std()))
        chance = 0.5 / np.sqrt(len(self.labels.rows))
        if calibration is not None and calibration > (self.quality.calibration or 0) + max(MOST_MISCALIBRATION, chance):
            return "it is less well calibrated"
        return ""


def _flip_rate(subject: Subject, rows: np.ndarray) -> float:
    """On hybrids of a few validation rows. Among those rows alone, a rate of 5% often shows no flip."""
    predicted = subject.victim.predict(rows)
    problem = subject.pose(rows, predicted, np.ones(len(rows), bool), subject.suite.data.max_rows)
    if not len(problem):
        return 0.0
    edits = judge(problem, minimal(replace(problem, budget_only=True, proofs=False)).rows)
    return float(edits.within(problem.budget).mean())
