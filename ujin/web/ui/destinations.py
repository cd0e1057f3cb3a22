"""The dashboard's page on which a phone, a chat or a mailbox is set up, tested and named."""

import time
import uuid
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Request, Response

from ujin.engine.catalog import Catalog
from ujin.errors import ConfigError, Conflict, NotFound, UjinError
from ujin.handlers.callers import CallerRules
from ujin.registry import SINKS
from ujin.sinks.base import DeliveryAttempt
from ujin.store import Outbox
from ujin.store.addresses import destination_of
from ujin.store.backlog import Backlog
from ujin.store.destinations import Destinations
from ujin.utils.threads import block
from ujin.web.signin import UI
from ujin.web.ui.destination_form import DestinationForm, destinations_in
from ujin.web.ui.pages import Form, message, render, see

_PAGE = f"{UI}/destinations"
_MAX_NAME = 100


def add_routes(router: APIRouter, catalog: Catalog) -> None:
    book = AddressBook(catalog)

    async def page(request: Request, draft: DestinationForm, edit: str, **notices: Any) -> Response:
        values = dict.fromkeys(("error", "sent", "row_error")) | notices
        status = 400 if values["error"] or values["row_error"] else 200
        listed = await book.listing()
        return render(
            request, "destinations", status, listed=listed, draft=draft, edit=edit, **values
        )

    @router.get("/destinations")
    async def destinations(request: Request, edit: str = "") -> Response:
        draft = (
            DestinationForm.of_config(edit, await book.stored(edit)) if edit else DestinationForm()
        )
        return await page(request, draft, edit)

    @router.post("/destinations")
    async def save(request: Request, form: Form, edit: str = "") -> Response:
        draft = DestinationForm.of_form(form)
        try:
            config = draft.config(await book.stored(edit) if edit else None)
            if form.get("do") == "test":
                await book.send_test(config)
                return await page(request, draft, edit, sent="")
            await book.save(edit or draft.name, config, is_new=not edit)
        except UjinError as error:
            return await page(request, draft, edit, error=message(error))
        return see(_PAGE)

    @router.post("/destination")
    async def act(request: Request, form: Form) -> Response:
        name = form.get("name", "")
        try:
            if form.get("do") == "delete":
                await book.delete(name)
                return see(_PAGE)
            await book.send_test({"to": name})
        except UjinError as error:
            return await page(request, DestinationForm(), "", row_error=message(error))
        return await page(request, DestinationForm(), "", sent=name)


class AddressBook:
    """The destinations of a service: the operator's, and those that were set up here."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._resources = catalog, catalog.resources
        self._db = catalog.resources.database
        self._store, self._named = (
            Destinations(self._db),
            dict(self._resources.options.destinations),
        )

    async def listing(self) -> list[dict[str, Any]]:
        """Return a row for each destination, with no part of its URL but the scheme."""
        configs = await self._db.run(self._store.all)
        configs |= {name: {"urls": [url]} for name, url in self._named.items()}
        users = self._users()
        return [
            {
                "name": name,
                "via": config.get("to") or config["urls"][0].partition(":")[0],
                "form": DestinationForm.of_config(name, config),
                "is_operators": name in self._named,
                "watches": len(users[name]),
            }
            for name, config in configs.items()
        ]

    async def usual(self) -> list[str]:
        """Return the destinations to tick for a new watch: the latest watch's, or the only one."""
        catalog, names = self._catalog, [row["name"] for row in await self.listing()]
        stored = (name for name in catalog.definitions if not catalog.is_filed(name))
        latest = max(stored, key=lambda name: catalog.created_at(name) or 0, default=None)
        used = destinations_in((catalog.get(latest).shown or {})["sinks"]) if latest else []
        return used or (names if len(names) == 1 else [])

    async def stored(self, name: str) -> dict[str, Any]:
        if (config := (await self._db.run(self._store.all)).get(name)) is None:
            raise NotFound(f"there is no destination {name!r} that can be changed here")
        return config

    async def save(self, name: str, config: Mapping[str, Any], *, is_new: bool) -> None:
        """Store a destination, and try again whatever waits for it."""
        if not 0 < len(name) <= _MAX_NAME or not name.isprintable():
            raise ConfigError(f"give it a name, of at most {_MAX_NAME} characters")
        if is_new and any(row["name"] == name for row in await self.listing()):
            raise Conflict(f"there is already a destination called {name!r}")
        if "to" in config and config["to"] not in self._named:
            raise ConfigError(f"UJIN_DESTINATIONS has no {config['to']!r}")
        sink = await self._build(config)
        checked = sink.config.model_dump(mode="json", exclude_defaults=True)
        waiting = await self._db.run(self._store.put, name, checked)
        sinks = {
            sink for one in self._catalog.definitions.values() for sink in one.job.outputs.sinks
        }
        await self._db.run(Outbox(self._db).plan_digests, sinks)
        await self._db.run(Backlog(self._db).retry, waiting)
        await self._catalog.poller.deliver(0.0)

    async def delete(self, name: str) -> None:
        await self.stored(name)
        if users := self._users()[name]:
            some = ", ".join(users[:3]) + " and more" * (len(users) > 3)
            raise Conflict(f"{name!r} still gets the alerts of {some}; edit those watches first")
        await self._db.run(self._store.delete, name)

    async def send_test(self, config: Mapping[str, Any]) -> None:
        """Send a message directly, not through the outbox, so that the page shows the result."""
        event = {"id": uuid.uuid4().hex, "job_id": "ujin", "ts": time.time(), "payload": None}
        attempt = DeliveryAttempt(self._resources.running(operator=False), None, lambda *_: None)
        sink = await self._build(config)
        await sink.deliver(event | {"message": "This is a test from ujin."}, attempt)

    async def _build(self, config: Mapping[str, Any]) -> Any:
        rules = CallerRules(self._resources.options, self._db.path, look_up=True)
        try:
            return (await block(SINKS.build, "notify", config, self._resources.context, rules))[1]
        except ConfigError as error:  # the form has no field of that name
            raise ConfigError(str(error).removeprefix("bad value for 'urls.0': ")) from None

    def _users(self) -> defaultdict[str | None, list[str]]:
        """Return the names of the watches that send to each destination."""
        users = defaultdict[str | None, list[str]](list)
        for key, definition in self._catalog.definitions.items():
            for name in {destination_of(s.kind, s.config) for s in definition.job.outputs.sinks}:
                users[name].append(definition.name or key)
        return users
