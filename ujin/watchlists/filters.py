"""A watchlist job's filters, which say of each item whether it is ingested, and whether flagged."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import regex
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from ujin.config import Config, Json, Text, Texts, listed, section
from ujin.extract.dates import utc
from ujin.extract.profile import Patterns, search


def _moment(text: str) -> str:
    if (found := utc(text)) is None:
        raise ValueError("should be a date, such as 2025-01-15")
    return found


def _last_moment(text: str) -> str:
    """A day includes its evening."""
    return _moment(f"{text}T23:59:59" if len(text) == len("2025-01-15") else text)


class _Dates(Config):
    since: Annotated[Text, AfterValidator(_moment)] | None = None
    until: Annotated[Text, AfterValidator(_last_moment)] | None = None
    max_age_days: Annotated[PositiveFloat, Field(le=10_000)] | None = None


class _Words(Config):
    words: Annotated[Texts, Field(min_length=1)]
    match: Literal["any", "all"] = "any"


class _Regexes(Config):
    pattern: Annotated[Patterns, Field(min_length=1)]
    flags: Literal["", "i"] = ""
    field: Literal["title", "summary", "author", "url"] | None = None


_TERMS: dict[str, type[Config]] = {
    "keyword": _Words,
    "author": _Words,
    "regex": _Regexes,
    "date_range": _Dates,
}
_OTHER_NAMES = {"keywords": "words", "names": "words", "start": "since", "from": "since"}
_OTHER_NAMES |= {"end": "until", "to": "until"}


class ItemFilter(Config):
    type: Literal["keyword", "author", "regex", "date_range", "all"]
    action: Literal["include", "exclude", "flag"]
    value: Json = None

    @model_validator(mode="after")
    def _has_a_value_that_fits(self) -> Self:
        if self.type != "all" and not (self.value and self.terms):
            raise ValueError(f"a {self.type} filter needs a value")
        return self

    @cached_property
    def terms(self) -> Config | None:
        """A value that is no mapping stands for the first key of one."""
        if (model := _TERMS.get(self.type)) is None:
            return None
        if isinstance(self.value, Mapping):
            return model.parse(
                {_OTHER_NAMES.get(key, key): item for key, item in self.value.items()}
            )
        return model.parse({next(iter(model.model_fields)): self.value})

    def matches(self, item: Mapping[str, Any], now: float, seconds: float) -> bool:
        text = "\n".join(item.get(name) or "" for name in ("title", "summary"))
        match self.terms:
            case _Words(words=words, match=how):
                text = (item.get("author") or "" if self.type == "author" else text).casefold()
                return (all if how == "all" else any)(_has(text, word.casefold()) for word in words)
            case _Regexes(pattern=patterns, flags=flags, field=field):
                text = item.get(field) or "" if field else text
                mode = regex.MULTILINE | (regex.IGNORECASE if flags else 0)
                return any(search(pattern, text, seconds, mode) for pattern in patterns)
            case _Dates(since=since, until=until, max_age_days=days):
                # One with no date is as old as its arrival.
                published = item.get("published") or _spelled(now)
                earliest = max(since or "", _spelled(now - days * 86400) if days else "")
                return bool(earliest <= published <= (until or published))
        return True


class Filters(Config):
    filters: Annotated[
        tuple[Annotated[ItemFilter, section(ItemFilter)], ...], BeforeValidator(listed)
    ] = ()

    def judge(
        self, items: Sequence[dict[str, Any]], now: float, seconds: float
    ) -> list[dict[str, Any]]:
        """An exclusion beats an inclusion, and `all` speaks only for what no other has matched."""
        usual = {one.action for one in self.filters if one.type == "all"}
        particular = [one for one in self.filters if one.type != "all"]
        is_picky = "include" not in usual and any(one.action == "include" for one in particular)
        judged = []
        for item in items:
            met = {one.action for one in particular if one.matches(item, now, seconds)}
            is_in = "include" in met or not (is_picky or "exclude" in usual)
            status = "ingested" if is_in and "exclude" not in met else "filtered"
            judged.append(item | {"status": status, "flagged": "flag" in met | usual})
        return judged


def _has(text: str, word: str) -> bool:
    """At the start of a word, so that `tide` finds "tides", and `ai` does not find "rain"."""
    before = r"(?<!\w)" if word[:1].isascii() else ""
    return regex.search(before + regex.escape(word.strip()), text) is not None


def _spelled(ts: float) -> str:
    return datetime.fromtimestamp(ts, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
