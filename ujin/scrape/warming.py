"""Starts the extraction processes, and a browser, before the first page needs them."""

import asyncio

from ujin.extract.modes import ExtractOptions
from ujin.extract.reply import read_reply
from ujin.runtime.workers import CORES, Limits, workers
from ujin.scrape.rendering import RenderService
from ujin.session.resources import Resources


async def warm(resources: Resources, *, browser: bool) -> None:
    trial = read_reply, b"<p>Warm</p>", "text/html", "", ["article"], ExtractOptions()
    await asyncio.gather(*(workers.run(Limits.of(resources.options), *trial) for _ in range(CORES)))
    if browser:
        service = RenderService(resources, operator=False)
        if not any(service.stats()["counts"].values()):
            await service.scale({"size": 1})
