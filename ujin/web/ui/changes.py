"""The dashboard's inbox: the unread changes of every watch, and the marking of noise."""

from contextlib import suppress
from functools import lru_cache, partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from ujin.engine.catalog import Catalog
from ujin.engine.history import dismissing
from ujin.engine.history.unread import mark_noise_read, unread_changes
from ujin.engine.job_index import JobIndex, JobSelection
from ujin.errors import ConfigError, NotFound
from ujin.store import Dismissals, Snapshots, Watches
from ujin.store.inbox import Inbox, Unread
from ujin.utils.threads import compute
from ujin.web.signin import UI
from ujin.web.ui import diffs
from ujin.web.ui.listings import Tag, paged, pressed, slices_of
from ujin.web.ui.overview import job_details
from ujin.web.ui.pages import Form, PageNumber, counted, done, here, message, render, see

_CARDS, _DIFF_LIMIT = 20, 12
#: "Mark all as read" names each watch and its version, so it takes only this many at a time.
_MARKED_AT_ONCE = 2000
_RECENT = 1000


def add_routes(router: APIRouter, catalog: Catalog, index: JobIndex) -> None:
    database, listings = catalog.resources.database, _Listings(catalog)
    inbox = Inbox(database)

    @router.get("/changes")
    async def changes(
        request: Request,
        view: Literal["unread", "recent"] = "unread",
        tag: Tag = "",
        watch: str = "",
        page: PageNumber = 1,
    ) -> Response:
        selection = await index.select(tag)
        if watch:
            changed = {name: one for name, one in selection.changed.items() if name == watch}
            selection = selection._replace(jobs=[watch], changed=changed)
        listing = listings.unread if view == "unread" else listings.recent
        values = await listing(selection, page)
        values["unread"] = sum(one.has_alert for one in selection.changed.values())
        return render(
            request, "changes", **values, view=view, tag=tag, tags=index.tags, watch=watch
        )

    @router.post("/changes")
    async def act(request: Request, form: Form) -> Response:
        """A button's value is its action, and then what that applies to."""
        match form.get("do", "").split(" ", 3), pressed(form)[1]:
            case ["read", *_], _:
                versions = _versions(form["do"])
                mark = await database.run(inbox.mark_read, versions)
                text = f"Marked the changes of {counted(len(versions), 'watch')} as read."
                return done(request, text, undo=f"unread {mark}")
            case ["unread", _], [mark]:
                await database.run(inbox.undo, mark)
            case ["undismiss", _, _, job], [mark, version, *_]:
                [target] = await catalog.targets(job)
                await database.run(Dismissals(database).remove, target.id, version)
                await database.run(inbox.undo, mark)
            case _:
                raise ConfigError("there is no such action")
        return see(here(request))

    _add_noise_routes(router, catalog)


def _add_noise_routes(router: APIRouter, catalog: Catalog) -> None:
    database, options = catalog.resources.database, catalog.resources.options

    @router.get("/changes/noise")
    async def noise(
        request: Request, job: str, version: Annotated[int | None, Query(ge=1, le=10**9)] = None
    ) -> Response:
        """Show the rule that an alert would give, and the rules that its watch has."""
        [target], trial, error = await catalog.targets(job), None, None
        try:
            if version:
                work = partial(dismissing.dismiss, dry_run=True)
                trial = await compute(work, database, target.id, version, options)
        except (ConfigError, NotFound) as refusal:
            error = message(refusal)
        rules = await database.run(dismissing.dismissed, database, target.id)
        head = job_details(catalog, target)
        return render(request, "noise", job=head, trial=trial, error=error, dismissed=rules)

    @router.post("/changes/noise")
    async def dismiss(request: Request, form: Form, job: str) -> Response:
        [target] = await catalog.targets(job)
        match pressed(form):
            case "dismiss", [version]:
                trial = await compute(dismissing.dismiss, database, target.id, version, options)
                hidden = {alert["version"] for alert in trial["hidden"]} | {version}
                mark = await compute(mark_noise_read, database, target.id, hidden)
                text, undo = "Such changes are minor from now on.", f"{mark} {version} {job}"
                return done(request, text, undo=f"undismiss {undo}", path=f"{UI}/changes")
            case "remove", [version]:
                await database.run(Dismissals(database).remove, target.id, version)
                return done(request, "Such changes are alerts again.")
        raise ConfigError("there is no such action")


def _versions(value: str) -> dict[str, int]:
    """Read a button's `ROW:VERSION` words, which name the last version that the page showed."""
    pairs = (word.partition(":") for word in value.split())
    return {row: int(n) for row, _, n in pairs if n.isdecimal() and len(n) < 19}


class _Listings:
    """Reads the two views of the inbox."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._db = catalog, catalog.resources.database
        # Each press of a button draws the page again, and most of its cards are as they were.
        self._cached_card = lru_cache(4 * _CARDS)(self._read_card)

    async def unread(self, selection: JobSelection, page: int) -> dict[str, Any]:
        alerted = [(name, one) for name, one in selection.changed.items() if one.has_alert]
        quiet = [(name, one) for name, one in selection.changed.items() if not one.has_alert]
        shown, pager = await paged(slices_of(alerted), page, _CARDS)
        return pager | {
            "cards": [await self._card(*one) for one in shown],
            "quiet_cards": [await self._card(*one) for one in quiet[:_CARDS]],
            "quiet": [one for _, one in quiet[:_MARKED_AT_ONCE]],
            "alerted": [one for _, one in alerted[:_MARKED_AT_ONCE]],
        }

    async def recent(self, selection: JobSelection, page: int) -> dict[str, Any]:
        targets = self._catalog.poller.target_set.targets
        rows = [targets[name].id for name in selection.jobs if name in targets]
        watches = partial(Watches(self._db).changes, among=rows)

        def read(offset: int, limit: int) -> list[dict[str, Any]]:
            return watches(limit=min(offset + limit, _RECENT))[offset:]

        changes, pager = await paged(partial(compute, read), page)
        return pager | {"changes": changes}

    async def _card(self, name: str, unread: Unread) -> dict[str, Any]:
        [target] = await self._catalog.targets(name)
        dismissals = await self._db.run(Dismissals(self._db).of, unread.target)
        card = await compute(self._cached_card, unread, tuple(one.version for one in dismissals))
        job = job_details(self._catalog, target)
        return card | {"job": job, "unread": unread, "has_rules": bool(dismissals)}

    def _read_card(self, unread: Unread, dismissed: object) -> dict[str, Any]:
        """Lay out a watch's unread changes. `dismissed` is only a cache key."""
        changes, payload = unread_changes(self._db, unread), None
        if any(diff["changed"] for diff in changes.net):  # the payload has the records' names
            with suppress(NotFound):
                payload = Snapshots(self._db).get(unread.target, unread.latest, False).payload
        return {
            "alerts": list(map(_brief, changes.alerts)),
            "minor": list(map(_brief, changes.minor)),
            "net": [(d["summary"], diffs.shown(d, payload, _DIFF_LIMIT)) for d in changes.net],
            "lost": changes.lost,
        }


def _brief(change: dict[str, Any]) -> dict[str, Any]:
    head = {name: change[name] for name in ("version", "ts", "minor")}
    return head | {"summary": change["diff"]["summary"]}
