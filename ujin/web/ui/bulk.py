"""The overview's actions on several watches at once."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from fastapi import APIRouter, Request, Response

from ujin.engine.catalog import Catalog
from ujin.errors import ConfigError, NotFound
from ujin.store.inbox import Inbox
from ujin.web.ui.listings import if_quick, pressed
from ujin.web.ui.pages import ROWS, Form, counted, done, here, see

#: A row's checkbox is named this and then its job's id. Its value is the last version drawn.
_PICKED = "pick:"


def add_routes(router: APIRouter, catalog: Catalog) -> None:
    database = catalog.resources.database
    inbox = Inbox(database)

    @router.post("")
    async def act(request: Request, form: Form) -> Response:
        action, numbers = pressed(form)
        if action == "unread" and numbers:
            await database.run(inbox.undo, numbers[0])
            return see(here(request))
        picked = _picked(catalog, form)
        watches = counted(len(picked), "watch")
        match action:
            case "read":
                versions = {t.id: picked[t.key] for t in await catalog.targets(*picked)}
                mark = await database.run(inbox.mark_read, versions)
                return done(request, f"Marked {watches} as read.", undo=f"unread {mark}")
            case "run":
                is_done = await if_quick(_run(catalog, [*picked]))
                return done(request, f"{'Checked' if is_done else 'Still checking'} {watches}.")
            case "pause" | "resume":
                for name in picked:
                    await catalog.switch(name, enabled=action == "resume")
                return done(request, f"{action.capitalize()}d {watches}.")
            case "tag" | "untag" | "delete":
                tag = " ".join(form.get("tag", "").split())
                return done(request, await _edit(catalog, [*picked], action, tag))
        raise ConfigError("there is no such action")


def _picked(catalog: Catalog, form: dict[str, str]) -> dict[str, int]:
    """Return the ticked jobs that still exist, each with the last version that the page knew."""
    ticked = {k.removeprefix(_PICKED): v for k, v in form.items() if k.startswith(_PICKED)}
    if len(ticked) > ROWS:
        raise ConfigError(f"at most {ROWS} watches can be changed at once")
    if not (names := [name for name in ticked if name in catalog.definitions]):
        raise ConfigError("tick some watches first")
    return {name: int(ticked[name][:18]) if ticked[name].isdecimal() else 0 for name in names}


async def _run(catalog: Catalog, names: Sequence[str]) -> bool:
    async def run(name: str) -> None:
        with suppress(NotFound):  # it was deleted meanwhile
            await catalog.run(name)

    await asyncio.gather(*map(run, names))
    return True


async def _edit(catalog: Catalog, names: Sequence[str], action: str, tag: str) -> str:
    """Tag, untag or delete those of the jobs that come from no file, and say what was done."""
    if action != "delete" and not tag:
        raise ConfigError("type a tag first")
    retag = partial(_retag, catalog, tag, action == "tag")
    stored = [name for name in names if not catalog.is_filed(name)]
    for name in stored:
        await (catalog.delete if action == "delete" else retag)(name)
    verb = {"tag": "Tagged", "untag": "Took the tag off", "delete": "Deleted"}[action]
    text = f"{verb} {counted(len(stored), 'watch')}."
    if filed := len(names) - len(stored):
        text += f" {counted(filed, 'watch')} from a file can be changed only in that file."
    return text


async def _retag(catalog: Catalog, tag: str, has_it: bool, name: str) -> None:
    definition = catalog.get(name)
    if (tag in definition.job.tags) != has_it:
        tags = [one for one in definition.job.tags if one != tag] + [tag] * has_it
        edits = {"tags": tags, "enabled": catalog.is_enabled(name)}
        await catalog.replace(name, {**(definition.spec or {}), **edits})
