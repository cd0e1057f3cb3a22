"""Builds a targets file from another tool's list: OPML, plain URLs, or urlwatch's urls.yaml."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from ujin.config.secrets import secrets
from ujin.config.yamlfile import likely_cause
from ujin.errors import Broken, ConfigError
from ujin.extract.decode import decode_file
from ujin.jobs import urlwatch
from ujin.jobs.parse import Defaults, parse_target
from ujin.sources.opml import parse_opml
from ujin.utils.values import SizeEstimator, encodable_text, plain, to_json

_HEAD = """\
# Each target starts at `base`, then learns its own pace between `min` and `max`.
defaults: {base: 30m, min: 5m, max: 12h}
sinks:
  - jsonl: {path: changes.jsonl}
"""
_YAML_JOB = re.compile(r"^(?:- )?[\"']?(?:url|navigate|command)[\"']?:\s", re.MULTILINE)
_FEED = re.compile(r"\.(?:rss|atom|rdf|xml)$|/(?:feeds?|rss|atom)(?:\.json)?(?:/|$)|[?&]feed=")
_BARE_HOST = re.compile(r"(?:[\w-]+\.)+[a-z]{2,}(?::\d+)?(?:[/?]\S*)?", re.IGNORECASE)
_MAX_JOB_BYTES = 1_000_000


@dataclass
class Imported:
    """The targets that an import has produced so far, and what it had to leave out."""

    targets: list[dict[str, dict[str, Any]]] = field(default_factory=list)
    #: One line for each thing that was not carried over.
    lost: list[str] = field(default_factory=list)
    _seen: set[str] = field(default_factory=set)
    _names: dict[str, int] = field(default_factory=dict)

    def add(self, place: str, kind: str, config: dict[str, Any], name: object = None) -> None:
        """Add a target under a unique key, or note in `lost` why the entry at `place` is not."""
        config = {key: _disarmed(key, value) for key, value in config.items() if value is not None}
        try:
            parse_target(kind, config, Defaults())
        except ConfigError as error:
            self.lost.append(f"{place} is left out: {secrets.hide(str(error))}")
            return
        if (identity := to_json([kind, config])) in self._seen:
            self.lost.append(f"{place} is left out: it is there already")
            return
        self._seen.add(identity)
        if name := " ".join(_disarmed("key", str(name or "")).split()):
            key = name
            while key in self._names:
                self._names[name] += 1
                key = f"{name} {self._names[name]}"
            self._names[key] = 1
            config = {"key": key} | config
        self.targets.append({kind: config})

    def text(self) -> str:
        return _HEAD + dump({"targets": self.targets})


def dump(value: Any) -> str:
    """Return `value` as YAML that reads back unchanged as part of a targets file."""
    return yaml.dump(value, None, _Dumper, allow_unicode=True, sort_keys=False, width=9999)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# YAML 1.1 reads `1e5` as text but a targets file reads a number, so such text must be quoted.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"-?[\d.]+[eE][-+]?\d+$"), None)


def import_targets(body: bytes) -> Imported:
    """Detect a file's format and import it. Raise `ConfigError` if it yields no target."""
    imported, text = Imported(), decode_file(body)
    text = re.sub(r"\r\n?", "\n", text.rstrip("\x1a"))
    if "\0" in text:
        raise ConfigError("it is not text; give OPML, a list of URLs, or urlwatch's urls.yaml")
    if text.lstrip().startswith("<"):
        _from_opml(text, imported)
    elif _YAML_JOB.search(text):
        _from_urlwatch(text, imported)
    else:
        _from_lines(text, imported)
    if not imported.targets:
        reason = f": {imported.lost[0]}" if imported.lost else ""
        raise ConfigError(f"it has no feed, URL or urlwatch job that can be used{reason}")
    return imported


def _from_opml(text: str, imported: Imported) -> None:
    try:
        outlines = parse_opml(text.encode("utf-8-sig"))
    except Broken:
        raise ConfigError("it is markup, but not OPML") from None
    if not text.rstrip().lower().endswith(("</opml>", "-->")):
        imported.lost.append("the file is cut short, so its last feeds may be missing")
    for outline in outlines:
        kind, place = "rss" if outline.is_feed else "site", repr(outline.title or outline.url)
        imported.add(place, kind, {"url": outline.url}, outline.title)
    if folders := dict.fromkeys(name for outline in outlines for name in outline.folders):
        imported.lost.append(f"targets have no folders, so these are gone: {', '.join(folders)}")


def _from_lines(text: str, imported: Imported) -> None:
    for number, line in enumerate(text.splitlines(), 1):
        if (line := line.strip().strip('"')) and not line.startswith("#"):
            url, *rest = line.split(maxsplit=1)
            url = f"https://{url}" if _BARE_HOST.fullmatch(url) else url
            path = url.lower().partition("://")[2].partition("/")[2]
            is_sitemap = re.search(r"sitemap[\w.-]*\.xml(?:\.gz)?$", path)
            kind = "sitemap" if is_sitemap else "rss" if _FEED.search(f"/{path}") else "site"
            name = rest[0] if rest and not rest[0].startswith("#") else None
            imported.add(f"line {number}", kind, {"url": url}, name)


def _from_urlwatch(text: str, imported: Imported) -> None:
    for number, entry in enumerate(_documents(text), 1):
        name = entry.get("name") if isinstance(entry, Mapping) else None
        place = f"job {number}" + (f" ({name})" if isinstance(name, str) else "")
        try:
            if not isinstance(entry, Mapping) or SizeEstimator().size_of(entry) > _MAX_JOB_BYTES:
                raise ConfigError("it is not a job")
            if entry.get("enabled") is False:
                raise ConfigError("it is disabled")
            job = urlwatch.UrlwatchJob(plain(entry))
            imported.add(place, *job.target(), name)
        except (ConfigError, RecursionError) as error:
            imported.lost.append(f"{place} is left out: {error}")
        else:
            imported.lost += [f"{place}: {what} is not carried over" for what in job.lost]


def _documents(text: str) -> Iterator[Any]:
    """Parse YAML as urlwatch does: by the rules of YAML 1.1, and with no variables expanded."""
    try:
        for document in yaml.safe_load_all(text):
            yield from document if isinstance(document, list) else filter(None, [document])
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" (line {mark.line + 1}, column {mark.column + 1})" if mark else ""
        hint = likely_cause(text, mark.line) if mark else ""
        problem = getattr(error, "problem", error)
        raise ConfigError(f"invalid YAML{where}: {problem}{hint}") from None


def _disarmed(key: str, value: Any) -> Any:
    """Disarm each `${NAME}`, so that a stranger's list cannot send them one of our variables."""
    if isinstance(value, dict):
        return {name: _disarmed(key, item) for name, item in value.items()}
    if isinstance(value, list):
        return [_disarmed(key, item) for item in value]
    if not isinstance(value, str):
        return value
    # There is no escape syntax, but the fallback of an unset variable is never expanded again.
    replacement = {"url": "$%7B", "key": "$ {"}.get(key, "${UJIN_UNSET:-$}{")
    return re.sub(r"\$\{(?=[A-Za-z_])", replacement, encodable_text(value))
