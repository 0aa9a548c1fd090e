"""The search for a network's least perceptible flips: many relaxed descents, then legal values for the best."""

from dataclasses import replace

import numpy as np
import torch

from riskcheck.problem import Problem, Proposal
from riskcheck.problem.incumbent import Incumbent
from riskcheck.search.networks.attack.descent import HOPELESS, Candidates, PartialRelaxation
from riskcheck.search.networks.attack.discrete import branches, neighbours
from riskcheck.search.networks.attack.fields import with_chosen_fields, with_one_closed, with_one_opened

CELLS_A_PART = 50_000  # rows × features searched together

# A tuple of rates is a descent, with one step for each; see `step.proximal_steps`.
FIRST_RATES = (4, 4, 4, 2, 1, 0.5, 0.2, 0, 0)  # from the row itself
FINAL_RATES = (*np.geomspace(0.4, 0.02, 14), 0)
RATES_AFTER_PINNING = (2, 0.5, 0.2, 0)
RESTARTS = 16  # for each row in each round
# Successive halving: how many of its restarts a row keeps, and the descent that they then make.
HALVING_STAGES = ((RESTARTS, (4, 1, 0.5, 0)), (5, (0.5, 0.4, 0.3, 0.2, 0.1, 0)), (2, FINAL_RATES))
CUSHIONS = (0, 0, *(1e-5 * 3.0 ** np.arange(12)))  # tried in turn, until an edit survives rounding
BEAM_WIDTH = 4
MOST_PINNED = 24  # coarse features, one after another
MOST_LOCAL_MOVES = 12
PATIENCE = 3  # local moves without a gain


def improve_flips(
    problem: Problem, network: torch.nn.Module, best: np.ndarray, costs: np.ndarray, hints: np.ndarray
) -> np.ndarray:
    """The `best` edits, bettered where a flip of the model itself lies near a row's hint."""
    search = _Search(problem, network)
    search.best.offer(best, costs)
    space = problem.space
    candidates = search.relaxation.at(space.project(problem.rows, hints) if space.limits_fields else hints)
    search.offer_rounded(candidates)
    descend = search.relaxation.descend
    search.round_coarse(descend(candidates, (0, 0)) + descend(candidates, FINAL_RATES))
    return search.best.rows


def search_flips(problem: Problem, network: torch.nn.Module) -> Proposal:
    size = CELLS_A_PART // (problem.rows.shape[1] + len(problem.space.tangents.entries.features))
    return problem.map(lambda part: _Search(part, network).run(), int(np.clip(size, 8, 256)))


