"""Messages for the incoming webhooks of Slack and Discord, which refuse any other JSON."""

import re
from typing import Any
from urllib.parse import urlsplit

from ujin.sinks import markup
from ujin.sinks.fitting import Layout, fit, utf16_length
from ujin.sinks.message import compose

# These webhooks are recognised by path, since each has several hosts and may be behind a relay.
_SLACK = re.compile(r"/services/T[A-Z0-9]+/B[A-Z0-9]+/\w+/?")
_DISCORD = re.compile(r"/api(/v\d+)?/webhooks/\d{15,}/[\w-]+/?")
#: How Slack, Discord, Mattermost, Teams, Google Chat and Telegram ask for a message's text.
_WANTS_TEXT = re.compile(
    rb"no_text|missing_text|empty message|incoming_webhook\.text|no text specified"
    rb"|\b(text|content)\W{0,3}(field )?(is )?(required|empty|missing)|message cannot be empty",
    re.IGNORECASE,
)


def chat_message(url: str, event: dict[str, Any], name: str | None) -> dict[str, Any] | None:
    """Return the JSON to send in place of the event to Slack or Discord, or None for other URLs."""
    path = urlsplit(url).path
    if _SLACK.fullmatch(path):
        return {"text": _text(event, name, markup.SLACK_TEXT, 4000), "mrkdwn": False}
    if _DISCORD.fullmatch(path):
        content = _text(event, name, markup.MARKDOWN, 2000)
        return {"content": content, "allowed_mentions": {"parse": []}}
    return None


def wants_chat_message(body: bytes) -> bool:
    """Return whether the body of an error response complains that the message has no text."""
    return bool(_WANTS_TEXT.search(body[:4096]))


def _text(event: dict[str, Any], name: str | None, style: markup.Markup, limit: int) -> str:
    layout = Layout(style, style, lambda title, body: utf16_length(f"{title}\n{body}") <= limit)
    return "\n".join(filter(None, fit(compose(event, name), layout)))
