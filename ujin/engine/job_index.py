"""Orders and searches a service's jobs for the dashboard."""

import time
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from ujin.config.secrets import hide_in_urls
from ujin.engine.catalog import Catalog
from ujin.engine.target import Target
from ujin.poll.base import PollResult

# Another process's polls reach no listener here, so the index is then rebuilt this often.
_REBUILD_SECS = 10.0


class JobCounts(NamedTuple):
    jobs: int
    failing: int
    paused: int


class JobIndex:
    """Lists a catalog's failing jobs first, and then those that changed most recently.

    The order is updated as polls end, so a page costs the same however many jobs there are.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._revision, self._built_at = catalog, -1, 0.0
        #: The searchable text of each job, by id. The job that changed most recently is last.
        self._jobs: dict[str, str] = {}
        self._failing: dict[str, None] = {}
        self._paused: set[str] = set()
        catalog.poller.listeners.append(self._on_result)

    async def page(self, search: str, offset: int, limit: int) -> tuple[list[Target], JobCounts]:
        """Return a page of the jobs that have each search word in their name, id, URL or kind."""
        catalog = self._catalog
        is_old = not catalog.polls_all and time.monotonic() - self._built_at > _REBUILD_SECS
        if is_old or self._revision != catalog.revision:
            await self._build()
        names = list(islice(self._ordered(search.casefold().split()), offset, offset + limit))
        counts = JobCounts(len(self._jobs), len(self._failing), len(self._paused))
        return await catalog.targets(*names) if names else [], counts

    def _ordered(self, words: list[str]) -> Iterator[str]:
        rest = (name for name in reversed(self._jobs) if name not in self._failing)
        names = chain(self._failing, rest)
        return (name for name in names if all(map(self._jobs[name].__contains__, words)))

    async def _build(self) -> None:
        catalog = self._catalog
        self._revision, self._built_at = catalog.revision, time.monotonic()
        targets = sorted(
            await catalog.targets(), key=lambda one: one.changed_at * (one.changes > 1)
        )
        self._jobs = {
            target.key: _searchable_text(target, catalog.get(target.key).name) for target in targets
        }
        self._paused = {name for name in self._jobs if not catalog.is_enabled(name)}
        self._failing = {t.key: None for t in targets if self._is_failing(t)}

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


def _searchable_text(target: Target, name: str) -> str:
    kind = getattr(target.job.source, "kind", "")
    return f"{name} {target.key} {hide_in_urls(target.job.url or '')} {kind}".casefold()
