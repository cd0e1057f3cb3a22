"""The routes that list the changes of all a service's jobs together."""

import time
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from ujin.config import seconds_in
from ujin.engine.catalog import Catalog
from ujin.engine.history import atom
from ujin.store import Watches
from ujin.utils.threads import compute
from ujin.web import models
from ujin.web.app import Json
from ujin.web.history import AtomResponse
from ujin.web.monitoring import Limit

Tag = Annotated[str | None, Query(max_length=100, description="Only the jobs with this tag.")]


def watch_routes(catalog: Catalog) -> APIRouter:
    router, database = APIRouter(), catalog.resources.database

    async def changes(since: float, tag: str | None, limit: int, minor: bool) -> list[Any]:
        # The database may also hold the targets of files that this service does not serve.
        among = [target.id for target in catalog.poller.target_set.targets.values()]
        read = partial(Watches(database).changes, minor=minor, among=among)
        return await database.run(read, since, tag, limit)

    @router.get("/changes", response_model=list[models.WatchChange])
    async def all_changes(
        since: str = "7d", tag: Tag = None, minor: bool = False, limit: Limit = 50
    ) -> Any:
        """List the recent changes of every job, newest first, without first polls."""
        start = time.time() - seconds_in(since, "since")
        return await compute(Json, await changes(start, tag, limit, minor))

    @router.get("/changes.atom", response_class=AtomResponse)
    async def all_changes_feed(request: Request, tag: Tag = None, limit: Limit = 50) -> Any:
        """Get the changes of every job, or of those with a tag, as an Atom feed."""
        own_url = request.url.replace_query_params(**{"tag": tag} if tag else {})
        head = f"ujin: {tag or 'all changes'}", None, str(own_url), 0.0
        return AtomResponse(await compute(atom.atom, *head, await changes(0, tag, limit, False)))

    return router
