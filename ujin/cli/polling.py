"""`ujin sweep`, `serve` and `watch`, which poll targets from the terminal."""

from pathlib import Path
from typing import Annotated

import typer

from ujin.cli import flags

File = Annotated[Path, flags.path_argument("FILE", "A targets file.")]
Db = Annotated[Path | None, flags.db_option("FILE's name, ending in .db")]


def sweep(
    file: File,
    db: Db = None,
    due: Annotated[bool, typer.Option("--due", help="Poll only the targets that are due.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line per target.")] = False,
    verbose: flags.Verbose = False,
) -> None:
    """Poll every target once, and show what changed.

    Exits with 0, or with 3 if a target failed or was held back, or an event is undelivered.

    \b
    Examples:
      ujin sweep targets.yaml
      ujin sweep targets.yaml --json | jq 'select(.changed)'
      ujin sweep targets.yaml --due      # from cron, at each target's own pace
    """
    from ujin.cli import running
    from ujin.jobs.targets import default_db, load_targets

    options = running.start()
    plan = load_targets(file, options)
    poller = running.poller(db or default_db(file), options)
    if not running.sweep(poller, plan, due=due, as_json=as_json, verbose=verbose):
        raise typer.Exit(3)


def serve(file: File, db: Db = None, verbose: flags.Verbose = False) -> None:
    """Poll each target at its own learned pace, until stopped.

    The file is read again whenever it is saved.

    \b
    Examples:
      ujin serve targets.yaml
      ujin serve targets.yaml --db /var/lib/ujin/state.db --verbose
    """
    from ujin.cli import running
    from ujin.jobs.targets import default_db, load_targets

    options = running.start()
    plan = load_targets(file, options)
    poller = running.poller(db or default_db(file), options)
    running.serve(poller, plan, lambda: load_targets(file, options), verbose=verbose)


def watch(
    url: Annotated[str, typer.Argument(metavar="URL", help="The page to watch.")],
    selectors: flags.Selectors = None,
    exclude: flags.Exclude = None,
    ignore: flags.Ignore = None,
    compare: Annotated[str | None, flags.COMPARE] = None,
    ignore_order: flags.IgnoreOrder = False,
    ignore_seen: flags.IgnoreSeen = False,
    allow_empty: flags.AllowEmpty = False,
    render: flags.Render = False,
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", help="Post each event here.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="TIME", help="The first interval. [default: 60s]")
    ] = None,
    minimum: Annotated[
        str | None, typer.Option("--min", metavar="TIME", help="The shortest. [default: 5s]")
    ] = None,
    maximum: Annotated[
        str | None, typer.Option("--max", metavar="TIME", help="The longest. [default: 1h]")
    ] = None,
    db: Annotated[Path | None, flags.db_option("watch.db in UJIN_DATA_DIR")] = None,
    verbose: flags.Verbose = False,
) -> None:
    """Follow one page until stopped, with no file to write.

    \b
    Examples:
      ujin watch https://example.com/shop --selector .price --base 5m
      ujin watch https://example.com --exclude .ad --ignore '[0-9]+ visitors'
      ujin watch https://example.com --webhook http://127.0.0.1:9000/hook
    """
    from dataclasses import replace

    from ujin.cli import running
    from ujin.jobs.parse import Defaults, parse_target
    from ujin.jobs.targets import Plan

    options = running.start()
    config = {
        "url": url,
        "selectors": selectors,
        "exclude": exclude,
        "ignore": ignore,
        "compare": compare,
        "ignore_order": ignore_order,
        "ignore_seen": ignore_seen,
        "allow_empty": allow_empty,
        "render": render,
        "sinks": [{"webhook": {"url": webhook}}] if webhook else None,
        "base": base,
        "min": minimum,
        "max": maximum,
    }
    plan = Plan([replace(parse_target("site", config, Defaults()), keyed_events=True)])
    poller = running.poller(db or options.default_db("watch"), options)
    running.serve(poller, plan, lambda: plan, verbose=verbose)
