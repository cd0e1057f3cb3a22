"""Makes a `PollSpider`'s follow-up requests conditional, with the store of UJIN_INCREMENTAL."""

from collections.abc import Awaitable, Callable

from scrapy import Request
from scrapy.http import Response

from ujin.fetch import revalidation
from ujin.store import Database
from ujin.store.baseline import Validators
from ujin.store.spider_pages import PageRow, SpiderPages, StoredResponse
from ujin.store.spider_states import SpiderState

Send = Callable[[Request, Validators | None], Awaitable[Response]]


class FollowUps:
    """The stored responses of one target, for one poll. A poll of one page never touches them."""

    def __init__(self, database: Database, name: str) -> None:
        self._database, self._name = database, name
        self._state: SpiderState | None = None
        #: The responses to keep, by key. None stands for the one that is stored already.
        self._kept: dict[str, StoredResponse | None] = {}
        self._has_asked_for_cookie = False

    async def download(self, request: Request, key: str, send: Send) -> Response:
        """Send a request, conditionally if it can be, and return the whole response."""
        if revalidation.has_conditions(request) or request.meta.get("dont_cache"):
            return await send(request, None)
        pristine, validators = request.copy(), None
        stored = await self._database.run(self._load, key)
        if stored and revalidation.fits(request, stored.head):
            validators = revalidation.validators_for(request, stored.head)
        response = await send(request, validators)
        if stored and validators and response.status == 304:
            lacks_cookie = revalidation.lacks_cookie(
                response.request or request, response, stored.head
            )
            if self._has_asked_for_cookie or not lacks_cookie:
                self._kept[key] = None
                return revalidation.rebuild(stored, response)
            self._has_asked_for_cookie = True
            response = await send(pristine.copy(), None)
        stored = revalidation.to_stored(pristine, response)
        if stored and revalidation.validators_for(pristine, stored.head):
            self._kept[key] = stored
        return response

    def discard(self, key: str) -> None:
        self._kept.pop(key, None)

    async def save(self) -> None:
        """Replace the stored responses with this poll's."""
        if self._state:
            await self._database.run(self._save, self._state)

    def _load(self, key: str) -> StoredResponse | None:
        self._state = self._state or SpiderState.begin(self._database, self._name)
        return SpiderPages(self._state).response(key)

    def _save(self, state: SpiderState) -> None:
        pages = SpiderPages(state)
        for key, response in self._kept.items():
            if response:
                pages.replace(PageRow(key, "", reached=state.run), response)
        pages.keep_only(self._kept)
