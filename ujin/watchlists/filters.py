"""A watchlist's filters, which decide whether each item is ingested and whether it is flagged."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import regex
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from ujin.config import Config, Json, Text, Texts, listed, section
from ujin.extract.dates import utc
from ujin.extract.profile import Patterns, search


def _timestamp(text: str) -> str:
    if (timestamp := utc(text)) is None:
        raise ValueError("should be a date, such as 2025-01-15")
    return timestamp


def _end_of_day(text: str) -> str:
    """Parse a time, taking a bare date for that day's last second."""
    return _timestamp(f"{text}T23:59:59" if len(text) == len("2025-01-15") else text)


class _Dates(Config):
    since: Annotated[Text, AfterValidator(_timestamp)] | None = None
    until: Annotated[Text, AfterValidator(_end_of_day)] | None = None
    max_age_days: Annotated[PositiveFloat, Field(le=10_000)] | None = None


class _Words(Config):
    words: Annotated[Texts, Field(min_length=1)]
    match: Literal["any", "all"] = "any"


class _Regexes(Config):
    pattern: Annotated[Patterns, Field(min_length=1)]
    flags: Literal["", "i"] = ""
    field: Literal["title", "summary", "author", "url"] | None = None


_VALUE_MODELS: dict[str, type[Config]] = {
    "keyword": _Words,
    "author": _Words,
    "regex": _Regexes,
    "date_range": _Dates,
}
_KEY_SYNONYMS = {"keywords": "words", "names": "words", "start": "since", "from": "since"}
_KEY_SYNONYMS |= {"end": "until", "to": "until"}


class ItemFilter(Config):
    type: Literal["keyword", "author", "regex", "date_range", "all"]
    action: Literal["include", "exclude", "flag"]
    value: Json = None

    @model_validator(mode="after")
    def _has_a_value_that_fits(self) -> Self:
        if self.type != "all" and not (self.value and self.criteria):
            raise ValueError(f"a {self.type} filter needs a value")
        return self

    @cached_property
    def criteria(self) -> Config | None:
        """The parsed `value`. A value that is not a mapping is taken for the model's first key."""
        if (model := _VALUE_MODELS.get(self.type)) is None:
            return None
        if isinstance(self.value, Mapping):
            return model.parse({_KEY_SYNONYMS.get(k, k): v for k, v in self.value.items()})
        return model.parse({next(iter(model.model_fields)): self.value})

    def matches(self, item: Mapping[str, Any], now: float, regex_timeout: float) -> bool:
        text = "\n".join(item.get(name) or "" for name in ("title", "summary"))
        match self.criteria:
            case _Words(words=words, match=how):
                text = (item.get("author") or "" if self.type == "author" else text).casefold()
                return (all if how == "all" else any)(
                    _has_prefix(text, word.casefold()) for word in words
                )
            case _Regexes(pattern=patterns, flags=flags, field=field):
                text = item.get(field) or "" if field else text
                mode = regex.MULTILINE | (regex.IGNORECASE if flags else 0)
                return any(search(pattern, text, regex_timeout, mode) for pattern in patterns)
            case _Dates(since=since, until=until, max_age_days=days):
                # An item with no date is as old as its arrival.
                published = item.get("published") or _iso(now)
                earliest = max(since or "", _iso(now - days * 86400) if days else "")
                return bool(earliest <= published <= (until or published))
        return True


class Filters(Config):
    filters: Annotated[
        tuple[Annotated[ItemFilter, section(ItemFilter)], ...], BeforeValidator(listed)
    ] = ()

    def judge(
        self, items: Sequence[dict[str, Any]], now: float, regex_timeout: float
    ) -> list[dict[str, Any]]:
        """Return the items, each with its `status` and `flagged`.

        An exclusion beats an inclusion, and an `all` filter decides only what no other has matched.
        """
        defaults = {one.action for one in self.filters if one.type == "all"}
        specific = [one for one in self.filters if one.type != "all"]
        needs_match = "include" not in defaults and any(one.action == "include" for one in specific)
        judged = []
        for item in items:
            actions = {one.action for one in specific if one.matches(item, now, regex_timeout)}
            is_in = "include" in actions or not (needs_match or "exclude" in defaults)
            status = "ingested" if is_in and "exclude" not in actions else "filtered"
            judged.append(item | {"status": status, "flagged": "flag" in actions | defaults})
        return judged


def _has_prefix(text: str, word: str) -> bool:
    """Match at the start of a word, so that `tide` finds "tides" and `ai` does not find "rain"."""
    before = r"(?<!\w)" if word[:1].isascii() else ""
    return regex.search(before + regex.escape(word.strip()), text) is not None


def _iso(ts: float) -> str:
    return datetime.fromtimestamp(ts, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
