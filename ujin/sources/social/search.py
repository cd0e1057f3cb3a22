"""Searching the web, by Brave's API."""

from typing import Any
from urllib.parse import urlencode

from ujin.config.secrets import secrets
from ujin.errors import Unavailable
from ujin.extract.text import html_to_text
from ujin.session import Session
from ujin.sources.upstream import Upstream
from ujin.utils.values import dig

# The API's `offset` counts pages, and goes up to 9.
_PAGE_SIZE, _MAX_PAGES = 20, 10


async def search_web(session: Session, query: str, count: int = 10) -> list[dict[str, Any]]:
    """Return `{title, url, content}` for each hit. Raise `Unavailable` without SEARCH_API_KEY."""
    if not (key := session.resources.options.brave_api_key):
        raise Unavailable("a web search needs SEARCH_API_KEY, a key of Brave's Search API")
    secrets.add(key)
    brave, hits = Upstream(session, "brave"), dict[str, dict[str, Any]]()
    for page in range(_MAX_PAGES):
        params = urlencode({"q": query, "count": min(count, _PAGE_SIZE), "offset": page})
        reply = await brave.json(f"/res/v1/web/search?{params}", {"X-Subscription-Token": key})
        # The API leaves `web` out of a reply that has no hit.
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
