"""The `notify` sink: a message for people, by any of the services that Apprise knows."""

import logging
import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from ujin.adapt.backoff import Backoff
from ujin.config import Config, Program, listed
from ujin.extras import need
from ujin.options import Options
from ujin.outgoing import is_temporary
from ujin.secrets import secrets
from ujin.sinks.base import Attempt, Rejected, Sink, TryLater
from ujin.sinks.message import Message, compose
from ujin.threads import block
from ujin.transforms.base import Scope
from ujin.transforms.text import TemplateText, fill_template
from ujin.values import encodable_text

_TIMEOUT_SECS = 60
# Apprise reports a refusal only in its log, where its services all word it like this.
_STATUS = re.compile(r"\berror=(\d{3})\b")
# In a chat, a page's own text would otherwise ring every member's phone.
_MENTION = re.compile(r"(?<=<)(?=[@!#])|(?<=@)(?=everyone\b|here\b|channel\b|all\b|room\b)")


def _client(url: str) -> Any:
    from apprise import Apprise

    # It logs whole requests, tokens and all. What matters comes back with its result.
    logging.getLogger("apprise").propagate = False
    client = Apprise()
    client.add([url])
    return client


def _service(url: str) -> str:
    need("web", "it", "apprise")
    scheme, _, rest = (url := url.strip()).partition("://")
    if not rest or not scheme.isalnum():
        raise ValueError("should be an Apprise URL, such as ntfy://my-topic")
    secrets.add(url)
    if not _client(url):
        raise ValueError(f"Apprise cannot use this {scheme}:// URL; see its docs for the form")
    return url


class NotifyConfig(Config):
    # Apprise connects by itself, outside the egress guard, so this takes the trust of a command.
    urls: Annotated[
        tuple[Annotated[Program, AfterValidator(_service)], ...],
        BeforeValidator(listed),
        Field(min_length=1),
    ]
    title: TemplateText | None = None
    body: TemplateText | None = None


class NotifySink(Sink[NotifyConfig]):
    Config = NotifyConfig

    @property
    def backoff(self) -> Backoff:
        return Backoff(1.0, 600.0)  # a mail server bans those who try a bad password too often

    def lanes(self) -> Iterator[Sink[NotifyConfig]]:
        for url in self.config.urls:
            yield self.from_config(self.config.model_dump() | {"urls": [url]})

    async def deliver(self, event: dict[str, Any], attempt: Attempt) -> None:
        await block(self._send, event, attempt.name, attempt.session.resources.options)

    def _message(self, event: dict[str, Any], name: str | None, options: Options) -> Message:
        title, body = compose(event, name)
        if event.get("event") not in ("failing", "recovered"):
            config, scope = self.config, Scope(options)
            title = fill_template(config.title, event, scope) if config.title else title
            # As on a first poll, a template may find nothing, and Apprise sends no empty body.
            body = (config.body and fill_template(config.body, event, scope).strip()) or body
        texts = " ".join(title.split()), body
        return Message(*(_MENTION.sub("\u200b", encodable_text(text)) for text in texts))

    def _send(self, event: dict[str, Any], name: str | None, options: Options) -> None:
        title, body = self._message(event, name, options)
        mood = {"failing": "failure", "recovered": "success"}.get(str(event.get("event")), "info")
        for url in self.config.urls:
            with _client(url).notify(
                body, title, mood, body_format="text", timeout=_TIMEOUT_SECS
            ) as result:
                if result:
                    continue
                reasons = dict.fromkeys(entry.message for entry in result.logs())
            reason = " ".join(reasons)[:500] or f"{url.partition(':')[0]} gave no reply in time"
            status = _STATUS.search(reason)
            raise (Rejected if status and not is_temporary(int(status[1])) else TryLater)(reason)
