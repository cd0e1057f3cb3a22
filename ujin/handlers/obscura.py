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

#: The most obscura processes that run at once.
CONCURRENCY = 8

_READ_PAGE = "JSON.stringify({url: location.href, html: document.documentElement.outerHTML})"
_SETTLE_SECS = 5  # obscura's own longest wait after the page has loaded
_TIMEOUT_EXIT_CODE = 124
_ALLOW_PRIVATE_VARIABLE = "OBSCURA_ALLOW_PRIVATE_NETWORK"


class ObscuraDownloadHandler:
    def __init__(self, options: Options) -> None:
        self._options, self._slots = options, asyncio.Semaphore(CONCURRENCY)

    async def download(self, job: RenderJob) -> Response:
        """Render a page. obscura reports no status, so the response is a 200 flagged `obscura`."""
        limit, timed_out = job.plan.limit, f"{job.host} timed out after {job.timeout:g} s"
        if is_private := await are_public(job.host) == {False}:
            await check_by_lookup(job.guard, job.host, job.plan.clearance)
        environment = {k: v for k, v in os.environ.items() if k != _ALLOW_PRIVATE_VARIABLE}
        async with self._slots, job.proxy() as proxy:
            argv = self._argv(job, proxy.url, is_private=is_private)
            try:  # the output limit is doubled because JSON escaping makes the page longer
                result = await run_program(
                    argv, job.timeout + _SETTLE_SECS, 2 * limit or 1024 * MIB, env=environment
                )
            except TimeoutError:
                raise DownloadTimeoutError(timed_out) from None
        if result.code is None:
            raise DownloadCancelledError(too_large(limit))
        if result.code == _TIMEOUT_EXIT_CODE:
            raise DownloadTimeoutError(timed_out)
        if result.code:
            reason = result.stderr.strip().rpartition("\n")[2][:300] or f"exit code {result.code}"
            raise next(iter(proxy.failures.values()), RenderFailed(f"obscura failed: {reason}"))
        url, html = _parse_output(result.stdout)
        return job.response(url or job.request.url, html, 200, {}, Rendered("obscura"))

    def _argv(self, job: RenderJob, proxy: str, *, is_private: bool) -> list[str]:
        argv = [find_obscura(self._options) or "obscura", "--proxy", proxy]
        # Some of obscura's requests bypass the proxy, and only its own guard checks those. So that
        # guard is turned off only for a page that is itself at a private address.
        if is_private:
            argv.append("--allow-private-network")
        argv += ["fetch", job.request.url, "--timeout", str(math.ceil(job.timeout))]
        if agent := job.header("user-agent").lstrip("-"):
            argv += ["--user-agent", agent]
        return [*argv, "--eval", _READ_PAGE]


def _parse_output(output: bytes) -> tuple[str | None, str]:
    try:
        page = json.loads(output)
        page = json.loads(page) if isinstance(page, str) else page
        url, html = str(page.get("url")), page["html"]
    except (ValueError, KeyError, AttributeError, RecursionError):
        html = None
    if not isinstance(html, str):
        raise RenderFailed("obscura printed no page; it may be too old for --eval")
    return url if url.startswith(("http://", "https://")) else None, html
