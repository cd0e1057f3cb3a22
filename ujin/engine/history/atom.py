"""Renders a target's changes as an Atom feed (RFC 4287)."""

import html
import uuid
from collections.abc import Sequence
from typing import Any

from lxml import etree
from lxml.builder import ElementMaker

from ujin.diff.phrases import phrases
from ujin.extract.dates import spelled
from ujin.extract.tree import printable
from ujin.utils.values import encodable_text

MEDIA_TYPE = "application/atom+xml"

_ATOM = "http://www.w3.org/2005/Atom"
_E: Any = ElementMaker(namespace=_ATOM, nsmap={None: _ATOM})  # type: ignore[arg-type,unused-ignore]
_MAX_LINES = 100


def atom(
    title: str, url: str | None, own_url: str, created_at: float, changes: Sequence[dict[str, Any]]
) -> bytes:
    """Return the feed of `changes`, given newest first. Its id depends only on its address."""

    def link(url: str | None) -> list[Any]:
        return [_E.link(href=_text(url))] if url else []

    entries = (
        _E.entry(
            _E.id(uuid.UUID(change["id"]).urn),
            _E.title(_text(_title(change))),
            _E.updated(spelled(change["ts"])),
            _E.content(_content(change), type="html"),
            *link(change.get("url") or url),
        )
        for change in changes
    )
    feed = _E.feed(
        _E.id(uuid.uuid5(uuid.NAMESPACE_URL, "/".join(own_url.split("/")[3:])).urn),
        _E.title(_text(title)),
        _E.updated(spelled(changes[0]["ts"] if changes else created_at)),
        _E.author(_E.name("ujin")),
        _E.link(href=_text(own_url), rel="self"),
        *link(url),
        *entries,
    )
    return etree.tostring(feed, encoding="utf-8", xml_declaration=True)


def _title(change: dict[str, Any]) -> str:
    summary: str = change["diff"]["summary"] if change["diff"] else "Now watching"
    return f"{change['name']}: {summary}" if "name" in change else summary


def _content(change: dict[str, Any]) -> str:
    diff = change["diff"]
    lines = (phrases(diff, None, _MAX_LINES) or [diff["summary"]]) if diff else ["The first poll."]
    return "".join(f"<p>{html.escape(_text(line))}</p>" for line in lines)


def _text(text: str) -> str:
    return printable(encodable_text(text))
