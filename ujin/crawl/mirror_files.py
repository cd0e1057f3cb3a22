"""Writes and deletes the files of a crawl's folder, and lists each change to them."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from ujin.crawl.folder import Folder, checksum, file_text, paths_for
from ujin.crawl.relinking import relink
from ujin.extract.urls import clean_url, page_key
from ujin.store.folders import FolderPage, FolderStore
from ujin.utils.values import json_line, short_hash

logger = logging.getLogger(__name__)


def id_of(key: str) -> str:
    return short_hash(key)


class MirrorFiles:
    """Touches only the files that ujin wrote. All its methods block.

    A file is written before its change is listed, and the change is listed before the store says
    so. So a kill may list a change twice, but loses none.
    """

    def __init__(self, root: Path, store: FolderStore, changes_file: Path) -> None:
        self._folder, self._store, self._changes_file = Folder(root), store, changes_file
        self._changes = Counter[str]()

    def adopt(self, keys: Iterable[str]) -> None:
        """Take over the files that an older ujin, or one whose state is lost, wrote for a site."""
        for site in {key.partition("?")[0].partition("/")[0] for key in keys}:
            for path in self._folder.pages_of(site):
                if self._store.is_taken(path) or not (file := self._folder.read(path)):
                    continue
                key = page_key(file.url)
                # Under any other name, it is a copy that somebody has made.
                if path in islice(paths_for(key), 2) and not self._store.get(id_of(key)):
                    page = FolderPage(id_of(key), file.url, path=path)
                    self._store.put(page._replace(written=file.checksum, listed=file.checksum))

    def put(
        self, key: str, scope: str, result: dict[str, Any], markdown: str, reading: dict[str, Any]
    ) -> None:
        """Store a page. Its file is written now if it has none, and otherwise by `update`."""
        facts = {name: value for name, value in result.items() if name != "content"}
        page = self._store.get(id_of(key)) or FolderPage(id_of(key), result["url"])
        page = page._replace(scope=scope, outcome="stored", moved_to=None)
        if page.path is None or not self._may_write(page.path, page.url):
            page = page._replace(path=self._free_path(key, result["url"]), written=None)
        assert page.path
        text = "" if self._folder.has(page.path) else file_text(facts, markdown)
        # Stored first, or after a kill the file would be adopted, and never be listed as added.
        written = checksum(text) if text else page.written
        row = page._replace(url=result["url"], written=written)
        self._store.put(row, content=[facts, markdown], reading=reading)
        if text:
            self._folder.write(page.path, text)

    def update(self, gone: Sequence[FolderPage]) -> Counter[str]:
        """Delete the files of pages that are gone, and rewrite each other file that differs."""
        for page in gone:
            self._drop(page)
        pages = self._store.all()
        paths = {page.id: page.path for page in pages if page.path}
        redirects = {page.id: paths.get(page.moved_to) for page in pages if page.moved_to}
        targets = redirects | paths

        @lru_cache(maxsize=65_536)
        def path_of(url: str) -> str | None:
            return targets.get(id_of(page_key(clean_url(url) or url)))

        for page in pages:
            self._update(page, path_of)
        return self._changes

    def _update(self, page: FolderPage, path_of: Callable[[str], str | None]) -> None:
        if not (page.path and (content := self._store.load(page.id, "content"))):
            return
        facts, markdown = content
        text = file_text(facts, relink(markdown, page.path, path_of))
        now = checksum(text)
        if now != page.written or not self._folder.has(page.path):
            if not self._may_write(page.path, page.url):
                return  # the page gets another file when it is next fetched
            self._folder.write(page.path, text)
        if now != page.listed:
            self._list("changed" if page.listed else "added", page)
        if (now, now) != (page.written, page.listed):
            self._store.put(page._replace(written=now, listed=now))

    def _drop(self, page: FolderPage) -> None:
        if page.path and (file := self._folder.read(page.path)):
            if file.checksum == page.written:
                self._folder.delete(page.path)
            else:
                logger.warning(
                    "%s is gone, but its file %s stays: it was edited", page.url, page.path
                )
        if page.path and page.listed:
            self._list("removed", page)
        if page.moved_to and page.outcome:  # links to it still lead to a page
            redirect = page._replace(path=None, written=None, listed=None)
            self._store.put(redirect, content=None, reading=None)
        elif page.path and self._folder.read(page.path):  # so that the file is not adopted again
            self._store.put(page._replace(listed=None), content=None, reading=None)
        else:
            self._store.delete(page.id)

    def _free_path(self, key: str, url: str) -> str:
        free = (path for path in paths_for(key) if not self._store.is_taken(path))
        return next(path for path in free if self._may_write(path, url))

    def _may_write(self, path: str, url: str) -> bool:
        file = self._folder.read(path)
        return file.is_of(url) if file else not self._folder.has(path)

    def _list(self, change: str, page: FolderPage) -> None:
        when = datetime.now(UTC).isoformat(timespec="seconds")
        line = json_line({"change": change, "path": page.path, "url": page.url, "time": when})
        with self._changes_file.open("a", encoding="utf-8") as file:
            file.write(f"{line}\n")
        self._changes[change] += 1
