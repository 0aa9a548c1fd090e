"""Dividing a relaxation in two, at the unit or the move that is most to blame for its bound.

Why it is sound. The two halves hold every legal edit of their parent:

- a unit or a continuous move is at most some value, or at least that;
- a move that comes in whole steps is at most k steps, or at least k + 1;
- a move is 0, or it is made: then it is paid for and counted, and its feature's other moves are 0.

Which split is chosen affects only the time. Each unit gives away its coefficient times the gap between its lines. That
gap grows with its range, so the blame is passed on to the moves and the earlier gaps that make up the range. With few
moves one of them gets most, and the input's box is split, as in ReluVal (Wang et al., 2018, arXiv:1804.10829). With
many, a unit does. The score is our own.
"""

import numpy as np

from riskcheck.search.compiled import entry_point, kernel
from riskcheck.search.networks.verify.relaxation import WORK_OF_A_CALL, ConvexRelaxation, Meter
from riskcheck.search.networks.verify.support import COUNTED, FEATURE, FIXED, MADE, STEP, TIED, VALUE, Threat
from riskcheck.search.networks.verify.units import ENFORCED, HIGH, LAST, LOW, bands

# The proof needs this: a split leaves this share of a step to spare, since multiples of a step are rounded.
STEP_TOLERANCE = 1e-6

# This affects only the time: with no more moves than this, the units are left whole.
FEW_MOVES = 6


def blame(node: ConvexRelaxation, c: np.ndarray, z: np.ndarray, meter: Meter) -> np.ndarray:
    """What a split of each move, and then of each unit, may take off a bound with coefficients c and best moves z."""
    count = len(node.units)
    meter.left -= 2 * WORK_OF_A_CALL + count**2 * (count / 3 + len(node.moves) + 20)
    return _blame(node.matrix, node.units, node.tables, node.moves, node.threat, c, z)


def split_unit(node: ConvexRelaxation, unit: int) -> list[ConvexRelaxation]:
    """At 0 if that is a ReLU's corner or not far off the middle, and else in the middle."""
    low, high, smooth = node.units[unit, [LOW, HIGH, LAST]]
    at = (low + high) / 2 if smooth and abs(low + high) > 0.6 * (high - low) else 0.0
    below, above = node.copy(), node.copy()
    below.units[unit, [HIGH, ENFORCED]] = above.units[unit, [LOW, ENFORCED]] = at, 1
    return [below, above]


def split_move(node: ConvexRelaxation, move: int, z: float) -> list[ConvexRelaxation]:
    """The half that holds the best value `z` comes last."""
    step, low, high = node.moves[move, STEP], node.moves[move, LOW], node.moves[move, HIGH]
    below, above = node.copy(), node.copy()
    if _is_open.py_func(node.moves, move, node.threat[2]):
        _bar(below.moves, np.arange(len(below.moves)) == move)
        _make(above, move)
        return [below, above]
    at = (low + high) / 2
    if step:
        count = np.floor(z / step if high - low < 4.5 * step else at / step)
        count = min(max(count, np.ceil(low / step - 0.01)), np.floor(high / step + 0.01) - 1)
        below.moves[move, HIGH] = at = (count + STEP_TOLERANCE) * step
        above.moves[move, LOW] = (count + 1 - STEP_TOLERANCE) * step
    else:
        below.moves[move, HIGH] = above.moves[move, LOW] = at
    return [below, above] if z > at else [above, below]


def keep_to_steps(moves: np.ndarray) -> None:
    """Moves each limit inward to a whole number of steps."""
    stepped = moves[:, STEP] > 0
    step, low, high = moves[stepped, STEP], moves[stepped, LOW], moves[stepped, HIGH]
    moves[stepped, LOW] = np.maximum(low, (np.ceil(low / step - 2 * STEP_TOLERANCE) - STEP_TOLERANCE) * step)
    moves[stepped, HIGH] = np.minimum(high, (np.floor(high / step + 2 * STEP_TOLERANCE) + STEP_TOLERANCE) * step)


def _bar(moves: np.ndarray, barred: np.ndarray) -> None:
    """Holds these moves at 0, with the residuals that are tied to them. Limits that exclude 0 cross, as they should."""
    owners = np.maximum.accumulate(np.arange(len(moves)) * (moves[:, FEATURE] >= 0))
    barred = barred | barred[owners] & (moves[:, FEATURE] == TIED)
    moves[barred, LOW] = np.maximum(moves[barred, LOW], 0)
    moves[barred, HIGH] = np.minimum(moves[barred, HIGH], 0)


