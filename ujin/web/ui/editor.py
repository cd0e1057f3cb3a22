"""Previews, tests and saves the dashboard's watch form."""

import asyncio
import time
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ujin.config.yamlfile import parse_config
from ujin.diff import diff_text
from ujin.engine.catalog import Catalog
from ujin.errors import ConfigError, Conflict, UjinError
from ujin.handlers.callers import CallerRules
from ujin.jobs.masks import unmasked
from ujin.jobs.parse import long_form
from ujin.registry import SINKS, SOURCES
from ujin.sinks.base import DeliveryAttempt
from ujin.utils.threads import block, compute
from ujin.utils.values import plain
from ujin.web.models import storable
from ujin.web.ui import questions
from ujin.web.ui.advice import next_step
from ujin.web.ui.draft import WatchForm
from ujin.web.ui.pages import message
from ujin.web.ui.picker import VERBS, Picked
from ujin.web.ui.previews import PagePreview, Previews
from ujin.web.ui.questions import SaveQuestion

#: The values of the form's template, besides the form itself, that it may lack.
_OPTIONAL = (
    *("choices", "fetched_at", "picker", "picked", "seen", "questions", "sent"),
    *("look_error", "advice", "save_error", "test_error"),
)


class Unconfirmed(Exception):
    """Nothing was saved, since the user has questions to answer first."""

    def __init__(self, asked: list[SaveQuestion]) -> None:
        self.values = {"questions": asked, "seal": questions.seal_of(asked)}


