"""`ujin preview` and `ujin import`, which help to write a targets file."""

import json
import os
import stat
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ujin.cli import flags
from ujin.cli.output import diff_lines, err, inert, out, print_json
from ujin.cli.reports import AsJson
from ujin.errors import ConfigError

_MAX_LINES = 60


def preview(
    url: Annotated[str, typer.Argument(metavar="URL", help="The page to look at.")],
    selectors: flags.Selectors = None,
    exclude: flags.Exclude = None,
    ignore: flags.Ignore = None,
    compare: Annotated[str | None, flags.COMPARE] = None,
    ignore_order: flags.IgnoreOrder = False,
    allow_empty: flags.AllowEmpty = False,
    render: flags.Render = False,
    wait: Annotated[float, typer.Option(min=0, max=3600, help="Seconds between fetches.")] = 2,
    fetches: Annotated[int, typer.Option(min=2, max=20, help="How many to compare.")] = 2,
    as_json: AsJson = False,
) -> None:
    """Show what would be compared of a page, and propose rules for what churns in it.

    \b
    Examples:
      ujin preview https://example.com/terms --compare main
      ujin preview https://example.com --wait 60      # for a clock with no seconds
    """
    from ujin.cli import running
    from ujin.engine.history import preview
    from ujin.poll.site import SitePollable
    from ujin.session.resources import Resources

    keys = {"exclude": exclude, "ignore": ignore, "compare": compare, "render": render}
    source = SitePollable(
        url, selectors, ignore_order=ignore_order, allow_empty=allow_empty, **keys
    )

    async def work(resources: Resources) -> dict[str, Any]:
        return await preview.preview(resources.running(operator=True), source, wait, fetches)

    report = running.once(work)
    if as_json:
        print_json(report)
    else:
        _show(report, json.loads(source.config_json) | {"url": source.url})


def _show(report: dict[str, Any], config: dict[str, Any]) -> None:
    from ujin.jobs.importing import dump

    _show_lines("This would be compared", report["content"])
    if furniture := report["furniture"]:
        lines = [f"{line['text']}  ({line['part']})" for line in furniture]
        _show_lines("\nA change only in this would be minor, and send nothing", lines)
    differed = "This differed between the fetches" + ", and is minor" * bool(report["minor"])
    titles = {"churn": differed, "remaining": "No rule was found for"}
    for name, title in titles.items():
        if report[name]:
            out.print(f"\n{title}:", style="bold")
            for line in list(diff_lines(report[name])) or [inert(f"    {report[name]['summary']}")]:
                out.print(line)
    rules: dict[str, Any] = {
        key: [*config.get(key, ()), *report[key]] for key in ("exclude", "ignore") if report[key]
    }
    if report["ignore_order"]:
        rules["ignore_order"] = True
    verdict = "Nothing differed between the fetches. " if report["stable"] else ""
    verdict += "You need no rule against a minor change. " * bool(report["minor"] and rules)
    out.print(
        f"\n{verdict}As a target{', with the proposed rules' if rules else ''}:", style="bold"
    )
    for text in dump({"targets": [{"site": config | rules}]}).splitlines():
        out.print(inert(text))


def _show_lines(title: str, lines: list[str]) -> None:
    out.print(f"{title}, {len(lines)} line(s):", style="bold")
    for line in lines[:_MAX_LINES]:
        out.print(inert(f"    {line}"))
    if len(lines) > _MAX_LINES:
        out.print(f"    … and {len(lines) - _MAX_LINES} more, which --json shows", style="dim")


def import_(
    file: Annotated[Path, flags.path_argument("FILE", "Another tool's file, zip or folder.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="PATH", help="Only save them, here.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", "-f", help="Replace that file.")] = False,
) -> None:
    """Make targets from changedetection.io, urlwatch, OPML or a list of URLs.

    They are printed with their secrets masked, and saved as targets.yaml unless that exists.

    \b
    Examples:
      ujin import changedetection-backup.zip
      ujin import ~/.config/urlwatch/urls.yaml -o pages.yaml
      ujin import subscriptions.opml
    """
    from ujin.config.environment import Options
    from ujin.jobs.importing import import_path

    try:
        imported = import_path(file, Options.load())
    except ConfigError as error:
        raise ConfigError(str(error) if str(file) in str(error) else f"{file}: {error}") from None
    path, text = output or Path("targets.yaml"), imported.text()
    try:
        if may_write := force or not path.exists():
            # It may hold passwords, so a new file is for its owner alone.
            path.touch(0o600)
            path.write_bytes(text.encode())
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None
    shown = text if output or _prints_to_a_file() else imported.text(mask_secrets=True)
    if output is None:
        typer.echo(shown.encode(), nl=False)
    elif not may_write:
        raise ConfigError(f"{path} exists; --force replaces it")
    for loss in imported.lost:
        err.print(inert(f"ujin: {loss}", "yellow"))
    place = f"saved as {path}" if may_write else f"only printed, since {path} exists"
    if shown != text:
        place += "; secrets are printed as ***" + ("" if may_write else ", and -o PATH saves them")
    err.print(inert(f"ujin: {len(imported.targets)} target(s), {place}"))


def _prints_to_a_file() -> bool:
    """Return whether the output is redirected to a file, which is of no use with masks in it."""
    try:
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    except (OSError, ValueError):
        return False
