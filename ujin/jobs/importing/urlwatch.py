"""Converts urlwatch's jobs to targets. The keys are those of urlwatch 2.29."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from ujin.config import listed
from ujin.config.yamlfile import likely_cause
from ujin.errors import ConfigError
from ujin.jobs.importing.files import URLWATCH_CONFIG, text_of
from ujin.jobs.importing.result import Imported
from ujin.jobs.importing.urlwatch_filters import FilterChain, named_filters
from ujin.jobs.importing.urlwatch_reporters import add_reporters
from ujin.utils.values import SizeEstimator, plain

_JOB = re.compile(r"^(?:- +)?[\"']?(?:url|navigate|command)[\"']? *:\s", re.MULTILINE)
_LISTED_JOB = re.compile(r"^- +(?:name|kind): .*\n +(?:url|navigate|command):\s", re.MULTILINE)
_CONFIG = re.compile(r"^(?:report|job_defaults):", re.MULTILINE)
_MAX_DOCUMENT_BYTES = 1_000_000
_KINDS = {"url": "url", "navigate": "browser", "command": "shell"}
_KEY_NAMES = {"headers": "headers", "cookies": "cookies", "timeout": "timeout_secs"}
# ujin needs none of these: a failure is never a change, and it waits for a page to settle.
_NEEDLESS_KEYS = re.compile(
    r"kind|name|tags|wait_until|ignore_(connection|timeout|too_many|http|incomplete)\w+"
)
# A `diff_filter` that keeps only the lines of a unified diff which start with one sign.
_ONE_SIGN = re.compile(r"\^(?:\[@?\\?([+-])@?\]|\\?([+-]))(?:\.\*)?")


def has_jobs(text: str) -> bool:
    return bool(_JOB.search(text) or _LISTED_JOB.search(text))


def is_config(text: str) -> bool:
    return bool(_CONFIG.search(text))


def convert(text: str, config_file: bytes | None) -> Imported:
    """Convert urls.yaml, with the reporters and the `job_defaults` of urlwatch.yaml."""
    imported, config = Imported(quiet_first=True), {}
    if config_file is None:
        imported.lose(
            None, f"there is no {URLWATCH_CONFIG} with it, so no reporter is carried over"
        )
    else:
        try:
            config = _mapping(next(_documents(text_of(config_file)), {}), "a mapping")
        except ConfigError as error:
            raise ConfigError(f"{URLWATCH_CONFIG}: {error}") from None
        add_reporters(config.get("report"), imported)
    for number, entry in enumerate(_documents(text), 1):
        name = entry.get("name") if isinstance(entry, Mapping) else None
        name = None if isinstance(name, Mapping | list) else name
        place = f"job {number}" + (f" ({name})" if name else "")
        try:
            job = _Job(_mapping(entry, "a job"), config.get("job_defaults"))
            kind, keys = job.target()
        except ConfigError as error:
            imported.leave_out(place, error)
            continue
        if imported.add(place, kind, keys, name, job.tags):
            imported.lose(place, *(f"{what} is not carried over" for what in job.lost))
    return imported


class _Job:
    """Converts one job, consuming its keys so that those left over can be reported."""

    def __init__(self, job: dict[str, Any], job_defaults: Any) -> None:
        if not (kind := next((kind for key, kind in _KINDS.items() if job.get(key)), None)):
            raise ConfigError("it has no url, navigate or command")
        defaults = job_defaults if isinstance(job_defaults, dict) else {}
        merged: dict[str, Any] = {}
        for layer in (defaults.get("all"), defaults.get(kind), job):
            if isinstance(
                layer, dict
            ):  # a value replaces the one below it, even if it is a mapping
                merged |= {key: value for key, value in layer.items() if value is not None}
        self._kind, self._is_enabled = kind, bool(merged.pop("enabled", True))
        self._unused = {key: value for key, value in merged.items() if value}
        tags = listed(self._unused.get("tags", []))
        self.tags = [str(tag) for tag in tags] if isinstance(tags, list) else []
        #: What could not be carried over.
        self.lost: list[str] = []

    def target(self) -> tuple[str, dict[str, Any]]:
        unused = self._unused
        chain = FilterChain(unused.pop("filter", []))
        self.lost += chain.lost
        if self._kind == "shell":
            prefix = "exec 2>&1; " if unused.get("stderr") == "stdout" else ""
            if unused.get("stderr") != "fail":
                unused.pop("stderr", None)
            kind = "command"
            config: dict[str, Any] = {"argv": ["sh", "-c", f"{prefix}{unused.pop('command')}"]}
            config["filters"] = chain.steps
        else:
            kind, config = self._page(chain)
        config["notify_failures"] = unused.pop("max_tries", None)
        config["transforms"] = self._diff_filter()
        config["enabled"] = None if self._is_enabled else False
        self.lost += [str(key) for key in unused if not _NEEDLESS_KEYS.fullmatch(str(key))]
        return kind, config

    def _page(self, chain: FilterChain) -> tuple[str, dict[str, Any]]:
        config = self._rendering() if self._kind == "browser" else self._request()
        has_versions = self._unused.pop("compared_versions", 1) != 1
        if chain.json_path and not (has_versions or config.keys() & {"form", "body", "render"}):
            return "api", config | {"json_path": chain.json_path}
        config |= chain.compare_keys()
        return "site", config | ({"ignore_seen": True} if has_versions else {})

    def _rendering(self) -> dict[str, Any]:
        config = {"url": self._unused.pop("navigate"), "render": True}
        if agent := self._unused.pop("useragent", None):
            config["headers"] = {"User-Agent": agent}
        if selector := self._unused.pop("wait_for", None):
            selector = re.sub(r"^(?:css|xpath)=", "", str(selector))
            config["actions"] = [{"action": "wait_for_selector", "selector": selector}]
        if self._unused.get("browser") == "chromium":
            del self._unused["browser"]
        return config

    def _request(self) -> dict[str, Any]:
        unused = self._unused
        config = {"url": unused.pop("url")}
        config |= {new: unused.pop(old) for old, new in _KEY_NAMES.items() if old in unused}
        if isinstance(headers := config.get("headers"), dict):
            config["headers"] = {name: v for name, v in headers.items() if v is not None}
        proxies = {scheme: unused.pop(f"{scheme}_proxy", None) for scheme in ("http", "https")}
        config["proxy"] = proxies.get(str(config["url"]).partition(":")[0])
        if unused.pop("ssl_no_verify", False):
            config["verify_tls"] = False
        method = str(unused.pop("method", "POST" if "data" in unused else "GET")).upper()
        if method != "GET" or "data" in unused:
            config["method"] = method
        if isinstance(data := unused.pop("data", None), dict):
            # A boolean is sent as Python spells it, and a null not at all.
            given = {name: value for name, value in data.items() if value is not None}
            config["form"] = {k: v if isinstance(v, list) else str(v) for k, v in given.items()}
        elif data:
            config["body"] = data
        return config

    def _diff_filter(self) -> list[Any]:
        """Convert the usual `diff_filter`, which keeps only additions or only removals."""
        filters = list(named_filters(self._unused.get("diff_filter", [])))
        pattern = filters[0][1].get("re", "") if [name for name, _ in filters] == ["grep"] else ""
        if not (sign := _ONE_SIGN.fullmatch(str(pattern))):
            return []
        del self._unused["diff_filter"]
        return [{"when": {"added_matches" if "+" in sign.groups() else "removed_matches": "."}}]


def _mapping(value: Any, what: str) -> dict[str, Any]:
    try:
        if isinstance(value, Mapping) and SizeEstimator().size_of(value) <= _MAX_DOCUMENT_BYTES:
            return dict(plain(value))
    except RecursionError:
        pass
    raise ConfigError(f"it is not {what}")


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
