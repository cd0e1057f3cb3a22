"""Orders, searches and filters a service's jobs for the dashboard."""

import time
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Literal, NamedTuple

from ujin.config.secrets import hide_in_urls
from ujin.engine.catalog import Catalog
from ujin.engine.target import Target
from ujin.poll.base import PollResult
from ujin.store.backlog import Backlog
from ujin.store.inbox import Inbox, Unread

# Another process's polls reach no listener here, so the index is then rebuilt this often.
_REBUILD_SECS = 10.0

JobState = Literal["unread", "failing", "paused"]


class JobSelection(NamedTuple):
    """The jobs that have a tag, or else all, with those of them that are in each state."""

    jobs: Collection[str]
    #: The jobs with unread changes, even if all are minor, starting with the latest alert.
    changed: dict[str, Unread]
    #: A job is `unread` if it has an unread alert, and `failing` if it cannot see or deliver.
    states: dict[JobState, Collection[str]]


class JobIndex:
    """Lists a catalog's failing jobs first, and then those that changed most recently.

    The order is updated as polls end, so that a page need not sort the jobs.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._revision, self._built_at = catalog, -1, 0.0
        #: The searchable text of each job, by id. The job that changed most recently is last.
        self._jobs: dict[str, str] = {}
        self._ids_by_row: dict[str, str] = {}
        self._tagged: dict[str, set[str]] = {}
        self._failing: dict[str, None] = {}
        self._paused: set[str] = set()
        self._watchlists: set[str] = set()
        catalog.poller.listeners.append(self._on_result)

    @property
    def tags(self) -> list[str]:
        return sorted(self._tagged, key=str.casefold)

    async def select(self, tag: str = "") -> JobSelection:
        catalog, database = self._catalog, self._catalog.resources.database
        unread = await database.run(Inbox(database).unread)
        stuck = await database.run(Backlog(database).stuck_targets)
        is_old = not catalog.polls_all and time.monotonic() - self._built_at > _REBUILD_SECS
        if is_old or self._revision != catalog.revision:
            await self._build()
        jobs: Collection[str] = self._tagged.get(tag, ()) if tag else self._jobs

        def selected(names: Iterable[str | None]) -> dict[str, None]:
            return {name: None for name in names if name and name in jobs}

        # The database may also hold the targets of files that this service does not serve. And
        # a watchlist's changes are articles, which are marked as read one by one.
        named = ((self._ids_by_row.get(one.target, ""), one) for one in unread)
        changed = {n: one for n, one in named if n in jobs and n not in self._watchlists}
        states: dict[JobState, Collection[str]] = {
            "unread": {name: None for name, one in changed.items() if one.has_alert},
            "failing": selected(chain(self._failing, map(self._ids_by_row.get, stuck))),
            "paused": selected(self._paused),
        }
        return JobSelection(jobs, changed, states)

    async def page(
        self, selection: JobSelection, state: JobState | None, search: str, offset: int, limit: int
    ) -> list[Target]:
        """Return a page of the jobs that have each search word in their name, id, URL or kind."""
        wanted = selection.states[state] if state else selection.jobs
        words, texts = search.casefold().split(), self._jobs
        names = (name for name in self._ordered(selection.states["failing"]) if name in wanted)
        found = (name for name in names if all(map(texts.get(name, "").__contains__, words)))
        shown = list(islice(found, offset, offset + limit))
        return await self._catalog.targets(*shown) if shown else []

    def _ordered(self, failing: Collection[str]) -> Iterator[str]:
        return chain(failing, (name for name in reversed(self._jobs) if name not in failing))

    async def _build(self) -> None:
        catalog = self._catalog
        self._revision, self._built_at = catalog.revision, time.monotonic()
        targets = sorted(
            await catalog.targets(), key=lambda one: one.changed_at * (one.changes > 1)
        )
        self._jobs = {
            target.key: _searchable_text(target, catalog.get(target.key).name) for target in targets
        }
        self._ids_by_row = {target.id: target.key for target in targets}
        self._tagged = {}
        for target in targets:
            for tag in target.job.tags:
                self._tagged.setdefault(tag, set()).add(target.key)
        self._paused = {name for name in self._jobs if not catalog.is_enabled(name)}
        self._failing = {t.key: None for t in targets if self._is_failing(t)}
        self._watchlists = {target.key for target in targets if _kind(target) == "watchlist"}

    def _on_result(self, target: Target, result: PollResult) -> None:
        if (name := target.key) not in self._jobs:
            return
        if result.changed and not result.first:
            self._jobs[name] = self._jobs.pop(name)
        if self._is_failing(target):
            self._failing[name] = None
        else:
            self._failing.pop(name, None)

    def _is_failing(self, target: Target) -> bool:
        return target.misses > 0 and target.key not in self._paused


def _kind(target: Target) -> str:
    return getattr(target.job.source, "kind", "")


def _searchable_text(target: Target, name: str) -> str:
    return f"{name} {target.key} {hide_in_urls(target.job.url or '')} {_kind(target)}".casefold()
