"""The `notify` sink: a message for people, by any of the services that Apprise knows."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from string import Formatter
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from ujin.adapt.backoff import Backoff
from ujin.adapt.cron import Cron, Timezone, checked_cron
from ujin.config import Config, Duration, Text, listed, seconds_in
from ujin.config.environment import Options
from ujin.config.secrets import secrets
from ujin.errors import ConfigError
from ujin.handlers.callers import CallerRules
from ujin.sinks.base import DeliveryAttempt, Rejected, Sink
from ujin.sinks.destinations import urls_of
from ujin.sinks.digest import compose_digest
from ujin.sinks.fitting import fit
from ujin.sinks.layouts import format_of, layout_of
from ujin.sinks.message import Message, Span, compose, notify_type
from ujin.store.destinations import Destinations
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


def _checked_url(url: str, info: ValidationInfo) -> str:
    need("web", "it", "apprise")
    scheme, _, rest = (url := url.strip()).partition("://")
    if not rest or not scheme.isalnum():
        raise ValueError("should be an Apprise URL, such as ntfy://my-topic")
    secrets.add(url)
    if info.context and not info.context.may_run_commands:
        from ujin.sinks.apprise_guard import check_url

        check_url(url, info.context)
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
    urls: Annotated[
        tuple[Annotated[Text, AfterValidator(_checked_url)], ...], BeforeValidator(listed)
    ] = ()
    #: The name of a destination, which is looked up for each message.
    to: Annotated[Text, Field(min_length=1, max_length=100)] | None = None
    title: TemplateText | None = None
    body: TemplateText | None = None
    digest: Annotated[Duration | Cron, BeforeValidator(_period_or_cron)] | None = None
    health: Annotated[Cron, BeforeValidator(_health_line)] | None = None
    timezone: Timezone = "UTC"

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not (self.urls or self.to):
            raise ValueError("missing required config key 'urls' (or 'to')")
        if self.urls and self.to:
            raise ValueError("give either 'urls' or 'to', not both")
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
        if self.config.to:
            yield self
        for url in self.config.urls:
            yield self.from_config(self.config.model_dump() | {"urls": [url]})

    async def deliver(self, event: dict[str, Any], attempt: DeliveryAttempt) -> None:
        if not has_news(event):
            return
        resources, is_operators = attempt.session.resources, attempt.session.operator
        urls: Sequence[str] = self.config.urls
        if self.config.to:
            stored = await resources.database.run(Destinations(resources.database).all)
            urls, is_operators = urls_of(self.config.to, stored, resources.options)
        message = await block(self._message, event, attempt.name, resources.options)
        for url in urls:
            await block(_send, message, notify_type(event), url, resources.options, is_operators)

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


def _send(message: Message, kind: str, url: str, options: Options, is_operators: bool) -> None:
    from ujin.sinks import apprise_guard  # these import packages of the web extra
    from ujin.sinks.diagnosis import Diagnosis

    with ExitStack() as stack:
        if not (is_operators or options.allow_commands):
            try:  # it may have been stored while callers could do more
                apprise_guard.check_url(url, CallerRules(options, None, look_up=False))
            except ValueError as refusal:
                raise Rejected(str(refusal)) from None
            stack.enter_context(apprise_guard.guarding(options))
        secrets.add(url)
        if not (client := _client(url)):
            raise Rejected(f"Apprise cannot use this {url.partition(':')[0]}:// URL")
        service, diagnosis = client[0], Diagnosis(url)
        title, body = fit(message, layout_of(service))
        stack.enter_context(diagnosis.watching())
        with client.notify(
            body,
            title,
            kind,
            body_format=format_of(service),
            timeout=_TIMEOUT_SECS,
            log_callback=diagnosis.on_log,
            log_level=logging.DEBUG,
        ) as result:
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
