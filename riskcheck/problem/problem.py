"""What an attack is given, and what it gives back."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from riskcheck.models import Goal, Victim
from riskcheck.problem.convergence import unconverged
from riskcheck.problem.incumbent import Incumbent
from riskcheck.problem.proposal import Proposal
from riskcheck.process.threads import Pool
from riskcheck.space import Space, max_cost
from riskcheck.space.feature import changed


@dataclass(frozen=True)
class Problem:
    victim: Victim
    space: Space  # the victim's, perhaps with more features locked
    rows: np.ndarray  # encoded, (rows, features)
    positions: np.ndarray  # of the rows in their table
    goal: Goal
    budget: float
    effort: float = 1.0
    seed: int = 0
    workers: int = 1
    budget_only: bool = False  # the caller asks only which rows flip within the budget, so a search may stop early
    proofs: bool = True  # false if the caller has no use for lower bounds
    stop: np.ndarray = field(default_factory=lambda: np.zeros(1, bool))  # long loops poll this, and give up once set
    in_worker: bool = False
    watch: Callable[["Problem", Any], Any] | None = None  # wraps the function by which a black-box search asks

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Any) -> "Problem":
        return replace(self, rows=self.rows[which], positions=self.positions[which], goal=self.goal[which])

    @property
    def wanted(self) -> Any:
        """The goal as a mask (rows, classes), for attacks that think in classes. A gain stands as it is."""
        return self.goal if self.goal.differs_by_row else self.goal.wanted

    @property
    def max_cost(self) -> float:
        return max_cost(self.budget)

    def random(self) -> np.random.Generator:
        """A generator that depends on the seed and the rows alone, not on who runs them or when."""
        return np.random.default_rng([self.seed, *self.positions[:1].tolist(), len(self)])

    def costs(self, edits: np.ndarray) -> np.ndarray:
        """Each proposed edit's perceptibility; inf where it is the row itself, which stands for none."""
        return np.where(changed(self.rows, edits).any(axis=1), self.space.perceptibility(self.rows, edits), np.inf)

    def unconverged(self, proposal: Proposal, costs: np.ndarray) -> np.ndarray:
        """The rows on which a search had not converged, given the least `costs` that anything found."""
        return unconverged(costs if proposal.halfway is None else proposal.halfway, costs, self.max_cost)

    def merged(self, first: Proposal, which: np.ndarray, second: Proposal) -> Proposal:
        """One search's proposal, after another has tried the rows at the indices `which`."""
        assert first.halfway is not None and second.halfway is not None
        best = Incumbent(self.rows)
        best.offer(first.rows, self.costs(first.rows))
        best.offer(second.rows, self[which].costs(second.rows), which)
        halfway = first.halfway.copy()
        halfway[which] = np.minimum(halfway[which], second.halfway)
        suboptimality = np.ones(len(self))
        suboptimality[which] = second.suboptimality
        doubts = first.doubts + second.doubts
        return replace(first, rows=best.rows, halfway=halfway, doubts=doubts, suboptimality=suboptimality)

    def parts(self, size: int) -> list["Problem"]:
        if 0 < len(self) <= size:
            return [self]
        return [self[start : start + size] for start in range(0, len(self), size)]

    def map(self, attack: Callable[["Problem"], Proposal], size: int, compiled: bool = True) -> Proposal:
        """Runs `attack` on `size` rows at a time, in threads. The parts are the same for any number of workers.

        `compiled` code is deaf to Ctrl-C, so it gets a thread even for one worker, and the main one stays free.
        """
        if self.in_worker:
            return Proposal.join([attack(part) for part in self.parts(size)])
        if not compiled and (self.workers == 1 or len(self) <= size):
            with _one_torch_thread():
                return Proposal.join([attack(part) for part in self.parts(size)])
        with self.threads() as (pool, handed):
            return Proposal.join(list(pool.map(attack, handed.parts(size))))

    @contextmanager
    def threads(self) -> Iterator[tuple[Pool, "Problem"]]:
        """A pool of the workers, and the problem to hand to them, which tells them when to stop."""
        stop = np.zeros(1, bool)
        with _one_torch_thread(), Pool(self.workers) as pool:
            try:
                yield pool, replace(self, stop=stop, in_worker=True)
            finally:
                stop[0] = True


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    """The parts are the unit of parallel work; threads inside them would also reorder sums."""
    torch = sys.modules.get("torch")
    if torch is None or (threads := torch.get_num_threads()) == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
