"""Imports the plugins of a folder, and those of installed packages."""

import importlib
import importlib.util
import logging
import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from ujin.config.secrets import secrets
from ujin.errors import describe
from ujin.registry import ROLES

logger = logging.getLogger(__name__)

_GROUP = "ujin.plugins"
_PREFIX = "ujin_plugin_"


class Plugins:
    """Loads and reloads plugins, and records which of them failed."""

    def __init__(self) -> None:
        #: Maps each plugin's name to its load error, or to None if it loaded.
        self.errors: dict[str, str | None] = {}
        #: For each of `ROLES`, the kinds that the folder's plugins have registered.
        self._added: list[set[str]] = [set() for _ in ROLES]

    def load(self, folder: Path | None) -> None:
        """Import every plugin, reloading the folder's. Objects already built are not affected."""
        importlib.invalidate_caches()
        for kinds, names in zip(ROLES, self._added, strict=True):
            kinds.plugins = {n: factory for n, factory in kinds.plugins.items() if n not in names}
        for name in [name for name in sys.modules if name.startswith(_PREFIX)]:
            del sys.modules[name]
        errors = {entry.name: _attempt(entry.load) for entry in entry_points(group=_GROUP)}
        before = _snapshot()
        errors |= {name: _attempt(partial(_import, name, file)) for name, file in _files(folder)}
        self._added = [new.keys() - old for old, new in zip(before, _snapshot(), strict=True)]
        self.errors = errors
        for name, error in errors.items():
            if error:
                logger.error("the plugin %s is skipped: %s", name, error)

    def report(self) -> dict[str, list[str]]:
        return {
            "loaded": [name for name, error in self.errors.items() if not error],
            "failed": [name for name, error in self.errors.items() if error],
        }


def _files(folder: Path | None) -> list[tuple[str, Path]]:
    if folder is None:
        return []
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "_")))
        files = [(p.name, p / "__init__.py") if p.is_dir() else (p.stem, p) for p in paths]
        return [(name, file) for name, file in files if file.suffix == ".py" and file.is_file()]
    except OSError as error:
        logger.warning("cannot read %s (UJIN_PLUGINS_DIR): %s", folder, error.strerror)
        return []


def _snapshot() -> list[dict[str, Any]]:
    return [dict(kinds.plugins) for kinds in ROLES]


def _attempt(load: Callable[[], object]) -> str | None:
    """Load a plugin and return its error, if any. A failed plugin's kinds are unregistered."""
    before = _snapshot()
    try:
        load()
    except (Exception, SystemExit) as error:
        for kinds, plugins in zip(ROLES, before, strict=True):
            kinds.plugins = plugins
        return secrets.hide(describe(error))
    return None


def _import(name: str, file: Path) -> None:
    spec = importlib.util.spec_from_file_location(_PREFIX + name, file)
    if spec is None or spec.loader is None:
        raise ImportError(f"cannot import {file}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Cached bytecode is validated by whole seconds, so it could hide a quick edit from a reload.
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        spec.loader.exec_module(module)
    finally:
        sys.dont_write_bytecode = writes


plugins = Plugins()
