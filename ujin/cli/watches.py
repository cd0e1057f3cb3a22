"""`ujin list` and `ujin changes`, which look across all the targets of a database."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ujin.cli import flags
from ujin.cli.history import local_time
from ujin.cli.output import err, inert, print_json, table
from ujin.cli.reports import AsJson, stored_db
from ujin.errors import NotFound

if TYPE_CHECKING:
    from ujin.store import Watches

Tag = Annotated[str | None, typer.Option(metavar="TAG", help="Only the targets with this tag.")]


def list_(
    tag: Tag = None,
    failing: Annotated[bool, typer.Option("--failing", help="Only those that fail.")] = False,
    db: flags.StoredDb = None,
    as_json: AsJson = False,
) -> None:
    """List the targets, with their tags, their health and their last change.

    \b
    Examples:
      ujin list
      ujin list --tag legal --json
      ujin list --failing
    """
    with _watches(db, tag) as watches:
        rows = watches.listing(tag, failing=failing)
    if as_json:
        return print_json(rows)
    if not rows:
        return err.print("ujin: no target is failing" if failing else "ujin: there is no target")
    cells = (
        [
            row["name"],
            ", ".join(row["tags"]),
            row["state"],
            local_time(row["changed_at"]) if row["changes"] > 1 and row["changed_at"] else "",
            _failure(row) if row["state"] == "failing" else "",
        ]
        for row in rows
    )
    return table(["target", "tags", "state", "last change", "error"], cells)


def _failure(row: dict[str, Any]) -> str:
    """Say why a target fails. Its poll has succeeded if only some of its shops are down."""
    is_partial = row["outcome"] in ("changed", "unchanged")
    return f"{'in part' if is_partial else row['outcome']}: {row['error']}"


def changes(
    since: Annotated[str, typer.Option(metavar="TIME", help="How far back to look.")] = "7d",
    tag: Tag = None,
    minor: Annotated[bool, typer.Option("--minor", help="Show minor changes too.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The most to show.")] = 1000,
    db: flags.StoredDb = None,
    as_json: AsJson = False,
) -> None:
    """List the recent changes of all the targets, newest first.

    \b
    Examples:
      ujin changes
      ujin changes --since 24h --tag legal --json
    """
    from ujin.config import seconds_in

    start = time.time() - seconds_in(since, "--since")
    with _watches(db, tag) as watches:
        rows = watches.changes(start, tag, limit, minor=minor)
    if as_json:
        return print_json(rows)
    if not rows:
        return err.print(inert(f"ujin: nothing has changed in the last {since}"))
    cells = (
        [
            local_time(r["ts"]),
            r["name"],
            r["version"],
            "minor: " * bool(r["minor"]) + r["diff"]["summary"],
        ]
        for r in rows
    )
    return table(["time", "target", "version", "change"], cells)


@contextmanager
def _watches(db: Path | None, tag: str | None) -> Iterator["Watches"]:
    from ujin.config import suggest
    from ujin.store import Database, Watches

    with closing(Database(path := stored_db(db))) as database:
        watches = Watches(database)
        if tag is not None and tag not in (tags := watches.tags()):
            hint = suggest(tag, tags) or f"; it has {', '.join(tags[:20]) or 'none'}"
            raise NotFound(f"{path} has no tag {tag!r}{hint}")
        err.print(inert(f"ujin: state is in {path}", "dim"))
        yield watches
