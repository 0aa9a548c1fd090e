"""A model that is not MLflow's, wrapped so that MLflow's registry can hold it and serve it."""

import inspect
from importlib import import_module
from pathlib import Path
from typing import Any

from riskcheck.models.objects import qualified

_FLAVOURS = {name: name for name in ("xgboost", "lightgbm", "catboost", "statsmodels")}
_PICKLED = {"sklearn": "cloudpickle", "pytorch": "pickle"}  # the formats that take any object


def save_as_mlflow_model(thing: Any, folder: Path) -> None:
    flavour = _FLAVOURS.get(qualified(thing).partition(".")[0], "pytorch" if hasattr(thing, "forward") else "sklearn")
    module = import_module(f"mlflow.{flavour}")
    options = {"pip_requirements": module.get_default_pip_requirements()}
    if flavour in _PICKLED and "serialization_format" in inspect.signature(module.save_model).parameters:
        options["serialization_format"] = _PICKLED[flavour]
    module.save_model(_as_served(thing), str(folder), **options)


def _as_served(thing: Any) -> Any:
    """XGBoost's file is read as a bare booster, even if a classifier or a regressor saved it."""
    if qualified(thing) != "xgboost.Booster" or not (kind := thing.attr("served_as")):
        return thing
    import xgboost

    bare = thing.copy()
    bare.set_attr(served_as=None)
    wrapper = getattr(xgboost, f"XGB{kind.title()}")(enable_categorical=True)
    wrapper.load_model(bare.save_raw())
    return wrapper
