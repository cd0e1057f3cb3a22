"""The `llm` strategy's call to the model, which the offline extraction process cannot make."""

import json
import re

from ujin.extract.article import FOR_MODEL
from ujin.extract.dates import utc
from ujin.extract.profile import LlmSettings
from ujin.extract.reply import Extract
from ujin.fetch.llm import Model, ModelFailed
from ujin.session import Session
from ujin.utils.values import encodable

_TASK = (
    "Below is the text of a web page. Reply with one JSON object, with the keys title, author,"
    " date (ISO 8601) and content. The content is its main text, word for word, without menus,"
    " adverts and the like. Use null for what the page does not have."
)


async def apply_llm_strategy(session: Session, extract: Extract, settings: LlmSettings) -> Extract:
    """Have the model read an article. If it fails, keep the other strategies' text, with a note."""
    fields = json.loads(extract.fields) if extract.kind == "article" else {}
    if (text := fields.get("article", {}).pop(FOR_MODEL, None)) is None:
        return extract
    try:
        model = Model.named(session.resources.settings, settings.api_name)
        if len(text) > model.max_chars:
            raise ModelFailed(f"the page is over the model's {model.max_chars} characters")
        task = f"{_TASK} {settings.prompt or ''}".strip()
        answer = await model.ask(session, task, text, settings.system_prompt, settings.temperature)
        fields["article"] |= _article_fields(answer)
    except ModelFailed as error:
        return Extract.of(fields)._replace(note=f"the llm strategy was passed over: {error}")
    return Extract.of(fields)


def _article_fields(answer: str) -> dict[str, str]:
    braces = re.search(r"\{.*\}", answer, re.DOTALL)  # it may come in a code fence
    try:
        reply = json.loads(encodable(braces[0] if braces else ""), strict=False)
    except (ValueError, RecursionError):
        raise ModelFailed("the model's reply is not JSON") from None
    texts = {key: value.strip() for key, value in reply.items() if isinstance(value, str)}
    if not texts.get("content"):
        raise ModelFailed("the model found no content")
    parts = {"text": texts["content"], "title": texts.get("title"), "byline": texts.get("author")}
    parts["published"] = utc(texts.get("date"))
    return {key: value for key, value in parts.items() if value}
