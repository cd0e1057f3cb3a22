"""Serves the inert copy of a page, in which someone clicks the parts to watch.

Three things each keep the site's scripts from running and the user's browser from reaching the
site: the copy has no script or address left in it, its content security policy allows no request,
and its frame is a sandbox. ujin fetches the styles and images itself, as a caller.
"""

import asyncio
from contextlib import suppress

from fastapi.responses import HTMLResponse

from ujin.errors import UjinError
from ujin.extract.inert import Asset, image_urls, inert_copy, stylesheet_urls
from ujin.fetch import Fetcher
from ujin.utils.threads import compute
from ujin.utils.values import encodable_text
from ujin.web.ui.picker import Picker

_MAX_STYLESHEETS, _MAX_IMAGES, _AT_ONCE = 16, 24, 4
_STYLESHEET_BYTES, _IMAGE_BYTES = 2 * 1024 * 1024, 300 * 1024
#: What has not come by then is left out.
_ASSET_SECS = 6.0
_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none';"
    " form-action 'none'; frame-ancestors 'self'; sandbox allow-same-origin"
)
# A page may hide itself, or stop its scrolling, until its scripts have run.
_STYLE = """
:where(html) { background: white; }
html, body { visibility: visible !important; opacity: 1 !important; }
html { overflow: auto !important; }
body { overflow: visible !important; }
body * { cursor: pointer !important; pointer-events: auto !important; }
:where(img) { max-width: 100%; background: #8882; }
html:not([data-ujin-ungraded]) [data-ujin-furniture] { opacity: .35 !important; }
[data-ujin-watched], [data-ujin-ignored], [data-ujin-pointed] { outline-offset: -2px !important; }
[data-ujin-watched] { outline: 3px solid #0d9488 !important; box-shadow: inset 0 0 0 100vmax #14b8a626 !important; }
[data-ujin-ignored] { outline: 3px dashed #dc2626 !important; text-decoration: line-through #dc2626 !important; }
[data-ujin-pointed] { outline: 2px solid #2563eb !important; }
"""  # noqa: E501
EXPIRED = "<!doctype html><title>A copy</title><p>This copy has expired. Press “Fetch again”."


async def build_copy(picker: Picker, fetcher: Fetcher) -> str:
    page, assets, turns = picker.page, dict[str, Asset](), asyncio.Semaphore(_AT_ONCE)

    async def get(url: str, limit: int) -> None:
        async with turns:
            with suppress(UjinError):
                asset = await fetcher.get(url, download_maxsize=limit, dont_retry=True)
                assets[url] = Asset(asset.body, asset.content_type)

    sheets, images = await compute(lambda: (stylesheet_urls(page), image_urls(page)))
    with suppress(TimeoutError):
        async with asyncio.timeout(_ASSET_SECS):
            await asyncio.gather(
                *(get(url, _STYLESHEET_BYTES) for url in sheets[:_MAX_STYLESHEETS]),
                *(get(url, _IMAGE_BYTES) for url in images[:_MAX_IMAGES]),
            )
    return await compute(lambda: inert_copy(page, assets, picker.parts.furniture, _STYLE))


def copy_response(copy: str) -> HTMLResponse:
    headers = {"Content-Security-Policy": _POLICY, "X-DNS-Prefetch-Control": "off"}
    return HTMLResponse(encodable_text(copy), headers=headers)