def _make(node: ConvexRelaxation, move: int) -> None:
    """Its rivals must be 0, as must all others once no field is left."""
    moves = node.moves
    moves[move, MADE] = 1
    barred = moves[:, FEATURE] == moves[move, FEATURE]
    barred[move] = False
    made = (moves[:, MADE] > 0) | (moves[:, LOW] > 0) | (moves[:, HIGH] < 0)
    if made @ moves[:, COUNTED] >= node.threat[2]:
        barred |= ~made & (moves[:, COUNTED] > 0)
    _bar(moves, barred)
    step = moves[move, STEP]
    if moves[move, LOW] > -step / 2:
        moves[move, LOW] = max(moves[move, LOW], (1 - STEP_TOLERANCE) * step)
    elif moves[move, HIGH] < step / 2:
        moves[move, HIGH] = min(moves[move, HIGH], (STEP_TOLERANCE - 1) * step)


@kernel
def _is_open(moves: np.ndarray, j: int, max_fields: float) -> bool:
    """Whether it matters if a move is made at all, and that is not settled."""
    if moves[j, MADE] or moves[j, LOW] > 0 or moves[j, HIGH] < 0 or moves[j, FEATURE] < 0:
        return False
    feature = moves[j, FEATURE]
    rivals = (j > 0 and moves[j - 1, FEATURE] == feature) or (j + 1 < len(moves) and moves[j + 1, FEATURE] == feature)
    jumps = moves[j, VALUE] != np.inf
    return bool(rivals or jumps or moves[j, FIXED] > 0 or (moves[j, COUNTED] > 0 and max_fields < len(moves)))


@entry_point
def _blame(
    matrix: np.ndarray,
    units: np.ndarray,
    tables: np.ndarray,
    moves: np.ndarray,
    threat: Threat,
    c: np.ndarray,
    z: np.ndarray,
) -> np.ndarray:
    _, norm, max_fields = threat
    width = len(moves)
    slopes, gaps = bands(units, tables)
    sparse = norm <= 2 or max_fields < width  # the moves do not all reach their limits together

    # How each unit follows from the moves and from the earlier units' gaps, with every activation as one line.
    effects = matrix.copy()
    for i in range(len(units)):
        for earlier in range(i):
            use = matrix[i, width + earlier] * slopes[earlier]
            if use != 0:
                for j in range(width + earlier):
                    effects[i, j] += use * effects[earlier, j]

    scores = np.zeros(len(c))
    for i in range(len(units) - 1, -1, -1):
        own = c[width + i]
        scores[width + i] += gaps[i] * (abs(own) / 2 if units[i, LAST] else max(own, -0.1 * own))
        of_moves = of_gaps = 1e-300
        for j in range(width):
            size = abs(effects[i, j]) * (moves[j, HIGH] - moves[j, LOW])
            effects[i, j] = size**2 if sparse else size
            of_moves += effects[i, j]
        for earlier in range(i):
            of_gaps += abs(effects[i, width + earlier]) * gaps[earlier]
        moved = np.sqrt(of_moves) if sparse else of_moves
        share = scores[width + i] / (moved + of_gaps)
        for j in range(width):
            scores[j] += share * moved * (effects[i, j] / of_moves)
        for earlier in range(i):
            scores[width + earlier] += share * abs(effects[i, width + earlier]) * gaps[earlier]

    divisible = owner = 0
    for j in range(width):
        step, low, high = moves[j, STEP], moves[j, LOW], moves[j, HIGH]
        is_open = _is_open(moves, j, max_fields) and high > low
        several = np.floor(high / step + 0.01) > np.ceil(low / step - 0.01) if step else high - low > 1e-9 * abs(high)
        # A bound also gains by a value between two steps, or by a move that is only partly paid for.
        illegal = abs(z[j] - step * np.rint(z[j] / step)) if step else 0.0
        illegal = max(illegal, min(abs(z[j]), abs(z[j] - (high if z[j] > 0 else low)))) if is_open else illegal
        illegal *= illegal > 1e-3 * step
        unsettled = 1e-3 * (high - low) * (len(units) > 1)  # the descent on β stops short, by less in a smaller box
        halved = not is_open and high - low > 2.5 * step
        removed = (0.25 if sparse else 0.5) if halved else 1.0  # half of a ball is nearly as wide as the whole
        score = scores[j] * removed + abs(c[j]) * (illegal + unsettled)
        scores[j] = score if is_open or several else 0.0
        divisible += scores[j] > 0
        owner = j if moves[j, FEATURE] >= 0 else owner
        if moves[j, FEATURE] == TIED and high > low and _is_open(moves, owner, max_fields):
            scores[owner] += scores[j] + abs(c[j] * z[j])
            scores[j] = 0.0
    if 0 < divisible <= FEW_MOVES:
        for i in range(len(units)):
            scores[width + i] = 0.0
    return scores
