"""skorch's estimators: asked through their own call, and searched by the gradients of the module inside."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from riskcheck.models.decision import Decision
from riskcheck.models.networks.module import TorchModel, from_module
from riskcheck.models.objects import qualified

ON_LOGITS = ("torch.CrossEntropyLoss", "torch.BCEWithLogitsLoss")  # after these, skorch adds a softmax or a sigmoid


@dataclass(eq=False, kw_only=True)
class Skorch(TorchModel):
    net: Any

    @property
    def returns_probabilities(self) -> bool:
        return not self.gives_score and not (
            self.net.predict_nonlinearity == "auto" and qualified(self.net.criterion_) in ON_LOGITS
        )

    def _call(self, columns: np.ndarray) -> np.ndarray:
        matrix = torch.from_numpy(np.array(columns, float, order="C")).to(self._placement[1])
        with self.lock:
            return np.asarray(self.net.predict_proba(matrix), float)


def from_skorch(net: Any, **settings: Any) -> TorchModel:
    cut = float(getattr(net, "threshold", 0.5))
    decision = Decision() if cut == 0.5 else Decision(1, cut)
    settings |= {
        "output": "score" if settings["output"] == "score" else "probabilities",
        "settled": True,
        "decision": decision,
        "net": net,
    }
    return from_module(net.module_, Skorch, **settings)
