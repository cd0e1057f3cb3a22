"""Renders items as a Markdown or HTML report. A source's text never becomes markup."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, time, tzinfo
from html import escape
from urllib.parse import quote

from ujin.diff.report import clip
from ujin.store.items import Item

_STYLE = """\
:root { color-scheme: light dark }
body { font: 1rem/1.5 system-ui, sans-serif; max-width: 44rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.15rem; margin: 1.8rem 0 0 }
p { margin: .3rem 0; overflow-wrap: anywhere }
small { opacity: .7 }
nav a { margin-right: 1rem }"""
_MARKUP = re.compile(r"[\\`*_\[\]|~]|^[-+#=]|#$")
_NUMBERED = re.compile(r"^(\d+)([.)] )")
_MAX_SUMMARY = 1200


def markdown(title: str, items: Sequence[Item], *, zone: tzinfo = UTC) -> str:
    parts = [f"# {_escape_markdown(title)}"]
    for item in items:
        name, url = _escape_markdown(_name(item)), safe_link(item["url"])
        parts += [
            f"## [{name}]({url})" if url else f"## {name}",
            _escape_markdown(_byline(item, zone)),
            _escape_markdown(_summary(item)),
        ]
    return "\n\n".join(filter(None, parts)) + "\n"


def html(
    title: str, items: Sequence[Item], links: Sequence[tuple[str, str]] = (), *, zone: tzinfo = UTC
) -> str:
    """Return a whole HTML page. `links` are the `(href, text)` of other pages."""
    nav = " ".join(f'<a href="{escape(href)}">{escape(text)}</a>' for href, text in links)
    return "\n".join(
        [
            '<!doctype html>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(title)}</title>\n<style>\n{_STYLE}\n</style>",
            f"<h1>{escape(title)}</h1>",
            *([f"<nav>{nav}</nav>"] if nav else []),
            *(_article(item, zone) for item in items),
            "",
        ]
    )


def _article(item: Item, zone: tzinfo) -> str:
    name, url = escape(_name(item)), safe_link(item["url"])
    head = f'<a href="{escape(url)}" rel="noreferrer">{name}</a>' if url else name
    byline, summary = escape(_byline(item, zone)), escape(_summary(item))
    return f"<article><h2>{head}</h2><p><small>{byline}</small></p><p>{summary}</p></article>"


def _name(item: Item) -> str:
    return str(item["title"] or item["url"] or "(no title)")


def _day(published: str, zone: tzinfo) -> str:
    """Return the reader's day at a time. Midnight stands for a bare date, which has no zone."""
    with suppress(ValueError, OverflowError):
        if (moment := datetime.fromisoformat(published)).tzinfo and moment.time() != time():
            return moment.astimezone(zone).date().isoformat()
    return published[:10]


def _byline(item: Item, zone: tzinfo) -> str:
    day, flag = _day(item["published"] or "", zone), item["flagged"] and "flagged"
    return " · ".join(filter(None, (item["source"], item["author"], day, flag)))


def _summary(item: Item) -> str:
    return clip(item["summary"], _MAX_SUMMARY) if item["summary"] else ""


def safe_link(url: str | None) -> str | None:
    """Return a web address quoted for a link, or None for another scheme such as `javascript:`."""
    if not (url and url.lower().startswith(("http://", "https://"))):
        return None
    return quote(url, safe="%/:?#@!$&'*+,;=~[]", errors="replace")


def _escape_markdown(text: str) -> str:
    """Escape text for Markdown. `<` becomes an entity, as not every dialect takes a backslash."""
    text = _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
    text = re.sub(r"&(?=#?\w+;)", "&amp;", text).replace("<", "&lt;").replace(">", "&gt;")
    return _NUMBERED.sub(r"\1\\\2", text)
