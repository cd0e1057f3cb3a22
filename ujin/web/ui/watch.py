"""The dashboard's pages that add a job or edit one, as a form or as YAML."""

import time
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request, Response

from ujin.config.yamlfile import parse_config
from ujin.diff import diff_text
from ujin.engine.catalog import Catalog
from ujin.errors import ConfigError, Conflict, UjinError
from ujin.handlers.callers import CallerRules
from ujin.jobs.masks import unmasked
from ujin.jobs.parse import long_form
from ujin.registry import SINKS
from ujin.sinks.base import DeliveryAttempt
from ujin.utils.threads import block, compute
from ujin.utils.values import plain
from ujin.web.models import storable
from ujin.web.ui.draft import WatchForm
from ujin.web.ui.overview import job_details
from ujin.web.ui.pages import Form, job_path, message, render, see
from ujin.web.ui.previews import Previews


def add_routes(router: APIRouter, catalog: Catalog) -> None:
    editor = _Editor(catalog)

    @router.get("/watch")
    async def watch_form(request: Request, job: str = "", url: str = "") -> Response:
        """Show the form without fetching, since any site can link here. A script then posts it."""
        draft = WatchForm.of_spec(editor.shown(job)) if job else WatchForm(url=url)
        if draft is None:
            return see(f"{job_path(job)}?view=spec")
        return render(request, "watch", **editor.blank(draft, job))

    @router.post("/watch")
    async def watch(request: Request, form: Form, job: str = "") -> Response:
        draft, action, notices = WatchForm.of_form(form), form.get("do"), dict[str, Any]()
        try:
            if action == "save" and draft.what:  # with no `what`, the URL is new: preview it first
                return see(job_path(await editor.save(draft, job)))
            if action == "test":
                await editor.send_test(draft, job)
                notices = {"sent": True}
        except UjinError as error:
            notices = {f"{action}_error": message(error)}
        return render(request, "watch", **await editor.look(draft, job, action) | notices)

    @router.post("/spec")
    async def spec(request: Request, form: Form, job: str) -> Response:
        [target], text = await catalog.targets(job), form.get("text", "")
        try:
            await catalog.replace(job, await compute(editor.parse, text))
        except UjinError as error:
            head = {"job": job_details(catalog, target), "is_filed": catalog.is_filed(job)}
            return render(request, "spec", 400, **head, text=text, error=message(error))
        return see(job_path(job))


class _Editor:
    """Previews, tests and saves the watch form. `job` is a job's id, or "" for a new job."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._resources = catalog, catalog.resources
        self._previews = Previews(catalog.resources)

    def shown(self, job: str) -> dict[str, Any]:
        """Return the job's spec with secrets masked, and without `enabled`, which edits keep."""
        if self._catalog.is_filed(job):
            raise Conflict("this job is defined in a file, so only that file can change it")
        return {k: v for k, v in (self._catalog.get(job).shown or {}).items() if k != "enabled"}

    def blank(self, draft: WatchForm, job: str) -> dict[str, Any]:
        optional = ("sight", "seen", "look_error", "save_error", "test_error", "sent")
        may_notify = self._resources.options.allow_commands
        return dict.fromkeys(optional) | {"draft": draft, "job": job, "may_notify": may_notify}

    async def look(self, draft: WatchForm, job: str, action: str | None) -> dict[str, Any]:
        values, again = self.blank(draft, job), action == "look"
        try:
            sight = await self._previews.sight(draft, self._source(draft, job), again=again)
            if not draft.what or (draft.what not in sight.choices and not job):
                what = "product" if "product" in sight.choices else next(iter(sight.choices))
                draft = replace(draft, what=what)
            draft = replace(draft, name=draft.name or sight.title, title=sight.title.strip())
            values |= {"sight": sight, "draft": draft}
            seen = await self._previews.preview(self._source(draft, job), again=again)
            if action == "accept" and seen["noise"]:
                values["draft"] = draft = draft.accepting(seen["noise"])
                seen = await self._previews.preview(self._source(draft, job))
            return values | {"seen": seen}
        except UjinError as error:
            # A page that is down for now may still be watched.
            draft = replace(draft, what=draft.what or "site")
            return values | {"look_error": message(error), "draft": draft}

    async def save(self, draft: WatchForm, job: str) -> str:
        if job:
            return await self._catalog.replace(job, draft.spec(self.shown(job)))
        return await self._catalog.create(draft.spec())

    async def send_test(self, draft: WatchForm, job: str) -> None:
        """Deliver a test event directly, not through the outbox, so the form shows the result."""
        old, resources = self.shown(job) if job else None, self._resources
        if (sink := draft.sink_part(old)) is None:
            raise ConfigError("choose where to send its changes first")
        spec = draft.spec(old)
        sink = self._unmasked_part(spec, job, "sinks")[spec["sinks"].index(sink)]
        rules = CallerRules(resources.options, resources.database.path, look_up=True)
        _, built = await block(SINKS.build, sink["kind"], sink["config"], resources.context, rules)
        session = resources.running(operator=False)
        await built.deliver(
            _test_event(draft, job), DeliveryAttempt(session, None, lambda *_: None, draft.name)
        )

    def parse(self, text: str) -> dict[str, Any]:
        """Parse a job's YAML. As in any config from a caller, `${NAME}` is not expanded."""
        spec = parse_config(text, "the job", self._resources.options, expand=False)
        if not isinstance(spec, Mapping) or "source" not in spec:
            raise ConfigError("a job should be a mapping with a 'source'")
        try:
            return storable(plain({**spec, **long_form(spec)}))
        except ValueError as error:
            raise ConfigError(str(error)) from None

    def _source(self, draft: WatchForm, job: str) -> dict[str, Any]:
        source = draft.source(self.shown(job)["source"] if job else None)
        return dict(self._unmasked_part({"source": source}, job, "source"))

    def _unmasked_part(self, spec: dict[str, Any], job: str, key: str) -> Any:
        """Return `spec[key]` with the masked secrets restored that saving it would keep."""
        old = self._catalog.get(job).spec if job else None
        if old and key != "source":
            spec = spec | {"source": old["source"]}
        return unmasked(spec, old)[key]


def _test_event(draft: WatchForm, job: str) -> dict[str, Any]:
    text = "This is a test from ujin."
    head = {"id": uuid.uuid4().hex, "job_id": job or "test", "url": draft.address, "test": True}
    rest = {"fingerprint": None, "ts": time.time(), "status": 200, "first": False}
    return head | rest | {"payload": {"text": text}, "regions": {}, "diff": diff_text("", text)}
