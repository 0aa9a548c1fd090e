"""Regions drawn from the Logic Learning Machine's rules, shaped to raise no false alarm on the fitting rows.

Calibration then moves every side in or out by the same number of standard deviations.
"""

import numpy as np

from riskcheck.detectors.examples import Examples
from riskcheck.detectors.methods.llm import ERROR_CAP, MOST_ROWS, findings
from riskcheck.detectors.methods.rule_learning import Rules, learn_rules
from riskcheck.detectors.scorers import Region

Slab = tuple[int, float, float]  # a column and its limits


def inside(examples: Examples) -> Region:
    """Flags a row that lies inside a range typical of edits, in either of the two fields that best reveal them."""
    legitimate, edits = examples.both(MOST_ROWS)
    rules = learn_rules(legitimate, edits, ERROR_CAP)
    slabs = []
    for column, _, low, high in rules.ranking(rules.edits)[:2]:
        usual = np.unique(legitimate[:, column])
        edited = np.sort(edits[:, column])
        walls = np.concatenate([[low], usual[(usual > low) & (usual < high)], [high]])
        firsts = np.searchsorted(edited, walls[:-1], side="right")
        ends = np.searchsorted(edited, walls[1:])
        gap = (ends - firsts).argmax()  # between neighbouring legitimate values, the one with most edits
        if ends[gap] > firsts[gap]:
            low = (walls[gap] + edited[firsts[gap]]) / 2
            high = (walls[gap + 1] + edited[ends[gap] - 1]) / 2
        # On a coarse grid no gap holds an edit, and all the shrinking is left to calibration.
        slabs.append((column, low, high))
    return _region(rules, slabs, of_edits=True)


def outside(examples: Examples) -> Region:
    """Flags a row that lies outside the range of real rows, in both of the two fields that best mark those."""
    legitimate, edits = examples.both(MOST_ROWS)
    rules = learn_rules(legitimate, edits, ERROR_CAP)
    top = [(column, low, high) for column, _, low, high in rules.ranking(rules.legitimate)[:2]]
    options = []
    for first, second in zip(top, top[::-1], strict=True):
        column, low, high = first
        steps = np.quantile(legitimate[:, column], np.linspace(0, 1, 21))
        for wider_low in np.unique(np.minimum(steps, low)):
            for wider_high in np.unique(np.maximum(steps, high)):
                slabs = [(column, wider_low, wider_high)]
                if len(left := legitimate[_beyond(legitimate, slabs), second[0]]):
                    slabs.append((second[0], min(second[1], left.min()), max(second[2], left.max())))
                options.append(slabs)
    # One interval is preferred to two unless the second catches clearly more.
    best = max(options, key=lambda slabs: _beyond(edits, slabs).mean() - 0.02 * len(slabs), default=[])
    return _region(rules, best, of_edits=False)


def llm_zero(examples: Examples) -> Region:
    """Flags a row that matches one of the five widest if-then rules that describe edits and no real row."""
    rules = learn_rules(*examples.both(MOST_ROWS), cap=0)
    widest = rules.edits[:5]
    return Region(*rules.limits(widest), np.ones(len(widest), bool), findings(rules))


def _beyond(rows: np.ndarray, slabs: list[Slab]) -> np.ndarray:
    return np.all([(rows[:, column] < low) | (rows[:, column] > high) for column, low, high in slabs], axis=0)


def _region(rules: Rules, slabs: list[Slab], of_edits: bool) -> Region:
    lows = np.full((len(slabs), len(rules.edges)), -np.inf)
    highs = -lows
    for index, (column, low, high) in enumerate(slabs):
        lows[index, column], highs[index, column] = low, high
    return Region(lows, highs, np.full(len(slabs), of_edits), findings(rules))
