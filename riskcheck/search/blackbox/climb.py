"""The search on scores: probe one feature at a time around an edit, then combine the best changes."""

import numpy as np

from riskcheck.search.blackbox.ledger import Ledger
from riskcheck.search.blackbox.moves import Moves
from riskcheck.space import TOLERANCE

P: dict = {}
SHARES = np.array(P.get("shares", [1, 1, 1, 1, 0.95, 0.85, 0.65, 0.4]))
BLUR = np.array(P.get("blur", [0, 0.3, 0.6, 1, 0, 0, 0, 0]))
MOST_ROUNDS = 60


def climb(ledger: Ledger, moves: Moves, share: float, ceiling: float = np.inf) -> None:
    """Raises the lead among edits a little cheaper than the best flip, or within `ceiling` if that is less."""
    random, every = moves.random, np.arange(len(ledger.best))
    start = ledger.spent.copy()
    anchor, height, size = ledger.best.copy(), np.full(len(every), -np.inf), np.full(len(every), np.inf)
    spare = anchor.copy()
    stalled = np.zeros(len(every), int)

    def aim() -> np.ndarray:
        return np.minimum(np.minimum(ledger.costs * (1 - margin), ceiling), moves.farthest)

    for _ in range(int(P.get("rounds", MOST_ROUNDS) * ledger.problem.effort) + 1):
        if not (active := ledger.open(share)).any():
            break
        margin = P.get("margin", 0.05) * random.random() ** 2
        radius = aim()
        # A row that has no anchor, or is stuck on one, starts again nearby.
        if (lost := active & (np.isinf(height) | (stalled >= P.get("patience", 3)))).any():
            r = radius[:, None, None]
            mixed = np.where(
                random.random((len(every), 8, anchor.shape[1])) < P.get("mix", 0.5),
                ledger.best[:, None],
                moves.scatter(r * np.ones((8, 1)), 0.7),
            )
            tries = np.concatenate([moves.fit(mixed, r), moves.old], axis=1)
            leads = ledger.ask(tries, np.repeat(lost[:, None], 9, axis=1))
            leads[:, -1] = np.where(np.isinf(leads[:, :-1]).all(axis=1), leads[:, -1], -np.inf)
            pick = leads.argmax(axis=1)
            spare[lost] = ledger.best[lost]
            anchor[lost], height[lost] = tries[every, pick][lost], leads[every, pick][lost]
            stalled[lost] = 0
            radius = aim()

        options = _options(moves, anchor, spare, radius)
        sizes = moves.sizes(options)
        gains = _probe(ledger, moves, options, active[:, None, None] & (sizes <= radius[:, None, None] + TOLERANCE))
        with np.errstate(invalid="ignore"):
            gains = np.nan_to_num(gains - height[:, None, None], nan=-np.inf, neginf=-np.inf, posinf=0)
        gains[:, 0] = 0
        radius = aim()
        picks, richer = _combine(gains, sizes, radius, moves)
        spare = np.take_along_axis(options, richer[:, None], axis=1)[:, 0]
        edits = moves.space.derive(moves.old, np.take_along_axis(options, picks, axis=1))
        leads = ledger.ask(edits, active[:, None] & ~_repeated(picks))
        size = moves.total(np.take_along_axis(sizes, picks, axis=1))
        radius = aim()
        merit = np.where(size <= radius[:, None] + TOLERANCE, leads, -np.inf)
        # With nothing cheap enough, go on from the cheapest flip.
        none = np.isinf(merit).all(axis=1)
        pick = np.where(none, np.where(leads > 0, size, np.inf).argmin(axis=1), merit.argmax(axis=1))
        new = leads[every, pick]
        moved = np.isfinite(new)
        progress = moved & ((height > 0) | (new > height * (1 - P.get("tol", 0.05))) | (leads > 0).any(axis=1))
        stalled = np.where(progress, 0, stalled + 1)
        anchor[moved], height[moved] = edits[every, pick][moved], new[moved]


