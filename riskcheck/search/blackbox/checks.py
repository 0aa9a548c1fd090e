"""What a model's answers say about how far a search of it can be trusted."""

import numpy as np

from riskcheck.models import Victim

SAMPLE = 512


def has_coarse_scores(victim: Victim) -> bool:
    """Whether scores are rounded, saturated or votes, so that most small edits leave them as they were."""

    def check() -> bool:
        rows = victim.reference[:: max(len(victim.reference) // SAMPLE, 1)][:SAMPLE]
        scores = victim.scores(rows)
        distinct_rows = len(np.unique(np.nan_to_num(rows, nan=np.inf), axis=0))
        return 2 * len(np.unique(scores, axis=0)) <= distinct_rows or np.allclose(scores, scores.round(3), 0, 1e-6)

    return victim.once("coarse scores", check)
