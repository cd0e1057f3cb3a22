"""Requests that send something, as to a webhook. Pacing, rules and robots.txt are for pages."""

from collections.abc import Mapping

from scrapy import Request

from ujin.handlers.visit import VISIT, host_of, login_header
from ujin.runtime import Session
from ujin.secrets import destination, without_credentials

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


def outgoing(
    session: Session,
    url: str,
    json_body: bytes,
    headers: Mapping[str, str],
    seconds: float,
    *,
    method: str = "POST",
    verify_tls: bool = True,
) -> Request:
    visit = session.visit(host_of(url), verify_tls=verify_tls)
    request = _Discreet(
        without_credentials(url),
        method=method,
        body=json_body,
        headers={"Content-Type": "application/json", "Accept": "*/*"},
        meta={**_OUTSIDE_POLLING, VISIT: visit, "download_timeout": seconds},
    )
    request.headers.update(login_header(url) | dict(headers))
    return request


def is_temporary(status: int) -> bool:
    return status in (408, 425, 429) or status >= 500
