"""Which models can be hardened, as far as a glance can tell. It loads no library, since every failed audit asks."""

from typing import Any

from riskcheck.models import Model
from riskcheck.models.objects import qualified

LIBRARIES = ("xgboost", "lightgbm", "catboost", "sklearn", "statsmodels", "optbinning")
PERCEPTRONS = ("sklearn.MLPClassifier", "sklearn.MLPRegressor")


def is_network(model: Any) -> bool:
    if hasattr(model, "parts"):
        return qualified(model.parts.last) in PERCEPTRONS
    return hasattr(getattr(model, "function", None), "named_parameters")


def why_not(model: Model) -> str:
    """Empty if nothing stands in the way."""
    if getattr(model, "blend", None):
        return "it blends several models, as a vote, a stack or several calibrated folds do"
    if model.labels_only:
        return "it gives only labels"
    reader: Any = getattr(model, "reader", None)
    if is_network(model) or (reader and reader.is_known and _is_writable(qualified(reader.estimator))):
        return ""
    return (
        "only the tree ensembles and linear models of XGBoost, LightGBM, CatBoost, scikit-learn and statsmodels, "
        f"and networks, can be refitted. This was read as: {model.kind}"
    )


def _is_writable(name: str) -> bool:
    return name.partition(".")[0] in LIBRARIES and name not in ("sklearn.IsolationForest", "sklearn.SVC")
