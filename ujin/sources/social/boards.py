"""Searching the threads of 4chan's boards, by its read-only API."""

import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ujin.config.secrets import secrets
from ujin.errors import PollError
from ujin.extract.text import html_to_text
from ujin.session import Session
from ujin.sources.upstream import Upstream
from ujin.utils.threads import compute
from ujin.utils.values import dig

Hit = dict[str, Any]

# Its rules ask for at least this between two fetches of one thing. An archived thread is final.
_FRESH_SECS = 10.0
_MOST_KEPT = 5000


@dataclass
class Findings:
    hits: list[Hit] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


class Boards:
    def __init__(self) -> None:
        self._catalogs: dict[str, tuple[float, list[Hit]]] = {}
        self._archived: dict[tuple[str, int], Hit] = {}

    async def search(
        self,
        session: Session,
        query: str,
        boards: Sequence[str],
        most_live: int,
        most_archived: int,
    ) -> Findings:
        """The threads whose first post has every word, the best first."""
        api, found, failed = Upstream(session, "4chan"), Findings(), 0
        threads: dict[tuple[str, int], Hit] = {}
        for board in (boards := list(dict.fromkeys(boards))):
            faults, known = [], len(threads)
            for part in (
                self._live(api, board, most_live),
                self._archive(api, board, most_archived),
            ):
                try:
                    async for thread in part:
                        threads.setdefault((board, thread["thread_no"]), thread)
                except PollError as error:
                    faults.append(secrets.hide(f"/{board}/: {error}"))
            found.warnings += dict.fromkeys(faults)
            failed += bool(faults) and len(threads) == known
        if failed == len(boards):
            found.error = f"every board failed: {found.warnings[0]}"
        words = query.casefold().split()
        ranked = [(rank, hit) for hit in threads.values() if (rank := _rank(hit, words))]
        found.hits = [hit for _, hit in sorted(ranked, key=lambda pair: pair[0], reverse=True)]
        return found

    async def _live(self, api: Upstream, board: str, most: int) -> AsyncIterator[Hit]:
        now = time.monotonic()
        self._catalogs = {
            b: kept for b, kept in self._catalogs.items() if now - kept[0] < _FRESH_SECS
        }
        if (kept := self._catalogs.get(board)) is None:
            pages = await api.json(f"/{board}/catalog.json")
            if not isinstance(pages, list) or not all(
                isinstance(dig(p, "threads"), list) for p in pages
            ):
                raise api.unreadable("is no catalog")
            posts = [post for page in pages for post in page["threads"] if _is_post(post)]
            hits = await compute(lambda: [_hit(board, post, archived=False) for post in posts])
            kept = self._catalogs[board] = time.monotonic(), hits
        for hit in kept[1][:most]:
            yield hit

    async def _archive(self, api: Upstream, board: str, most: int) -> AsyncIterator[Hit]:
        """Its list has only numbers, the oldest first, so each thread is a request."""
        numbers = await api.json(f"/{board}/archive.json") if most else []
        if not isinstance(numbers, list) or not all(type(number) is int for number in numbers):
            raise api.unreadable("is no archive")
        for number in sorted(numbers, reverse=True)[:most]:
            if (hit := self._archived.get((board, number))) is None:
                try:
                    post = dig(await api.json(f"/{board}/thread/{number}.json"), "posts.0")
                except PollError as error:
                    if error.status == 404:  # it has been pruned since it was listed
                        continue
                    raise
                if not _is_post(post):
                    raise api.unreadable("is no thread")
                hit = self._archived[board, number] = _hit(board, post, archived=True)
                if len(self._archived) > _MOST_KEPT:
                    del self._archived[next(iter(self._archived))]
            yield hit


def _is_post(post: Any) -> bool:
    return type(dig(post, "no")) is int


def _hit(board: str, post: dict[str, Any], *, archived: bool) -> Hit:
    subject, text = (html_to_text(str(post.get(name) or "")) for name in ("sub", "com"))
    return {
        "title": subject or text.partition("\n")[0][:80],
        "url": f"https://boards.4chan.org/{board}/thread/{post['no']}",
        "content": text,
        "board": board,
        "thread_no": post["no"],
        "archived": archived,
    }


def _rank(hit: Hit, words: list[str]) -> tuple[int, bool, int] | None:
    title, text = hit["title"].casefold(), hit["content"].casefold()
    if not all(word in title or word in text for word in words):
        return None
    score = sum(word in title for word in words) + (" ".join(words) in f"{title} {text}")
    return score, not hit["archived"], hit["thread_no"]