class _Search:
    def __init__(self, problem: Problem, network: torch.nn.Module) -> None:
        self.problem = problem
        self.random = problem.random()
        self.relaxation = PartialRelaxation(problem, network)
        self.best = Incumbent(problem.rows)
        self.active = np.ones(len(problem), bool)
        self.seen: set[bytes] = set()

    def run(self) -> Proposal:
        problem = self.problem
        # The other norms' balls have corners, and so more local optima.
        rounds = 2 * max(round(problem.effort * (1 if problem.space.norm == 2 else 2)), 1)
        self.round_coarse(self.relaxation.descend(self.first_starts(), FIRST_RATES).best(BEAM_WIDTH))
        history = [self.best.costs.copy()]
        self.offer_rounded(self.toward_real_rows())
        for turn in range(3 * rounds):
            if turn >= rounds:  # the extra rounds go to the rows that are still gaining
                self.active = self.best.costs < 0.95 * history[max(turn - 3, 0)]
            if not len(self.open_rows()) or problem.stop[0]:
                break
            around_best = turn % 2 == 1
            candidates = self.starts(self.scaled(RESTARTS), around_best)
            for count, rates in HALVING_STAGES:
                candidates = candidates.best(self.scaled(count))
                if rates is FINAL_RATES and around_best:  # in many dimensions, going on from the best beats any restart
                    candidates += self.relaxation.at(self.best.rows)[self.open_rows()]
                candidates = replace(self.relaxation.descend(candidates, rates), goal=problem.goal[candidates.owners])
            self.round_coarse(candidates)
            self.local_search()
            history.append(self.best.costs.copy())
        return Proposal(self.best.rows, halfway=history[min(rounds // 2, len(history) - 1)])

    def scaled(self, count: int) -> int:
        return max(round(count * min(self.problem.effort, 1)), 1)

    def open_rows(self) -> np.ndarray:
        """The rows that are still being searched."""
        decided = self.best.costs <= (self.problem.max_cost if self.problem.budget_only else 0)
        return np.flatnonzero(self.active & ~decided)

    def beats_best(self, candidates: Candidates, costs: np.ndarray) -> np.ndarray:
        return costs < self.best.costs[candidates.owners]

    def promising(self, candidates: Candidates) -> Candidates:
        return candidates[self.beats_best(candidates, candidates.ranks) & np.isin(candidates.owners, self.open_rows())]

    def first_starts(self) -> Candidates:
        """The rows themselves: once, or with several choices of fields."""
        candidates = self.relaxation.at(self.problem.rows)
        if not self.relaxation.sparse:
            return candidates
        candidates = candidates[np.repeat(candidates.owners, self.scaled(RESTARTS))]
        radii = self.problem.budget * 2 ** self.random.uniform(-1, 2, len(candidates))
        return with_chosen_fields(self.relaxation, candidates, radii, self.random)

    def toward_real_rows(self) -> Candidates:
        """Points on the way to reference rows of a wanted class, which no local maximum of the lead can block."""
        problem = self.problem
        reference = problem.victim.reference
        sample = reference[self.random.integers(len(reference), size=512)]
        owners = np.repeat(self.open_rows(), 8)
        chosen = []
        for target in range(len(problem.victim.classes)):
            goal = problem.goal[:1].toward(np.array([target]))
            chosen.append(np.argsort(-self.relaxation.gradients.leads(sample, goal), kind="stable")[:32])
        targets = self.random_targets(owners)
        old = problem.rows[owners]
        other = sample[np.array(chosen)[targets, self.random.integers(32, size=len(owners))]]
        between = [
            np.where(self.relaxation.ordered, old + share * (other - old), old) for share in (0.2, 0.4, 0.6, 0.8)
        ]
        points = np.concatenate([*(np.where(np.isnan(each), old, each) for each in between), other])
        owners = np.tile(owners, 5)
        if problem.space.limits_fields:
            points = problem.space.trimmed(problem.rows[owners], points, self.random.random(points.shape))
        candidates = self.relaxation.at(points, owners)
        return candidates[self.beats_best(candidates, candidates.costs)]

    def starts(self, count: int, around_best: bool) -> Candidates:
        """Random points about as far from each row as its best flip, each heading for one wanted class."""
        problem = self.problem
        cost = problem.space.cost
        relaxation = self.relaxation
        owners = np.repeat(self.open_rows(), count)
        points = self.best.rows[owners]
        if relaxation.sparse and not around_best:  # the best flip's jumps must not take up the fields of every restart
            points = np.where(self.random.random(points.shape) < 0.5, problem.rows[owners], points)
        candidates = relaxation.at(points, owners)
        low, high = relaxation.low[owners], relaxation.high[owners]
        units = relaxation.units[owners]
        directions = self.random.standard_normal(low.shape) * (low < high)
        if cost.norm == 1:  # its ball reaches furthest along the axes
            directions **= self.random.choice([1, 3, 15], (len(owners), 1))
        directions = np.where(low == 0, np.abs(directions), np.where(high == 0, -np.abs(directions), directions))
        directions /= np.maximum(cost.total(directions)[:, None], 1e-300)
        widest = cost.total(np.minimum(high - low, problem.space.scales * units))
        radii = np.where(np.isinf(self.best.costs[owners]), widest, self.best.costs[owners])
        share = self.random.random((len(owners), 1))
        edits = directions * radii[:, None]
        own = np.nan_to_num(candidates.points - candidates.old) * units * ~problem.space.is_derived
        edits = edits * share + own if around_best else edits * (1 + share)
        if cost.flat.any():  # the radius says nothing of how far these should go
            anywhere = np.where(self.random.random(edits.shape) < 0.5, self.random.uniform(low, high), own)
            edits = np.where(cost.flat, anywhere, edits)
        pinned = candidates.pinned & ~(relaxation.counted & (points == candidates.old))
        candidates = replace(candidates, goal=problem.goal[owners].toward(self.random_targets(owners)), pinned=pinned)
        candidates = relaxation.moved(candidates, np.clip(edits, low, high))
        if relaxation.sparse:
            candidates = with_chosen_fields(relaxation, candidates, radii, self.random)
        if cost.flat.any():  # half of the starts hold these still, since a descent swings them from end to end
            held = cost.flat & (self.random.random((len(owners), 1)) < 0.5)
            legal = problem.space.snap(candidates.old, candidates.points)
            candidates = replace(candidates, points=np.where(held, legal, candidates.points))
            candidates = replace(candidates, pinned=candidates.pinned | held)
        return candidates

    def random_targets(self, owners: np.ndarray) -> np.ndarray:
        """A wanted class for each of these rows."""
        chances = self.random.random((len(owners), len(self.problem.victim.classes)))
        return self.problem.goal[owners].ranked(chances)[:, 0]

    def round_coarse(self, candidates: Candidates) -> None:
        """Gives the coarse features legal values one by one, keeping a beam of the choices that lose least."""
        candidates = candidates[candidates.ranks < 1.02 * self.best.costs[candidates.owners]]
        done = candidates[:0]
        expected = self.best.costs.copy()
        for depth in range(MOST_PINNED):
            if not len(candidates):
                break
            legal, children = branches(self.relaxation, candidates, hurry=depth >= MOST_PINNED // 3)
            done += legal
            np.minimum.at(expected, legal.owners, 1.02 * legal.ranks)
            candidates = self.relaxation.descend(children, RATES_AFTER_PINNING)
            hopeful = candidates.ranks < np.minimum(expected[candidates.owners], HOPELESS)
            candidates = candidates[hopeful].best(self.scaled(BEAM_WIDTH))
        self.round_fine((done + candidates).best(BEAM_WIDTH))

    def round_fine(self, candidates: Candidates) -> None:
        """Rounds the fine features, aiming ever further past the boundary until the rounded edit flips."""
        if not len(candidates):
            return
        for cushion in CUSHIONS:
            candidates = self.relaxation.descend(candidates, [0], cushion)
            legal = self.problem.space.project(candidates.old, candidates.points)
            flipped = self.offer(replace(candidates, points=legal))
            hopeful = self.beats_best(candidates, candidates.costs) & (candidates.ranks < HOPELESS)
            candidates = candidates[hopeful & ~flipped]
            if not len(candidates):
                break
        self.relaxation.confine(self.best.costs)

    def offer(self, candidates: Candidates) -> np.ndarray:
        """Keeps the legal edits that flip and are the best yet. Returns which flip."""
        costs = candidates.costs
        flips = self.relaxation.crosses(candidates)
        if (asked := flips & self.beats_best(candidates, costs)).any():
            goal = self.problem.goal[candidates.owners[asked]]
            flips[asked] = self.problem.victim.flips(candidates.points[asked], goal)
        self.best.offer(candidates.points[flips], costs[flips], candidates.owners[flips])
        return flips

    def offer_rounded(self, candidates: Candidates) -> None:
        """Offers each row's cheapest candidate that flips the network as it stands, with no descent."""
        if len(candidates):
            space = self.problem.space
            old = candidates.old
            points = space.snap(old, candidates.points)
            rounded = replace(candidates, points=points, ranks=space.cost(old, points))
            candidates = self.promising(rounded[space.obeys(old, points)])
            self.offer(candidates[self.relaxation.crosses(candidates)].best(1))

    def local_search(self) -> None:
        """A beam search over single discrete moves: another category, a gap, a coarse step."""
        problem = self.problem
        relaxation = self.relaxation
        owners = self.open_rows()
        flipped = owners[np.isfinite(self.best.costs[owners])]
        beam = relaxation.at(self.best.rows[owners], owners) + relaxation.at(problem.rows[flipped], flipped)
        patience = np.full(len(problem), PATIENCE)
        for _ in range(self.scaled(MOST_LOCAL_MOVES)):
            if not len(beam) or problem.stop[0]:
                break
            before = self.best.costs.copy()
            candidates = self.around(beam)
            self.offer_rounded(candidates)
            candidates = self.unseen(relaxation.descend(candidates, [0]).best(8 * BEAM_WIDTH), 2 * BEAM_WIDTH)
            if not len(candidates):
                break
            candidates = relaxation.descend(candidates, RATES_AFTER_PINNING)
            self.round_coarse(self.promising(candidates).best(BEAM_WIDTH))
            hopeful = (self.best.costs < before * 0.995) | np.isinf(self.best.costs)
            patience = np.where(hopeful, PATIENCE, patience - 1)
            going = (patience[candidates.owners] > 0) & np.isin(candidates.owners, self.open_rows())
            beam = candidates[going].best(BEAM_WIDTH)
            improved = np.intersect1d(np.flatnonzero(self.best.costs < before * 0.999), self.open_rows())
            beam += relaxation.at(self.best.rows[improved], improved)

    def around(self, beam: Candidates) -> Candidates:
        """One discrete move away. Where fields are counted, that may also add, drop or swap one."""
        relaxation = self.relaxation
        if not relaxation.sparse:
            return neighbours(relaxation, beam, self.best.costs, self.random)
        fewer = with_one_closed(relaxation, beam)
        beam += fewer
        opened = with_one_opened(relaxation, beam, self.best.costs)
        return fewer + opened + neighbours(relaxation, beam, self.best.costs, self.random)

    def unseen(self, candidates: Candidates, count: int) -> Candidates:
        """Each row's first `count` candidates whose discrete choices the local search has not made before."""
        states = np.column_stack([candidates.owners, np.where(candidates.pinned, candidates.points, np.inf)])
        states[:, [1 + index for index in self.problem.space.formulas]] = 0
        taken = np.zeros(len(self.problem), int)
        kept = []
        for index, (owner, state) in enumerate(zip(candidates.owners, states, strict=True)):
            if taken[owner] < count and (key := state.tobytes()) not in self.seen:
                self.seen.add(key)
                taken[owner] += 1
                kept.append(index)
        return candidates[np.array(kept, int)]
