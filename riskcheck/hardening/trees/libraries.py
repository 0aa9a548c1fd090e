"""Where each library keeps its leaves: as one flat array of numbers, to be read and to be put back."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from riskcheck.models.objects import qualified


class XGBoost:
    def __init__(self, estimator: Any) -> None:
        self.booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
        self.content = json.loads(self.booster.save_raw("json"))
        booster = self.content["learner"]["gradient_booster"]
        self.trees = booster.get("gbtree", booster)["model"]["trees"]

    def get(self) -> np.ndarray:
        return np.concatenate([tree.get("leaf_weights") or tree["split_conditions"] for tree in self.trees])

    def put(self, numbers: np.ndarray) -> None:
        sizes = [len(tree.get("leaf_weights") or tree["split_conditions"]) for tree in self.trees]
        for tree, own in zip(self.trees, _split(numbers, sizes), strict=True):
            if tree.get("leaf_weights"):
                tree["leaf_weights"] = own.tolist()
                continue
            is_leaf = np.array(tree["left_children"]) < 0
            for key in ("split_conditions", "base_weights"):
                tree[key] = np.where(is_leaf, own, tree[key]).tolist()
        settings = self.booster.save_config()  # such as monotone constraints, which a pickle keeps and loading resets
        self.booster.load_model(bytearray(json.dumps(self.content, ensure_ascii=False), "utf-8"))
        self.booster.load_config(settings)


class LightGBM:
    def __init__(self, estimator: Any) -> None:
        self.booster = getattr(estimator, "booster_", estimator)
        lines = self.booster.model_to_string(num_iteration=-1).partition("\nend of trees")[0].splitlines()
        self.trees = [line.removeprefix("leaf_value=").split() for line in lines if line.startswith("leaf_value=")]

    def get(self) -> np.ndarray:
        return np.concatenate(self.trees).astype(float)

    def put(self, numbers: np.ndarray) -> None:
        for tree, own in enumerate(_split(numbers, [len(leaves) for leaves in self.trees])):
            for leaf, value in enumerate(own.tolist()):
                self.booster.set_leaf_output(tree, leaf, value)


class CatBoost:
    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def get(self) -> np.ndarray:
        return self.estimator.get_leaf_values()

    def put(self, numbers: np.ndarray) -> None:
        with TemporaryDirectory() as folder:  # a model that was copied or unpickled is read-only until it is loaded
            self.estimator.save_model(file := str(Path(folder, "model")))
            self.estimator.load_model(file)
        self.estimator.set_leaf_values(numbers)
        self.estimator.set_scale_and_bias(*self.estimator.get_scale_and_bias())  # or it would predict from a cache


class Sklearn:
    """Of two classes' votes, the second stands for both."""

    def __init__(self, estimator: Any) -> None:
        if hasattr(estimator, "_predictors"):
            self.arrays = [tree.nodes["value"][:, None] for trees in estimator._predictors for tree in trees]
        else:
            self.arrays = [each.tree_.value[:, 0] for each in np.ravel(getattr(estimator, "estimators_", [estimator]))]
        self.first = int(self.arrays[0].shape[1] == 2)

    def get(self) -> np.ndarray:
        return np.concatenate([array[:, self.first :].ravel() for array in self.arrays])

    def put(self, numbers: np.ndarray) -> None:
        sizes = [array[:, self.first :].size for array in self.arrays]
        for array, own in zip(self.arrays, _split(numbers, sizes), strict=True):
            array[:] = np.column_stack([1 - own, own]) if self.first else own.reshape(array.shape)


Store = XGBoost | LightGBM | CatBoost | Sklearn
_STORES: dict[str, type[Store]] = {"xgboost": XGBoost, "lightgbm": LightGBM, "catboost": CatBoost, "sklearn": Sklearn}


def store_of(estimator: Any) -> Store:
    return _STORES[qualified(estimator).partition(".")[0]](estimator)


def _split(numbers: np.ndarray, sizes: list[int]) -> list[np.ndarray]:
    return np.split(numbers, np.cumsum(sizes)[:-1])
