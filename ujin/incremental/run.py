"""One incremental run: its parts, and what it stores when it ends."""

import logging
from collections.abc import Sequence
from dataclasses import asdict

from scrapy import Request
from scrapy.crawler import Crawler

from ujin import signals
from ujin.config.environment import Options
from ujin.config.secrets import secrets
from ujin.incremental.alarms import Alarms, Tally
from ujin.incremental.budget import Budget
from ujin.incremental.identity import Identifier
from ujin.incremental.items import ItemGate
from ujin.incremental.ledger import Ledger
from ujin.incremental.options import IncrementalOptions
from ujin.incremental.outcomes import Outcomes
from ujin.incremental.progress import CrawlProgress
from ujin.incremental.report import RemovedFile, RunReport
from ujin.incremental.requests import PageRequests
from ujin.incremental.sitemaps import Sitemaps
from ujin.store import SinkRef
from ujin.store.spider_items import Removal, SpiderItems
from ujin.store.spider_pages import SpiderPages
from ujin.store.spider_states import SpiderState
from ujin.utils.code import code_hash

logger = logging.getLogger(__name__)

#: A page is forgotten once the spider has not asked for it in this many runs.
_KEEP_RUNS = 10
_SIZES_KEPT = 5


class PagesRun:
    """A run that makes requests conditional, and lets every item through."""

    def __init__(
        self,
        crawler: Crawler,
        state: SpiderState,
        progress: CrawlProgress,
        sitemaps: Sitemaps,
        budget: Budget[Request] | None,
        limits: Options,
    ) -> None:
        self.crawler, self.state, self.progress = crawler, state, progress
        self.sitemaps, self.budget = sitemaps, budget
        max_bytes = limits.max_response_bytes
        self.requests = PageRequests(crawler, state, progress, sitemaps, budget, max_bytes)
        self.outcomes = Outcomes(state, progress, sitemaps, self.requests)

    async def end(self, reason: str) -> None:
        if reason == "finished":
            pages = SpiderPages(self.state)
            await self.state.database.run(pages.forget_unreached, self.progress.crawl - _KEEP_RUNS)


