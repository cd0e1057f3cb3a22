"""Expands a job file into one plain spec per job: defaults, matrices, variables and ids."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ujin.adapt.schedule import ADAPTIVE_KEYS
from ujin.config import unknown_key
from ujin.config.environment import Options
from ujin.config.interpolation import Unexpanded
from ujin.errors import ConfigError
from ujin.jobs.includes import Includes, merge
from ujin.jobs.parse import part
from ujin.jobs.spec import is_cron
from ujin.utils.values import as_text, plain, short_hash

_MATRIX = ("matrix", "for_each")
_LONGEST_SLUG = 60


class Draft(NamedTuple):
    """One job of a file, fully expanded but not yet validated."""

    id: str
    spec: dict[str, Any]
    #: The spec with each environment variable left as `${NAME}`, which is safe to show.
    shown: dict[str, Any]
    #: Maps each value that came from the environment to its `${NAME}`.
    variables: dict[str, str]


class JobFileFailure(NamedTuple):
    id: str
    error: str


class JobFile:
    """Reads one job file. `stamps` collects the paths that were read, to notice later edits."""

    def __init__(self, path: Path, options: Options, stamps: dict[Path, object]) -> None:
        self._stem, self._options = path.stem, options
        self._includes, self._count = Includes(path, options, stamps), 0

    def drafts(self, *, is_plan: bool) -> list[Draft | JobFileFailure]:
        """Return each job, or why it is invalid. Raise `ConfigError` if the whole file is."""
        document = self._includes.document("plan" if is_plan else "job file")
        if isinstance(document, dict):
            # Keys that start with "x-" only hold YAML anchors.
            document = {k: v for k, v in document.items() if not k.startswith("x-")}
        defaults, entries = _split(document, is_plan)
        by_id: dict[str, Draft | JobFileFailure] = {}
        failures = []
        for entry in entries:
            for draft in self._expand(_with_defaults(defaults, entry), is_only=len(entries) == 1):
                if isinstance(draft, JobFileFailure):
                    failures.append(draft)
                elif by_id.setdefault(draft.id, draft) is not draft:
                    error = "duplicate id: an earlier job or matrix row has it"
                    failures.append(JobFileFailure(draft.id, error))
        return [*by_id.values(), *failures]

    def _expand(self, entry: Any, *, is_only: bool) -> list[Draft] | list[JobFileFailure]:
        """Return a job for each matrix row of an entry. `is_only` means the file has no other."""
        if not isinstance(entry, dict):
            return [JobFileFailure(self._stem, "a job should be a mapping, with a 'source'")]
        job = {key: value for key, value in entry.items() if key not in _MATRIX}
        try:
            count, rows = _rows(entry)
        except ConfigError as error:
            return [JobFileFailure(self._id(job, job, is_only), str(error))]
        self._count += count
        if self._count > self._options.max_jobs:
            raise ConfigError(f"there are more than {self._options.max_jobs} jobs (UJIN_MAX_JOBS)")
        self._includes.charge(job, count)
        drafts = [self._draft(job, row, is_only) for row in rows]
        if job.get("id") is not None and len({draft.id for draft in drafts}) < len(drafts):
            error_text = "duplicate id: it should differ for each matrix row"
            return [JobFileFailure(drafts[0].id, error_text)]
        return drafts

    def _draft(self, job: dict[str, Any], row: dict[str, Any], is_only: bool) -> Draft:
        used = self._includes.variables.used
        used.clear()
        spec = self._fill(job, self._fill(row, {}, True), True)
        shown_row = self._fill(row, {}, False)
        shown = self._fill(job, shown_row, False) if used else spec
        name = self._id(spec, shown, is_only)
        if row and job.get("id") is None:
            name += "-" + _slug(" ".join(map(_as_written, shown_row.values())))
        return Draft(name, spec | {"id": name}, shown, dict(used))

    def _id(self, spec: dict[str, Any], shown: dict[str, Any], is_only: bool) -> str:
        if spec.get("id") is not None:
            return _as_written(spec["id"])
        if is_only:
            return self._stem
        if spec.get("name"):
            return f"{self._stem}-{_slug(_as_written(spec['name']))}"
        # Hash the shown form, so that a new token in the environment does not change the id.
        return f"{self._stem}-{short_hash(plain(shown.get('source')))[:8]}"

    def _fill(self, node: Any, row: Mapping[str, Any], reveal: bool, depth: int = 1) -> Any:
        self._includes.check_depth(depth)
        if isinstance(node, dict):
            return {key: self._fill(value, row, reveal, depth + 1) for key, value in node.items()}
        if isinstance(node, list):
            return [self._fill(item, row, reveal, depth + 1) for item in node]
        if not isinstance(node, Unexpanded):
            return node
        if reveal:
            for name, value in row.items():
                self._includes.charge(value, node.count(name))
        return self._includes.variables.fill(node, row, reveal=reveal)


def _split(document: Any, is_plan: bool) -> tuple[Any, list[Any]]:
    """Return a file's defaults and its list of jobs."""
    if isinstance(document, dict) and not document.keys() & {"jobs", "defaults"}:
        if "targets" in document:
            raise ConfigError("this is a targets file, for `ujin serve` or `ujin api`")
        if not is_plan:
            return {}, [document]
    if not isinstance(document, dict):
        document = {"jobs": document}
    if "jobs" not in document:
        hint = "; to check a workflow, give its folder" if "source" in document else ""
        raise ConfigError(f"missing required config key 'jobs'{hint}")
    for key in document.keys() - {"jobs", "defaults"}:
        raise unknown_key(key, ["jobs", "defaults"])
    defaults, entries = document.get("defaults") or {}, document["jobs"] or []
    if not isinstance(defaults, dict):
        raise ConfigError("'defaults' should be a mapping")
    if not isinstance(entries, list):
        raise ConfigError("the jobs should be a list: begin each with '- '")
    return defaults, [entry for entry in entries if entry is not None]


