"""Runs a crawl for the command line: its progress, and where its pages go."""

import json
import logging
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, aclosing, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TextIO

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from ujin.cli import running
from ujin.cli.output import err
from ujin.config.environment import Options
from ujin.crawl.mirror import Mirror
from ujin.crawl.opening import name_of, opened
from ujin.crawl.run import Crawl, CrawledLink, CrawlInterrupted, describe_cut
from ujin.crawl.spec import CrawlSpec
from ujin.crawl.spider import run_crawl
from ujin.errors import ConfigError
from ujin.session import Session, embedded
from ujin.session.resources import Resources
from ujin.store import MEMORY
from ujin.utils.extras import need
from ujin.utils.threads import block

logger = logging.getLogger(__name__)

_REPORT_SECS = 10.0
_OTHER_FORMATS = (".csv", ".tsv", ".txt", ".md", ".xml", ".html", ".xlsx")


def run(spec: CrawlSpec, db: Path, options: Options, output: Path | None, *, resume: bool) -> int:
    """Run a crawl, and return the command's exit code."""
    need("web", "`ujin crawl`", "trafilatura", "html-to-markdown")
    is_folder = output is not None and (
        output.is_dir() or output.suffix.lower() not in (".jsonl", ".json", ".jl", ".ndjson")
    )
    if output and not output.is_dir() and output.suffix.lower() in _OTHER_FORMATS:
        raise ConfigError(f"--output is a .jsonl file or a folder, and not {output.suffix}")
    is_kept = spec.mode == "persist"
    resources = Resources.learning(db if is_kept else MEMORY, options)
    resources.concurrency, resources.delivers = spec.max_concurrent, False
    if is_kept:
        logger.info("state is in %s", db)
    # The pages of a folder are not written again, so another folder is another crawl.
    name = name_of(spec, str(output.resolve()) if output and is_folder else None)
    modes = ("article", "markdown") if is_folder else ("article",)
    failed: list[bool] = []

    async def main() -> None:
        async with (
            embedded(resources) as session,
            opened(session, spec, name, modes, resume=resume) as crawl,
        ):
            if crawl.fetched:
                logger.info("resuming after %d page(s); --restart starts afresh", crawl.fetched)
            with _naming_write_errors(output):
                if output and is_folder:
                    failed.append(await _to_folder(crawl, session, output))
                else:
                    failed.append(await _to_lines(crawl, output))

    again = "; the same command resumes it" if is_kept else ""
    try:
        number = running.run(main, graceful=None)
    except CrawlInterrupted as error:
        raise CrawlInterrupted(f"the crawl has stopped{again}: {error}") from None
    finally:
        resources.database.close()
    if number:
        logger.warning("the crawl is interrupted%s", again)
    return 128 + number if number else 3 if any(failed) else 0


async def _to_folder(crawl: Crawl, session: Session, folder: Path) -> bool:
    await block(lambda: folder.mkdir(parents=True, exist_ok=True))
    with closing(Mirror(folder, crawl, session.resources.rules)) as mirror:
        await mirror.begin()
        failed = await _follow(crawl, mirror.note)
        changes = await mirror.finish()
    counts = ", ".join(f"{changes[how]} {how}" for how in ("added", "changed", "removed"))
    if changes:
        logger.info("pages in the folder: %s; they are listed in %s", counts, mirror.changes_file)
    else:
        logger.info("no page in the folder has changed")
    return failed


async def _to_lines(crawl: Crawl, output: Path | None) -> bool:
    with ExitStack() as stack:

        @cache
        def file() -> TextIO:
            """Open the output at the first page, so that a crawl with none erases nothing."""
            if output is None:
                return sys.stdout
            output.parent.mkdir(parents=True, exist_ok=True)
            return stack.enter_context(output.open("w", encoding="utf-8"))

        async def write(result: dict[str, Any] | None) -> None:
            if result:
                await block(lambda: print(json.dumps(result), file=file(), flush=True))

        async for result in crawl.earlier():
            await write(result)
        return await _follow(crawl, lambda crawled: write(crawled.result))


async def _follow(crawl: Crawl, write: Callable[[CrawledLink], Awaitable[None]]) -> bool:
    """Write each page and a summary. Return whether a start URL failed, or no page was had."""
    counts, budget = crawl.frontier.counts, crawl.spec.max_pages or 0
    columns = (
        TextColumn("crawling"),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.description}"),
    )
    progress = Progress(
        *columns, console=err, transient=True, redirect_stdout=False, disable=not err.is_terminal
    )
    bar, reported, failed = progress.add_task(""), time.monotonic(), False
    with progress:
        async with aclosing(run_crawl(crawl)) as results:
            async for crawled in results:
                await write(crawled)
                if crawled.error:
                    logger.warning("%s: %s", crawled.url, crawled.error)
                failed |= crawled.exception is not None and crawled.route[0].depth == 0
                total = min(budget, crawl.fetched + counts["waiting"] + counts["taken"])
                progress.update(
                    bar,
                    completed=crawl.fetched + 1,
                    total=total,
                    description=f"{counts['failed']} failed",
                )
                if not err.is_terminal and time.monotonic() - reported > _REPORT_SECS:
                    reported = time.monotonic()
                    logger.info("%d of %d page(s)", crawl.fetched, total)
    cut_short = crawl.frontier.cut_short
    logger.info(
        "crawled %d page(s); %d failed, %d refused%s",
        counts["stored"],
        counts["failed"],
        counts["refused"],
        f"; {describe_cut(cut_short, as_flags=True)}" if cut_short else "",
    )
    return failed or not (counts["stored"] or crawl.frontier.is_shared)


@contextmanager
def _naming_write_errors(output: Path | None) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ConfigError(f"cannot write to {output or 'stdout'}: {error.strerror}") from None
