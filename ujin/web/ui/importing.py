"""The dashboard's page that imports an uploaded file, after a preview of what would be lost."""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.datastructures import UploadFile

from ujin.engine.catalog import Catalog
from ujin.errors import ConfigError, UjinError
from ujin.handlers.callers import CallerRules
from ujin.jobs.importing import Loss
from ujin.jobs.importing.specs import Upload, read_upload
from ujin.jobs.parse import Defaults
from ujin.jobs.spec import Definition
from ujin.store.sources import FollowedSource, Sources
from ujin.utils.threads import block
from ujin.watchlists.fetching import SourceFetcher
from ujin.web.signin import UI
from ujin.web.ui.destination_form import destinations_in, ticked_destinations, with_destinations
from ujin.web.ui.destinations import AddressBook
from ujin.web.ui.listings import if_quick
from ujin.web.ui.pages import Form, counted, done, message, render

#: This many previews wait in memory for their button to be pressed.
_MAX_WAITING = 4


def add_routes(router: APIRouter, catalog: Catalog, fetcher: SourceFetcher) -> None:
    resources, book = catalog.resources, AddressBook(catalog)
    waiting: dict[str, list[Definition]] = {}

    def page(request: Request, error: str | None = None) -> Response:
        may_download = bool(resources.options.admin_token)
        return render(
            request, "import", 400 if error else 200, error=error, may_download=may_download
        )

    @router.get("/import")
    async def upload_form(request: Request) -> Response:
        return page(request)

    @router.post("/import")
    async def preview(request: Request) -> Response:
        file = (await request.form()).get("file")
        if not (isinstance(file, UploadFile) and file.filename):
            return page(request, "Choose a file first.")
        # Each name is looked up when it is connected to, which is soon enough for so many.
        rules = CallerRules(resources.options, resources.database.path, look_up=False)
        defaults = Defaults(context=resources.context, caller=rules)
        try:
            body = await file.read()
            upload = await block(read_upload, body, file.filename, defaults, resources.options)
        except UjinError as error:
            return page(request, f"{file.filename} cannot be imported: {error}")
        new = _new(catalog, upload.definitions)
        waiting[token := uuid.uuid4().hex] = new
        for old in [*waiting][:-_MAX_WAITING]:
            del waiting[old]
        values = _preview(upload, new) | {"destinations": await book.listing()}
        return render(request, "import-preview", **values, file=file.filename, token=token)

    @router.post("/imported")
    async def confirm(request: Request, form: Form) -> Response:
        if (previewed := waiting.pop(form.get("token", ""), None)) is None:
            return page(
                request, "That preview has been used or has expired. Upload the file again."
            )
        if form.get("do") == "follow":
            count = await _follow(catalog, fetcher, previewed)
            return done(
                request, f"You now follow {counted(count, 'more feed')}.", path=f"{UI}/articles"
            )
        names, new = ticked_destinations(form), _new(catalog, previewed)
        for count, spec in enumerate(definition.spec or {} for definition in new):
            sinks = with_destinations(spec["sinks"], [*destinations_in(spec["sinks"]), *names])
            try:
                await catalog.create({**spec, "sinks": sinks}, look_up=False)
            except ConfigError as error:
                return page(request, f"{message(error)}. {count} of {len(new)} were imported.")
        return done(request, f"Imported {counted(len(new), 'watch')}.", path=UI)


def _new(catalog: Catalog, definitions: Sequence[Definition]) -> list[Definition]:
    """Return the jobs that are not here yet, so that importing a file again doubles nothing."""

    def identity(definition: Definition) -> tuple[object, ...]:
        return definition.name, definition.job.url, (definition.shown or {})["source"]["kind"]

    known = set(map(identity, catalog.definitions.values()))
    return [definition for definition in definitions if identity(definition) not in known]


def _preview(upload: Upload, new: Sequence[Definition]) -> dict[str, Any]:
    kinds = {(definition.shown or {})["source"]["kind"] for definition in new}
    return {
        "watches": [definition.shown for definition in new],
        "known": len(upload.definitions) - len(new),
        "lost": _by_watch(upload.lost),
        "are_feeds": kinds == {"rss"},
    }


def _by_watch(lost: Sequence[Loss]) -> dict[str | None, list[str]]:
    grouped = defaultdict[str | None, list[str]](list)
    for watch, what in sorted(lost, key=lambda loss: loss.watch is not None):
        grouped[watch].append(what)
    return grouped


async def _follow(catalog: Catalog, fetcher: SourceFetcher, feeds: Sequence[Definition]) -> int:
    """Follow the feeds as sources of articles, and return how many of them are new."""
    database, limit = catalog.resources.database, catalog.resources.options.max_caller_sources
    known = {source.url for source in await database.run(Sources(database).all)}
    by_url = {(feed.spec or {})["source"]["config"].get("url"): feed for feed in feeds}
    new = [
        FollowedSource(feed.name, url, "rss", tags=feed.job.tags, operator=False)
        for url, feed in by_url.items()
        if url and url not in known
    ]
    await database.run(lambda: Sources(database).put(*new, limit=limit))
    await fetcher.keep_fetching()
    await if_quick(fetcher.fetch_new())
    return len(new)
