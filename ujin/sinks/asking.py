"""Puts the question of `when: {asks: …}` to the model. Only a clear no keeps an event back."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Coroutine
from typing import Any

from ujin.cache import Cooldowns
from ujin.diff.report import Diff, clip
from ujin.fetch.llm import Model, ModelFailed
from ujin.session import Session, any_session
from ujin.session.resources import Resources
from ujin.store.snapshots import DECLINED
from ujin.transforms.asks import OPENING, SYSTEM_PROMPT, Answer, Question, excerpt_of, read_answer
from ujin.transforms.base import Event
from ujin.utils.threads import compute, is_our_cancellation

logger = logging.getLogger(__name__)

#: A change that `flatten` has split into more events than this is not judged beyond them.
_MAX_QUESTIONS = 50
#: About 2,000 tokens, which leaves room for the answer in the 4,096 of a small local context.
_DEFAULT_BYTES = 6000


class _Endpoints:
    """The queue and the cooldown of each model, which all the targets of an engine share.

    A local model answers one question at a time, so forty at once would mostly time out. And a
    model that hangs would cost each alert in the queue its timeout, so it gets a rest.
    """

    def __init__(self, resources: Resources) -> None:
        self.turns = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(2))
        self.cooldowns = Cooldowns(60, 60, threshold=3)


class Asker:
    """Asks the questions about the events of one change."""

    def __init__(self) -> None:
        #: Why the model turned an event down, worded for the history, if it did.
        self.declined: str | None = None
        self._asked = 0

    async def __call__(self, question: Question, event: Event) -> list[Event]:
        """Return the event with its `reason`, or nothing if it is not to be an alert."""
        diff = event.get("matched") or event.get("diff")
        if not diff and event.get("first"):
            return []
        diff = diff or Diff(summary="", added=[event.get("payload")], removed=[], changed=[])
        if "matched" in event and not (diff["added"] or diff["removed"] or diff["changed"]):
            return []  # the earlier transforms have left no part of the change
        try:
            async with any_session() as session:
                is_yes, reason = await self._answer(session, question, diff, event)
        except ModelFailed as error:
            is_yes, reason = True, clip(f"Not judged, since {error}", 400)
            logger.warning("%s: %s", event["job_id"], reason)
        if not is_yes:
            self.declined = self.declined or f"{DECLINED} ({reason})"
            return []
        return [event | {"reason": f"{event.get('reason', '')} {reason}".lstrip()}]

    async def _answer(
        self, session: Session, question: Question, diff: Diff, event: Event
    ) -> Answer:
        model = Model.named(session.resources.settings, question.api_name)
        limit = model.max_chars if "max_chars" in model.model_fields_set else _DEFAULT_BYTES
        excerpt = await compute(excerpt_of, diff, event.get("payload"), limit)
        if not excerpt.text:
            raise ModelFailed("the change has no text to show the model")
        self._asked += 1
        if self._asked > _MAX_QUESTIONS:
            raise ModelFailed(f"the change would take over {_MAX_QUESTIONS} questions")
        answer = read_answer(await _reply(session, model, question, excerpt.text))
        if answer is None:
            raise ModelFailed("the model's reply is neither yes nor no")
        if not (answer.is_yes or excerpt.is_whole):
            raise ModelFailed("the change is too long: the model said no to its start alone")
        return answer


async def _reply(session: Session, model: Model, question: Question, text: str) -> str:
    endpoints = session.resources.shared(_Endpoints)
    key = model.base_url, model.model, question.temperature  # a model may refuse a temperature
    async with endpoints.turns[model.base_url]:
        if endpoints.cooldowns.remaining(key):
            raise ModelFailed("the model keeps failing, and is left alone for a minute")
        try:
            asking = model.ask(
                session, OPENING, text, SYSTEM_PROMPT, question.temperature, question.prompt
            )
            reply = await _unless_closing(session, asking)
        except ModelFailed:
            endpoints.cooldowns.failed(key)
            raise
        except asyncio.CancelledError as error:
            if is_our_cancellation(error):
                raise
            raise ModelFailed("ujin was stopped before the model answered") from None
    endpoints.cooldowns.succeeded(key)
    return reply


async def _unless_closing(session: Session, asking: Coroutine[Any, Any, str]) -> str:
    """Give up on a reply once the crawler starts to close, which would wait for the download."""
    task = asyncio.create_task(asking)
    try:
        while not (task.done() or session.closing):
            await asyncio.wait([task], timeout=0.1)
    finally:
        task.cancel()
    return await task
