"""Turns a followed source into a target of the engine, and its payloads into items."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from pydantic import PositiveInt

from ujin.adapt.schedule import Schedule
from ujin.config import Caller, Config
from ujin.config.environment import Options
from ujin.diff.entries import EntryIdentity
from ujin.engine.poller import Poller
from ujin.extract.listing import ScrapeRules
from ujin.jobs.model import Job
from ujin.poll.list import ListPollable
from ujin.poll.rss import RssPollable
from ujin.poll.source import Source
from ujin.scrape.source import ScrapePollable
from ujin.session import Session
from ujin.session.resources import Resources
from ujin.sources import FeedEntry
from ujin.store import Claim, Database, TargetState, TargetStore
from ujin.store.items import Item, NewItems
from ujin.store.owners import Owners
from ujin.store.sources import OWNER, FollowedSource, Sources
from ujin.utils.values import short_hash

T = TypeVar("T")
R = TypeVar("R")

SCHEDULE = Schedule(base=1800, minimum=300, maximum=43_200)

_AT_ONCE = 8


class SourceSettings(Config):
    top_n: PositiveInt = 10
    scrape_rules: dict[str, Any] | None = None


class RefreshResult(NamedTuple):
    source: FollowedSource
    error: str | None = None
    #: False if the source was not due.
    fetched: bool = True


class _FeedWithAuthors(RssPollable):
    stored_name = "_Feed"

    def item(self, entry: FeedEntry, trace: EntryIdentity) -> dict[str, Any]:
        return super().item(entry, trace) | {"author": entry.author or None}


def pollable_of(source: FollowedSource, caller: Caller | None = None, **keys: Any) -> Source[Any]:
    """Build what polls a source, or raise `ConfigError` if its address or settings are bad."""
    settings = SourceSettings.parse(source.settings or {})
    config = {"url": source.url, "key": source.key} | keys
    if source.source_type == "rss":
        return _FeedWithAuthors.from_config(config, caller)
    if not settings.scrape_rules:
        # Only the page will do, and not a sitemap, since its order says which links are the top.
        return ScrapePollable.from_config(config | {"render": "http"}, caller)
    limit = ScrapeRules.parse(settings.scrape_rules, caller).most_items or settings.top_n
    return ListPollable.from_config(settings.scrape_rules | config | {"limit": limit}, caller)


def entries_of(source: FollowedSource, payload: Any) -> dict[str, Item]:
    """Return a payload's entries in the source's order, by a name that each keeps over time."""
    if source.source_type == "rss":
        # The `rss` kind has picked the new entries. The name only guards against adding one twice.
        new = payload["new_items"]
        return {short_hash(e["url"], e["title"], e["published"] or e["summary"]): e for e in new}
    if isinstance(payload, dict):
        links = payload["links"][: SourceSettings.parse(source.settings or {}).top_n]
        payload = [{"url": link["url"], "title": link["text"]} for link in links]
    items = (item | {"summary": item.get("summary") or item.get("content")} for item in payload)
    return {short_hash(item.get("url") or item): item for item in items}


def session_for(session: Session, source: FollowedSource) -> Session:
    """Return a session with the trust of whoever wrote the source, whoever asks for the poll."""
    return Session(session.crawler, operator=source.operator)


def item_limit(options: Options, *, operator: bool) -> int | None:
    """Return the count of items past which a source or a job adds none, if it has a limit."""
    return None if operator else options.max_caller_items


async def refresh(
    resources: Resources, source: FollowedSource, *, if_due: bool = False, **overrides: Any
) -> RefreshResult:
    """Have the engine poll a source and store its new items. `overrides` are config keys."""
    poller, database = resources.shared(Poller), resources.database
    job = _job_of(source, resources.options, overrides)
    target = poller.target_set.follow(job, await database.run(_claim_row, database, job.claim))
    if if_due and target.next_due > poller.clock():
        return RefreshResult(source, fetched=False)
    await poller.poll_shared(target)
    error = target.skipped or target.error
    await database.run(Sources(database).record_poll, source.id, error)
    return RefreshResult(source, error)


def _job_of(source: FollowedSource, options: Options, overrides: dict[str, Any]) -> Job:
    max_items = item_limit(options, operator=source.operator)
    # The claim leaves out the overrides, or a `--timeout` would count as an edit of the source.
    job = Job.of(pollable_of(source), SCHEDULE, operator=source.operator)
    # Two sources on one URL each have their own baseline.
    origin = short_hash(job.claim.origin, source.id, source.operator)
    return replace(
        job,
        claim=job.claim._replace(origin=origin),
        source=pollable_of(source, **overrides) if overrides else job.source,
        items_of=lambda payload: NewItems(source.id, entries_of(source, payload), max_items),
    )


def _claim_row(database: Database, claim: Claim) -> TargetState:
    [state] = TargetStore(database).claim([claim], OWNER)
    # An edit of the source's address leaves its old row behind.
    Owners(database).note_rows(OWNER, {state.id}, {claim.key})
    Owners(database).drop_early_edits(OWNER, claim.key)
    return state


def forget_deleted(resources: Resources, sources: Sequence[FollowedSource]) -> None:
    """Free the targets of all followed sources but these."""
    followed = resources.shared(Poller).target_set.followed
    for key in followed.keys() - {source.key for source in sources}:
        del followed[key]


async def peek(session: Session, source: FollowedSource) -> list[Item]:
    """Return a source's current entries and store nothing. Raise `PollError` on a failure."""

    async def nothing() -> None:
        return None

    verdict = await pollable_of(source).examine(session_for(session, source), None, nothing)
    return list(entries_of(source, verdict.result.payload).values())


async def map_concurrently(values: Sequence[T], work: Callable[[T], Awaitable[R]]) -> list[R]:
    """Await `work` for each value, a few at a time, and return the results in order."""
    slots = asyncio.Semaphore(_AT_ONCE)

    async def one(value: T) -> R:
        async with slots:
            return await work(value)

    tasks = [asyncio.create_task(one(value)) for value in values]
    try:
        return list(await asyncio.gather(*tasks))
    finally:
        for task in tasks:
            task.cancel()
