"""The conditions of a flip as the compiled search reads them, with exact ties settled by the model itself.

A line's score is in doubt between `needed` and `enough` (see `models/conditions.py`). That band is widened here for the
search's own float64 sums, credits included, by `OWN_ROUNDING` times the largest sum that there can be. This is a
margin of some thousands of roundings, not a count of the operations.

**Ties.** A forest's votes often tie, and each tie would be a doubtful point that stops the bound. But whole numbers add
up without rounding, so all points that tie on whole leaves get the same answer from the model, and one witness settles
them all. The line's band then shrinks to one level: `needed` if the witness flips, and `enough` if it does not.

Other leaves must still allow for rounding. One more sum, n, counts those that a point reaches. With w the old width,

    a flip needs      score + w · n ≥ level    (`Target.hopeful`)
    a flip is sure if score − w · n > level    (`Target.wary`)

For n = 0 that is the witness's answer. For n ≥ 1 the first test is no stricter than score ≥ needed, and the second no
laxer than score > enough, whichever level was chosen.
"""

from dataclasses import replace

import numpy as np

from riskcheck.models import Goal, Victim
from riskcheck.models.conditions import STAIR
from riskcheck.models.structure import Ensemble
from riskcheck.search.trees.flips import LINE, WAY, Target

# Proofs rely on this.
OWN_ROUNDING = 1e-12  # of the search's sums, relative to the largest that there can be


class Targets:
    def __init__(self, ensemble: Ensemble) -> None:
        leaves = ensemble.values[ensemble.feature < 0]
        self.sums = len(ensemble.base)
        largest = np.abs(ensemble.base).max() + len(ensemble.roots) * np.abs(leaves).max(initial=0)
        self.link = replace(ensemble.link, error=ensemble.link.error + OWN_ROUNDING * (1 + largest))
        whole = (leaves % 1 == 0).all(axis=1)
        may_tie = self.link.kind not in ("softmax", "blend") and not (ensemble.base % 1).any()
        self.often_ties = may_tie and 2 * whole.sum() > len(whole)
        if self.often_ties and not whole.all():  # one more sum counts the leaves that are not whole
            values = np.column_stack([ensemble.values, (ensemble.values % 1).any(axis=1)])
            ensemble = replace(ensemble, values=values, base=np.append(ensemble.base, 0.0))
        self.ensemble = ensemble

    def plain(self, victim: Victim, goal: Goal) -> Target:
        """With every tie left in doubt."""
        ways = goal.conditions(self.link, victim.model.margin)
        weights = np.concatenate([way.weights for way in ways])
        weights = np.pad(weights, ((0, 0), (0, len(self.ensemble.base) - self.sums)))
        lines = np.zeros(len(weights), LINE)
        table = np.zeros(len(ways), WAY)
        lines["needed"] = np.concatenate([way.needed for way in ways])
        lines["enough"] = np.concatenate([way.enough for way in ways])
        for entry, way, end in zip(table, ways, np.cumsum([len(way.weights) for way in ways]), strict=True):
            entry["start"] = end - len(way.weights)
            entry["end"] = end
            if way.curve:
                for name, value in vars(way.curve).items():
                    entry[name] = value
        if stairs := ways[0].stairs:
            table[["needed", "enough", "error"]] = stairs.needed, stairs.enough, stairs.error
        unread = (weights == 0) & (np.arange(weights.shape[1]) < self.sums)  # ties may give the last sum a weight
        columns = np.argsort(unread, axis=1, kind="stable")[:, : (~unread).sum(axis=1).max()].copy()
        return Target(
            table, lines, weights, weights.copy(), columns, stairs.table if stairs else np.zeros((0, 0), STAIR)
        )

    def open_ties(self, target: Target, victim: Victim) -> np.ndarray:
        """The lines on which one whole score, and no other, may be in doubt."""
        needed, enough = target.lines["needed"], target.lines["enough"]
        reachable = (np.floor(enough) >= needed) | (self.link.kind == "shares")
        return reachable & (needed < enough) & (enough < needed + 0.5) & (self.often_ties and not victim.model.margin)

    def settle_ties(self, target: Target, victim: Victim, goal: Goal, points: np.ndarray) -> None:
        """Settles each line on which one of the `points` ties, where nothing else is in doubt."""
        sums = self.ensemble.sums(points)
        scores = sums @ target.hopeful.T
        is_whole = ~sums[:, self.sums :].any(axis=1)
        doubtful = ((scores <= target.lines["enough"]) & (scores >= target.lines["needed"])).astype(int)
        possible = np.logical_and.reduceat(scores >= target.lines["needed"], target.ways["start"], axis=1)
        doubts = np.add.reduceat(doubtful, target.ways["start"], axis=1)
        for line in np.flatnonzero(self.open_ties(target, victim)):
            way = np.searchsorted(target.ways["end"], line, side="right")
            alone = possible[:, way] & (possible.sum(axis=1) == 1) & (doubts[:, way] == 1)
            if len(witnesses := points[is_whole & alone & (doubtful[:, line] == 1)]):
                needed, enough = target.lines[line].tolist()
                target.lines[line] = needed if victim.flips(witnesses[:1], goal)[0] else enough
                target.hopeful[line, self.sums :] = enough - needed
                target.wary[line, self.sums :] = needed - enough
