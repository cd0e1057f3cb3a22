"""`ujin scrape` and `ujin scrape-serve`, which turn pages into data."""

from pathlib import Path
from typing import Annotated

import typer

from ujin.cli.crawling import JobsDb
from ujin.cli.flags import db_option
from ujin.cli.serving import HistoryLength, Host, Port
from ujin.errors import ConfigError


def scrape(
    urls: Annotated[
        list[str], typer.Argument(metavar="URL...", help="The pages, or files that list them.")
    ],
    modes: Annotated[
        list[str] | None,
        typer.Option(
            "--mode",
            metavar="MODE",
            help="links, article, auto, combined, structured, tables, images, metadata, feeds, "
            "contacts, html or markdown. Repeatable. [default: links]",
        ),
    ] = None,
    render: Annotated[
        str, typer.Option(metavar="HOW", help="auto, or one step alone: http, obscura or browser.")
    ] = "auto",
    db: Annotated[Path | None, db_option("scrape.db in UJIN_DATA_DIR")] = None,
) -> None:
    """Turn pages into data, and print a line of JSON for each.

    With several modes, each page is fetched once, and its line has them all under "extracts".
    Exits with 0, or with 3 if a page failed.

    \b
    Examples:
      ujin scrape https://example.com --mode markdown | jq -r .markdown
      ujin scrape https://example.com/a https://example.com/b --mode article
      ujin scrape https://example.com --mode tables --mode metadata
    """
    import asyncio
    import json
    import logging

    from ujin.cli import running
    from ujin.scrape import ScrapeConfig, ScrapeResult, build_scrape_service
    from ujin.scrape.query import ScrapeQuery, listed_modes, listed_urls

    options, names, failed = running.start(), listed_modes(modes or ["links"]), []
    ScrapeQuery.of("", names if names[1:] else names[0], render=render)
    if not (urls := list(listed_urls(urls, options))):
        raise ConfigError("the file of URLs is empty")
    # With no cache to answer from, a cooldown would only fail the host's other pages.
    config = ScrapeConfig.from_env().model_copy(update={"host_cooldown_secs": 0})
    db = db or options.default_db("scrape")
    logging.getLogger(__name__).info("state is in %s", db)

    async def main() -> None:
        service, parts, close = await build_scrape_service(config, db=db)
        slots = asyncio.Semaphore(parts.config.batch_max_concurrency)

        async def scrape_one(url: str) -> ScrapeResult:
            try:
                async with slots:
                    if not names[1:]:
                        return await service.scrape(url, mode=names[0], render=render)
                    extracts = await service.scrape_multi(url, modes=names, render=render)
                    return ScrapeResult.of_modes(extracts)
            except Exception as error:  # one failing page must not lose the other results
                return ScrapeResult.failure(url, error)

        tasks = [asyncio.create_task(scrape_one(url)) for url in urls]
        try:
            for task in tasks:
                print(json.dumps((result := await task).to_dict()), flush=True)
                per_mode = result.extracts.values() if result.extracts else [result]
                if any(part.strategy_used == "error" for part in per_mode):
                    failed.append(result.url)
        finally:
            for task in tasks:
                task.cancel()
            await close()

    signal_number = running.run(main, graceful=None)
    raise typer.Exit(128 + signal_number if signal_number else 3 if failed else 0)


def scrape_serve(
    host: Host = "127.0.0.1",
    port: Port = 8901,
    db: JobsDb = None,
    history_length: HistoryLength = None,
) -> None:
    """Scrape over HTTP, until stopped. The routes are at /docs.

    \b
    Examples:
      ujin scrape-serve
      PER_HOST_CONFIG_PATH=rules.yaml ujin scrape-serve --port 9001
    """
    from ujin.cli import running, services

    running.need_extra("scrape", "scrape-serve")
    services.scrape_service(db, host, port, history_length)
