"""Summaries by a model: of a crawl's pages, and as the `summarize` transform."""

import logging
from typing import Any

from ujin.config import Text
from ujin.config.kind import Kind
from ujin.crawl.spec import SummaryConfig
from ujin.diff.phrases import phrases
from ujin.fetch.llm import Model, ModelFailed
from ujin.session import Session, any_session
from ujin.transforms.base import Event
from ujin.utils.values import as_text, dig

logger = logging.getLogger(__name__)

_OF_A_TEXT = "Summarise this in two or three sentences, in its own language."
_OF_A_DIFF = (
    "These lines were removed from (-) and added to (+) a page, or are fields that changed in it."
    " Say in one or two sentences what has changed."
)
_PATIENCE = 5


class Summariser:
    def __init__(self, session: Session, asking: SummaryConfig) -> None:
        self._session, self._asking = session, asking
        self._faults: list[str] = []

    async def summarise(self, text: str, task: str = _OF_A_TEXT) -> tuple[str | None, str | None]:
        """The summary, or else why there is none. A model that keeps failing is left alone."""
        asking = self._asking
        if len(self._faults) >= _PATIENCE:
            return None, f"no summary, after {_PATIENCE} failures in a row: {self._faults[-1]}"
        try:
            summary = await Model.named(self._session.resources.settings, asking.api_name).ask(
                self._session,
                asking.custom_prompt or task,
                text,
                asking.system_prompt,
                asking.temperature,
            )
        except ModelFailed as error:
            self._faults.append(str(error))
            return None, f"no summary: {error}"
        self._faults.clear()
        return summary, None


class SummarizeConfig(SummaryConfig):
    field: Text | None = None


class Summarize(Kind[SummarizeConfig]):
    """It waits for the network, and so has a plugin's `apply`, where the others run on a thread."""

    stored_name = "transform.summarize"
    Config = SummarizeConfig

    async def apply(self, event: Event) -> Event:
        text, task = self._subject(event)
        if not text.strip():
            return event | {"summary": None}
        async with any_session() as session:
            summary, fault = await Summariser(session, self.config).summarise(text, task)
        if fault:
            logger.warning("%s: %s", event["job_id"], fault)
        return event | {"summary": summary} | ({"summary_error": fault} if fault else {})

    def _subject(self, event: Event) -> tuple[str, str]:
        diff = event.get("matched") or event.get("diff")
        if diff and not self.config.field:
            lines = [
                f"{sign} {as_text(item)}"
                for sign, side in (("-", "removed"), ("+", "added"))
                for item in diff[side]
            ]
            changed = phrases(diff | {"added": [], "removed": []}, event.get("payload"), 200)
            return "\n".join([*changed, *lines]) or diff["summary"], _OF_A_DIFF
        value: Any = dig(event, self.config.field or "payload")
        if not self.config.field:
            value = dig(value, "text") or dig(value, "article.text") or value
        return "" if value is None else as_text(value), _OF_A_TEXT
