"""The command line. Each command imports what it needs when it runs, so that help is quick."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from ujin import __version__
from ujin.cli import (
    authoring,
    crawling,
    dismissing,
    feeds,
    fleet,
    history,
    mcp,
    page,
    polling,
    renderers,
    rendering,
    reports,
    scraping,
    serving,
    starting,
    upkeep,
    watches,
)
from ujin.errors import UjinError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    starting.demo,
    starting.init,
    starting.doctor,
    polling.sweep,
    polling.serve,
    polling.watch,
    authoring.preview,
    watches.changes,
    history.history,
    history.diff,
    history.why,
    history.replay,
    dismissing.dismiss,
    scraping.scrape,
    scraping.scrape_serve,
    page.page,
    crawling.crawl,
    crawling.share,
    rendering.html,
    rendering.markdown,
    rendering.screenshot,
    rendering.stats,
    rendering.scale,
    renderers.obscura_build,
    serving.jobs_serve,
    serving.api,
    mcp.mcp_serve,
    reports.learned,
    reports.outbox,
    upkeep.backup,
    upkeep.prune,
):
    app.command()(command)
# In a search, `-word` excludes a word, so neither it nor `-h...` may be taken for an option.
app.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})(
    crawling.search
)
app.command("list")(watches.list_)
app.command("import")(authoring.import_)
app.add_typer(feeds.app, name="feeds")
app.add_typer(fleet.app, name="fleet")
app.add_typer(serving.plan_app, name="plan")


def _show_version(requested: bool) -> None:
    if requested:
        print(f"ujin {__version__}")
        raise typer.Exit


@app.callback()
def _ujin(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Watch pages, feeds, APIs and commands, and say what changed.

    \b
    Examples:
      ujin demo
      ujin watch https://example.com --selector h1
      ujin scrape https://example.com --mode article
      ujin init && ujin serve targets.yaml
    """


def main() -> None:
    # Imports make many objects and little garbage, so collecting waits for `running.start`.
    gc.set_threshold(300_000)
    atexit.register(gc.freeze)  # Otherwise the exit would walk every object once more.
    try:
        app(prog_name="ujin")
    except UjinError as error:
        print(f"ujin: {error}", file=sys.stderr)
        sys.exit(1)
