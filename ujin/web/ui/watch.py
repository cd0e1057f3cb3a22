"""The dashboard's pages that add a job or edit one, as a form or as YAML.

A post is answered by a redirect to a page that shows its outcome, so that Back and Reload work.
"""

from dataclasses import replace
from secrets import token_urlsafe
from typing import Any

from fastapi import APIRouter, Request, Response

from ujin.cache import Cache
from ujin.engine.catalog import Catalog
from ujin.errors import UjinError
from ujin.web.ui.copies import copy_response
from ujin.web.ui.destinations import AddressBook
from ujin.web.ui.draft import WatchForm
from ujin.web.ui.editor import Editor, Unconfirmed
from ujin.web.ui.overview import job_details
from ujin.web.ui.pages import Form, here, job_path, message, render, see


def add_routes(router: APIRouter, catalog: Catalog) -> None:
    editor, book = Editor(catalog), AddressBook(catalog)
    #: The template's values after the last post of each visit, by the job and the visit.
    forms, texts = (Cache[tuple[str, str], dict[str, Any]](64, ttl_secs=86400) for _ in range(2))

    @router.get("/watch")
    async def watch_form(
        request: Request, job: str = "", url: str = "", visit: str = ""
    ) -> Response:
        """Show the form without fetching, since any site can link here. A script then posts it."""
        values = forms.get((job, visit)) or {}
        if values.get("saved") in catalog.definitions:  # the user has come Back after saving
            return see(here(request, job=values["saved"], visit=None))
        if "draft" not in values:
            draft = WatchForm.of_spec(editor.shown(job)) if job else WatchForm(url=url)
            if draft is None:
                return see(f"{job_path(job)}?view=spec")
            values = editor.blank(replace(draft, visit=token_urlsafe(12)), job)
        return render(request, "watch", **values, destinations=await book.listing())

    @router.post("/watch")
    async def watch(request: Request, form: Form, job: str = "") -> Response:
        draft, action, notices = WatchForm.of_form(form), form.get("do", ""), dict[str, Any]()
        verb, _, answer = action.partition(" ")
        if action == "look":  # a new visit has no cached pages
            draft = replace(draft, visit=token_urlsafe(12))
        if not job and "sink" not in form:  # so far, the form has asked only for an address
            draft = replace(draft, destinations="\n".join(await book.usual()))
        if verb == "save":
            try:
                saved = await editor.save(draft, job, answer)
                forms.put((job, draft.visit), {"saved": saved})
                return see(job_path(saved))
            except Unconfirmed as unconfirmed:
                notices = unconfirmed.values
            except UjinError as error:
                notices = {"save_error": message(error)}
        values = await editor.look(draft, job, action) | notices
        payload = values["seen"] and values["seen"].pop("payload")
        if action == "test":
            try:
                await editor.send_test(values["draft"], job, payload)
                values["sent"] = True
            except UjinError as error:
                values["test_error"] = message(error)
        forms.put((job, draft.visit), values)
        if "by_script" in form:
            return render(request, "watch", **values, destinations=await book.listing())
        return see(here(request, url=None, visit=draft.visit))

    @router.get("/watch/copy")
    async def copy(name: str) -> Response:
        return copy_response(await editor.previews.copy(name))

    @router.get("/spec")
    async def refused_spec(request: Request, job: str, visit: str = "") -> Response:
        if (values := texts.get((job, visit))) is None:
            return see(f"{job_path(job)}?view=spec")
        [target] = await catalog.targets(job)
        head = {"job": job_details(catalog, target), "is_filed": catalog.is_filed(job)}
        return render(request, "spec", 400, **head, **values)

    @router.post("/spec")
    async def spec(request: Request, form: Form, job: str) -> Response:
        text, revision = form.get("text", ""), form.get("revision", "")
        values: dict[str, Any] = {"text": text, "revision": revision}
        try:
            await editor.save_yaml(text, job, revision, form.get("do", "").partition(" ")[2])
            return see(job_path(job))
        except Unconfirmed as unconfirmed:
            values |= unconfirmed.values | {"error": None}
        except UjinError as error:
            values |= {"error": message(error), "questions": None}
        texts.put((job, visit := token_urlsafe(12)), values)
        return see(here(request, visit=visit))
