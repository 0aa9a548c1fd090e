"""Each relaxation, held to dense sampling of what it encloses. Networks are run in float32, so rounding counts."""

from itertools import product

import numpy as np
import pytest
import torch
from numba import njit
from torch import nn
from torch.nn import functional

from riskcheck.models.networks import activations
from riskcheck.search.networks.verify import support, units
from riskcheck.search.networks.verify.neighbourhood import neighbourhoods
from riskcheck.search.networks.verify.relaxation import Meter
from riskcheck.search.networks.verify.unrolling import relax
from tests.fixtures.networks import ARCHITECTURES, architecture, continuous, numbers, random_network

FUNCTIONS = {
    "tanh": (activations.smooth("tanh"), torch.tanh),
    "sigmoid": (activations.smooth("sigmoid"), torch.sigmoid),
    "gelu": (activations.smooth("gelu"), functional.gelu),
    "tanh gelu": (activations.smooth("tanh gelu"), nn.GELU("tanh")),
    "silu": (activations.smooth("silu"), functional.silu),
    "softplus": (activations.smooth("softplus"), functional.softplus),
    "mish": (activations.smooth("mish"), functional.mish),
    "elu": (activations.elu(1.0), functional.elu),
    "steep elu": (activations.elu(3.0), nn.ELU(3.0)),
    "square": (activations.square(), torch.square),
    "inverse root": (activations.inverse_root(1e-5), torch.rsqrt),
}


@njit
def lines_between(table, low, high):
    unit = np.zeros((1, units.COLUMNS))
    unit[0, units.LOW], unit[0, units.HIGH], unit[0, units.LAST] = low, high, len(table)
    return units.tangents(unit, table)[0]


@njit
def bound_of(c, moves, threat):
    return support.support(c, np.empty(len(c)), moves, threat, 0.0, np.empty((3, len(c))))[0]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_lines_enclose_torchs_own_function(name):
    activation, function = FUNCTIONS[name]
    random = np.random.default_rng(0)
    for size, spread in product([0.01, 1, 4, 100, 1e6], [0, 1e-4, 0.1, 1, 3] * 3):
        ends = size * (random.normal() + spread * random.normal(size=2))
        ends = {"square": 2 * np.sin(ends), "inverse root": 1.1e-5 + ends**2}.get(name, ends)
        low, high = np.sort(ends.astype(np.float32)).astype(float)
        y = torch.tensor(np.append(np.linspace(low, high, 4001), np.linspace(-9, 9, 2001).clip(low, high))).float()
        y, found = y.double().numpy(), function(y).double().numpy()
        above, below = (side[:, :1] * y + side[:, 1:] for side in lines_between(activation.table, low, high))
        rounding = activations.OWN_ROUNDINGS * 2.0**-24 * np.abs(found)
        assert (below <= found + rounding).all() and (found - rounding <= above).all()
        assert np.abs(found).max() <= activation.largest(np.array(low), np.array(high))
        if spread == 0:
            assert (above - below).max() < 1e-3 * max(np.abs(found).max(), 1)


@pytest.mark.parametrize("name", activations.SMOOTH)
def test_the_stated_curvature_holds(name):
    function, curvature = activations.SMOOTH[name]
    assert np.abs(np.diff(function(np.arange(-45, 45, 1e-3)), 2)).max() / 1e-6 <= curvature


@pytest.mark.parametrize("norm", [1.0, 2.0, np.inf])
def test_the_support_covers_every_edit_and_little_more(norm):
    random = np.random.default_rng(0)
    gaps = []
    for _ in range(150):
        moves, options = [], []
        for feature in range(4):
            own = [(len(moves), 0.0, 0.0)]  # each option's move, value and size
            if random.random() < 0.7:
                fixed, costly, step = random.choice([0, 0.3]) * (norm == 1), random.random() < 0.8, 0.25
                steps = np.arange(-random.integers(4), random.integers(4) + 1)
                own += [(len(moves), k * step, fixed + costly * abs(k) * step) for k in steps if k]
                moves.append([step, costly, steps[0] * step, steps[-1] * step, fixed, 1, 0, feature, np.inf])
            for level in range(random.integers(len(own) == 1, 3)):
                own.append((len(moves), 1.0, size := random.choice([0, 0.2, 0.7])))
                moves.append([1, 0, 0, 1, size, 1, 0, feature, level])
            options.append(own)
        c, most = random.normal(size=len(moves)), random.choice([1, 2, np.inf])
        at, z, sizes = np.array(list(product(*options))).transpose(2, 0, 1)
        legal = (np.linalg.norm(sizes, norm, axis=1) <= 1) & ((z != 0).sum(axis=1) <= most)
        best = (c[at.astype(int)] * z).sum(axis=1)[legal].max()
        gaps.append(bound_of(c, np.array(moves, float), (1 + 1e-9, norm, most)) - best)
    assert min(gaps) > -1e-12 and np.median(gaps) < 0.05
    assert norm < np.inf or max(gaps) < 1e-12


def sampled(problem, radius, count=6000):
    """Edits of the first row, most of them on the edge of what the radius and the limits allow."""
    random = np.random.default_rng(0)
    row, norm = problem.rows[0], problem.space.norm
    moves = random.normal(size=(count, len(row))) ** random.choice([1, 3, 7], (count, 1))
    moves[::2] = np.sign(moves[::2]) if norm == np.inf else moves[::2]
    moves *= radius / np.linalg.norm(moves, norm, axis=1, keepdims=True) * random.random((count, 1)) ** 0.02
    return np.clip(row + moves, *problem.space.limits(row))


def relaxed(problem, radius):
    columns, layers = problem.victim.layers()
    near = next(neighbourhoods(columns, problem.space, problem.rows[:1], np.array([radius])))
    meter = Meter(np.inf, problem.stop)
    return *relax(layers, near, 10, meter), meter


@pytest.mark.parametrize("name", ARCHITECTURES)
@pytest.mark.parametrize(("width", "norm"), [(2, "inf"), (3, 1), (9, 2)])
def test_the_limits_on_the_logits_hold_the_networks_own(name, width, norm):
    table = numbers(width=width, seed=width)
    network = architecture(name, table, classes=3)
    problem = continuous(network, table, limit=1, norm=norm)
    for radius in (1e-7, 0.01, 0.3, 2):
        hidden, logits, meter = relaxed(problem, radius)
        whole = hidden.extended(logits.form, logits.errors)
        whole.tighten(np.arange(len(hidden.units), len(whole.units)), 0, 20, meter)
        low, high = whole.units[-3:, [units.LOW, units.HIGH]].T
        found = network(torch.tensor(sampled(problem, radius)).float()).detach().numpy()
        assert (low <= found).all() and (found <= high).all()
        if radius == 0.01:
            assert np.median((high - low) / np.ptp(found, axis=0)) < 1.6


@pytest.mark.parametrize("norm", [1, 2, "inf"])
@pytest.mark.parametrize("seed", range(3))
def test_the_ellipsoid_holds_the_first_layer_and_is_nearly_filled(norm, seed):
    table = numbers(width=8, seed=seed)
    problem = continuous(random_network(table, (30,), seed=seed), table, limit=1, norm=norm)
    hidden, *_ = relaxed(problem, 1.0)
    offset, centre, weight = hidden.units[:, [units.OFFSET, units.CENTRE, units.WEIGHT]].T
    y = offset + (sampled(problem, 1.0, 50_000) - problem.rows[0]) @ hidden.matrix[:, :8].T
    assert (0.2 if norm == 1 else 0.5) < ((y - centre) ** 2 @ weight).max() <= 1
