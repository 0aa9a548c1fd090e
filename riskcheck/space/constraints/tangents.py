"""Constraints as sparse planes that are right near one point. They steer a search, and prove nothing.

Each comparison in a constraint becomes a *room*, an amount that must be at least 0, or exactly 0 for an equation.
A plane is a room's tangent. Of the sides of an `or`, a point follows the one that it is deeper inside, or nearer to.
"""

from typing import NamedTuple

import numpy as np

from riskcheck.space.constraints.expressions import TOLERANCE, Column, Constant, Node, Operation
from riskcheck.space.constraints.tape import Entries, Rules, Tape, adder
from riskcheck.space.domain import Domain

OUT_OF_REACH = 1e6  # the distance to a plane that plays no part

_FOLLOWED: Rules = {"min": lambda result, a, b: (1, 1), "max": lambda result, a, b: (a >= b, a < b)}


class Planes(NamedTuple):
    """The tangents at some points, which are on the last axis."""

    slopes: np.ndarray  # for each entry, in encoded units
    normals: np.ndarray  # the same in a search's units
    rooms: np.ndarray  # for each plane, like the next two
    lengths: np.ndarray  # of its normal
    followed: np.ndarray

    @property
    def distances(self) -> np.ndarray:
        """How far inside each plane a point is. One that no free feature can cross is infinitely far, either way."""
        with np.errstate(all="ignore"):
            distances = self.rooms / self.lengths
        distances[np.isnan(distances) | (self.lengths == 0) & (np.abs(self.rooms) <= TOLERANCE)] = OUT_OF_REACH
        return distances.clip(-OUT_OF_REACH, OUT_OF_REACH)


class Tangents:
    def __init__(self, space: Domain) -> None:
        self.space = space
        rooms: list[tuple[Node, bool, int]] = []

        def plane(room: Node, number: int, equation: bool = False) -> Node:
            rooms.append((room, equation, number))
            return Column(len(rooms) - 1)

        def logic(node: Node, number: int, holds: bool = True) -> Node:
            """How far inside a condition a point is, from how far inside its planes it is."""
            match node:
                case Operation("not", (a,)):
                    return logic(a, number, not holds)
                case Operation("and" | "or" as name, operands):
                    sides = tuple(logic(operand, number, holds) for operand in operands)
                    return Operation("min" if (name == "and") == holds else "max", sides)
                case Operation("<", (a, b)):
                    return plane(_clear_of(a, b) if holds else Operation("-", (a, b)), number)
                case Operation("<=", (a, b)):
                    return logic(Operation("<", (b, a)), number, not holds)
                case Operation("==", (a, b)) if holds:
                    return plane(Operation("-", (a, b)), number, equation=True)
                case Operation("==", (a, b)):
                    return Operation("max", (plane(_clear_of(a, b), number), plane(_clear_of(b, a), number)))
            return logic(Operation("==", (node, Constant(0.0))), number, not holds)  # an amount is true unless it is 0

        movable = space.following(space.changeable)
        live = [(number, each) for number, each in enumerate(space.constraints) if movable[each.inputs].any()]
        self._logic = Tape([logic(constraint.root, number) for number, constraint in live])
        self._rooms = Tape([room for room, _, _ in rooms])
        self.equations = np.array([equation for _, equation, _ in rooms], bool)
        self.constraints = np.array([number for _, _, number in rooms], np.intp)  # each plane's
        self._has_choice = self._logic.size > len(rooms)

        # A derived feature passes its slope on to its inputs, by the chain rule.
        entries = self._rooms.entries
        self._links = []
        for indices, tape, _ in reversed(space.formula_tapes):
            derived = np.isin(entries.features, indices)
            factors, whose = tape.entries.of_each(np.searchsorted(indices, entries.features[derived]))
            plain = np.flatnonzero(~derived)
            parents = np.flatnonzero(derived)[whose]
            features = np.append(entries.features[plain], tape.entries.features[factors])
            entries, merge = Entries.of(entries.owners[np.append(plain, parents)], features, len(rooms))
            self._links.append((tape, plain, parents, factors, merge))
        self._changeable = np.flatnonzero(space.changeable[entries.features])
        self.entries = Entries.of(entries.owners[self._changeable], entries.features[self._changeable], len(rooms))[0]
        self._by_plane = adder(self.entries.owners, len(rooms))

    def at(self, points: np.ndarray, units: np.ndarray | None = None, blur: np.ndarray | float = 1.0) -> Planes:
        """`units` are each point's, and inf for a feature that stays. `blur` scales the distances of an `or`."""
        values = self._rooms.values(points)
        slopes = self._rooms.slopes(points, values)
        for tape, plain, parents, factors, merge in self._links:
            inner = tape.slopes(points, tape.values(points))[factors] if len(factors) else slopes[parents]
            slopes = merge @ np.vstack([slopes[plain], slopes[parents] * inner])
        slopes = slopes[self._changeable]
        normals = slopes / (self.space.cost.units[None] if units is None else units).T[self.entries.features]
        with np.errstate(over="ignore"):
            lengths = np.sqrt(self._by_plane @ normals**2)
        planes = Planes(slopes, normals, values[self._rooms.roots], lengths, np.ones(lengths.shape, bool))
        if not self._has_choice:
            return planes
        distances = planes.distances * blur
        # An inequality that is just met leaves more freedom than an equation that is.
        met_for_good = (lengths == 0) & (np.abs(planes.rooms) <= TOLERANCE)
        depths = np.where(self.equations[:, None] & ~met_for_good, -np.abs(distances) - 1e-12, distances).T
        return planes._replace(followed=self._logic.slopes(depths, self._logic.values(depths), _FOLLOWED) > 0)


def _clear_of(a: Node, b: Node) -> Node:
    """The room of a < b, which must exceed the slack within which they count as equal."""
    slack = Operation("+", (Constant(10 * TOLERANCE), Operation("*", (Constant(1e-13), Operation("abs", (b,))))))
    return Operation("-", (Operation("-", (b, a)), slack))


def pull_back(space: Domain, points: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """`slopes`, changed in place: what each derived feature contributes is passed on to its inputs."""
    for indices, tape, _ in reversed(space.formula_tapes):
        owners, features, _ = tape.entries
        np.add.at(slopes.T, features, tape.slopes(points, tape.values(points)) * slopes.T[indices[owners]])
        slopes[:, indices] = 0
    return slopes
