"""The markup and size limits of each Apprise service, with fixes for what Apprise gets wrong."""

import json
from dataclasses import replace
from typing import Any

from ujin.sinks import markup
from ujin.sinks.fitting import Layout, utf16_length

# The tables are keyed by the name of Apprise's class, without "Notify".
#: These services read Markdown in every message, though Apprise may treat them as plain text.
_ALWAYS_MARKDOWN = {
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
_DEFAULTS = {"text": markup.TEXT, "html": markup.HTML, "markdown": markup.COMMONMARK}
#: The most characters that Apprise adds around a title when it puts the title into the body.
_FOLDING = {"text": 2, "markdown": 4, "html": 16}
#: Apprise gives this limit to every service for which it knows none, such as e-mail.
_UNKNOWN_LIMIT = 32768
#: ntfy turns a message of 4,096 bytes into an attachment, and Apprise does so above 8,000.
_NTFY_BYTES, _NTFY_JSON = 4000, 7800


def format_of(service: Any) -> str:
    """Return the format that is sent to the service, which its URL may have chosen."""
    return str(service.resolve_format("text").value)


def layout_of(service: Any) -> Layout:
    """Return the markup and the size limits for an Apprise service object."""
    name, form = type(service).__name__.removeprefix("Notify"), format_of(service)
    body = _ALWAYS_MARKDOWN.get(name) or _BY_FORMAT.get((name, form)) or _DEFAULTS[form]
    folded = service.title_maxlen <= 0
    # Apprise appends the mentions of a Discord URL's `ping` with no space before them.
    mentions = getattr(service, "ping", ()) if name in _ALWAYS_MARKDOWN else ()
    pings = sum(len(mention) + 8 for mention in mentions)
    if pings:
        body = replace(body, link=lambda url: f"<{markup.MARKDOWN.link(url)}>")

    def size(text: str) -> int:
        if name == "Matrix":  # Matrix counts an event's bytes, and it may hold the text twice.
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

    title = body if folded or name in _ALWAYS_MARKDOWN or body is markup.PLAIN else markup.TEXT
    if (name, form) == ("Telegram", "markdown"):
        title = markup.LOOKALIKES  # Telegram's older Markdown has no escapes within bold text.
    return Layout(body, title, fits) if folded else Layout(body, title, fits, service.title_maxlen)
