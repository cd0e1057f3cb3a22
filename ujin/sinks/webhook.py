"""The `webhook` sink, which sends each event as JSON in an HTTP request."""

import hmac
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request

from ujin.adapt.backoff import Backoff
from ujin.config import Config, Duration, HeaderMap, Method, Text, Url
from ujin.config.secrets import Secrets, destination
from ujin.errors import PollError
from ujin.fetch.post import is_temporary, json_request
from ujin.handlers.guard import EgressRefused
from ujin.sinks.base import DeliveryAttempt, Rejected, Sink, TryLater
from ujin.sinks.chat import chat_message, is_chat, wants_chat_message
from ujin.sinks.message import compose
from ujin.sinks.refusals import http_reason, retry_after, secrets_in
from ujin.store.outbox import has_news
from ujin.utils.urls import login_header
from ujin.utils.values import to_json


class WebhookConfig(Config):
    url: Url
    method: Method = "POST"
    headers: HeaderMap | None = None
    timeout_secs: Duration = 10.0
    hmac_secret: Text | None = None
    backoff_secs: Duration = 1.0
    backoff_max_secs: Duration = 30.0
    verify_tls: bool = True


class WebhookSink(Sink[WebhookConfig]):
    """Sends an event, and tells by the response's status whether a failure is worth a retry."""

    stored_name = "sink.webhook"
    Config = WebhookConfig

    @property
    def backoff(self) -> Backoff:
        return Backoff(self.config.backoff_secs, self.config.backoff_max_secs)

    async def deliver(self, event: dict[str, Any], attempt: DeliveryAttempt) -> None:
        if is_chat(self.config.url) and not has_news(event):
            return
        try:
            response = await attempt.session.download(self._request(event, attempt))
        except EgressRefused as refusal:
            raise Rejected(str(refusal)) from None
        except PollError as error:
            raise TryLater(str(error)) from None
        status, body = response.status, response.body
        if 200 <= status < 300:
            return
        reason = http_reason(status, body, self._secrets())
        if is_temporary(status):
            raise TryLater(reason, retry_after(response.headers.get("Retry-After"), body))
        if wants_chat_message(body):
            reason += "; it seems to want a chat message, which the `notify` sink sends"
        raise Rejected(reason)

    def _secrets(self) -> Secrets:
        """Return the parts of the request to mask, in case an error response echoes them."""
        config, url = self.config, urlsplit(self.config.url)
        headers = login_header(config.url) | dict(config.headers or {})
        values = [v for k, v in headers.items() if k.lower() not in ("accept", "content-type")]
        # A path is no secret where the outbox shows it as the sink's destination.
        path = "" if destination(config.url).endswith(url.path) else url.path
        parts = [path, f"?{url.query}", url.password or ""]
        return secrets_in(parts, [*values, config.hmac_secret or ""])

    def _request(self, event: dict[str, Any], attempt: DeliveryAttempt) -> Request:
        config, sent = self.config, event
        if is_chat(config.url):
            public_url = attempt.session.resources.options.public_url
            sent = chat_message(config.url, compose(event, attempt.name, public_url))
        body = to_json(sent).encode()
        route = config.url, body, config.headers or {}, config.timeout_secs
        request = json_request(
            attempt.session, *route, method=config.method, verify_tls=config.verify_tls
        )
        request.headers["Idempotency-Key"] = event["id"]
        if config.hmac_secret:
            signature = hmac.new(config.hmac_secret.encode(), body, "sha256").hexdigest()
            request.headers["X-Ujin-Signature"] = f"sha256={signature}"
        return request
