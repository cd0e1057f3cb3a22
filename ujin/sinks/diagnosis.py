"""Finds out why Apprise could not send a message.

Apprise returns only that it failed, and each of its services words its log differently. So this
module watches the replies that `requests` gets, and the exceptions that Apprise logs.
"""

import re
import smtplib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple

import requests

from ujin.fetch.post import is_temporary
from ujin.sinks import apprise_guard
from ujin.sinks.base import Rejected, TryLater
from ujin.sinks.refusals import excerpt, http_reason, json_object, retry_after, secrets_in

#: Some of Apprise's services sleep through a rate limit. A longer wait is left to the outbox.
_LONGEST_SLEEP_SECS = 5.0
_REFUSED_RECIPIENT = re.compile(r"SMTP recipient \S+ was refused: (\d{3}) (.*)")
#: Slack's API answers 200 to everything. These of its errors are temporary, and the rest are not.
_TEMPORARY = re.compile(r"rate_?limited|internal_error|fatal_error|unavailable|timeout")

_current: ContextVar["Diagnosis | None"] = ContextVar("diagnosis", default=None)


class Cause(NamedTuple):
    reason: str
    permanent: bool = False
    wait: float | None = None


class Diagnosis:
    """Collects the errors seen while one message is sent to one Apprise URL."""

    def __init__(self, url: str) -> None:
        self._url, self._hidden = url, secrets_in([url])
        self._causes: list[Cause] = []
        self._warnings: list[str] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def on_reply(self, reply: requests.Response, *, streamed: bool) -> None:
        # Apprise streams a reply when it wants to limit its size, so only a small one is read.
        is_small = re.fullmatch(r"\d{1,4}", reply.headers.get("Content-Length", ""))
        status, body = reply.status_code, reply.content if is_small or not streamed else b""
        login = str(reply.request.headers.get("Authorization", ""))
        hidden = secrets_in([self._url], [login])
        if status < 400:
            # A success may hold a fresh token, so nothing but its error is quoted.
            data = json_object(body) or {}
            if data.get("ok") is False and (error := str(data.get("error", ""))):
                self._causes.append(Cause(excerpt(error, hidden), not _TEMPORARY.search(error)))
            elif error := data.get("errmsg") or data.get("error") or data.get("errors") or "":
                self._warnings.append(excerpt(str(error), hidden))
        elif not (status == 404 and "/.well-known/" in reply.url):  # Matrix works without it.
            wait = retry_after(reply.headers.get("Retry-After"), body)
            reason = http_reason(status, body, hidden)
            self._causes.append(Cause(reason, not is_temporary(status), wait))
            if is_temporary(status) and wait and wait > _LONGEST_SLEEP_SECS:
                raise _RateLimited

    def on_log(self, entry: Any, service: Any) -> None:
        """Record an error that Apprise logs. It logs in `except` blocks, where we can see it."""
        error = sys.exception()
        if isinstance(error, _RateLimited):
            return
        if isinstance(error, OSError):
            self._causes += self._causes_of(error)
        elif refused := _REFUSED_RECIPIENT.match(entry.message):
            self._causes.append(self._smtp(int(refused[1]), refused[2]))
        elif entry.level in ("WARNING", "ERROR"):
            self._warnings.append(excerpt(entry.message, self._hidden))

    def error(self, service: str, *, timed_out: bool) -> Rejected | TryLater:
        """Return `Rejected` if every cause of the failure is permanent, or else `TryLater`."""
        causes = [*self._causes, *[Cause("no reply in time")] * timed_out]
        reasons = [cause.reason for cause in causes] or self._warnings or ["it gave no reason"]
        reason = f"{service}: {'; '.join(list(dict.fromkeys(reasons))[:3])}"
        if causes and all(cause.permanent for cause in causes):
            return Rejected(reason)
        return TryLater(reason, max((cause.wait for cause in causes if cause.wait), default=None))

    def _causes_of(self, error: BaseException) -> list[Cause]:
        if isinstance(error, smtplib.SMTPResponseException):
            return [self._smtp(error.smtp_code, error.smtp_error)]
        if isinstance(error, smtplib.SMTPRecipientsRefused):
            return [self._smtp(*reply) for reply in error.recipients.values()]
        if isinstance(error, smtplib.SMTPNotSupportedError):
            return [Cause(str(error), permanent=True)]
        # The outer exceptions quote the whole URL, and the innermost one names the cause.
        while inner := error.__cause__ or error.__context__:
            error = inner
        if isinstance(error, TimeoutError):
            return [Cause("no reply in time")]
        text = getattr(error, "strerror", None) or str(error) or type(error).__name__
        return [Cause(excerpt(text, self._hidden))]

    def _smtp(self, code: int, text: bytes | str) -> Cause:
        return Cause(f"SMTP {code} {excerpt(text, self._hidden)}", 500 <= code < 600)


class _RateLimited(requests.RequestException):
    """Raised into an Apprise service to stop it from sleeping through a long rate limit."""


def _watch_requests() -> None:
    """Wrap `requests`, as Apprise has no hook for replies. Only ujin's messages are affected."""
    send = requests.Session.send

    @wraps(send)
    def watched(session: Any, request: Any, **options: Any) -> requests.Response:
        proxy = requests.utils.select_proxy(request.url, options.get("proxies"))
        apprise_guard.on_request(request.url, proxied=bool(proxy))
        reply = send(session, request, **options)
        if diagnosis := _current.get():
            diagnosis.on_reply(reply, streamed=bool(options.get("stream")))
        return reply

    requests.Session.send = watched  # type: ignore[method-assign, assignment]


_watch_requests()
