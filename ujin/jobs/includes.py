"""Resolves the `include` and `use` keys of a job file, which insert fragments from other files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ujin.config import absolute
from ujin.config.environment import Options
from ujin.config.interpolation import Interpolator, Unexpanded
from ujin.config.yamlfile import parse_config, read_config, stamp, too_deep, too_large
from ujin.errors import ConfigError
from ujin.utils.values import SizeEstimator

_KEYS = ("include", "use")


def merge(under: Any, over: Any) -> Any:
    """Merge mappings at any depth. Any other value in `over` replaces the one in `under`."""
    if not isinstance(under, Mapping) or not isinstance(over, Mapping):
        return over
    return {**under, **{key: merge(under.get(key), value) for key, value in over.items()}}


class Includes:
    """Reads one file with its fragments. `stamps` records each path tried, to notice edits."""

    def __init__(self, path: Path, options: Options, stamps: dict[Path, object]) -> None:
        self._path, self._options, self._stamps = path, options, stamps
        self.variables = Interpolator(path)
        self._read: dict[Path, Any] = {}
        self._reading: list[Path] = []
        self._estimator, self._size = SizeEstimator(), 0

    def document(self, what: str) -> Any:
        return self._file(self._path, what, 1)

    def charge(self, value: Any, copies: int = 1) -> None:
        """Add copies of `value` to the file's expanded size, and raise if it is too large."""
        self._size += self._estimator.size_of(value) * copies
        if self._size > self._options.max_config_bytes:
            raise too_large(f"once it is expanded, {self._path}", self._options)

    def check_depth(self, depth: int) -> None:
        if depth > self._options.max_config_depth:
            raise too_deep(self._path, self._options)

    def _file(self, path: Path, what: str, depth: int) -> Any:
        self._stamps.setdefault(path, stamp(path))
        if (real := path.resolve()) in self._reading:
            cycle = " → ".join(file.name for file in (*self._reading, real))
            raise ConfigError(f"the includes form a cycle: {cycle}")
        if real not in self._read:
            text = read_config(path, self._options, what)
            self._reading.append(real)
            document = parse_config(text, path, self._options, expand=False)
            self._read[real] = self._resolve(document, path.parent, depth)
            self._reading.pop()
        return self._read[real]

    def _resolve(self, node: Any, folder: Path, depth: int) -> Any:
        self.check_depth(depth)
        if isinstance(node, list):
            items = []
            for item in node:
                value = self._resolve(item, folder, depth + 1)
                items += value if isinstance(item, dict) and isinstance(value, list) else [value]
            return items
        if not isinstance(node, dict):
            return node
        own = {k: self._resolve(v, folder, depth + 1) for k, v in node.items() if k not in _KEYS}
        given = [node[key] for key in node if key in _KEYS]
        names = [name for one in given for name in (one if isinstance(one, list) else [one])]
        fragments = [self._fragment(name, folder, depth) for name in names]
        if not any(isinstance(fragment, list) for fragment in fragments):
            merged: Any = {}
            for part in (*fragments, own):
                merged = merge(merged, part)
            return merged
        if own or not all(isinstance(fragment, list) for fragment in fragments):
            raise ConfigError(f"{names[0]} is or stands with a list, so it takes no keys beside it")
        return [item for fragment in fragments for item in fragment]

    def _fragment(self, name: Any, folder: Path, depth: int) -> Any:
        name = self.variables.fill(name) if isinstance(name, Unexpanded) else name
        if not isinstance(name, str) or not name or "\0" in name:
            raise ConfigError("'include' and 'use' take the path of a file, or a list of paths")
        file = absolute(name) if name.startswith("~") else Path(name)
        for path in (self._options.workflows_dir / file, folder / file):
            if self._stamps.setdefault(path, stamp(path)):
                break
        fragment = self._file(path, "fragment", depth + 1)
        if not isinstance(fragment, dict | list):
            raise ConfigError(f"the fragment {name} should be a mapping or a list")
        self.charge(fragment)
        return fragment
