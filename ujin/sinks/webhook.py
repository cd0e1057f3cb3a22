"""The `webhook` sink."""

import hmac
import time
from typing import Any

from scrapy import Request

from ujin.adapt.backoff import Backoff, parse_retry_after
from ujin.config import Config, Duration, HeaderMap, Method, Text, Url
from ujin.errors import PollError
from ujin.handlers.guard import EgressRefused
from ujin.handlers.visit import VISIT, host_of, login_header
from ujin.secrets import destination, without_credentials
from ujin.sinks.base import Attempt, Rejected, Sink, TryLater, is_temporary
from ujin.values import to_json

_OUTSIDE_POLLING = dict.fromkeys(
    # A redirect would turn the POST into a GET, and a 200 for that is no delivery.
    [
        "dont_pace",
        "dont_apply_rules",
        "dont_obey_robotstxt",
        "dont_redirect",
        "dont_retry",
        "dont_cache",
        "allow_offsite",
    ],
    True,
)


class _Discreet(Request):
    def __repr__(self) -> str:
        return f"<{self.method} {destination(self.url)}>"  # which is what Scrapy logs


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
        visit = attempt.session.visit(host_of(config.url), verify_tls=config.verify_tls)
        request = _Discreet(
            without_credentials(config.url),
            method=config.method,
            body=body,
            headers={"Content-Type": "application/json", "Accept": "*/*"},
            meta={**_OUTSIDE_POLLING, VISIT: visit, "download_timeout": config.timeout_secs},
        )
        request.headers.update(login_header(config.url) | (config.headers or {}))
        request.headers["Idempotency-Key"] = event["id"]
        if config.hmac_secret:
            signature = hmac.new(config.hmac_secret.encode(), body, "sha256").hexdigest()
            request.headers["X-Ujin-Signature"] = f"sha256={signature}"
        return request
