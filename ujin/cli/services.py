"""Runs the HTTP services, each with its engine."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ujin.cli.output import err
from ujin.cli.running import log_news, log_result, poller, run, show_backlog, start
from ujin.engine.catalog import Catalog
from ujin.jobs.files import Files
from ujin.registry import BuildContext
from ujin.session import embedded
from ujin.session.resources import Resources
from ujin.store import History

if TYPE_CHECKING:
    from fastapi import FastAPI


def service(
    make_app: Callable[[Catalog], "FastAPI"],
    files: Files,
    db: Path,
    host: str,
    port: int,
    *,
    verbose: bool,
    when_ready: Callable[[str], object] = str,
) -> None:
    """Serve an app and poll its jobs until a signal. `when_ready` gets the service's address."""
    from ujin.web.server import Server

    jobs, stop = catalog(files, db), asyncio.Event()
    jobs.poller.listeners.append(log_result if verbose else log_news)
    server = Server(make_app(jobs), host, port, files.options)

    async def main() -> None:
        async with polling(jobs, stop):
            count = len(jobs.definitions)
            err.print(f"ujin: {count} loaded; serving on {server.url}; Ctrl-C stops", style="dim")
            when_ready(server.url)
            await server.serve(stop)

    run(main, graceful=stop.set)
    show_backlog(jobs.poller)


def catalog(files: Files, db: Path) -> Catalog:
    engine = poller(db, files.options)
    _set_plugin_context(engine.resources)
    return Catalog(engine, files)


@asynccontextmanager
async def polling(jobs: Catalog, stop: asyncio.Event | None = None) -> AsyncIterator[None]:
    """Poll the jobs, and follow their files, until `stop` or the end of the block."""
    stop = stop or asyncio.Event()
    async with jobs.poller.open():
        await jobs.load()
        async with asyncio.TaskGroup() as tasks:
            following = tasks.create_task(jobs.follow())
            tasks.create_task(jobs.poller.run(stop))
            yield
            stop.set()
            following.cancel()


def scrape_service(db: Path | None, host: str, port: int, history_length: int | None) -> None:
    from ujin.scrape.service import CONCURRENCY
    from ujin.web.scrape import scrape_app
    from ujin.web.server import Server

    options, stop = start(history_length=history_length), asyncio.Event()
    resources = poller(db or options.jobs_db, options).resources
    # The database may be that of a jobs service, whose events are that service's to deliver.
    resources.concurrency, resources.delivers = CONCURRENCY, False
    _set_plugin_context(resources)
    server = Server(scrape_app(resources), host, port, options)

    async def main() -> None:
        async with embedded(resources):
            err.print(f"ujin: serving on {server.url}; Ctrl-C stops", style="dim")
            await server.serve(stop)

    run(main, graceful=stop.set)


def _set_plugin_context(resources: Resources) -> None:
    """Give plugins the history store and the scrape service, which only a service has."""
    from ujin.scrape import ScrapeService

    store = History(resources.database)
    resources.context = BuildContext(store=store, scrape_service=ScrapeService(resources))
