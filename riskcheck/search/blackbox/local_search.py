"""The local search, which needs scores: probe one feature at a time around an edit, then combine the best changes.

Each row has an anchor, a little cheaper than its best flip. Raising the anchor's lead until it flips gives a
better best, and so a tighter limit for the next anchor.
"""

import numpy as np

from riskcheck.search.blackbox.knapsack import HOPELESS, Fields, pack, top_up
from riskcheck.search.blackbox.moves import Moves
from riskcheck.search.blackbox.oracle import Oracle, Work
from riskcheck.search.blackbox.starts import Starts
from riskcheck.space import TOLERANCE

# Each plan packs this share of the limit, with gains blurred by this much in case they do not add up.
SHARES, BLURS = np.array([(1, 0), (1, 0.3), (1, 0.6), (1, 1), (0.95, 0), (0.85, 0), (0.65, 0), (0.4, 0)]).T
MARGIN = 0.05  # an anchor is cheaper than the best flip by up to this share
PATIENCE = 3  # rounds without progress before a row starts again
PROGRESS = 0.05  # the share of its missing lead that an anchor must gain to count as progress
TRIES_A_START = 32
SHOTS = 12  # random edits in each round, so that the rate at which they find pockets shows whether any are left
REDRAWS = 24
MOST_STALLS = 2  # a row within the budget is left alone after it has stalled this often
# the first two options of every feature
ANCHOR = 0
OWN = 1


def local_search(oracle: Oracle, moves: Moves, starts: Starts, work: Work) -> None:
    state = _LocalSearch(oracle, starts)
    for turn, rows in enumerate(oracle.rounds(work, state.finished)):
        # Rows start again in company, which saves calls to the model.
        if turn % 2 == 0 and len(lost := rows[state.stalled[rows] >= PATIENCE]):
            state.restart(lost, moves[lost])
        state.step(rows, moves[rows])


