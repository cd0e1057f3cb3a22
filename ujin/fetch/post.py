"""Requests that send something, as to a webhook. Pacing, rules and robots.txt are for pages."""

from collections.abc import Mapping

from scrapy import Request

from ujin.config.secrets import destination, without_credentials
from ujin.fetch.fetcher import Fetcher, UrlConfig
from ujin.session import Session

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


class _DiscreetRequest(Request):
    def __repr__(self) -> str:
        return f"<{self.method} {destination(self.url)}>"  # which is what Scrapy logs


def json_request(
    session: Session,
    url: str,
    json_body: bytes,
    headers: Mapping[str, str],
    seconds: float,
    *,
    method: str = "POST",
    verify_tls: bool = True,
) -> Request:
    """Build a request that sends JSON, for `Session.download`."""
    config = UrlConfig.model_construct(
        url=url, headers=dict(headers), timeout_secs=seconds, verify_tls=verify_tls
    )
    request = _DiscreetRequest(
        without_credentials(url),
        method=method,
        body=json_body,
        headers={"Content-Type": "application/json", "Accept": "*/*"},
        meta=_OUTSIDE_POLLING,
    )
    return Fetcher(session, config).prepare(request)


def is_temporary(status: int) -> bool:
    return status in (408, 425, 429) or status >= 500
