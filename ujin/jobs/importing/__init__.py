"""Converts another tool's file to targets: changedetection.io's, urlwatch's, OPML or URLs."""

import re
from pathlib import Path

from ujin.config.environment import Options
from ujin.config.yamlfile import read_bytes
from ujin.errors import ConfigError
from ujin.jobs.importing import changedetection, files, lists, urlwatch
from ujin.jobs.importing.result import Imported, Loss, dump

__all__ = ["Imported", "Loss", "dump", "import_path", "import_targets"]

_FORMATS = "give a changedetection.io backup, urlwatch's urls.yaml, OPML or a list of URLs"
_JSON_START = re.compile(r"""\s*(?:\{\s*["'}/]|\[\s*["'{\[\]\d])""")


def import_targets(body: bytes, name: str = "") -> Imported:
    """Convert the bytes of a file, or of a zip. Raise `ConfigError` if they yield no target.

    This does no I/O, but a large file takes seconds, so a service calls it on a thread. The
    targets are checked as the operator's, so a caller's must be parsed again under its own rules.
    """
    if body.startswith((b"PK\3\4", b"PK\5\6")):
        return _from_files(files.from_zip(body))
    return _from_file(body, name, {})


def import_path(path: Path, options: Options) -> Imported:
    """Convert a folder, or a file together with those beside it that hold its settings."""
    if path.is_dir():
        return _from_files(files.from_folder(path, options))
    if path.name == files.SETTINGS:
        return _from_files(files.from_folder(path.parent, options))
    is_zip = path.suffix.lower() == ".zip"  # a backup has every snapshot, so it may be large
    limits = {"max_config_bytes": files.MAX_ZIP_BYTES} if is_zip else {}
    if is_zip and path.is_file() and path.stat().st_size > files.MAX_ZIP_BYTES:
        raise files.zip_too_large()
    body = read_bytes(path, options.model_copy(update=limits), "file")
    if path.name == files.OLD_WATCHES:
        beside = files.from_folder(path.parent, options)
    elif path.suffix in (".yaml", ".yml") and (path.parent / files.URLWATCH_CONFIG).is_file():
        config = read_bytes(path.parent / files.URLWATCH_CONFIG, options, "file")
        beside = {files.URLWATCH_CONFIG: config}
    else:
        return import_targets(body, path.name)
    return _from_file(body, path.name, beside)


def _from_files(found: files.Files) -> Imported:
    has_watches = any(name.endswith("/watch.json") for name in found)
    if has_watches and (files.SETTINGS in found or files.OLD_WATCHES not in found):
        return _usable(changedetection.convert(None, found))
    for name in (files.OLD_WATCHES, files.SETTINGS, files.URLWATCH_JOBS):
        if name in found:
            return _from_file(found[name], name, found)
    raise ConfigError("it has neither changedetection.io's watches nor urlwatch's urls.yaml")


def _from_file(body: bytes, name: str, beside: files.Files) -> Imported:
    if "\0" in (text := files.text_of(body)):
        raise ConfigError(f"it is not text; {_FORMATS}")
    if text.lstrip().startswith("<"):
        return _usable(lists.from_opml(text))
    if _JSON_START.match(text) or name.lower().endswith(".json"):
        return _usable(changedetection.convert(files.json_of(body, "it"), beside))
    if urlwatch.has_jobs(text):
        return _usable(urlwatch.convert(text, beside.get(files.URLWATCH_CONFIG)))
    if urlwatch.is_config(text):
        raise ConfigError("it has urlwatch's settings, but no jobs; import the urls.yaml beside it")
    if (imported := lists.from_lines(text, name)) is None:
        raise ConfigError(f"it is in no format that ujin knows; {_FORMATS}")
    return _usable(imported)


def _usable(imported: Imported) -> Imported:
    if not imported.targets:
        reason = f": {imported.lost[0]}" if imported.lost else ""
        raise ConfigError(f"it has no feed, URL or watch that can be used{reason}")
    imported.share_sinks()
    return imported
