"""`ujin backup` and `ujin prune`, which copy a database and free its space."""

import re
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ujin.cli.flags import StoredDb, path_argument
from ujin.cli.output import err, inert, out, print_json, table
from ujin.cli.reports import AsJson, stored_db

_HOURS = {"h": 1, "d": 24, "w": 7 * 24}


class Prunable(StrEnum):
    targets = "targets"
    parked = "parked"
    runs = "runs"
    crawls = "crawls"
    documents = "documents"
    screenshots = "screenshots"


def backup(
    file: Annotated[Path, path_argument("FILE", "The copy.")],
    db: StoredDb = None,
) -> None:
    """Copy the database into one checked file, also while ujin runs.

    FILE may be an earlier backup, which is replaced once the new one is whole.

    \b
    Examples:
      ujin backup backups/monday.db
      ujin backup copy.db --db ujin-jobs.db
    """
    from rich.filesize import decimal

    from ujin.store.backup import back_up

    size = back_up(db := stored_db(db), file)
    out.print(inert(f"backed up {db} to {file} ({decimal(size)})"))


def prune(
    what: Annotated[
        list[Prunable] | None,
        typer.Argument(metavar="[WHAT]...", help=f"Any of {', '.join(Prunable)}. [default: all]"),
    ] = None,
    older_than: Annotated[
        str, typer.Option(metavar="AGE", help="What is newer stays. As 12h, 30d or 8w, or 0.")
    ] = "90d",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    db: StoredDb = None,
    as_json: AsJson = False,
) -> None:
    """Delete what is old or removed, and give its space back to the disk.

    It is safe while ujin runs. Live and paused targets and pending events always stay.

    \b
    Examples:
      ujin prune --dry-run
      ujin prune screenshots parked --older-than 7d
    """
    from rich.filesize import decimal

    from ujin.config.environment import Options
    from ujin.scrape.screenshots import prune_screenshots
    from ujin.store import Database
    from ujin.store.pruning import Freed, Pruner

    before = time.time() - _seconds(older_than)
    kinds = [kind.value for kind in Prunable if not what or kind in what]
    freed, shrunk = dict[str, Freed](), 0
    if stored := [kind for kind in kinds if kind != "screenshots"]:
        database = Database(db := stored_db(db))
        log = Path(f"{database.path}-wal")
        is_in_use, size = log.exists(), _size(db, log)
        pruner = Pruner(database, before, dry_run=dry_run)
        try:
            freed = {kind: pruner.prune(kind) for kind in stored}
            if not (dry_run or pruner.shrink(is_in_use=is_in_use)):
                err.print("ujin: the freed space will be reused; stop ujin and prune to shrink it")
        finally:
            database.close()
        shrunk = 0 if dry_run else max(0, size - _size(db, log))
    if "screenshots" in kinds:
        folder = Options.load().data_dir
        freed["screenshots"] = Freed(*prune_screenshots(folder, before, dry_run=dry_run))

    if as_json:
        counts = {kind: {"count": one.things, "bytes": one.size} for kind, one in freed.items()}
        head = {"db": str(db) if stored else None, "dry_run": dry_run}
        print_json(head | {"pruned": counts, "shrunk_bytes": shrunk})
        return
    rows = ([kind, one.things, decimal(one.size)] for kind, one in freed.items())
    table(["would go" if dry_run else "pruned", "count", "about"], rows)
    if dry_run:
        out.print(inert("nothing was deleted" + (f" from {db}" if stored else "")))
    elif stored:
        out.print(inert(f"{db} is {decimal(shrunk)} smaller"))


def _seconds(age: str) -> float:
    """Parse an age. `30` and `6m` are refused, since as seconds or minutes they delete all."""
    if not (match := re.fullmatch(r"0|([0-9]{1,6})([hdw])", age)):
        hint = "should be hours, days or weeks, as in 12h, 30d or 8w"
        raise typer.BadParameter(hint, param_hint="--older-than")
    return int(match[1]) * _HOURS[match[2]] * 3600 if match[1] else 0


def _size(*files: Path) -> int:
    return sum(file.stat().st_size for file in files if file.exists())
