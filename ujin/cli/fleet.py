"""`ujin fleet`: deploys, starts and stops pollers on the scrapyd nodes listed in scrapy.cfg."""

import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ujin.cli.output import print_json, table
from ujin.cli.reports import AsJson
from ujin.errors import ConfigError
from ujin.utils.extras import need

if TYPE_CHECKING:
    from ujin.fleet.nodes import Node, NodeReport

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)

Project = Annotated[
    str | None, typer.Option(metavar="NAME", help="In place of the `project` in scrapy.cfg.")
]


@app.callback()
def fleet() -> None:
    """Poll on the scrapyd nodes of scrapy.cfg. Exits with 3 unless all is well on every node.

    \b
    Examples:
      ujin fleet deploy
      ujin fleet up targets.yaml
      ujin fleet status
    """


@app.command()
def deploy(
    version: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="scrapyd runs the highest. [default: the time]"),
    ] = None,
    egg: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="One that is built already.")
    ] = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Build this project's egg, and send it to each node."""
    nodes = _nodes(project)
    from ujin.fleet import eggs

    built = egg.read_bytes() if egg else eggs.build_egg()
    _show(eggs.deploy(nodes, built, version or str(int(time.time()))), as_json)


@app.command()
def up(
    file: Annotated[Path, typer.Argument(metavar="[FILE]", help="A targets file.")] = Path(
        "targets.yaml"
    ),
    on_nodes: Annotated[
        bool, typer.Option("--on-nodes", help="FILE is a path on each node, and is not sent.")
    ] = False,
    check: Annotated[bool, typer.Option(help="Check the file here first.")] = True,
    quiet_first: Annotated[
        bool, typer.Option("--quiet-first", help="First polls announce nothing.")
    ] = False,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Have each node poll its shard of the targets. A daemon that is up to date is left alone."""
    nodes = _nodes(project)
    from ujin.fleet import daemons

    name = "fleet-" + re.sub(r"[^\w-]", "_", nodes[0].project) + ".yaml"
    arguments = {"targets": str(file)} if on_nodes else {"targets": name} | _packed(file, check)
    _show(daemons.up(nodes, arguments, quiet=quiet_first), as_json)


@app.command()
def status(project: Project = None, as_json: AsJson = False) -> None:
    """Show whether each node polls its shard."""
    nodes = _nodes(project)
    from ujin.fleet import daemons

    _show(daemons.status(nodes), as_json)


@app.command()
def down(project: Project = None, as_json: AsJson = False) -> None:
    """Stop each node's shard. Its state stays, and so do the node's other jobs."""
    nodes = _nodes(project)
    from ujin.fleet import daemons

    _show(daemons.down(nodes), as_json)


def _nodes(project: str | None) -> "list[Node]":
    need("scrapyd", "`ujin fleet`", "scrapyd-client")
    from ujin.fleet.nodes import read_nodes

    return read_nodes(project)


def _packed(file: Path, check: bool) -> dict[str, str]:
    """Pack the targets file with its variables unexpanded, so that each node uses its own."""
    from ujin.cli import running
    from ujin.config.yamlfile import read_config
    from ujin.fleet.shard import packed
    from ujin.jobs.parse import Defaults
    from ujin.jobs.targets import parse_targets

    options = running.start()
    text = read_config(file, options, "targets file")
    try:
        if check:
            parse_targets(text, file, options, Defaults(will_poll=False))
    except ConfigError as error:
        hint = " (if only the nodes have its variables, give --no-check)" * ("${" in text)
        raise ConfigError(f"{error}{hint}") from None
    return packed(text)


def _show(reports: "Mapping[Node, NodeReport]", as_json: bool) -> None:
    from ujin.fleet.daemons import shards_of

    shards = shards_of(list(reports))
    rows = [
        {"node": node.name, "url": node.address, "shard": str(shards[node])} | report._asdict()
        for node, report in reports.items()
    ]
    if as_json:
        print_json(rows)
    else:
        heads = ["node", "url", "shard", "state", "detail"]
        table(heads, ([row[head] for head in heads] for row in rows))
    if not all(report.ok for report in reports.values()):
        raise typer.Exit(3)