class _LocalSearch:
    def __init__(self, oracle: Oracle, starts: Starts) -> None:
        self.oracle = oracle
        self.starts = starts
        count = len(oracle.best.rows)
        self.anchors = oracle.best.rows.copy()
        self.heights = np.zeros(count)
        self.spares = oracle.best.rows.copy()  # each feature's most promising value that its anchor does not hold
        self.stalled = np.full(count, PATIENCE)
        self.restarts = np.full(count, -1)
        self.finished = np.zeros(count, bool)

    def limit(self, rows: np.ndarray, moves: Moves, margin: float) -> np.ndarray:
        """The most that an anchor may cost. Every other start, the first included, aims at the budget."""
        ceiling = np.where(self.restarts[rows] % 2, moves.farthest, self.oracle.problem.budget)
        return np.minimum(self.oracle.best.costs[rows] * (1 - margin), ceiling)[:, None]

    def restart(self, rows: np.ndarray, moves: Moves) -> None:
        """Anchors each row on the best of a few blends of its best flip with a fresh start."""
        self.restarts[rows] += 1
        best = self.oracle.best.rows[rows, None]
        radius = np.repeat(self.limit(rows, moves, MARGIN)[..., None], TRIES_A_START, 1)
        fresh = self.starts.draw(rows, moves, radius)
        kept = moves.random.random(fresh.shape) < moves.random.random((len(rows), 1, 1))
        tries = moves.repair(moves.fit(np.where(kept, best, fresh), radius))
        tries[:, :1] = moves.old  # legal whatever the constraints
        self.spares[rows] = best[:, 0]
        leads = self.oracle.ask(rows, tries)
        self._move(rows, tries, leads, leads.argmax(axis=1))
        self.stalled[rows] = 0

    def step(self, rows: np.ndarray, moves: Moves) -> None:
        oracle = self.oracle
        margin = MARGIN * moves.random.random() ** 2
        before = oracle.best.costs[rows]
        limit = self.limit(rows, moves, margin)
        options = self._options(rows, moves, limit[..., None])
        sizes = moves.sizes(options)
        gains = self._probe(rows, moves, options, sizes <= limit[..., None] + TOLERANCE)
        picks, spares = _plans(gains, sizes, moves.edited(options), self.limit(rows, moves, margin), moves)
        self.spares[rows] = np.take_along_axis(options, spares[:, None], axis=1)[:, 0]

        edits = moves.space.derive(moves.old, np.take_along_axis(options, picks, axis=1))
        others = self._others(rows, moves, edits[:, :1], self.limit(rows, moves, margin))
        if moves.cost.flat.any():  # such a feature's whole range is in reach, and two probes see little of it
            redrawn = moves.redrawn(edits[:, :1].repeat(REDRAWS, axis=1), oracle.best.rows, limit[..., None])
            others = np.concatenate([others, moves.snap(redrawn)], axis=1)
        edits = moves.repair(np.concatenate([edits, others], axis=1))
        leads = oracle.ask(rows, edits, ~moves.repeats(edits))
        costs = moves.costs(edits)
        # The next anchor is the highest that is still cheap enough or, failing that, the cheapest.
        cheap = np.isfinite(leads) & (costs <= self.limit(rows, moves, margin) + TOLERANCE)
        highest = np.where(cheap, leads, -np.inf).argmax(axis=1)
        cheapest = np.where(np.isfinite(leads), costs, np.inf).argmin(axis=1)
        height = self.heights[rows]
        self._move(rows, edits, leads, np.where(cheap.any(axis=1), highest, cheapest))

        risen = (height < 0) & (self.heights[rows] > height * (1 - PROGRESS))
        self.stalled[rows] = np.where(risen | (oracle.best.costs[rows] < before * 0.998), 0, self.stalled[rows] + 1)
        self.finished[rows] = self.restarts[rows] + (self.stalled[rows] >= PATIENCE) >= MOST_STALLS

    def _move(self, rows: np.ndarray, edits: np.ndarray, leads: np.ndarray, picks: np.ndarray) -> None:
        answered = np.flatnonzero(np.isfinite(leads).any(axis=1))
        self.anchors[rows[answered]] = edits[answered, picks[answered]]
        self.heights[rows[answered]] = leads[answered, picks[answered]]

    def _options(self, rows: np.ndarray, moves: Moves, radius: np.ndarray) -> np.ndarray:
        """A few values of each feature: the anchor's, the row's own, and others near those or anywhere in reach."""
        anchor = self.anchors[rows, None]

        def chance(power: float = 1) -> np.ndarray:
            return moves.random.random(anchor.shape) ** power

        less = moves.scaled(anchor, 1 - chance(2))
        more = moves.scaled(anchor, 1 + chance(2) * (chance() < 0.5))
        spare = moves.scaled(self.spares[rows, None], 1 - chance(2) * (chance() < 0.5))
        sizes = [radius * chance(1.5), radius * chance(1.5 if np.isfinite(moves.space.norm) else 0)]
        fresh = [moves.fresh(each, radius) for each in sizes]
        return moves.snap(np.concatenate([anchor, moves.old, less, more, spare, *fresh], axis=1))

    def _others(self, rows: np.ndarray, moves: Moves, planned: np.ndarray, limit: np.ndarray) -> np.ndarray:
        """Edits that adding up gains would miss: a good direction at other sizes, and shots in the dark."""

        def chance(count: int) -> np.ndarray:
            return moves.random.random((len(rows), count))

        ceiling = np.minimum(self.oracle.best.costs[rows], moves.farthest)[:, None]
        anywhere = ceiling * ((limit + TOLERANCE) / (10 * ceiling + TOLERANCE)) ** chance(3)
        sizes = np.hstack([limit, limit * (1 - 0.3 * chance(1) ** 2), anywhere])
        reach = np.where(chance(SHOTS) < 0.25, limit, np.minimum(limit, self.oracle.problem.budget))
        trimmed = limit * (1 - 0.03 * chance(1) ** 2)
        dark = reach * (1 - 0.6 * chance(SHOTS) ** 2)
        shots = moves.directions(dark[..., None], 1.3 * chance(SHOTS)[..., None])
        edits = np.concatenate(
            [planned.repeat(sizes.shape[1], axis=1), self.oracle.best.rows[rows, None], shots], axis=1
        )
        return moves.fit(edits, np.hstack([sizes, trimmed, dark])[..., None])

    def _probe(self, rows: np.ndarray, moves: Moves, options: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """What each option adds to the anchor's lead when it alone is put in; -inf where that is not known."""
        plain = np.nan_to_num(options, nan=np.inf)
        for later in range(1, options.shape[1]):
            asked[:, later] &= (plain[:, :later] != plain[:, later, None]).all(axis=1)
        asked[:, ANCHOR] = False
        asked &= np.isfinite(moves.least)
        whose, _, features = np.nonzero(asked)
        leads = self.oracle.ask_changes(rows[whose], self.anchors, features, options[asked])
        gains = np.full(options.shape, -np.inf)
        gains[asked] = leads - self.heights[rows[whose]]
        gains[:, ANCHOR] = 0
        gains[:, OWN] = np.maximum(gains[:, OWN], HOPELESS)  # so that every feature has an option that fits
        return gains


def _plans(
    gains: np.ndarray, sizes: np.ndarray, changes: np.ndarray, limit: np.ndarray, moves: Moves
) -> tuple[np.ndarray, np.ndarray]:
    """Several choices of an option for each feature, and the runner-up of each feature in the first choice."""
    gains, sizes = (np.ascontiguousarray(each.swapaxes(1, 2))[:, None] for each in (gains, sizes))
    fields = Fields(changes.swapaxes(1, 2)[:, None], moves.space.max_fields) if moves.space.limits_fields else None
    count, _, width, options = gains.shape
    shares = sizes / (SHARES * limit + TOLERANCE)[..., None, None]
    blurs = np.exp(BLURS[:, None, None] * moves.random.standard_normal((count, len(BLURS), width, 1)))
    gains = np.where(shares <= 1, gains * blurs, -np.inf).astype("float32")
    shares = np.minimum(shares, 2).astype("float32")
    # Under L∞ every feature may take the whole limit.
    loads = shares**moves.space.norm if np.isfinite(moves.space.norm) else shares / (2 * width)
    picks, multiplier = pack(gains, loads, fields)
    packed = top_up(gains, loads, picks, fields)
    nudged = top_up(gains[:, :1], loads[:, :1], np.full_like(picks[:, :1], ANCHOR), fields)
    passed_over = (np.arange(options) != packed[:, 0, :, None]) & (np.arange(options) != OWN)
    spares = np.where(passed_over, gains[:, 0] - 0.3 * multiplier[:, 0] * loads[:, 0], -np.inf).argmax(axis=-1)
    return np.concatenate([packed, nudged], axis=1), spares
