"""The compare keys, as the flags of each command that takes them."""

from typing import Annotated

import typer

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
COMPARE = typer.Option(metavar="WHAT", help="text, main, links, html or bytes.")
IgnoreOrder = Annotated[
    bool, typer.Option("--ignore-order", help="Lines that only moved do not count.")
]
IgnoreSeen = Annotated[
    bool, typer.Option("--ignore-seen", help="A return to a recent version does not count.")
]
AllowEmpty = Annotated[bool, typer.Option("--allow-empty", help="A selector may match nothing.")]
Render = Annotated[bool, typer.Option("--render", help="Run the page's scripts first.")]
