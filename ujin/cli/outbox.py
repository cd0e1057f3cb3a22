"""Selects and moves undelivered events for `ujin outbox`."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ujin.cli.output import err, inert
from ujin.errors import ConfigError, NotFound
from ujin.sinks.routing import TRANSFORMS, Outputs
from ujin.store import Database, SinkRef
from ujin.store.addresses import shown
from ujin.store.backlog import Backlog, BacklogEntry
from ujin.store.snapshots import StoredTarget


def select(
    entries: list[BacklogEntry],
    key: str | None,
    sink: str | None,
    ids: Sequence[str] | None,
    state: str | None,
) -> list[BacklogEntry]:
    """Return the entries that match every filter. `key` may be a unique part of a key."""
    if key:
        keys = {_key(entry) for entry in entries if key in _key(entry)}
        if key not in keys and len(keys) > 1:
            raise NotFound(f"{key!r} is part of several keys: {', '.join(sorted(keys)[:10])}")
        entries = [e for e in entries if _key(e) in ({key} if key in keys else keys)]
    return [
        entry
        for entry in entries
        if (not sink or sink == entry.shown["sink"] or sink in (entry.shown["to"] or ""))
        and (not ids or entry.shown["id"].startswith(tuple(ids)))
        and state in (None, entry.shown["state"])
    ]


def check_one_sink_each(entries: list[BacklogEntry]) -> None:
    """Raise if one target's events wait for several sinks, so that `--sink` is needed."""
    destinations: dict[str, object] = {}
    for entry in entries:
        destination = entry.shown["sink"], entry.shown["to"]
        if destinations.setdefault(_key(entry), destination) != destination:
            raise ConfigError(f"events of {_key(entry)} wait for several sinks; pick with --sink")


def move(database: Database, entries: list[BacklogEntry], wanted: str, file: Path | None) -> None:
    """Move each entry to its target's sink that `wanted` names. On any error, none moves."""
    from ujin.cli import running
    from ujin.engine.history.rules import outputs_of

    options, rows = running.start(), defaultdict[StoredTarget, list[int]](list)
    for entry in entries:
        if entry.shown["sink"] == TRANSFORMS.kind:
            raise ConfigError(
                f"an event of {_key(entry)} has not been through its transforms; mend them and "
                "use --retry, or leave it out with --sink"
            )
        if entry.target is None:
            raise NotFound(f"{_key(entry)} is no longer a target; leave it out with --target")
        rows[entry.target].append(entry.seq)
    moves = defaultdict[SinkRef, list[int]](list)
    for target in rows:
        outputs = outputs_of(database, target, options, file)
        moves[_named_sink(target.key, outputs, wanted)] += rows[target]
    Backlog(database).move(moves)
    for sink, moved in moves.items():
        err.print(inert(f"ujin: {len(moved)} event(s) moved to {_label(sink)}"))


def _named_sink(key: str, outputs: Outputs, wanted: str) -> SinkRef:
    sinks = {str(number): sink for number, sink in enumerate(outputs.sinks, 1)}
    matches = [s for s in sinks.values() if wanted == s.kind or wanted in (shown(s.config) or "")]
    if wanted.isdigit():  # a number is a position, since any URL may contain that digit
        matches = [sinks[wanted]] if wanted in sinks else []
    if len(matches) != 1:
        choices = "; ".join(f"{number}: {_label(sink)}" for number, sink in sinks.items())
        fits = "several sinks" if matches else "no sink"
        raise ConfigError(f"{wanted!r} names {fits} of {key}, which has {choices or 'none'}")
    if matches[0].id in outputs.incomplete:
        raise ConfigError(
            f"the sink {_label(matches[0])} of {key} names a variable that is not set"
        )
    return matches[0]


def _key(entry: BacklogEntry) -> str:
    return entry.target.key if entry.target else entry.shown["job_id"] or ""


def _label(sink: SinkRef) -> str:
    return " ".join(filter(None, [sink.kind, shown(sink.config)]))
