"""`ujin mcp-serve`, which offers ujin's tools over the Model Context Protocol."""

from typing import Annotated

import typer

from ujin.cli.crawling import JobsDb
from ujin.cli.serving import Host, Port


def mcp_serve(
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Use this running `ujin jobs-serve`.")
    ] = None,
    http: Annotated[bool, typer.Option("--http", help="Serve /mcp over HTTP, not stdio.")] = False,
    host: Host = "127.0.0.1",
    port: Port = 8903,
    db: JobsDb = None,
) -> None:
    """Give a model tools to scrape, crawl and watch, over the Model Context Protocol.

    \b
    Examples:
      claude mcp add ujin -- ujin mcp-serve --db ~/ujin-jobs.db
      ujin mcp-serve --http
      ujin mcp-serve --base-url http://127.0.0.1:8902
    """
    from ujin.cli import running

    for extra in ("scrape", "mcp"):
        running.need_extra(extra, "mcp-serve")
    from ujin.cli import mcp_running

    mcp_running.serve(running.start(), base_url, db, (host, port) if http else None)
