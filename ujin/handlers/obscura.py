"""Renders with obscura: one process for each request. obscura/README.md has its contract."""

import asyncio
import json
import math
import os

from scrapy.exceptions import DownloadCancelledError, DownloadTimeoutError
from scrapy.http import Response

from ujin.config.environment import MIB, Options
from ujin.handlers.base import check_by_lookup, too_large
from ujin.handlers.lookup import are_public
from ujin.handlers.render import Rendered, RenderFailed, find_obscura
from ujin.handlers.render_job import RenderJob
from ujin.runtime.programs import run_program

#: Processes at once.
CONCURRENCY = 8

_READ_PAGE = "JSON.stringify({url: location.href, html: document.documentElement.outerHTML})"
_SETTLE_SECS = 5  # its own longest wait, after the page has loaded
_WATCHDOG = 124
_OPENS_ITS_GUARD = "OBSCURA_ALLOW_PRIVATE_NETWORK"


class ObscuraDownloadHandler:
    def __init__(self, options: Options) -> None:
        self._options, self._turns = options, asyncio.Semaphore(CONCURRENCY)

    async def download(self, job: RenderJob) -> Response:
        """It cannot tell the status, so the response has 200 and the flag `obscura`."""
        limit, timed_out = job.plan.limit, f"{job.host} timed out after {job.timeout:g} s"
        if is_private := await are_public(job.host) == {False}:
            await check_by_lookup(job.guard, job.host, job.plan.clearance)
        environment = {k: v for k, v in os.environ.items() if k != _OPENS_ITS_GUARD}
        async with self._turns, job.proxy() as proxy:
            argv = self._argv(job, proxy.url, is_private=is_private)
            try:  # as JSON, the page is longer
                ended = await run_program(
                    argv, job.timeout + _SETTLE_SECS, 2 * limit or 1024 * MIB, env=environment
                )
            except TimeoutError:
                raise DownloadTimeoutError(timed_out) from None
        if ended.code is None:
            raise DownloadCancelledError(too_large(limit))
        if ended.code == _WATCHDOG:
            raise DownloadTimeoutError(timed_out)
        if ended.code:
            reason = ended.stderr.strip().rpartition("\n")[2][:300] or f"exit code {ended.code}"
            raise next(iter(proxy.failures.values()), RenderFailed(f"obscura failed: {reason}"))
        url, html = _page(ended.stdout)
        return job.response(url or job.request.url, html, 200, {}, Rendered("obscura"))

    def _argv(self, job: RenderJob, proxy: str, *, is_private: bool) -> list[str]:
        argv = [find_obscura(self._options) or "obscura", "--proxy", proxy]
        # Its own guard is all that holds for the requests that go round the proxy. So that is
        # turned off only for a page which is itself at a private address.
        if is_private:
            argv.append("--allow-private-network")
        argv += ["fetch", job.request.url, "--timeout", str(math.ceil(job.timeout))]
        if agent := job.header("user-agent").lstrip("-"):
            argv += ["--user-agent", agent]
        return [*argv, "--eval", _READ_PAGE]


def _page(output: bytes) -> tuple[str | None, str]:
    try:
        page = json.loads(output)
        page = json.loads(page) if isinstance(page, str) else page
        url, html = str(page.get("url")), page["html"]
    except (ValueError, KeyError, AttributeError, RecursionError):
        html = None
    if not isinstance(html, str):
        raise RenderFailed("obscura printed no page; it may be too old for --eval")
    return url if url.startswith(("http://", "https://")) else None, html
