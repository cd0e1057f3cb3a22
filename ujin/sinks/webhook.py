"""The `webhook` sink."""

import hmac
import time
from typing import Any

from scrapy import Request

from ujin.adapt.backoff import Backoff, parse_retry_after
from ujin.config import Config, Duration, HeaderMap, Method, Text, Url
from ujin.errors import PollError
from ujin.handlers.guard import EgressRefused
from ujin.outgoing import is_temporary, outgoing
from ujin.sinks.base import Attempt, Rejected, Sink, TryLater
from ujin.values import to_json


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
    Config = WebhookConfig

    @property
    def backoff(self) -> Backoff:
        return Backoff(self.config.backoff_secs, self.config.backoff_max_secs)

    async def deliver(self, event: dict[str, Any], attempt: Attempt) -> None:
        try:
            response = await attempt.session.download(self._request(event, attempt))
        except EgressRefused as refusal:
            raise Rejected(str(refusal)) from None
        except PollError as error:
            raise TryLater(str(error)) from None
        status = response.status
        if is_temporary(status):
            wait = parse_retry_after(response.headers.get("Retry-After"), time.time())
            raise TryLater(f"HTTP {status}", wait)
        if not 200 <= status < 300:
            raise Rejected(f"HTTP {status}")

    def _request(self, event: dict[str, Any], attempt: Attempt) -> Request:
        config, body = self.config, to_json(event).encode()
        route = config.url, body, config.headers or {}, config.timeout_secs
        request = outgoing(
            attempt.session, *route, method=config.method, verify_tls=config.verify_tls
        )
        request.headers["Idempotency-Key"] = event["id"]
        if config.hmac_secret:
            signature = hmac.new(config.hmac_secret.encode(), body, "sha256").hexdigest()
            request.headers["X-Ujin-Signature"] = f"sha256={signature}"
        return request
