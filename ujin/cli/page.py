"""`ujin page`, which inspects one page and prints its properties."""

from typing import Annotated, Any

import typer

from ujin.cli.output import inert, out, print_json
from ujin.cli.reports import AsJson


def page(
    url: Annotated[str, typer.Argument(metavar="URL", help="A page, a feed or an OPML file.")],
    timeout: Annotated[float, typer.Option(min=0.001, help="Seconds for the fetch.")] = 20,
    crawler: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as PlaywrightScript.")
    ] = None,
    remote_server: Annotated[
        str | None, typer.Option(metavar="URL", help="Ask this `ujin scrape-serve`.")
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show its contents too.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show a page's properties, its reply and its entries. Exits with 3 if the fetch failed.

    \b
    Examples:
      ujin page https://example.com
      ujin page https://example.com/feed.xml --json | jq '.[-1].data'
    """
    if remote_server:
        from ujin.client import RemoteServer
        from ujin.config.environment import lookup

        server = RemoteServer(
            remote_server, api_key=lookup("UJIN_API_KEY", None), timeout=timeout + 30
        )
        sections = server.get_getj(url, name=crawler, timeout_s=timeout)
    else:
        sections = _inspect_locally(url, crawler, timeout)
    shown = [section for section in sections if verbose or section["name"] != "Contents"]
    if as_json:
        print_json(shown)
    for section in () if as_json else shown:
        out.print(inert(section["name"], "bold"))
        for line in _lines(section["name"], section["data"]):
            out.print(inert(f"  {line}"))
    if not next(
        section["data"]["is_valid"] for section in sections if section["name"] == "Response"
    ):
        raise typer.Exit(3)


def _inspect_locally(url: str, crawler: str | None, timeout: float) -> list[dict[str, Any]]:
    from ujin.cli import running
    from ujin.scrape.properties.crawlers import InspectionRequest
    from ujin.scrape.properties.service import PageService

    request = InspectionRequest.of(url, name=crawler, timeout_s=timeout)
    return running.once(lambda resources: PageService(resources).inspect(request)).sections


def _lines(name: str, data: Any) -> list[str]:
    if name == "Contents":
        return list(data["Contents"].splitlines())
    if name == "Entries":
        return ["  ".join(filter(None, [e["date_published"], e["title"], e["link"]])) for e in data]
    values = {k: ", ".join(map(str, v)) if isinstance(v, list) else v for k, v in data.items()}
    return [f"{key}: {value}" for key, value in values.items() if value is not None]
