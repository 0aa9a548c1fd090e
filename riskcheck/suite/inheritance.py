"""`extends`: one suite's keys laid over another's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from riskcheck.errors import InputError
from riskcheck.suite.schema import AUTO, PATH_KEYS, Keys, Lines, locate
from riskcheck.suite.uris import is_factory, rebased


@dataclass(frozen=True)
class Draft:
    """A suite's keys as written, before they are validated."""

    content: Mapping[Any, Any]
    lines: Lines
    path: Path | None

    def error(self, *keys: str, message: str) -> InputError:
        return InputError(f"{locate(self.path, self.lines, keys)}: {message}")


def extended(parent: Draft, child: Draft, folder: Path) -> Draft:
    """`folder` leads from the child's folder to the parent's."""
    inherited = {key: _from(folder, key, value) for key, value in parent.content.items() if key != "name"}
    own = {key: value for key, value in child.content.items() if key != "extends"}
    replaced: set[Keys] = {("name",)}

    def merged(old: Mapping[Any, Any], new: Mapping[Any, Any], above: Keys) -> dict[Any, Any]:
        locks = above[:1] == ("features",) and new.get("change") == "never"  # which ends an inherited tolerance or cost
        content = {key: value for key, value in old.items() if not (locks and key in ("tolerance", "cost"))}
        for key, value in new.items():
            keys = (*above, str(key))
            before = old.get(key)
            if not (isinstance(value, Mapping) and isinstance(before, Mapping)):
                replaced.add(keys)
            if isinstance(value, Mapping):
                content[key] = merged(before if isinstance(before, Mapping) else {}, value, keys)
            elif value is not None:
                content[key] = value
            elif key in old:
                content.pop(key, None)
            elif above in (("features",), ("attacks",)):  # where a blank can also mean "with its defaults"
                problem = f"a blank or `null` deletes, but {parent.path} has no such entry. To add one, write `{{}}`"
                raise child.error(*keys, message=problem)
            elif above == ("baseline",):  # where `null` means "not as in `model`"
                content[key] = None
        return content

    content = merged(inherited, own, ())
    kept = {keys: line for keys, line in parent.lines.items() if replaced.isdisjoint(_prefixes(keys))}
    return Draft(content, kept | child.lines, child.path)


def _prefixes(keys: Keys) -> Iterator[Keys]:
    return (keys[:end] for end in range(1, len(keys) + 1))


def _from(folder: Path, section: str, content: Any) -> Any:
    """A section whose relative paths start one suite further down."""
    if not isinstance(content, Mapping):
        return content

    def moved(key: str, value: Any) -> Any:
        if (section, key) == ("detectors", "use") and isinstance(value, list):
            return [rebased(each, folder) if is_factory(str(each)) else each for each in value]
        is_path = (section, key) in PATH_KEYS and isinstance(value, str) and (key, value) != ("environment", AUTO)
        return rebased(value, folder) if is_path else value

    return {key: moved(key, value) for key, value in content.items()}
