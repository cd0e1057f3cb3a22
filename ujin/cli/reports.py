"""`ujin learned` and `ujin outbox`, and the helpers with which commands find their database."""

import time
from contextlib import closing, suppress
from dataclasses import asdict
from enum import StrEnum
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any

import typer

from ujin.cli.flags import StoredDb, path_argument
from ujin.cli.output import print_json, table
from ujin.errors import ConfigError, NotFound

_HOST_FIELDS = (
    "host",
    "last_status",
    "last_latency",
    "p50_latency",
    "error_count",
    "rate_limit_count",
    "crawl_delay",
    "interval",
    "last_seen",
)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def learned(
    db: Annotated[Path, path_argument("DB", "A database.")],
    host: Annotated[str | None, typer.Option(metavar="NAME", help="Show only this host.")] = None,
    strategy_db: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Add each host's best strategy from here.")
    ] = None,
    forget: Annotated[
        str | None,
        typer.Option(metavar="HOST", help="Forget this host's pace, and lift its hold."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the pace that has been learned for each host.

    \b
    Examples:
      ujin learned targets.db
      ujin learned targets.db --host example.com --json
      ujin learned targets.db --forget example.com
    """
    from ujin.adapt import SignalAdvisor
    from ujin.store import SiteStore, StrategyFeedback

    only = None if host is None else _host_name(host)
    with closing(SiteStore(existing(db))) as sites:
        if forget is not None:
            if not sites.forget(name := _host_name(forget)):
                raise NotFound(f"{db} knows nothing of {name}")
            typer.echo(f"ujin: {name} is forgotten, and its failing targets are due", err=True)
            return
        strategies = StrategyFeedback(existing(strategy_db)) if strategy_db else None
        rows = []
        for name in sites.hosts():
            if only in (None, name):
                row = {field: getattr(sites.get(name), field) for field in _HOST_FIELDS}
                row |= asdict(SignalAdvisor(sites).for_host(name))
                if strategies:
                    row["recommended_strategy"] = strategies.recommend(name)
                rows.append(row)
    if as_json:
        print_json({"db": str(db), "hosts": rows})
    elif not rows:
        print(f"{db} knows nothing of {host or 'any host'} yet")
    else:
        cells = [_host_cells(row) for row in rows]
        table(list(cells[0]), (list(row.values()) for row in cells))


def _host_name(text: str) -> str:
    """Return the host, spelled as it is stored, from a name, a `name:port` or a URL."""
    from ujin.utils.urls import host_of

    with suppress(ValueError):
        return str(ip_address(text))  # an IPv6 address with no brackets is no valid URL host
    try:
        return host_of(text if "://" in text else f"http://{text}") or text
    except ValueError:
        raise ConfigError(f"{text!r} is not a host or a URL") from None


def _host_cells(row: dict[str, Any]) -> dict[str, object]:
    cells = {
        "host": row["host"],
        "status": row["last_status"] or "no reply",
        "latency": f"{row['p50_latency'] * 1000:.0f} ms",
        "gap": f"{row['recommended_interval']:.2f} s",
        "concurrency": f"{row['concurrency_factor']:.0%}",
        "health": f"{row['health']:.0%}",
        "429s": row["rate_limit_count"],
        "errors": row["error_count"],
        "held": f"{row['cooldown_secs']:.0f} s" if row["should_cooldown"] else "-",
    }
    if "recommended_strategy" in row:
        cells["strategy"] = "/".join(row["recommended_strategy"] or ["-"])
    return cells


class State(StrEnum):
    PENDING = "pending"
    PARKED = "parked"


def outbox(
    db: StoredDb = None,
    retry: Annotated[
        bool, typer.Option("--retry", help="Try the events again, even against a Retry-After.")
    ] = False,
    drop: Annotated[
        bool, typer.Option("--drop", help="Delete the parked events, or those of --state.")
    ] = False,
    move_to: Annotated[
        str | None,
        typer.Option(
            metavar="SINK",
            help="Move the events to this sink of their target: its number, its kind, or a part "
            "of its URL or path.",
        ),
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="KEY", help="Only the events of this target or job.")
    ] = None,
    sink: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Only those for this kind, or this part of a `to`."),
    ] = None,
    ids: Annotated[
        list[str] | None,
        typer.Option("--id", metavar="ID", help="Only the event whose id starts so. Repeatable."),
    ] = None,
    state: Annotated[State | None, typer.Option(help="Only those in this state.")] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="The file with the sinks. [default: where it was loaded]"
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the events that no sink has taken yet, and retry, drop or move them.

    \b
    Examples:
      ujin outbox
      ujin outbox --db targets.db --retry
      ujin outbox --target shop --sink old.example.com --move-to new.example.com
      ujin outbox --id 3f2a9c01 --state pending --drop
    """
    from ujin.cli.outbox import check_one_sink_each, move, select
    from ujin.store import Database
    from ujin.store.backlog import Backlog

    if retry + drop + (move_to is not None) > 1:
        raise typer.BadParameter("give only one of --retry, --drop and --move-to")
    if "" in (move_to, target, sink, *(ids or ())):  # probably an unset shell variable
        raise typer.BadParameter("--move-to, --target, --sink and --id cannot be empty")
    with closing(Database(db := stored_db(db))) as database:
        backlog = Backlog(database)
        entries = select(backlog.entries(), target, sink, ids, state)
        picked = {entry.seq for entry in entries}
        if retry:
            parked = backlog.retry(picked)
            summary = f"{parked} parked event(s) are queued again, and the pending ones are due"
            typer.echo(f"ujin: {summary}", err=True)
        elif drop:
            state = state or State.PARKED
            count = backlog.drop([entry.seq for entry in entries if entry.shown["state"] == state])
            typer.echo(f"ujin: {count} {state} event(s) deleted", err=True)
        elif move_to:
            if not sink:
                check_one_sink_each(entries)
            move(database, entries, move_to, file)
        rows = [entry.shown for entry in backlog.entries() if entry.seq in picked]
    if as_json:
        print_json({"db": str(db), "events": rows})
        return
    which = "such event(s)" if target or sink or ids else "event(s)"
    print(f"{len(rows)} {which} wait in {db}")
    for row in rows:
        row["id"] = row["id"][:8]
        row["queued_at"] = time.strftime("%Y-%m-%d %H:%M", time.localtime(row["queued_at"]))
    if rows:
        columns = ["state", "id", "job_id", "sink", "to", "queued_at", "attempts", "error"]
        table(columns, (["" if row[c] is None else row[c] for c in columns] for row in rows))


def stored_db(db: Path | None) -> Path:
    """Return `db`, or else ./targets.db or the jobs database. Raise if it does not exist."""
    from ujin.config.environment import Options

    if db is None:
        jobs_db = Options.load().jobs_db
        db = Path("targets.db") if Path("targets.db").exists() else jobs_db
        if not db.exists():
            raise ConfigError(f"database not found: targets.db or {db}; {other_databases(db)}")
    return existing(db)


def other_databases(tried: Path) -> str:
    """Return a hint that lists other databases, as `ujin watch` and each spider have their own."""
    from ujin.config.environment import Options

    paths = [*Path().glob("*.db"), *Options.load().data_dir.glob("*.db")]
    names = ", ".join(sorted(str(path) for path in paths if path != tried)[:5])
    return "name another with --db" + (names and f", such as {names}")


def existing(db: Path) -> Path:
    if not db.is_file():
        raise ConfigError(f"database not found: {db}")
    return db
