"""Searching the threads of 4chan's boards, by its read-only API."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ujin.cache import Cache
from ujin.config.secrets import secrets
from ujin.errors import ConfigError, PollError
from ujin.extract.text import html_to_text
from ujin.session import Session
from ujin.sources.upstream import Upstream
from ujin.utils.threads import compute
from ujin.utils.values import dig

Hit = dict[str, Any]


@dataclass
class Findings:
    """The hits of a search. A board that failed adds a warning, and `error` says that all did."""

    hits: list[Hit] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


class Boards:
    """Searches boards, and caches what it has fetched of them."""

    def __init__(self) -> None:
        # The API asks for 10 s between two fetches of one thing. An archived thread is final.
        self._catalogs = Cache[str, list[Hit]](ttl_secs=10)
        self._archived = Cache[tuple[str, int], Hit](5000)

    async def search(
        self,
        session: Session,
        query: str,
        boards: Sequence[str],
        max_live: int = 250,
        max_archived: int = 0,
    ) -> Findings:
        """Return the threads whose first post has every word of the query, the best first."""
        api, findings, failed = Upstream(session, "4chan"), Findings(), 0
        threads: dict[tuple[str, int], Hit] = {}
        boards = list(dict.fromkeys(boards))
        if not boards or not all(board.isascii() and board.isalnum() for board in boards):
            raise ConfigError("boards should be a list of names such as 'g' and 'tv'")
        for board in boards:
            errors, count_before = [], len(threads)
            for part in self._live(api, board, max_live), self._archive(api, board, max_archived):
                try:
                    async for thread in part:
                        threads.setdefault((board, thread["thread_no"]), thread)
                except PollError as error:
                    errors.append(secrets.hide(f"/{board}/: {error}"))
            findings.warnings += dict.fromkeys(errors)
            failed += bool(errors) and len(threads) == count_before
        if failed == len(boards):
            findings.error = f"every board failed: {findings.warnings[0]}"
        words = query.casefold().split()
        ranked = [(rank, hit) for hit in threads.values() if (rank := _rank(hit, words))]
        findings.hits = [hit for _, hit in sorted(ranked, key=lambda pair: pair[0], reverse=True)]
        return findings

    async def _live(self, api: Upstream, board: str, limit: int) -> AsyncIterator[Hit]:
        if (hits := self._catalogs.get(board)) is None:
            pages = await api.json(f"/{board}/catalog.json")
            if not isinstance(pages, list) or not all(
                isinstance(dig(p, "threads"), list) for p in pages
            ):
                raise api.unreadable("is no catalog")
            posts = [post for page in pages for post in page["threads"] if _is_post(post)]
            hits = await compute(lambda: [_hit(board, post, archived=False) for post in posts])
            self._catalogs.put(board, hits)
        for hit in hits[:limit]:
            yield hit

    async def _archive(self, api: Upstream, board: str, limit: int) -> AsyncIterator[Hit]:
        """Yield the newest archived threads. Only numbers are listed, so each is a request."""
        numbers = await api.json(f"/{board}/archive.json") if limit else []
        if not isinstance(numbers, list) or not all(type(number) is int for number in numbers):
            raise api.unreadable("is no archive")
        for number in sorted(numbers, reverse=True)[:limit]:
            if (hit := self._archived.get((board, number))) is None:
                try:
                    post = dig(await api.json(f"/{board}/thread/{number}.json"), "posts.0")
                except PollError as error:
                    if error.status == 404:  # it has been pruned since it was listed
                        continue
                    raise
                if not _is_post(post):
                    raise api.unreadable("is no thread")
                hit = _hit(board, post, archived=True)
                self._archived.put((board, number), hit)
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
