"""The package's shape: each folder imports only those before it, and no module imports itself by way of others."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import riskcheck

PACKAGE = Path(riskcheck.__file__).parent
LAYERS = [
    *("errors", "text", "plugins", "process", "stores", "suite", "data", "space", "models", "problem", "search"),
    *("attacks", "results", "evaluation", "detectors", "hardening", "runner", "cli", "testing"),
]


def name_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {name_of(path): path for path in PACKAGE.rglob("*.py")}


def imports_of(module):
    """Wherever they stand: inside functions and under TYPE_CHECKING too."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            wholes = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {whole if whole in MODULES else node.module for whole in wholes}
    return found & MODULES.keys()


def layer_of(module):
    return LAYERS.index(module.split(".")[1])


@pytest.mark.quick
def test_imports_go_one_way():
    layered = MODULES.keys() - {"riskcheck", "riskcheck.__main__"}
    upward = [(own, other) for own in layered for other in imports_of(own) if layer_of(other) > layer_of(own)]
    assert not upward


@pytest.mark.quick
def test_no_import_cycle():
    order = TopologicalSorter({module: imports_of(module) for module in MODULES}).static_order()
    assert set(order) == MODULES.keys()


@pytest.mark.quick
def test_at_most_five_modules_lie_at_the_top():
    assert len(list(PACKAGE.glob("*.py"))) <= 5


def test_the_manual_lists_the_same_layers():
    manual = (PACKAGE.parent / "docs" / "architecture.md").read_text("utf-8")
    places = [manual.index(f"| `{layer}") for layer in LAYERS]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("riskcheck.detectors.serving", ["riskcheck.models", "riskcheck.attacks", "riskcheck.runner", "sklearn"]),
        ("riskcheck.runner.core", ["mlflow", "torch"]),
        ("riskcheck.models.readers.sklearn", ["sklearn", "xgboost", "torch"]),
    ],
)
def test_what_is_not_needed_is_not_loaded(module, unwanted):
    code = f"import sys, {module}; print([name for name in {unwanted} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
