"""From a YAML file or a mapping to a validated suite, with errors placed at their lines."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, MappingNode, Node, SafeConstructor, SequenceNode, YAMLError

from riskcheck.errors import InputError
from riskcheck.suite import schema
from riskcheck.suite.forms import check_form
from riskcheck.suite.inheritance import Draft, extended
from riskcheck.suite.schema import Lines, Suite, locate
from riskcheck.suite.values import Section
from riskcheck.text import suggestion, without_credentials

MOST_BYTES = 16_000_000
MOST_NODES = 800_000
MOST_CHARACTERS = 16_000_000
MOST_DEPTH = 20
MOST_PARENTS = 20

_SECTIONS: dict[str, type[Section]] = {
    "model": schema.ModelSpec,
    "baseline": schema.ModelSpec,
    "data": schema.DataSpec,
    "features": schema.FeatureSpec,
    "threat": schema.ThreatSpec,
    "detectors": schema.DetectorsSpec,
    "gates": schema.GateSpec,
    "tracking": schema.TrackingSpec,
}
_INNER_SECTIONS: dict[str, type[Section]] = {
    "read": schema.ReadSpec,
    "reference": schema.ReadOptions,
    "audit": schema.ReadOptions,
    "tolerance": schema.ToleranceSpec,
    "cost": schema.CostSpec,
}


class _Constructor(SafeConstructor):
    """YAML 1.2's core types: a date, or a lone `=`, is a word."""


for _tag in ("timestamp", "value"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


def load_suite(source: str | PathLike[str] | Mapping[str, Any] | Suite) -> Suite:
    if isinstance(source, Suite):
        return source
    path = None if isinstance(source, Mapping) else Path(source)
    chain = _chain(Draft(source, {}, None) if isinstance(source, Mapping) else _draft(Path(source)))
    whole = chain[-1]
    for child in reversed(chain[:-1]):
        whole = extended(whole, child, Path(child.content["extends"]).parent)
    lines = whole.lines
    try:
        suite = Suite.model_validate(whole.content)
    except ValidationError as invalid:
        # A misspelt key is also reported as a missing one; the misspelling is the cause.
        errors = sorted(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise InputError("\n".join(f"{locate(path, lines, e['loc'])}: {_explain(e)}" for e in errors[:10])) from None
    suite._path = path
    suite._lines = lines
    suite._parents = [each.path for each in chain[1:] if each.path]
    check_form(suite)
    return suite


def _chain(child: Draft) -> list[Draft]:
    """A suite, the one that it extends, and so on."""
    chain = [child]
    while (stated := child.content.get("extends")) is not None:
        if not isinstance(stated, str | Path) or "://" in str(stated):
            raise child.error("extends", message="expected the path of one local suite file")
        path = (child.path.parent if child.path else Path()) / stated
        if not os.path.isfile(path):
            raise child.error("extends", message=f"no such file: {path}")
        files = [each.path for each in chain if each.path]
        if any(path.samefile(file) for file in files):
            raise child.error("extends", message=f"a suite extends itself: {' → '.join(map(str, [*files, path]))}")
        if len(chain) > MOST_PARENTS:
            raise child.error("extends", message=f"a suite may extend at most {MOST_PARENTS} others in a row")
        chain.append(child := _draft(path))
    return chain


def _draft(path: Path) -> Draft:
    return Draft(*_parse(path), path)


def _parse(path: Path) -> tuple[Any, Lines]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise InputError(f"{path}: a suite may hold at most {MOST_BYTES:,} bytes")
        root = yaml.compose(_as_typed(content.decode(json.detect_encoding(content))))
        if not isinstance(root, MappingNode):
            raise InputError(f"{path}: expected the keys of a suite, such as `name`, `model` and `data`")
        lines = _lines(path, root)
        return yaml.constructor.construct_document(root), lines
    except OSError as error:
        raise InputError(f"{path}: cannot read the suite: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: cannot read the suite: save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{path}: a suite may be nested at most {MOST_DEPTH} deep") from None
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = str(getattr(error, "problem", error))
        advice = " Indent with spaces, not tabs." if "'\\t'" in problem else ""
        raise InputError(f"{path}{f':{mark.line + 1}' if mark else ''}: not valid YAML: {problem}.{advice}") from None


def _as_typed(text: str) -> str:
    """Copying from a page brings a code fence, and no-break spaces where YAML needs plain ones."""
    text = re.sub(r"(?m)^```\w*(?=\s*$)", "", text)
    return re.sub(r"(?m)(?:^[- \xa0]*|:)\xa0", lambda found: found[0].replace("\xa0", " "), text)


def _lines(path: Path, root: Node) -> Lines:
    """The line of every key. This walk expands the aliases, so it is where their limits are held."""
    lines = {}
    characters = 0
    for count, (keys, line, text) in enumerate(_walk(root, ())):
        characters += len(keys[-1]) + len(text)
        if count > MOST_NODES or characters > MOST_CHARACTERS or len(keys) > MOST_DEPTH:
            raise InputError(
                f"{path}:{line}: with its aliases expanded, a suite may hold at most "
                f"{MOST_NODES:,} values and {MOST_CHARACTERS:,} characters, nested {MOST_DEPTH} deep"
            )
        lines[keys] = f"{path}:{line}"
    return lines


def _walk(node: Node, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], int, str]]:
    """The keys, line and own text of everything under a node."""
    if isinstance(node, MappingNode):
        children = [(str(key.value) if isinstance(key.value, str) else "?", key, value) for key, value in node.value]
    elif isinstance(node, SequenceNode):
        children = [(str(index), item, item) for index, item in enumerate(node.value)]
    else:
        children = []
    for name, marked, child in children:
        yield (*keys, name), marked.start_mark.line + 1, child.value if isinstance(child.value, str) else ""
        yield from _walk(child, (*keys, name))


def _explain(error: ErrorDetails) -> str:
    keys = error["loc"]
    if error["type"] == "extra_forbidden":
        section = _SECTIONS[str(keys[0])] if len(keys) > 1 else Suite
        known = _INNER_SECTIONS.get(str(keys[-2]), section) if len(keys) > 2 else section
        return f"unknown key. {suggestion(keys[-1], known.model_fields)}"
    if error["type"] == "missing":
        return "this key is required"
    expected = "expected keys and values" if error["type"] == "model_type" else error["msg"]
    expected = expected.removeprefix("Value error, ").replace("Input should be", "expected")
    return f"{expected}; found {without_credentials(str(error['input']))[:80]!r}"


SuiteSource = str | PathLike[str] | Mapping[str, Any] | Suite
