"""From moves that all but flip to ones that may, along a ridge too narrow for gradients. No proof rests on this.

It is differential evolution (Storn and Price, 1997): the steps are differences between members of the population, so
they line up with the ridge.
"""

from collections.abc import Callable

import numpy as np

from riskcheck.search.networks.verify.neighbourhood import Neighbourhood
from riskcheck.search.networks.verify.support import COSTLY, HIGH, LOW
from riskcheck.space.cost import length

POPULATION = 96
GENERATIONS = 200


def climb(leads: Callable[[np.ndarray], np.ndarray], near: Neighbourhood, start: np.ndarray) -> np.ndarray:
    """Moves near `start`, among them those with the greatest `leads` found."""
    random = np.random.default_rng(0)
    low, high = near.moves[:, LOW], near.moves[:, HIGH]
    radius, norm, _ = near.threat

    def within(z: np.ndarray) -> np.ndarray:
        z = np.clip(z, low, high)
        return np.asarray(z / np.maximum(length(z * near.moves[:, COSTLY], norm) / radius, 1)[:, None])

    spreads = np.geomspace(1e-5, 0.05, POPULATION)[:, None] * (high - low)
    members = within(start + spreads * random.standard_normal(spreads.shape))
    fitness = leads(members)
    for _ in range(GENERATIONS):
        elite = members[random.choice(np.argsort(-fitness)[: POPULATION // 4], POPULATION)]
        differences = random.permutation(members) - random.permutation(members)
        trials = within(elite + random.uniform(0.3, 1.5, (POPULATION, 1)) * differences)
        better = (found := leads(trials)) > fitness
        members[better], fitness[better] = trials[better], found[better]
    return members