class Editor:
    """Carries out the form's buttons. `job` is a job's id, or "" for a new job."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._resources = catalog, catalog.resources
        self.previews = Previews(catalog.resources)
        #: It is held from the check that a save undoes or repeats nothing until that save.
        self._saving = asyncio.Lock()

    def shown(self, job: str) -> dict[str, Any]:
        """Return the job's spec with secrets masked, and without `enabled`, which edits keep."""
        if self._catalog.is_filed(job):
            raise Conflict("this job is defined in a file, so only that file can change it")
        return {k: v for k, v in (self._catalog.get(job).shown or {}).items() if k != "enabled"}

    def blank(self, draft: WatchForm, job: str) -> dict[str, Any]:
        """Return the values of the form's template, with nothing fetched."""
        return dict.fromkeys(_OPTIONAL) | {"draft": draft, "job": job}

    async def look(self, draft: WatchForm, job: str, action: str = "") -> dict[str, Any]:
        """Return the values of the form's template, after a pick or `accept` if that is asked."""
        values = self.blank(draft, job)
        try:
            sight = await self._sight(draft, job)
            draft = draft.at_sight_of(sight.title, sight.choices, is_new=not job)
            values |= {"choices": sight.choices, "fetched_at": sight.fetched_at}
            if sight.picker:
                if action.partition(" ")[0] in VERBS:
                    draft, values["picked"] = await compute(_pick, sight, draft, action)
                values["picker"] = await compute(sight.picker.view, draft)
            draft = replace(draft, copy=sight.copy)
            seen = await self.previews.preview(self._source(draft, job), draft.visit)
            if action == "accept" and seen["noise"]:
                return await self.look(draft.accepting(seen["noise"]), job)
            values["seen"] = seen
        except UjinError as error:
            # A page that is down for now may still be watched.
            draft = draft if draft.what else replace(draft, what="site", suggested="site")
            values |= {"look_error": message(error), "advice": next_step(str(error))}
        return values | {"draft": draft}

    async def save(self, draft: WatchForm, job: str, answer: str) -> str:
        """Store the job and return its id, or raise `Unconfirmed` unless `answer` is the seal."""
        old = WatchForm.of_spec(self.shown(job)) if job else None
        if job and old is None:
            raise Conflict("this job has been given a source that only its YAML can show")
        source = draft.spec(self.shown(job) if job else None)["source"]  # a mistake comes first
        is_same = old and old.source(self.shown(job)["source"]) == source
        asked: list[SaveQuestion] = []
        if not (old and is_same and old.condition == draft.condition):
            draft, asked = await self._doubts(draft, old, job)
        async with self._saving:
            shown = self.shown(job) if job else None
            if shown:
                asked += questions.about_revision(draft.revision, job, shown)
                asked += questions.about_kind(shown["source"], draft.source(shown["source"]))
            if not (old and old.address == draft.address):
                asked += questions.about_address(self._catalog, draft.address, job)
            if asked and answer != questions.seal_of(asked):
                raise Unconfirmed(asked)
            spec = draft.spec(shown)
            return await (self._catalog.replace(job, spec) if job else self._catalog.create(spec))

    async def save_yaml(self, text: str, job: str, revision: str, answer: str) -> None:
        spec = await compute(self._parse, text)
        async with self._saving:
            asked = list(questions.about_revision(revision, job, self.shown(job)))
            if asked and answer != questions.seal_of(asked):
                raise Unconfirmed(asked)
            await self._catalog.replace(job, spec)

    async def send_test(self, draft: WatchForm, job: str, payload: Any) -> None:
        """Try the sink directly, not through the outbox, so the form shows the result.

        `payload` is that of the preview, by which a CSV file can tell if real rows would fit it.
        """
        old, resources = self.shown(job) if job else None, self._resources
        if (sink := draft.sink_part(old)) is None:
            raise ConfigError("choose where to send its changes first")
        spec = draft.spec(old)
        sink = self._unmasked_part(spec, job, "sinks")[spec["sinks"].index(sink)]
        rules = CallerRules(resources.options, resources.database.path, look_up=True)
        _, built = await block(SINKS.build, sink["kind"], sink["config"], resources.context, rules)
        event = _test_event(draft, job)
        if sink["kind"] == "csv":
            is_reshaped = any(part["kind"] != "when" for part in spec["transforms"])
            event["payload"] = None if is_reshaped else payload
        session = resources.running(operator=False)
        await built.test(event, DeliveryAttempt(session, None, lambda *_: None, draft.name))

    async def _doubts(
        self, posted: WatchForm, old: WatchForm | None, job: str
    ) -> tuple[WatchForm, list[SaveQuestion]]:
        """Try the form on the page. Return it as the preview leaves it, and what to ask about."""
        values = await self.look(posted, job)
        draft, seen = values["draft"], values["seen"]
        # What could not be stored anyway is an error, and no question.
        part = self._source(draft, job)
        rules = CallerRules(self._resources.options, self._resources.database.path, look_up=True)
        await block(SOURCES.build, part["kind"], part["config"], self._resources.context, rules)
        asked = [*questions.about_suggestion(posted, draft)]
        if error := values["look_error"]:
            asked.append(SaveQuestion(f"As things are, this watch would fail. {error}."))
        elif picker := (await self._sight(draft, job)).picker:
            asked += await compute(questions.about_parts, draft, old, picker)
        asked += questions.about_condition(draft, seen and seen["payload"])
        return draft, asked

    async def _sight(self, draft: WatchForm, job: str) -> PagePreview:
        return await self.previews.sight(draft, self._source(replace(draft, fields=""), job))

    def _parse(self, text: str) -> dict[str, Any]:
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


def _pick(sight: PagePreview, draft: WatchForm, action: str) -> tuple[WatchForm, Picked]:
    """Apply an action such as `watch 12`. One with no number is for the part that is chosen."""
    assert sight.picker
    if draft.copy != sight.copy:
        return draft, Picked("The page has been fetched again. Pick the part in this new copy.")
    verb, _, number = action.partition(" ")
    if not number:
        group, _, number = draft.part.partition(" ")
        verb = (
            {"watch": "items", "ignore": "ignore-items"}.get(verb, verb)
            if group == "list"
            else verb
        )
    if not (number.isdecimal() and len(number) < 10):
        return draft, Picked("Choose a part from the list first.")
    return sight.picker.pick(draft, verb, int(number))


def _test_event(draft: WatchForm, job: str) -> dict[str, Any]:
    text = "This is a test from ujin."
    head = {"id": uuid.uuid4().hex, "job_id": job or "test", "url": draft.address, "test": True}
    rest = {"fingerprint": None, "ts": time.time(), "status": 200, "first": False}
    return head | rest | {"payload": {"text": text}, "regions": {}, "diff": diff_text("", text)}
