"""Which kind of model a loaded object is."""

import sys
from dataclasses import replace
from typing import Any

from riskcheck.errors import InputError
from riskcheck.models import onnx
from riskcheck.models.base import FLOAT32_MARGIN, Model
from riskcheck.models.function import Function
from riskcheck.models.objects import classes_of, qualified
from riskcheck.models.readers.reader import AS_REGRESSOR, Reader, reader_for
from riskcheck.models.signature import Signature, choose_inputs, own_inputs
from riskcheck.suite import ModelSpec


def as_model(thing: Any, preprocess: Any, spec: ModelSpec, columns: list[str], signature: Signature) -> Model:
    if isinstance(spec.inputs, dict):
        if not _is_module(thing) or preprocess is not None:
            raise InputError("`inputs` can be a mapping only for a torch module without `preprocess`. Make it a list")
        from riskcheck.models.networks.arguments import Arguments

        thing = Arguments(thing, spec.inputs, spec.columns or [])
    predicts = any(hasattr(thing, name) for name in ("predict", "predict_proba", "steps"))
    if reader_for(thing) is Reader and (_is_module(thing) or not predicts):
        return _callable(thing, preprocess, spec, columns, signature)
    # scikit-learn is loaded only for the models that may be made of it.
    from riskcheck.models.estimator import from_estimator, is_classifier, is_regressor
    from riskcheck.models.preprocessing.steps import chained
    from riskcheck.models.readers.wrappers import Parts

    parts = Parts.of(thing, preprocess)
    is_bare = not (parts.calibrations or parts.threshold or parts.targets)
    if _is_module(parts.last) or (_is_skorch(parts.last, spec) and is_bare):
        return _callable(parts.last, chained(parts.steps), spec, columns, signature)
    if spec.output == "score":
        from riskcheck.models.regressor import from_regressor

        return from_regressor(thing, parts, spec, columns, signature)
    if is_classifier(thing):
        return from_estimator(thing, parts, spec, columns, signature)
    if not hasattr(thing, "predict"):
        raise InputError(f"expected a model; found a {type(thing).__name__} that does not predict")
    if spec.output is None and (is_regressor(parts.last) or _gives_amounts(parts.last, spec)):
        found = f"found a {type(parts.last).__name__}. {AS_REGRESSOR}"
        raise InputError(f"expected a classifier; {found}. If it scores a class, state its `output`")
    model = _callable(thing.predict, preprocess, spec, columns, signature, classes_of(thing))
    model.kind = type(parts.last).__name__
    return model


def _callable(
    thing: Any,
    preprocess: Any,
    spec: ModelSpec,
    columns: list[str],
    signature: Signature,
    classes: list[Any] | None = None,
) -> Model:
    """A network, an ONNX session or a function, perhaps behind a transformer."""
    is_session = qualified(thing) == "onnxruntime.InferenceSession"
    if not (is_session or callable(thing) or _is_skorch(thing, spec)):
        raise InputError(f"expected a classifier, a torch module or a function; found {type(thing).__name__}")
    levels: dict[str, list[Any]] = {}
    if preprocess is None:
        owner = getattr(thing, "__self__", thing)  # a bound method, such as `model.predict`, has its model's names
        own, width = onnx.slots_of(thing, columns) if is_session else (own_inputs(owner, columns), None)
        inputs = choose_inputs(own or signature.names, width, spec.columns, columns)
    else:
        from riskcheck.models.preprocessing.tracing import Trace, inputs_of

        inputs = inputs_of(preprocess, spec.columns, columns, signature.names)
        trace = Trace()
        trace.start(preprocess, inputs)
        # any types are those of the transformed columns
        levels = trace.levels
        signature = trace.signed(Signature())
    shared: dict[str, Any] = {
        "inputs": inputs,
        "levels": levels,
        "classes": classes,
        "labels": classes or spec.classes,
        "output": spec.output,
        "cut_off": spec.cuts_probabilities,
        "preprocess": preprocess,
        "signature": signature,
    }
    if _is_module(thing):
        from riskcheck.models.networks.module import from_module

        return from_module(thing, **shared)
    if _is_skorch(thing, spec):
        from riskcheck.models.networks.skorch import from_skorch

        return from_skorch(thing, **shared)
    if is_session:
        if preprocess is None:
            shared["signature"] = Signature()  # the graph states its own types
        return onnx.Onnx(kind="ONNX graph", function=onnx.Graph.of(thing, spec.output), margin=FLOAT32_MARGIN, **shared)
    shared["signature"] = replace(signature, keeps_text=preprocess is None)
    return Function(kind="function", function=thing, **shared)


def _gives_amounts(last: Any, spec: ModelSpec) -> bool:
    """For a model that is no classifier. Its amounts could pass for logits, which would misplace the cut-off."""
    is_outlier_detector = hasattr(last, "score_samples") and not spec.classes
    return is_outlier_detector or reader_for(last).flavour in ("catboost", "statsmodels")


def _is_module(thing: Any) -> bool:
    return "torch" in sys.modules and isinstance(thing, sys.modules["torch"].nn.Module)


def _is_skorch(thing: Any, spec: ModelSpec) -> bool:
    kinds = ("Regressor",) if spec.output == "score" else ("Classifier", "BinaryClassifier")
    is_known = qualified(thing) in (f"skorch.NeuralNet{kind}" for kind in kinds)
    return is_known and thing.predict_nonlinearity in ("auto", None) and "predict" not in vars(thing)
