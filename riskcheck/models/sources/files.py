"""Model files, and which of them need trust."""

import io
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from riskcheck.errors import InputError
from riskcheck.models.readers.reader import readers
from riskcheck.models.sources.earlier import earlier_parts
from riskcheck.models.sources.versions import note_pickle, note_xgboost
from riskcheck.text import listed

# Beside those that skops itself trusts: these hold numbers and names, and run nothing that a file could choose.
INERT = re.compile(
    r"""collections\.(OrderedDict|defaultdict) | functools\.partial | numpy\.(dtype|clip)
    | xgboost\.(core\.Booster|sklearn\.XGB(RF)?(Classifier|Regressor))
    | lightgbm\.(basic\.Booster|sklearn\.LGBM(Classifier|Regressor))
    | sklearn\.(
        tree\._tree\.Tree | ensemble\._hist_gradient_boosting\.predictor\.TreePredictor
        | calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)
        | compose\._column_transformer\.(make_column_selector|_RemainderColsList)
        | (metrics\._scorer|model_selection\._classification_threshold)\._\w*Scorer
        | metrics\._(classification|ranking)\.\w+_(score|loss)
        | model_selection\._split\.\w*(Fold|Split) | feature_selection\._\w+\.(chi2|f_classif|mutual_info_classif)
        | neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer | utils\.validation\.check_array
        | utils\._bunch\.Bunch | utils\._metadata_requests\.(Method)?MetadataRequest
    )""",
    re.VERBOSE,
)
PICKLES = (".joblib", ".pkl", ".pickle", ".sav", ".z", ".gz", ".bz2", ".xz", ".lzma")  # they may be compressed


@dataclass(frozen=True)
class Packed:
    """A model that cannot be pickled, kept as the bytes that it is made from."""

    content: bytes
    unpack: Callable[[Any], Any]


def require_trust(trusted: bool, what: str) -> None:
    if not trusted:
        remedy = "If you trust where it came from, set `trust_pickle: true` beside `uri`"
        raise InputError(f"{what}, which can run any code when it is loaded. {remedy}")


def read_file(path: Path, trusted: bool) -> Any:
    content = path.read_bytes()
    suffix = path.suffix.lower()
    note_xgboost(content, pickled=suffix == ".skops")
    for reader in readers():
        if (model := reader.load(path, content)) is not None:
            return model
    if suffix == ".skops":
        return _skops(content, path.name, trusted)
    if suffix == ".onnx":
        from riskcheck.models.onnx import open_session
        from riskcheck.models.sources.graphs import with_weights

        return Packed(with_weights(path), open_session)
    if suffix in (".pt2", ".pt", ".pth"):
        require_trust(trusted, f"`{path.name}` is a torch file")
        return Packed(content, _exported if suffix == ".pt2" else _torch)
    if suffix in PICKLES or content.startswith(b"\x80"):
        require_trust(trusted, f"`{path.name}` is a pickle")
        return _pickle(content)
    if suffix in (".keras", ".h5", ".hdf5"):
        remedy = "Export it to ONNX, or load it in a `python:FILE:FACTORY` that returns its `predict`"
        raise InputError(f"`{path.name}` is a Keras or HDF5 file, which riskcheck does not open. {remedy}")
    expected = (
        "XGBoost's JSON or UBJSON, LightGBM's text, CatBoost's .cbm or JSON, .skops, .onnx, .joblib, .pkl, .pt2 or .pt"
    )
    remedy = f" For a factory, write `python:{path.name}:FUNCTION`." if suffix == ".py" else ""
    raise InputError(f"`{path.name}` is in no known format; expected {expected}.{remedy}")


def parts_of(path: Path) -> list[Path]:
    """A file, and the weights that ONNX may keep beside it."""
    parts = earlier_parts(path)  # first, so that a digest that was whole stays as it was
    if path.suffix.lower() != ".onnx":
        return parts
    from riskcheck.models.sources.graphs import weight_files

    return parts + [file for file in weight_files(path) if file not in parts]


def packed_program(program: Any) -> Packed:
    import torch

    torch.export.save(program, buffer := io.BytesIO())
    return Packed(buffer.getvalue(), _exported)


def _pickle(content: bytes) -> Any:
    import joblib
    from joblib.compressor import _COMPRESSORS

    for compressor in _COMPRESSORS.values():  # unpacked here, so that the versions inside can be read
        if content.startswith(compressor.prefix):
            content = compressor.decompressor_file(io.BytesIO(content)).read()
    note_xgboost(content, pickled=True)
    try:
        return joblib.load(io.BytesIO(content))
    except Exception:
        note_pickle(content)
        raise


def _skops(content: bytes, name: str, trusted: bool) -> Any:
    import skops.io

    from riskcheck.models.sources.integrity.skops import load_checked

    types = skops.io.get_untrusted_types(data=content)
    if unknown := [each for each in types if not INERT.fullmatch(each)]:
        require_trust(trusted, f"`{name}` holds {listed(unknown)}")
    return skops.io.loads(content, trusted=types) if trusted else load_checked(content, types)


def _exported(content: bytes) -> Any:
    import torch

    return torch.export.load(io.BytesIO(content)).module()


def _torch(content: bytes) -> Any:
    import torch

    file = io.BytesIO(content)
    scripted = zipfile.is_zipfile(file) and any(n.endswith("/constants.pkl") for n in zipfile.ZipFile(file).namelist())
    file.seek(0)
    found = torch.jit.load(file, "cpu") if scripted else torch.load(file, "cpu", weights_only=False)
    if isinstance(found, dict):
        raise InputError("the file holds weights but no architecture. Build the network in a `python:FILE:FACTORY`")
    return found
