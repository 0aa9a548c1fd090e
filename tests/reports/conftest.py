import pytest

import riskcheck
from tests.reports import hostile


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """The store that every test shares, for fixtures that outlive a test."""
    return f"sqlite:///{tmp_path_factory.getbasetemp()}/mlruns/mlflow.db"


@pytest.fixture(scope="session")
def hostile_result(tmp_path_factory, store):
    """The second audit of its kind, so that it has a trend; its gates fail, warn, pass and cannot be computed."""
    suite = {
        "name": hostile.NAME,
        "data": {"label": "label", "id": "key"},
        "features": {hostile.AMOUNT: {"scale": 100}},
        "importance": "uniform",
        "threat": {"goal": hostile.CLASSES[1], "budget": 0.05},
        "gates": [
            "flip_rate <= 0.05",
            {"check": "flip_rate <= 0.11", "by": hostile.SEGMENT, "level": "warn"},
            "flip_rate <= 0.5",
            "accuracy >= 0.5",
            "median_perceptibility >= 0.01",
        ],
    }
    rows = hostile.table()
    given = {"model": hostile.model(), "reference": rows, "audit": rows.drop(columns="label"), "tracking_uri": store}
    riskcheck.audit(suite, **given, workers=1)
    suite |= {"attacks": {"noise": {}}, "detectors": {"use": ["decision_tree"], "tune": 2, "false_positive_rate": 0.1}}
    return riskcheck.audit(suite, **given, workers=1, out=tmp_path_factory.mktemp("hostile"))
