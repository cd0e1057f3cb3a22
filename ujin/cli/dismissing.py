"""`ujin dismiss`, which marks an alert as noise."""

from typing import Annotated, Any

import typer

from ujin.cli import flags
from ujin.cli.history import Key, local_time, open_target
from ujin.cli.output import inert, out, print_json, table
from ujin.cli.reports import AsJson


def dismiss(
    key: Key,
    version: Annotated[
        int | None, typer.Argument(help="The alert's version. [default: the last alert]")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the rule.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="List the dismissed alerts.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Remove that version's rule.")] = False,
    db: flags.StoredDb = None,
    as_json: AsJson = False,
) -> None:
    """Mark an alert as noise, so that changes like it are minor from now on.

    ujin derives the narrowest rule that it can, and shows which past alerts that would have hidden.

    \b
    Examples:
      ujin dismiss shop
      ujin dismiss shop 7 --dry-run
      ujin dismiss shop --list
      ujin dismiss shop 7 --undo
    """
    from ujin.cli import running
    from ujin.engine.history import dismissing
    from ujin.errors import NotFound
    from ujin.store import Dismissals

    if dry_run + listing + undo > 1:
        raise typer.BadParameter("give only one of --dry-run, --list and --undo")
    options = running.start()
    with open_target(db, key) as (database, target):
        if not (listing or undo):
            report = dismissing.dismiss(database, target.id, version, options, dry_run=dry_run)
            return print_json(report) if as_json else _show(target.key, report, stored=not dry_run)
        if undo:
            if not (stored := Dismissals(database).of(target.id)):
                raise NotFound(f"no alert of {target.key} has been dismissed")
            latest = max(stored, key=lambda dismissal: dismissal.ts).version
            Dismissals(database).remove(target.id, latest if version is None else version)
        rows = dismissing.dismissed(database, target.id)
    if as_json:
        return print_json(rows)
    out.print(inert(f"{target.key}: {len(rows)} dismissed alert(s)", "bold"))
    cells = [[r["version"], local_time(r["ts"]), rule] for r in rows for rule in r["rules"]]
    return table(["version", "dismissed", "rule"], cells) if cells else None


def _show(key: str, report: dict[str, Any], *, stored: bool) -> None:
    out.print(inert(f"For {key}, this {'is now' if stored else 'would be'} minor:", "bold"))
    for rule in report["rules"]:
        out.print(inert(f"    {rule}"))
    hidden = report["hidden"]
    out.print(
        f"It would have hidden {len(hidden)} of {report['alerts']} past alert(s):", style="bold"
    )
    for alert in hidden:
        out.print(inert(f"{alert['version']:>5}  {local_time(alert['ts'])}  {alert['summary']}"))
    if stored:
        out.print(f"To undo this, run the command again with {report['version']} --undo.")