def _options(moves: Moves, anchor: np.ndarray, spare: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """A few values for each feature, the anchor's first."""
    random, r = moves.random, radius[:, None, None]
    count, width = anchor.shape
    anchor, spare = anchor[:, None], spare[:, None]

    def u(k):
        return random.random((count, k, width))

    fresh = moves.fresh(r * u(P.get("fresh", 2)) ** P.get("pw", 1.5), r)
    less = moves.scaled(anchor, 1 - u(1) ** P.get("lp", 2))
    more = moves.scaled(anchor, 1 + u(1) ** 2)
    more = np.where(u(1) < P.get("more", 0.5), more, anchor)
    spare = moves.scaled(spare, 1 - u(1) ** 2 * (u(1) < P.get("sp", 0.5)))
    return moves.snap(np.concatenate([anchor, moves.old, less, more, spare, fresh], axis=1))


def _probe(ledger: Ledger, moves: Moves, options: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """The lead of the anchor with each option alone put in."""
    plain = np.nan_to_num(options, nan=np.inf)
    for later in range(1, options.shape[1]):
        asked[:, later] &= (plain[:, :later] != plain[:, later, None]).all(axis=1)
    asked[:, 0] = False
    asked &= np.isfinite(moves.least)
    rows, _, features = np.nonzero(asked)
    probes = options[rows, 0]
    probes[np.arange(len(rows)), features] = options[asked]
    leads = np.full(options.shape, -np.inf)
    leads[asked] = ledger.ask_each(moves.space.derive(moves.old[rows, 0], probes), rows)
    return leads


def _combine(gains: np.ndarray, sizes: np.ndarray, radius: np.ndarray, moves: Moves):
    norm = moves.space.norm
    count, options, width = gains.shape
    limits = np.append(SHARES, 1)[:, None, None] * np.maximum(radius, 1e-100)[:, None, None, None] + TOLERANCE
    shares = (sizes[:, None] / limits).astype("float32")  # rows, plans, options, features
    blur = np.exp(np.append(BLUR, 0)[:, None, None] * moves.random.standard_normal((count, len(SHARES) + 1, 1, width)))
    values = np.where(shares <= 1, gains[:, None] * blur, -np.inf).astype("float32")
    values[:, :, 1] = np.maximum(values[:, :, 1], -1e6)
    loads = np.minimum(shares, 2) ** norm if np.isfinite(norm) else np.minimum(shares, 1) / width
    values, loads = (np.ascontiguousarray(each.swapaxes(2, 3)) for each in (values, loads))

    def choose(log_price):
        return (values - np.exp(log_price, dtype="float32")[..., None, None] * loads).argmax(axis=-1)

    def at(table, picks):
        return np.take_along_axis(table, picks[..., None], axis=-1)

    top = np.abs(np.where(np.isfinite(gains), gains, 0)).max(axis=(1, 2)) + 1e-20
    high = np.log(top)[:, None] + np.full(len(SHARES) + 1, 10.0)
    for step in 8 / 2 ** np.arange(9):
        high = np.where(at(loads, choose(high - step)).sum(axis=(2, 3)) <= 1, high - step, high)
    picks = choose(high)
    picks[:, -1] = 0
    # What is left over goes to the one change that gains most.
    load = at(loads, picks)
    fits = load.sum(axis=2, keepdims=True) - load + loads <= 1
    extra = np.where(fits, values - np.maximum(at(values, picks), -1e6) - 1e-9 * (loads - load), -np.inf)
    feature, option = np.divmod(extra.reshape(count, -1, width * options).argmax(axis=-1), options)
    np.put_along_axis(picks, feature[..., None], option[..., None], axis=-1)
    others = np.where(
        np.arange(options) == picks[:, 0, :, None],
        -np.inf,
        values[:, 0] - P.get("rich", 0.3) * np.exp(high[:, :1, None]) * loads[:, 0],
    )
    others[:, :, 1] = -1e7
    return picks, others.argmax(axis=-1)


def _repeated(picks: np.ndarray) -> np.ndarray:
    return np.tril((picks[:, :, None] == picks[:, None]).all(axis=-1), -1).any(axis=-1)
