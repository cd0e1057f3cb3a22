"""Converts an uploaded file to the specs of jobs that a caller may store."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ujin.config.environment import Options
from ujin.config.secrets import hide_in_urls, secrets
from ujin.config.yamlfile import parse_config
from ujin.errors import ConfigError
from ujin.jobs.importing import Imported, Loss, files, import_targets
from ujin.jobs.masks import unmasked
from ujin.jobs.parse import Defaults, long_form, parse_outputs, parse_target, parts
from ujin.jobs.spec import Definition, define, schedule_keys, spec_of_target
from ujin.jobs.tags import SharedSettings
from ujin.utils.values import plain

MAX_WATCHES = 2000
_EXPORT = re.compile(rb"^jobs:", re.MULTILINE)


class Upload(NamedTuple):
    """The jobs that a file would give, and what of it they would not have."""

    definitions: list[Definition]
    lost: list[Loss]


def read_upload(body: bytes, name: str, defaults: Defaults, options: Options) -> Upload:
    """Read another tool's file, or the dashboard's export. `defaults` has the caller's rules."""
    if _EXPORT.search(body[:1000]):
        entries, upload = _exported(body, options), Upload([], [])
    else:
        imported = import_targets(body, name)
        entries, upload = [*_specs(imported)], Upload([], imported.lost)
    if len(entries) > MAX_WATCHES:
        raise ConfigError(f"it has over {MAX_WATCHES:,} watches; use `ujin import` for so many")
    for number, entry in enumerate(entries, 1):
        label = str(entry.get("name") or f"job {number}")
        try:
            spec = plain({**entry, **long_form(entry)})
            spec["sinks"] = [*_allowed_sinks(spec, label, defaults, upload.lost)]
            upload.definitions.append(define(unmasked(spec, None), defaults))
        except ConfigError as error:
            upload.lost.append(Loss(label, secrets.hide(f"it is left out: {error}")))
    return upload


def _exported(body: bytes, options: Options) -> list[Mapping[str, Any]]:
    document = parse_config(files.text_of(body), "the file", options, expand=False)
    jobs = document.get("jobs") if isinstance(document, Mapping) else None
    if not (isinstance(jobs, list) and all(isinstance(j, Mapping) and "source" in j for j in jobs)):
        raise ConfigError("its 'jobs' should be a list of jobs, each with a 'source'")
    if others := document.keys() - {"jobs"}:
        raise ConfigError(f"an upload cannot have {min(others)!r}; give the file to `jobs-serve`")
    return [{key: value for key, value in job.items() if key != "id"} for job in jobs]


def _specs(imported: Imported) -> Iterator[Mapping[str, Any]]:
    """Yield each target as a job that has all that the file and its tags would have given it."""
    shared = SharedSettings.parse(imported.defaults, None, Defaults())
    for target in imported.targets:
        [(kind, written)] = target.items()
        config, defaults = shared.apply(kind, written)
        job = parse_target(kind, config, defaults)
        spec = spec_of_target(kind, {k: v for k, v in config.items() if k != "key"})
        by_tag = (s for tag in job.tags for s in imported.tags.get(tag, {}).get("sinks", ()))
        # The dashboard has the history, so the file of changes is not needed.
        shared_sinks = (sink for sink in [*imported.sinks, *by_tag] if "notify" in sink)
        yield spec | {
            "name": hide_in_urls(job.key),
            "schedule": schedule_keys(job.schedule),
            "sinks": [*parts("sink", [*shared_sinks]), *spec["sinks"]],
            "quiet_first": True,
        }


def _allowed_sinks(
    spec: Mapping[str, Any], label: str, defaults: Defaults, lost: list[Loss]
) -> Iterator[Any]:
    """Yield the sinks that the caller may have. One that is refused does not cost the watch."""
    for sink in spec["sinks"]:
        try:
            unmasked({"source": {"kind": "site", "config": {}}, "sinks": [sink]}, None)
            parse_outputs((), [sink], defaults)
            yield sink
        except ConfigError as error:
            lost.append(Loss(label, secrets.hide(f"one of its destinations is left out: {error}")))