def _with_defaults(defaults: dict[str, Any], entry: Any) -> Any:
    """Merge a job over the defaults, first expanding short sources that would give two kinds."""
    sources = defaults.get("source"), entry.get("source") if isinstance(entry, dict) else None
    if all(isinstance(s, dict) for s in sources) and len({tuple(s or ()) for s in sources}) > 1:
        defaults, entry = (
            {**job, "source": _long_form(job["source"])} for job in (defaults, entry)
        )
    own = entry.get("schedule") if isinstance(entry, dict) else None
    if isinstance(own, dict) and is_cron(own) and isinstance(defaults.get("schedule"), dict):
        usable = {k: v for k, v in defaults["schedule"].items() if k not in ADAPTIVE_KEYS}
        defaults = {**defaults, "schedule": usable}
    return merge(defaults, entry)


def _long_form(source: dict[str, Any]) -> dict[str, Any]:
    is_short = len(source) == 1 and not source.keys() & {"kind", "config"}
    return part("source", source) if is_short else source


def _rows(entry: dict[str, Any]) -> tuple[int, Iterator[dict[str, Any]]]:
    """Return the number of matrix rows, which is known before any is built, and the rows."""
    given = [entry[key] for key in _MATRIX if entry.get(key) is not None]
    if len(given) > 1:
        raise ConfigError("a job takes 'matrix' or 'for_each', not both")
    matrix = given[0] if given else [{}]
    if matrix and isinstance(matrix, list) and all(isinstance(row, dict) for row in matrix):
        return len(matrix), iter(matrix)
    if matrix and isinstance(matrix, dict):
        axes = [values if isinstance(values, list) else [values] for values in matrix.values()]
        if all(axes):
            rows = (dict(zip(matrix, row, strict=True)) for row in itertools.product(*axes))
            return math.prod(map(len, axes)), rows
    raise ConfigError(
        "a matrix should be a non-empty list of mappings, or a non-empty list for each name"
    )


def _as_written(value: Any) -> str:
    return getattr(value, "text", None) or str(as_text(value))


def _slug(text: str) -> str:
    slug = re.sub(r"[\W_]+", "-", text.lower()).strip("-")
    if 0 < len(slug) <= _LONGEST_SLUG:
        return slug
    return f"{slug[:_LONGEST_SLUG]}-{short_hash(text)[:6]}".lstrip("-")
