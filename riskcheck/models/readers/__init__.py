"""A reader for each model library, and all that another package needs to write one."""

from riskcheck.models.base import Opaque
from riskcheck.models.decision import Decision
from riskcheck.models.links import logistic_link, score_link
from riskcheck.models.preprocessing.terms import Linear
from riskcheck.models.preprocessing.trees import Trees
from riskcheck.models.readers.reader import Reader
from riskcheck.models.structure import Link

__all__ = ["Decision", "Linear", "Link", "Opaque", "Reader", "Trees", "logistic_link", "score_link"]
