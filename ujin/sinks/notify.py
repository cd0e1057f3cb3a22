"""The `notify` sink: a message for people, by any of the services that Apprise knows."""

import logging
from collections.abc import Iterator
from string import Formatter
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ujin.adapt.backoff import Backoff
from ujin.adapt.cron import Cron, Timezone, checked_cron
from ujin.config import Config, Duration, Program, listed, seconds_in
from ujin.config.environment import Options
from ujin.config.secrets import secrets
from ujin.errors import ConfigError
from ujin.sinks.base import DeliveryAttempt, Sink
from ujin.sinks.digest import compose_digest
from ujin.sinks.fitting import fit
from ujin.sinks.layouts import format_of, layout_of
from ujin.sinks.message import Message, Span, compose, notify_type
from ujin.store.outbox import has_news, is_notice
from ujin.transforms.base import TransformContext
from ujin.transforms.text import TemplateText, fill_template
from ujin.utils.extras import need
from ujin.utils.threads import block

_TIMEOUT_SECS = 60
_HEALTH_LINES = {"daily": "0 8 * * *", "weekly": "0 8 * * mon"}


def _client(url: str) -> Any:
    from apprise import Apprise

    # Apprise logs whole requests with their tokens, and some causes of failure only at the debug
    # level. So its log goes to a `Diagnosis`, and nowhere else.
    logger = logging.getLogger("apprise")
    logger.propagate = False
    logger.setLevel(logging.DEBUG)
    client = Apprise()
    client.add([url])
    return client


def _checked_url(url: str) -> str:
    need("web", "it", "apprise")
    scheme, _, rest = (url := url.strip()).partition("://")
    if not rest or not scheme.isalnum():
        raise ValueError("should be an Apprise URL, such as ntfy://my-topic")
    secrets.add(url)
    if not _client(url):
        raise ValueError(f"Apprise cannot use this {scheme}:// URL; see its docs for the form")
    return url


def _period_or_cron(given: Any) -> Any:
    """Check a cron line here, so that its own error is not lost beside a duration's."""
    is_cron = isinstance(given, str) and ("*" in given or len(given.split()) >= 5)
    try:
        return checked_cron(given) if is_cron else seconds_in(given, "it")
    except ConfigError:
        raise ValueError(
            'should be a duration such as 1h, or a cron line such as "0 8 * * *"'
        ) from None


def _health_line(given: Any) -> Any:
    return _HEALTH_LINES.get(given, given) if isinstance(given, str) else given


class NotifyConfig(Config):
    # Apprise bypasses the egress guard, so an API caller needs the same permission as for a
    # command.
    urls: Annotated[
        tuple[Annotated[Program, AfterValidator(_checked_url)], ...],
        BeforeValidator(listed),
        Field(min_length=1),
    ]
    title: TemplateText | None = None
    body: TemplateText | None = None
    digest: Annotated[Duration | Cron, BeforeValidator(_period_or_cron)] | None = None
    health: Annotated[Cron, BeforeValidator(_health_line)] | None = None
    timezone: Timezone = "UTC"

    @model_validator(mode="after")
    def _has_no_template_for_a_digest(self) -> Self:
        if self.digest and (self.title or self.body):
            raise ValueError("a digest tells of many changes, so it takes no title or body")
        return self


class NotifySink(Sink[NotifyConfig]):
    """Writes an event as a short message that fits the service, and sends it through Apprise."""

    stored_name = "sink.notify"
    Config = NotifyConfig
    merges_notices = True

    @property
    def backoff(self) -> Backoff:
        return Backoff(1.0, 600.0)  # mail servers ban clients that retry a bad password often

    def lanes(self) -> Iterator[Sink[NotifyConfig]]:
        for url in self.config.urls:
            yield self.from_config(self.config.model_dump() | {"urls": [url]})

    async def deliver(self, event: dict[str, Any], attempt: DeliveryAttempt) -> None:
        if has_news(event):
            await block(self._send, event, attempt.name, attempt.session.resources.options)

    def _message(self, event: dict[str, Any], name: str | None, options: Options) -> Message:
        if event.get("event") == "digest" and "payload" not in event:
            return compose_digest(event)
        message, config = compose(event, name, options.public_url), self.config
        context = TransformContext(options)
        if is_notice(event):
            return message
        if config.title:
            message = message._replace(title=_fill(config.title, event, context))
        body = _fill(config.body or "", event, context)
        # As on a first poll, a template may find nothing, and Apprise sends no empty body.
        if any(span.text.strip() for span in body):
            message = message._replace(body=body, more=0, templated=True, diff_link=None)
        return message

    def _send(self, event: dict[str, Any], name: str | None, options: Options) -> None:
        from ujin.sinks.diagnosis import Diagnosis  # imports packages of the web extra

        message = self._message(event, name, options)
        for url in self.config.urls:
            client, diagnosis = _client(url), Diagnosis(url)
            service = client[0]
            title, body = fit(message, layout_of(service))
            with (
                diagnosis.watching(),
                client.notify(
                    body,
                    title,
                    notify_type(event),
                    body_format=format_of(service),
                    timeout=_TIMEOUT_SECS,
                    log_callback=diagnosis.on_log,
                    log_level=logging.DEBUG,
                ) as result,
            ):
                if not result:
                    timed_out = bool(result.timeout_count)
                    raise diagnosis.error(str(service.service_name), timed_out=timed_out)


def _fill(template: str, event: dict[str, Any], context: TransformContext) -> list[Span]:
    """Fill in a template, keeping its literal text apart from the event's values."""
    spans, size = [], 0
    for literal, name, spec, conversion in Formatter().parse(template):
        spans.append(Span(literal, trusted=True))
        if name is not None:
            field = f"{{{name}{f'!{conversion}' if conversion else ''}:{spec}}}"
            spans.append(Span(fill_template(field, event, context)))
            context.check_size(size := size + len(spans[-1].text))
    return spans
