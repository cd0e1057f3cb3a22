"""Polls a followed source as the target that it is, and stores its new entries as items."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from random import Random
from typing import Any, NamedTuple, TypeVar

from pydantic import PositiveInt

from ujin.adapt.schedule import Schedule
from ujin.config import Caller, Config
from ujin.diff.entries import EntryIdentity
from ujin.engine.target import Target
from ujin.errors import ConfigError, UjinError
from ujin.extract.listing import ScrapeRules
from ujin.jobs.model import Job
from ujin.poll.base import PollResult
from ujin.poll.list import ListPollable
from ujin.poll.rss import RssPollable
from ujin.poll.source import Source
from ujin.scrape.source import ScrapePollable
from ujin.session import Session
from ujin.sources import FeedEntry
from ujin.store import TargetStore
from ujin.store.items import Item, Items
from ujin.store.owners import Owners
from ujin.store.sources import OWNER, FollowedSource, Sources
from ujin.utils.values import short_hash

logger = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")

SCHEDULE = Schedule(base=1800, minimum=300, maximum=43_200)

_AT_ONCE = 8


class Settings(Config):
    top_n: PositiveInt = 10
    scrape_rules: dict[str, Any] | None = None


class Refreshed(NamedTuple):
    source: FollowedSource
    new: int = 0
    error: str | None = None
    #: False if it was not due.
    fetched: bool = True


class _Feed(RssPollable):
    stored_name = "_Feed"

    def item(self, entry: FeedEntry, trace: EntryIdentity) -> dict[str, Any]:
        return super().item(entry, trace) | {"author": entry.author or None}


def pollable_of(source: FollowedSource, caller: Caller | None = None, **keys: Any) -> Source[Any]:
    """Raises `ConfigError` for a source that cannot be polled."""
    settings = Settings.parse(source.settings or {})
    config = {"url": source.url, "key": source.key} | keys
    if source.source_type == "rss":
        return _Feed.from_config(config, caller)
    if not settings.scrape_rules:
        # With no sitemap to stand in for the page, whose order says which links are the top ones.
        return ScrapePollable.from_config(config | {"render": "http"}, caller)
    most = ScrapeRules.parse(settings.scrape_rules, caller).most_items or settings.top_n
    return ListPollable.from_config(settings.scrape_rules | config | {"limit": most}, caller)


def entries_of(source: FollowedSource, payload: Any) -> dict[str, Item]:
    """By a name that an entry keeps, in the source's own order."""
    if source.source_type == "rss":
        # Which are new is settled by now. The name only keeps a repeat from adding them twice.
        new = payload["new_items"]
        return {short_hash(e["url"], e["title"], e["published"] or e["summary"]): e for e in new}
    if isinstance(payload, dict):
        links = payload["links"][: Settings.parse(source.settings or {}).top_n]
        payload = [{"url": link["url"], "title": link["text"]} for link in links]
    items = (item | {"summary": item.get("summary") or item.get("content")} for item in payload)
    return {short_hash(item.get("url") or item): item for item in items}


def level_of(session: Session, source: FollowedSource) -> Session:
    """An address has the trust of whoever wrote it, whoever asks for it to be polled."""
    return Session(session.crawler, operator=source.operator)


def most_items(session: Session) -> int | None:
    """The count of items past which a caller's source or job adds none."""
    return None if session.operator else session.resources.options.max_caller_items


async def refresh(
    session: Session, source: FollowedSource, *, if_due: bool = False, **keys: Any
) -> Refreshed:
    database = session.resources.database
    store, pollable = TargetStore(database), pollable_of(source, **keys)
    job = Job.of(pollable, SCHEDULE)
    # Two sources on one URL each have their own baseline.
    claim = job.claim._replace(origin=short_hash(job.claim.origin, source.id, source.operator))
    [state] = await database.run(store.claim, [claim], OWNER)
    # An edit of its address leaves a row behind.
    await database.run(Owners(database).note_rows, OWNER, {state.id}, {source.key})
    await database.run(Owners(database).drop_early_edits, OWNER, source.key)
    target, new = Target(replace(job, claim=claim), state, store, time.time), 0
    if if_due and target.next_due > time.time():
        return Refreshed(source, fetched=False)
    try:
        result, target.version, baseline = await pollable.examine(
            level_of(session, source),
            target.version,
            lambda: database.run(store.baseline, target.id),
            cautious=target.is_cautious(time.time()),
        )
    except Exception as error:  # whatever one source does, the others go on
        if not isinstance(error, UjinError):
            logger.debug("Polling %s failed", source.key, exc_info=error)
        result, baseline = PollResult.failure(error), None
    if baseline:
        # The items go first: after a kill between the two, the next poll finds the same again.
        entries, most = entries_of(source, result.payload), most_items(level_of(session, source))
        try:
            new = await database.run(Items(database).add, source.id, entries, most)
        except ConfigError as refusal:  # the old baseline stays, so a later poll finds them again
            result, target.version = PollResult.failure(refusal), state.version
        else:
            await database.run(store.commit, target.id, baseline, result.changed)
    target.record(result, time.time(), Random())
    await database.run(store.save, [target.state()])
    await database.run(Sources(database).note, source.id, result.error)
    return Refreshed(source, new, result.error)


async def peek(session: Session, source: FollowedSource) -> list[Item]:
    """What it has now. Nothing is stored. Raises `PollError` if it fails."""

    async def nothing() -> None:
        return None

    verdict = await pollable_of(source).examine(level_of(session, source), None, nothing)
    return list(entries_of(source, verdict.result.payload).values())


async def each(things: Sequence[T], work: Callable[[T], Awaitable[R]]) -> list[R]:
    """A few at a time. The results are in order."""
    turns = asyncio.Semaphore(_AT_ONCE)

    async def one(thing: T) -> R:
        async with turns:
            return await work(thing)

    tasks = [asyncio.create_task(one(thing)) for thing in things]
    try:
        return list(await asyncio.gather(*tasks))
    finally:
        for task in tasks:
            task.cancel()
