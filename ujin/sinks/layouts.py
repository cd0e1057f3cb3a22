"""The markup and the limits of each service: what Apprise knows, and a few things it does not."""

import json
from dataclasses import replace
from typing import Any

from ujin.sinks import markup
from ujin.sinks.fitting import Layout, utf16_length

# The tables are keyed by the name of Apprise's class, without "Notify".
#: These read Markdown in every message, though Apprise may take them for plain text.
_ALWAYS = {
    "Discord": markup.MARKDOWN,
    "Fluxer": markup.MARKDOWN,
    "Guilded": markup.MARKDOWN,
    "Mattermost": markup.MATTERMOST,
    "Revolt": markup.MARKDOWN,
    "Workflows": markup.TEAMS,
}
_BY_FORMAT = {
    ("Email", "text"): markup.PLAIN,
    ("Ntfy", "text"): markup.PLAIN,
    **{
        (name, "markdown"): markup.LOOKALIKES
        for name in ("Cliq", "Evolution", "GoogleChat", "Slack", "WAHA", "Whapi")
    },
    ("Matrix", "markdown"): markup.PYTHON_MARKDOWN,
    ("Pushover", "markdown"): markup.PYTHON_MARKDOWN,
    ("Telegram", "markdown"): markup.TELEGRAM_MARKDOWN,
}
_USUAL = {"text": markup.TEXT, "html": markup.HTML, "markdown": markup.COMMONMARK}
#: What Apprise adds around a title that it puts into the body, at most.
_FOLDING = {"text": 2, "markdown": 4, "html": 16}
#: Apprise gives this limit to every service for which it knows none, such as e-mail.
_UNKNOWN_LIMIT = 32768
#: ntfy makes a file of a message of 4,096 bytes, and Apprise of a request of over 8,000.
_NTFY_BYTES, _NTFY_JSON = 4000, 7800


def format_of(service: Any) -> str:
    """The format in which the service is sent to, which its URL may have chosen."""
    return str(service.resolve_format("text").value)


def layout_of(service: Any) -> Layout:
    name, form = type(service).__name__.removeprefix("Notify"), format_of(service)
    body = _ALWAYS.get(name) or _BY_FORMAT.get((name, form)) or _USUAL[form]
    folded = service.title_maxlen <= 0
    # Apprise appends the mentions of a Discord URL's `ping` with no space before them.
    pings = sum(len(ping) + 8 for ping in getattr(service, "ping", ())) if name in _ALWAYS else 0
    if pings:
        body = replace(body, link=lambda url: f"<{markup.MARKDOWN.link(url)}>")

    def size(text: str) -> int:
        if name == "Matrix":  # It counts the bytes of an event, which may have the text twice.
            return 3 * len(text.encode())
        return utf16_length(service.dialect_convert(text, service.resolve_format(form)))

    def fits(title: str, text: str) -> bool:
        if service.overflow_mode == "split":  # The URL asks for several messages instead.
            return True
        if name == "Ntfy":
            return len(text.encode()) <= _NTFY_BYTES and len(json.dumps(title + text)) <= _NTFY_JSON
        if 0 < service.body_max_line_count <= text.count("\n") + bool(folded and title):
            return False
        if service.body_maxlen == _UNKNOWN_LIMIT:
            return True
        room = service.body_maxlen - pings
        if title and (folded or service.overflow_amalgamate_title):
            room -= size(title) + (_FOLDING[form] if folded else 16)
        return bool(size(text) <= room)

    title = body if folded or name in _ALWAYS or body is markup.PLAIN else markup.TEXT
    if (name, form) == ("Telegram", "markdown"):
        title = markup.LOOKALIKES  # Its older Markdown has no escapes within bold text.
    return Layout(body, title, fits) if folded else Layout(body, title, fits, service.title_maxlen)
