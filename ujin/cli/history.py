"""`ujin history`, `diff`, `why` and `replay`, which report on one target's stored past."""

import csv
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ujin.cli import flags
from ujin.cli.output import diff_lines, err, inert, marked_lines, out, print_json, table
from ujin.cli.reports import AsJson, other_databases, stored_db
from ujin.errors import NotFound
from ujin.utils.values import duration

if TYPE_CHECKING:
    from ujin.store import Database
    from ujin.store.snapshots import StoredTarget

Key = Annotated[
    str, typer.Argument(metavar="KEY", help="A target's key or a job's id, or a part of one.")
]
Version = Annotated[int | None, typer.Argument(help="A version.", show_default=False)]


def history(
    key: Key,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="The most changes to show.")] = 50,
    db: flags.StoredDb = None,
    as_json: AsJson = False,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print every value that its numbers have had, as CSV.")
    ] = False,
) -> None:
    """Show a target's past changes with their diffs, newest first.

    \b
    Examples:
      ujin history shop
      ujin history example.com/status --db ujin-data/watch.db --json
      ujin history kettle --csv > prices.csv
    """
    from ujin.store import SeriesStore, Snapshots

    with open_target(db, key) as (database, target):
        if as_csv:
            _print_csv(SeriesStore(database).rows(target.id))
            return
        changes = Snapshots(database).changes(target.id, limit)
        payloads = {} if as_json else Snapshots(database).payloads(target.id)
    if as_json:
        print_json(changes)
        return
    minor = sum(bool(change["minor"]) for change in changes)
    counts = f"{len(changes) - minor} change(s)" + f", and {minor} minor" * bool(minor)
    out.print(inert(f"{target.key}: {counts}", "bold"))
    for change in changes:
        summary = change["diff"]["summary"] if change["diff"] else "first poll"
        head = f"{change['version']:>3}  {local_time(change['ts'])}"
        if change["minor"]:
            out.print(inert(f"{head}  minor, since {change['minor']}: {summary}", "dim"))
            continue
        out.print(inert(f"{head}  {summary}"))
        _, payload = payloads.get(change["version"], (0, None))
        for line in diff_lines(change["diff"], payload) if change["diff"] else ():
            out.print(line)


def _print_csv(points: Iterable[tuple[float, str, str, float | None, str]]) -> None:
    from ujin.extract.dates import spelled
    from ujin.sinks.csv import cell

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["time", "record", "field", "value", "currency"])
    for ts, record, field, value, currency in points:
        amount = "" if value is None else repr(value).removesuffix(".0")
        writer.writerow([spelled(ts), cell(record), cell(field), amount, cell(currency)])


def diff(
    key: Key,
    old: Version = None,
    new: Version = None,
    db: flags.StoredDb = None,
    as_json: AsJson = False,
) -> None:
    """Show all of a target's last change, or compare two of its versions.

    `ujin history` has their numbers. One number alone is compared with the newest.

    \b
    Examples:
      ujin diff shop
      ujin diff shop 3 7 --json
    """
    from ujin.config.environment import Options
    from ujin.engine.history.versions import between
    from ujin.store import Snapshots

    with open_target(db, key) as (database, target):
        snapshots = Snapshots(database)
        if not (versions := snapshots.versions(target.id)):
            raise NotFound(f"no change of {target.key} is stored yet")
        if old is None:  # the last alert, and not a minor change since
            alerts = snapshots.changes(target.id, 1, minor=False)
            new = alerts[0]["version"] if alerts else None
        after = snapshots.get(target.id, versions[-1] if new is None else new)
        if old is None:
            difference, old = after.diff, after.version - 1
        else:
            difference = between(snapshots.get(target.id, old), after, Options.load())
    if as_json:
        print_json(difference)
    elif difference is None:
        out.print(inert(f"{target.key} has not changed since its first poll"))
    else:
        out.print(inert(f"{target.key}, {old} → {after.version}: {difference['summary']}", "bold"))
        for line in marked_lines(difference, after.payload):
            out.print(line)


