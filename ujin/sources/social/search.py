"""Searching the web, by Brave's API."""

from typing import Any
from urllib.parse import urlencode

from ujin.config.secrets import secrets
from ujin.errors import Unavailable
from ujin.extract.text import html_to_text
from ujin.session import Session
from ujin.sources.upstream import Upstream
from ujin.utils.values import dig

# Its `offset` counts pages, and goes up to 9.
_PAGE, _PAGES = 20, 10


def has_key(session: Session) -> bool:
    return bool(session.resources.options.brave_api_key)


async def search_web(session: Session, query: str, count: int) -> list[dict[str, Any]]:
    """`{title, url, content}` for each hit."""
    if not (key := session.resources.options.brave_api_key):
        raise Unavailable("a web search needs SEARCH_API_KEY, a key of Brave's Search API")
    secrets.add(key)
    brave, hits = Upstream(session, "brave"), dict[str, dict[str, Any]]()
    for page in range(_PAGES):
        asked = urlencode({"q": query, "count": min(count, _PAGE), "offset": page})
        reply = await brave.json(f"/res/v1/web/search?{asked}", {"X-Subscription-Token": key})
        # With no hit, it leaves `web` out.
        results = dig(reply, "web.results", [] if dig(reply, "type") == "search" else None)
        if not isinstance(results, list):
            raise brave.unreadable("has no list of results")
        for result in results:
            if isinstance(url := dig(result, "url"), str):
                texts = {"title": dig(result, "title"), "content": dig(result, "description")}
                hits.setdefault(
                    url, {"url": url} | {k: html_to_text(str(v or "")) for k, v in texts.items()}
                )
        if len(hits) >= count or not dig(reply, "query.more_results_available"):
            break
    return list(hits.values())[:count]