class ItemsRun:
    """The part of a run that exports only what differs, and reports what is gone or broken."""

    def __init__(
        self,
        pages: PagesRun,
        options: IncrementalOptions,
        sinks: Sequence[SinkRef],
        removed_file: RemovedFile | None,
    ) -> None:
        crawler, state, progress = pages.crawler, pages.state, pages.progress
        self._crawler, self._state, self._progress = crawler, state, progress
        self._pages, self._options = pages, options
        self._identifier = Identifier(options.item_key, options.ignore_fields)
        self._code = code_hash(crawler.spider)
        self._alarms = Alarms(
            progress.tally,
            Tally(**state.memory.get("tally", {})),
            state.memory.get("sizes", ()),
            ignored=options.ignore_fields or (),
            is_edited=state.memory.get("code") != self._code,
        )
        ledger = Ledger(state, progress.crawl, self._identifier, export_all=options.export_all)
        self.gate = ItemGate(crawler, state, ledger, self._alarms, options)
        self._report = RunReport(crawler, state, self._identifier, sinks, removed_file)

    async def end(self, reason: str, failure: str | None) -> None:
        """Take the run's items for seen, unless it looks broken or its exports had a `failure`."""
        progress, is_finished = self._progress, reason == "finished"
        if self.gate.unsettled:
            failure = failure or "an item was still on its way when the spider closed"
        await self._pages.outcomes.close()
        self._note_gaps(is_finished)
        is_whole = is_finished and not progress.is_partial
        problems = await self._raise_alarms(is_whole)
        if failure:
            logger.error("The next run exports this run's items again, since %s", failure)
        if problems and not self._options.accept:  # the pages may be at fault, so get them again
            await self._state.database.run(SpiderPages(self._state).forget_lastmods, progress.crawl)
        elif not failure:
            await self._report.commit(await self._removal(reason))
            if is_whole:
                await self._remember_tally()
            if is_finished:
                await self._state.remember(finished=progress.crawl)
        if not is_finished and (jobdir := self._crawler.settings.get("JOBDIR")):
            await self._state.remember(paused=progress.paused_in(jobdir))
        if problems or failure or is_finished:
            await self._report.notify([*problems, *filter(None, [failure])])
        self._log_totals()
        await self._report.deliver()

    def _note_gaps(self, is_finished: bool) -> None:
        stats, progress, budget = self._crawler.stats, self._progress, self._pages.budget
        if budget and budget.has_waiting:
            progress.leave_out("it stopped while pages waited for the budget")
        if stats.get_value("scheduler/unserializable") and not is_finished:
            progress.leave_out("JOBDIR could not keep some requests")
        # Each process of a scrapy-redis crawl sees only its share of the items.
        if "redis" in str(self._crawler.settings["SCHEDULER"]).lower():
            progress.leave_out("other processes may share its queue")
        if not progress.gaps and stats.get_value("log_count/ERROR"):
            progress.fail("an error was logged")

    async def _raise_alarms(self, is_whole: bool) -> list[str]:
        alarms = self._alarms.messages(is_whole=is_whole)
        if alarms and is_whole and (gap := self._progress.gap):
            alarms[0] += f" (the first error was {secrets.hide(gap)})"
        level = logging.WARNING if self._options.accept else logging.ERROR
        for message in alarms:
            logger.log(level, "Alarm: %s", message)
            self._crawler.stats.inc_value("ujin/incremental/alarms")
            await self._crawler.signals.send_catch_log_async(
                signals.alarm_raised, message=message, spider=self._crawler.spider
            )
        if alarms and not self._options.accept:
            logger.error(
                "The stored items stay as they were. If this run is right, repeat it with"
                " -s UJIN_INCREMENTAL_ACCEPT=1"
            )
        return alarms

    async def _removal(self, reason: str) -> Removal:
        """Return what is known to be gone.

        An item may move from one page to another. So it is gone only if every page has been checked
        since it was last seen, or if the page that was its own is gone.
        """
        progress = self._progress
        dead = await self._state.database.run(SpiderItems(self._state).count_dead, progress.crawl)
        # If most pages answer 404, it is more likely the site that is at fault.
        dead_since = progress.crawl if dead <= progress.tally.items else 0
        if reason == "finished" and not progress.gaps:
            return Removal(progress.oldest, dead_since)
        why = progress.gap or f"it stopped early ({reason})"
        more = f", and {progress.gaps - 1} more" if progress.gaps > 1 else ""
        self._crawler.stats.set_value("ujin/incremental/removals_held", secrets.hide(why))
        logger.info("Only items whose own page is gone count as removed: %s%s", why, more)
        return Removal(dead_since=dead_since)

    async def _remember_tally(self) -> None:
        tally = self._progress.tally
        has_collapsed = 2 * tally.items < self._alarms.usual_size  # and that was accepted
        sizes = [] if has_collapsed else self._state.memory.get("sizes", [])
        sizes = [*sizes, tally.items][-_SIZES_KEPT:]
        await self._state.remember(tally=asdict(tally), sizes=sizes, code=self._code)

    def _log_totals(self) -> None:
        options, identifier = self._options, self._identifier
        logger.info("Items: %s", self._report.totals())
        if withheld := self.gate.withheld:
            self._crawler.stats.set_value("ujin/incremental/items/withheld", withheld)
            logger.warning("Withheld %d items that lack a field which is usually filled", withheld)
        if options.ignore_fields is None and identifier.ignored:
            names = ", ".join(sorted(identifier.ignored))
            logger.info("Not compared, as the time of the scrape: %s", names)
        if options.item_key and self._progress.tally.items and not identifier.key_was_found:
            logger.warning("UJIN_ITEM_KEY: no item has %s", ", ".join(options.item_key))