def why(key: Key, db: flags.StoredDb = None, as_json: AsJson = False) -> None:
    """Show how a target's last poll went, why its next is when it is, and what is undelivered.

    \b
    Examples:
      ujin why shop
    """
    from ujin.engine.history.why import why
    from ujin.store import JobStore

    with open_target(db, key) as (database, target):
        record = JobStore(database, target.owner or "").get(target.key)
        now = time.time()
        report = why(database, target.id, target.key, now, paused=bool(record and record.is_paused))
    if as_json:
        print_json(report)
        return

    def when(ts: float | None) -> str:
        if ts is None:
            return "none"
        gap = duration(abs(ts - now))
        return f"{local_time(ts)} ({f'in {gap}' if ts > now else f'{gap} ago'})"

    outcome = ": ".join(filter(None, [report["outcome"] or "none", report["error"]]))
    rows = {"outcome": outcome, "last poll": when(report["polled_at"])}
    rows |= {"last change": when(report["changed_at"]), "next poll": when(report["next_due"])}
    lines = [*rows.items(), ("why", report["reason"])]
    if minor := report["minor"]:
        lines.append(
            ("minor change", f"{when(minor['ts'])}, {minor['reason']}: {minor['summary']}")
        )
    for backlog in report["undelivered"]:
        counts = " and ".join(f"{backlog[n]} {n}" for n in ("failing", "parked") if backlog[n])
        sink = " ".join(filter(None, [backlog["sink"], backlog["to"]]))
        lines.append(
            (
                "undelivered",
                f"{counts} for {sink}, since {when(backlog['since'])}: {backlog['error']}",
            )
        )
    table(["target", target.key], lines)


def replay(
    key: Key,
    file: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The file with its rule. [default: where it was loaded]"),
    ] = None,
    selectors: flags.Selectors = None,
    exclude: flags.Exclude = None,
    ignore: flags.Ignore = None,
    compare: Annotated[str | None, flags.COMPARE] = None,
    ignore_order: flags.IgnoreOrder = False,
    ignore_seen: flags.IgnoreSeen = False,
    db: flags.StoredDb = None,
    as_json: AsJson = False,
) -> None:
    """Say which of a target's stored alerts its rule would raise today.

    Edit its compare keys or its transforms first, or add keys here as flags. Nothing is fetched,
    stored or sent.

    \b
    Examples:
      ujin replay shop
      ujin replay shop --ignore '[0-9]+ visitors' --exclude .ad
    """
    import asyncio

    from ujin.cli import running
    from ujin.engine.history import versions
    from ujin.engine.history.rules import rule_of
    from ujin.store import Snapshots

    options = running.start()
    patterns = {"selectors": selectors, "exclude": exclude, "ignore": ignore}
    switches = {"compare": compare, "ignore_order": ignore_order, "ignore_seen": ignore_seen}
    edits = {name: value for name, value in (patterns | switches).items() if value}

    async def rows() -> list[versions.Replayed]:
        with open_target(db, key) as (database, target):
            rule = rule_of(database, target, options, file, edits)
            err.print(inert(f"ujin: the rule is {rule.place}", "dim"))
            replaying = versions.replay(Snapshots(database), target.id, rule, options)
            return [row async for row in replaying]

    replayed = asyncio.run(rows())
    if as_json:
        print_json([asdict(row) for row in replayed])
        return
    cells = (
        [r.version, local_time(r.ts), r.fate, r.summary + (f"  ({r.reason})" if r.reason else "")]
        for r in replayed
    )
    table(["version", "time", "alert", "summary"], cells)
    alerts = [row.fate for row in replayed if row.fate not in ("first", "unknown")]
    out.print(f"{alerts.count('kept')} of {len(alerts)} alert(s) kept")


@contextmanager
def open_target(db: Path | None, key: str) -> Iterator[tuple["Database", "StoredTarget"]]:
    from ujin.store import Database, Snapshots

    with closing(Database(path := stored_db(db))) as database:
        try:
            target = Snapshots(database).find(key)
        except NotFound as error:
            raise error if db else NotFound(f"{error}; {other_databases(path)}") from None
        err.print(inert(f"ujin: state is in {path}", "dim"))
        yield database, target


def local_time(ts: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(ts))
