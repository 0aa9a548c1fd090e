"""A model over more features than the suite has, so that each column of its estimator comes from only one of them.

A ratio that the preprocessing computes is then a derived feature, and what it makes of a locked text is a few locked
numbers. These features are hidden: only the exact search sees them.
"""

from dataclasses import dataclass, replace

import numpy as np

from riskcheck.models.base import Model, Opaque
from riskcheck.models.estimator import Estimator
from riskcheck.models.preprocessing.constants import Constants
from riskcheck.models.preprocessing.lifting import Lifter
from riskcheck.models.preprocessing.stand_ins import Computed, showing, substituted
from riskcheck.models.structure import Additive, Ensemble
from riskcheck.space import Feature, Space


@dataclass(eq=False, kw_only=True)
class Lifted(Model):
    """It reads each hidden formula from the row, since a search sets those freely when it relaxes the rules."""

    twin: Estimator  # the user's model, with a stand-in for each step that has such formulas
    visible: Space
    hidden: tuple[Feature, ...]
    held: frozenset[int]  # the locked features behind the constants
    constants: dict[int, Constants]  # by the first feature that they give
    read: Ensemble | Additive

    @property
    def is_stepped(self) -> bool:
        """Whether it blends trees with linear models, whose search must know the values of every row in advance."""
        return isinstance(self.read, Ensemble) and bool(self.read.terms)

    def widened(self, space: Space) -> Space:
        """`space` and the hidden features. A held one becomes a bare number, so that nothing tries its other levels."""
        features = [
            Feature(feature.name, "number", change="never") if index in self.held else feature
            for index, feature in enumerate(space.features)
        ]
        return replace(space, features=(*features, *self.hidden))

    def lift(self, rows: np.ndarray) -> np.ndarray:
        for index, feature in enumerate(self.hidden, len(self.visible.features)):
            if feature.formula:
                rows = np.column_stack([rows, feature.formula.evaluate(rows)])
            elif index in self.constants:
                rows = np.hstack([rows, self.constants[index](rows)])
        return rows

    def strip(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, : len(self.visible.features)]

    def scores(self, rows: np.ndarray, space: Space) -> np.ndarray:
        with showing(rows):
            return self.twin.scores(self.strip(rows), self.visible)

    def unsettled(self, scores: np.ndarray, decided: np.ndarray) -> np.ndarray:
        return self.twin.unsettled(scores, decided)

    def decide(self, rows: np.ndarray, space: Space) -> np.ndarray:
        with showing(rows):
            return self.twin.decide(self.strip(rows), self.visible)

    def structure(self, space: Space, known: np.ndarray) -> Ensemble | Additive:
        return self.read


def lifted(model: Model, space: Space, known: np.ndarray) -> Lifted | None:
    """None without preprocessing. Raises `Opaque` if hidden features do not help either."""
    if not (isinstance(model, Estimator) and (model.parts.steps or model.blend)):
        return None
    lifter = Lifter()
    structure = model.structure(space, known, lifter)
    if lifter.constants and isinstance(structure, Ensemble) and structure.terms:
        raise Opaque("it blends trees with a linear model, and has a step that is not known on its locked columns")
    stand_ins = {step: own for column_map in lifter.maps for step, own in column_map.stand_ins.items()}
    twin = model
    if computed := {step: own for step, own in stand_ins.items() if isinstance(own, Computed)}:
        shared = {} if model.blend else {id(model.parts.last): model.parts.last}
        try:
            native, parts = substituted((model.native, model.parts), computed | shared)
        except Exception as error:
            raise Opaque("its preprocessing combines columns, and cannot be copied") from error
        twin = replace(model, native=native, parts=parts)
    return Lifted(
        kind=model.kind,
        inputs=model.inputs,
        decision=model.decision,
        gives_score=model.gives_score,
        margin=model.margin,
        may_overrule=model.may_overrule,
        twin=twin,
        visible=space,
        hidden=lifter.maps[-1].space.features[len(space.features) :],
        held=frozenset().union(*(column_map.held for column_map in lifter.maps)),
        constants=lifter.constants,
        read=structure,
    )
