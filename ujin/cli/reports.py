"""The commands about a database's hosts and its outbox."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from ujin.cli.output import table
from ujin.errors import ConfigError

_FACTS = (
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
StoredDb = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="The database. [default: ./targets.db, or UJIN_JOBS_DB]"),
]


def learned(
    db: Annotated[Path, typer.Argument(metavar="DB", help="A database.", readable=False)],
    host: Annotated[str | None, typer.Option(metavar="NAME", help="Show only this host.")] = None,
    strategy_db: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Add each host's best strategy from here.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the pace that has been learned for each host.

    \b
    Examples:
      ujin learned targets.db
      ujin learned targets.db --host example.com --json
    """
    from ujin.adapt import SignalAdvisor
    from ujin.store import SiteStore, StrategyFeedback

    sites = SiteStore(existing(db))
    strategies = StrategyFeedback(existing(strategy_db)) if strategy_db else None
    rows = []
    for name in sites.hosts():
        if host is None or name == host.lower():
            row = {fact: getattr(sites.get(name), fact) for fact in _FACTS}
            row |= asdict(SignalAdvisor(sites).for_host(name))
            rows.append(
                row | {"recommended_strategy": strategies.recommend(name)} if strategies else row
            )
    sites.close()
    if as_json:
        print(json.dumps({"db": str(db), "hosts": rows}, indent=2))
    elif not rows:
        print(f"{db} knows nothing of {host or 'any host'} yet")
    else:
        heads = [
            "host",
            "status",
            "latency",
            "gap",
            "concurrency",
            "health",
            "429s",
            "errors",
            "held",
        ]
        table([*heads, "strategy"] if strategies else heads, map(_host_cells, rows))


def _host_cells(row: dict[str, Any]) -> list[object]:
    cells = [
        row["host"],
        row["last_status"] or "no reply",
        f"{row['p50_latency'] * 1000:.0f} ms",
        f"{row['recommended_interval']:.2f} s",
        f"{row['concurrency_factor']:.0%}",
        f"{row['health']:.0%}",
        row["rate_limit_count"],
        row["error_count"],
        f"{row['cooldown_secs']:.0f} s" if row["should_cooldown"] else "-",
    ]
    if "recommended_strategy" in row:
        cells.append("/".join(row["recommended_strategy"] or ["-"]))
    return cells


def outbox(
    db: StoredDb = None,
    retry: Annotated[bool, typer.Option("--retry", help="Queue the parked events again.")] = False,
    drop: Annotated[bool, typer.Option("--drop", help="Delete the parked events.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the events that no sink has taken yet.

    \b
    Examples:
      ujin outbox
      ujin outbox --db targets.db --retry
    """
    from ujin.store import Database, Outbox

    database = Database(db := stored_db(db))
    if retry:
        count = Outbox(database).unpark()
        typer.echo(f"ujin: {count} parked event(s) are queued again", err=True)
    elif drop:
        typer.echo(f"ujin: {Outbox(database).drop_parked()} parked event(s) deleted", err=True)
    rows = Outbox(database).listing()[::-1]
    database.close()
    if as_json:
        print(json.dumps({"db": str(db), "events": rows}, indent=2))
        return
    print(f"{len(rows)} event(s) wait in {db}")
    for row in rows:
        row["queued_at"] = time.strftime("%Y-%m-%d %H:%M", time.localtime(row["queued_at"]))
    if rows:
        columns = ["state", "job_id", "sink", "to", "queued_at", "attempts", "error"]
        table(columns, (["" if row[c] is None else row[c] for c in columns] for row in rows))


def stored_db(db: Path | None) -> Path:
    from ujin.options import Options

    if db is None:
        jobs_db = Options.load().jobs_db
        db = Path("targets.db") if Path("targets.db").exists() else jobs_db
        if not db.exists():
            raise ConfigError(f"database not found: targets.db or {db}; {other_databases(db)}")
    return existing(db)


def other_databases(tried: Path) -> str:
    """`ujin watch` and each spider have one of their own, which is easily missed."""
    from ujin.options import Options

    found = [*Path().glob("*.db"), *Options.load().data_dir.glob("*.db")]
    names = ", ".join(sorted(str(path) for path in found if path != tried)[:5])
    return "name another with --db" + (names and f", such as {names}")


def existing(db: Path) -> Path:
    if not db.is_file():
        raise ConfigError(f"database not found: {db}")
    return db
