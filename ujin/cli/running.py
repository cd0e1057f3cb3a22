"""Runs the engine for a command: logging, signals, progress and output."""

import asyncio
import gc
import json
import logging
import math
import os
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from ujin.cli.output import err, inert, out, print_text, report
from ujin.config.environment import Options
from ujin.config.secrets import secrets
from ujin.engine import daemon
from ujin.engine.poller import Poller
from ujin.engine.target import Target
from ujin.errors import ConfigError, PollError, UjinError
from ujin.jobs.targets import Plan
from ujin.poll.base import PollResult
from ujin.runtime.plugins import plugins
from ujin.runtime.sentry import report_errors
from ujin.session import embedded
from ujin.session.resources import Resources
from ujin.sinks.delivery import UNRECORDED
from ujin.store import MEMORY
from ujin.store.backlog import Backlog
from ujin.utils.extras import need
from ujin.utils.values import plain

T = TypeVar("T")

_JSON_FIELDS = (
    "outcome",
    "ok",
    "changed",
    "first",
    "status",
    "fingerprint",
    "error",
    "retry_after",
)


class _LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = "dim" if record.levelno < logging.WARNING else "yellow"
        for line in f"ujin: {self.format(record)}".splitlines():
            err.print(inert(line, style))


def start(**flags: object) -> Options:
    """Set up logging and plugins, and return the options, with each flag that is not None."""
    level = (os.environ.get("LOG_LEVEL") or "INFO").upper()
    if level not in logging.getLevelNamesMapping():
        raise ConfigError("LOG_LEVEL should be DEBUG, INFO, WARNING or ERROR")
    # Scrapy has much to say at INFO, and none of it is news to a user of the CLI.
    root = level if level == "DEBUG" else "ERROR"
    logging.basicConfig(level=root, format="%(message)s", handlers=[_LogHandler()])
    logging.getLogger("ujin").setLevel(level)
    secrets.guard_logs()
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")  # a locale that lacks a character loses no alert
    given = {name: value for name, value in flags.items() if value is not None}
    options = Options.load().model_copy(update=given)
    report_errors(options)
    plugins.load(options.plugins_dir)
    gc.freeze()  # what has been imported lives on, so no collection need look at it
    gc.set_threshold(20_000)  # at the default of 700, collecting takes much of each poll
    return options


def poller(db: Path, options: Options) -> Poller:
    resources = Resources.learning(db, options)
    logging.getLogger(__name__).info("state is in %s", db)
    return Poller(resources)


def sweep(poller: Poller, plan: Plan, *, due: bool, as_json: bool, verbose: bool) -> bool:
    """Poll the plan once, and return whether every poll succeeded and every event went out."""
    results: dict[Target, PollResult] = {}
    progress = Progress(
        TextColumn("polling"),
        BarColumn(),
        MofNCompleteColumn(),
        console=out if out.is_terminal else err,
        transient=True,
        redirect_stdout=out.is_terminal and not as_json,
        disable=not err.is_terminal,
    )

    def show(target: Target, result: PollResult) -> None:
        if not progress.disable:
            progress.advance(progress.task_ids[0])
        if as_json:
            results[target] = result
            return
        results[target] = PollResult(ok=result.ok, changed=result.changed, held=result.held)
        if verbose or result.outcome != "unchanged":
            out.print(report(target.key, result))

    async def main() -> None:
        poller.listeners.append(show)
        async with poller.open():
            await poller.load(plan)
            targets = poller.due() if due else poller.enabled()
            try:
                with progress:
                    progress.add_task("", total=len(targets))
                    await poller.sweep(targets)
            except asyncio.CancelledError:
                pass  # the changes that have been stored are still shown
        polled = [target for target in targets if target in results]
        if as_json:
            for target in polled:
                print(
                    _json_line(target.key, await poller.complete(target, results[target])),
                    flush=True,
                )
        else:
            changed = [target.key for target in polled if results[target].changed]
            out.print(inert(f"swept {len(polled)} target(s); changed: {changed or 'none'}"))

    if number := run(main, graceful=None):
        err.print("ujin: the sweep was interrupted")
        raise typer.Exit(128 + number)
    undelivered = show_backlog(poller)
    failed = any(result.missed for result in results.values())
    return not (failed or undelivered)


def serve(poller: Poller, plan: Plan, reread: Callable[[], Plan], *, verbose: bool) -> None:
    stop = asyncio.Event()

    async def main() -> None:
        err.print(f"ujin: watching {len(plan.jobs)} target(s); Ctrl-C stops", style="dim")
        poller.listeners.append(log_result if verbose else log_news)
        async with poller.open():
            await daemon.serve(poller, plan, reread, stop)

    run(main, graceful=stop.set)
    show_backlog(poller)


def need_extra(extra: str, command: str) -> None:
    need(extra, f"`ujin {command}`")


def once(work: Callable[[Resources], Awaitable[T]]) -> T:
    """Run `work` with a crawler, for a command that keeps no targets."""
    options = start()
    # A database file is needed only to keep the cookies of the sites that have a rule.
    db = options.default_db("scrape") if options.per_host_config_path else MEMORY
    resources = Resources.learning(db, options)
    resources.delivers = False

    async def main() -> T:
        async with embedded(resources):
            return await work(resources)

    try:
        return run_to_end(main)
    except PollError as error:
        raise UjinError(secrets.hide(str(error))) from None


def run_to_end(work: Callable[[], Awaitable[T]]) -> T:
    """Return the result of `work`, or exit with the shell's code for a signal that stops it."""
    results: list[T] = []

    async def main() -> None:
        results.append(await work())

    if number := run(main, graceful=None):
        raise typer.Exit(128 + number)
    return results[0]


def log_result(target: Target, result: PollResult) -> None:
    wait = max(0.0, target.next_due - time.time()) if target.scheduled else math.inf
    print_text(report(target.key, result, wait))


def log_news(target: Target, result: PollResult) -> None:
    if result.outcome != "unchanged":
        log_result(target, result)


def run(main: Callable[[], Awaitable[None]], graceful: Callable[[], None] | None) -> int:
    """Run `main`, and return the number of the signal that stopped it, or 0.

    The first signal calls `graceful`, if there is one. Any other signal cancels `main`.
    """
    received: list[int] = []

    async def guarded() -> None:
        task = asyncio.ensure_future(main())

        def on_signal(number: int) -> None:
            received.append(number)
            if graceful and len(received) == 1:
                graceful()
            else:
                task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    asyncio.run(guarded())
    return received[0] if received else 0


def _json_line(key: str, result: PollResult) -> str:
    row = {"key": key} | {
        name: getattr(result, name) for name in (*_JSON_FIELDS, "payload", "diff")
    }
    row |= {"minor": result.minor} if result.minor else {}
    return json.dumps(plain(row))


def show_backlog(poller: Poller) -> bool:
    """Print what is left in the outbox, and say whether any of it could not be delivered.

    A pending event that nothing has tried yet does not count, since another process has it.
    """
    database, session = poller.resources.database, poller.resources.session
    pending, failing, parked = Backlog(database).counts()
    database.close()
    if pending or parked:
        hint = f"`ujin outbox --db {database.name}` lists them"
        err.print(f"ujin: {pending} delivery(ies) pending, {parked} parked; {hint}", style="yellow")
    # On a full disk, the outbox does not show that its events were tried.
    unrecorded = pending and session and session.crawler.stats.get_value(UNRECORDED)
    return bool(failing or parked or unrecorded)
