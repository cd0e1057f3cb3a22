"""Messages for the incoming webhooks of Slack and Discord, which refuse any other JSON."""

import re
from typing import Any
from urllib.parse import urlsplit

from ujin.sinks import markup
from ujin.sinks.fitting import Layout, fit, utf16_length
from ujin.sinks.message import Message

# These webhooks are recognised by path, since each has several hosts and may be behind a relay.
_SLACK = re.compile(r"/services/T[A-Z0-9]+/B[A-Z0-9]+/\w+/?")
_DISCORD = re.compile(r"/api(/v\d+)?/webhooks/\d{15,}/[\w-]+/?")
#: How Slack, Discord, Mattermost, Teams, Google Chat and Telegram ask for a message's text.
_WANTS_TEXT = re.compile(
    rb"no_text|missing_text|empty message|incoming_webhook\.text|no text specified"
    rb"|\b(text|content)\W{0,3}(field )?(is )?(required|empty|missing)|message cannot be empty",
    re.IGNORECASE,
)


def is_chat(url: str) -> bool:
    return any(service.fullmatch(urlsplit(url).path) for service in (_SLACK, _DISCORD))


def chat_message(url: str, message: Message) -> dict[str, Any]:
    """Return the JSON to send in place of an event to Slack or Discord."""
    if _SLACK.fullmatch(urlsplit(url).path):
        return {"text": _text(message, markup.SLACK_TEXT, 4000), "mrkdwn": False}
    return {"content": _text(message, markup.MARKDOWN, 2000), "allowed_mentions": {"parse": []}}


def wants_chat_message(body: bytes) -> bool:
    """Return whether the body of an error response complains that the message has no text."""
    return bool(_WANTS_TEXT.search(body[:4096]))


def _text(message: Message, style: markup.Markup, limit: int) -> str:
    layout = Layout(style, style, lambda title, body: utf16_length(f"{title}\n{body}") <= limit)
    return "\n".join(filter(None, fit(message, layout)))
