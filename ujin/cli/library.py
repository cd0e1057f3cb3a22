"""The sources and entries of one database, as the commands of `ujin feeds` need them."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from ujin.cli import running
from ujin.cli.output import inert, out
from ujin.config.secrets import secrets, without_credentials
from ujin.config.yamlfile import read_bytes
from ujin.errors import Broken, ConfigError, NotFound, UjinError
from ujin.session.resources import Resources
from ujin.sources import parse_opml
from ujin.store.items import Item, Items, Match
from ujin.store.sources import FollowedSource, Sources
from ujin.utils.values import encodable_text, short_hash
from ujin.watchlists import reports
from ujin.watchlists.following import pollable_of
from ujin.watchlists.reader import FeedBackend, backend, entry_of

logger = logging.getLogger(__name__)

T = TypeVar("T")

_FRONT_PAGE_ITEMS = 200


class FeedLibrary:
    """Carries out the commands. It opens the database on first use, so `--help` creates none."""

    def __init__(
        self, db: Path | None, timeout: float, remote: str | None, *, verbose: bool
    ) -> None:
        self._db, self._timeout, self._remote, self.verbose = db, timeout, remote, verbose

    @cached_property
    def _resources(self) -> Resources:
        options = running.start()
        resources = running.poller(self._db or options.jobs_db, options).resources
        resources.delivers = False  # the database may be that of a jobs service
        return resources

    @property
    def sources(self) -> Sources:
        return Sources(self._resources.database)

    @property
    def items(self) -> Items:
        return Items(self._resources.database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if "_resources" in vars(self):
            self._resources.database.close()

    def fetch(self, work: Callable[[FeedBackend], Awaitable[T]], url: str | None = None) -> T:
        """Run `work` with an open backend. Any error is prefixed with `url`."""

        async def main() -> T:
            async with backend(self._resources, self._remote, self._timeout) as opened:
                return await work(opened)

        try:
            return running.run_to_end(main)
        except UjinError as error:
            raise UjinError(secrets.hide(f"{url}: {error}" if url else str(error))) from None

    def follow(self, sources: Sequence[FollowedSource]) -> None:
        known, new = {source.url for source in self.sources.all()}, []
        for source in sources:
            try:
                pollable_of(source)
            except ConfigError as error:
                logger.warning("%s is left out: %s", source.name, error)
                continue
            if source.url in known:
                out.print(inert(f"already following {source.name}"))
            else:
                known.add(source.url)
                new.append(source._replace(name=encodable_text(source.name)))
        for source in self.sources.put(*new):
            out.print(inert(f"following {source.id}  {source.name}  {secrets.hide(source.url)}"))

    def import_opml(self, file: Path) -> None:
        try:
            outlines = parse_opml(read_bytes(file, self._resources.options, "file"))
        except Broken as error:
            raise ConfigError(f"{file}: {error}") from None
        if not outlines:
            raise ConfigError(f"{file} has no feed")
        merged: dict[str, FollowedSource] = {}
        for one in outlines:  # a feed may be in several folders
            source = merged.get(one.url) or FollowedSource(
                one.title or one.url, one.url, "rss" if one.is_feed else "site"
            )
            merged[one.url] = source._replace(
                tags=tuple(dict.fromkeys([*source.tags, *one.folders]))
            )
        self.follow(list(merged.values()))

    def named(self, names: Sequence[str] | None, *, every: bool = False) -> list[FollowedSource]:
        if every:
            return self.sources.all()
        if not names:
            raise ConfigError("name a source by its id, URL or name, or give --all")
        return [self._source(name, self.sources.all()) for name in names]

    def _source(self, name: str, sources: list[FollowedSource]) -> FollowedSource:
        matches = [source for source in sources if name in (str(source.id), source.url)]
        matches = matches or [s for s in sources if s.name.casefold() == name.casefold()]
        # The address that was followed may be that of the page, and not of its feed.
        matches = matches or [
            s for s in sources if "://" in name and s.url.startswith(name.rstrip("/") + "/")
        ]
        if len(matches) > 1:
            raise ConfigError(
                f"{name!r} could be any of the sources {', '.join(str(s.id) for s in matches)}"
            )
        if not matches:
            raise NotFound(f"there is no source {name!r}; `ujin feeds sources` lists them")
        return matches[0]

    def switch(self, sources: Sequence[FollowedSource], *, active: bool) -> None:
        for source in self.sources.put(*(source._replace(active=active) for source in sources)):
            out.print(inert(f"{'enabled' if active else 'disabled'} {source.name}"))

    def entries(
        self,
        ids: Sequence[int] | None,
        source: str | None,
        equal: Mapping[str, Any],
        matches: Sequence[Match] = (),
        limit: int = -1,
    ) -> list[Item]:
        if ids:
            return [self.items.get(item) for item in ids]
        of_source = {"source_id": self.named([source])[0].id} if source else {}
        return self.items.find({**equal, **of_source}, matches, limit, originals=True)

    def mark(
        self,
        ids: Sequence[int] | None,
        source: str | None,
        values: Mapping[str, bool],
        *,
        every: bool = False,
    ) -> int:
        if not (ids or source or every):
            raise ConfigError("give the ids of entries, or --source")
        chosen = [item["id"] for item in self.entries(ids, source, {})]
        self.items.update(chosen, values)
        return len(chosen)

    def add(self, url: str) -> Item:
        page = self.fetch(lambda backend: backend.page(url), url)
        entry = entry_of(page) | {"url": without_credentials(url)}
        self.items.add(None, {short_hash(url): entry})
        [item] = self.items.find({"name": short_hash(url)}, limit=1, originals=True)
        self.items.update([item["id"]], {"bookmarked": True})
        return self.items.get(item["id"])

    def pages(self) -> Iterator[tuple[str, str]]:
        """Yield the file name and the HTML of each static page."""
        views: dict[str, tuple[str, dict[str, Any]]] = {
            "index.html": ("Newest", {}),
            "bookmarks.html": ("Bookmarks", {"bookmarked": True}),
        }
        views |= {f"{s.key}.html": (s.name, {"source_id": s.id}) for s in self.sources.all()}
        links = [(name, title) for name, (title, _) in views.items()]
        for name, (title, equal) in views.items():
            items = self.entries(None, None, equal, limit=-1 if equal else _FRONT_PAGE_ITEMS)
            yield name, reports.html(title, items, links[:2] if equal else links)
