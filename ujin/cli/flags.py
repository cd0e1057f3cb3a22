"""Command-line options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def db_option(default: str) -> Any:
    """Return the `--db` option of a command, whose help names its `default`."""
    return typer.Option(metavar="PATH", help=f"The database. [default: {default}]")


def path_argument(metavar: str, help: str) -> Any:
    """Return a path argument that typer leaves unchecked, so that ujin words any error."""
    return typer.Argument(metavar=metavar, help=help, readable=False)


StoredDb = Annotated[Path | None, db_option("./targets.db, or UJIN_JOBS_DB")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show unchanged polls too.")]

Selectors = Annotated[
    list[str] | None,
    typer.Option("--selector", metavar="CSS", help="A region to keep. Repeatable."),
]
Exclude = Annotated[
    list[str] | None, typer.Option(metavar="CSS", help="A region to cut. Repeatable.")
]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="REGEX", help="Text that does not count. Repeatable.")
]
COMPARE = typer.Option(
    metavar="WHAT", help="auto, text, main, links, html or bytes. [default: auto]"
)
IgnoreOrder = Annotated[
    bool, typer.Option("--ignore-order", help="Lines that only moved do not count.")
]
IgnoreSeen = Annotated[
    bool, typer.Option("--ignore-seen", help="A return to a recent version does not count.")
]
AllowEmpty = Annotated[bool, typer.Option("--allow-empty", help="A selector may match nothing.")]
Render = Annotated[bool, typer.Option("--render", help="Run the page's scripts first.")]
