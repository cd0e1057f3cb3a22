"""Converts between the form's choice of when to alert and a `when` transform."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from ujin.errors import ConfigError
from ujin.extract.prices import parse_amount

#: The choice that stands for a `when` which the form has no fields for, and leaves as it is.
OWN = "own"
AMOUNTS, WORDS = ("below", "dropped_by", "above"), ("added_matches", "removed_matches")

_SPECIAL = re.compile(r"[\\^$.|?*+()\[\]{}]")
_ONE_AMOUNT = re.compile(r"\D{0,4}\d[\d.,' ]*\D{0,4}")
#: The scripts from Thai on may have no spaces between their words.
_SPACED_SCRIPTS_END = 0x0E00
_MAX_WORDS_CHARS = 1000


class ConditionForm(NamedTuple):
    #: One of `AMOUNTS` or `WORDS`, `in_stock`, `OWN`, or "" for any change.
    when: str = ""
    amount: str = ""
    #: Words or phrases, with a comma and a space between them.
    words: str = ""

    @classmethod
    def of_transforms(cls, transforms: Sequence[Mapping[str, Any]], kind: str) -> Self:
        whens = [part["config"] for part in transforms if part["kind"] == "when"]
        for key, value in whens[0].items() if len(whens) == 1 else ():
            if key in WORDS:
                form = cls(key, words=words_in(str(value)) or "")
            else:
                form = cls("in_stock") if key == "equals" else cls(key, amount=_written(value))
            with suppress(ConfigError):
                if form.config(kind) == whens[0]:
                    return form
        return cls(OWN if whens else "")

    def applied(self, transforms: Sequence[Mapping[str, Any]], kind: str) -> list[Any]:
        """Return a job's transforms with this condition in the place of its own."""
        if self.when == OWN:
            return list(transforms)
        place = next((n for n, part in enumerate(transforms) if part["kind"] == "when"), 0)
        others = [part for part in transforms if part["kind"] != "when"]
        own = [{"kind": "when", "config": self.config(kind)}] if self.when else []
        return [*others[:place], *own, *others[place:]]

    def config(self, kind: str) -> dict[str, Any]:
        if self.when in WORDS:
            if not any(map(str.isalnum, self.words)) or len(self.words) > _MAX_WORDS_CHARS:
                raise ConfigError("say which words to look for, as in: sold out, cancelled")
            return {self.when: _pattern(self.words)}
        if self.when == "in_stock" and kind == "product":
            return {"field": "in_stock", "equals": True}
        if self.when not in AMOUNTS or kind == "rss":
            raise ConfigError("what you watch has no such value; choose again when to alert you")
        return ({} if kind == "site" else {"field": "price"}) | {self.when: self._amount()}

    def _amount(self) -> float | str:
        is_step, is_share = self.when == "dropped_by", self.amount.endswith("%")
        amount = parse_amount(self.amount) if _ONE_AMOUNT.fullmatch(self.amount) else None
        if amount is None or (is_share and not is_step) or (is_step and amount <= 0):
            example = "5 or 10%" if is_step else "19.99"
            raise ConfigError(f"say at which amount to alert you, as in {example}")
        return f"{amount:f}%" if is_share else f"{amount:f}" if is_step else float(amount)


def words_in(pattern: str) -> str | None:
    """Return the words from which the form made a regex, or None if it did not make it."""
    phrases = re.findall(r"(?:\\.|[^|\\])+", pattern.removeprefix("(?i)"))
    plain = (phrase.removeprefix(r"\b").replace(r"\s+", " ") for phrase in phrases)
    words = ", ".join(re.sub(r"\\(.)", r"\1", phrase) for phrase in plain)
    return words if _pattern(words) == pattern else None


def _pattern(words: str) -> str:
    """Build a regex for any of the phrases. "Available" is not found in "unavailable"."""
    patterns = []
    for phrase in filter(None, map(str.strip, re.split(r",(?!\d)", words))):
        starts_word = phrase[0].isalnum() and ord(phrase[0]) < _SPACED_SCRIPTS_END
        escaped = _SPECIAL.sub(r"\\\g<0>", phrase)
        patterns.append(r"\b" * starts_word + r"\s+".join(escaped.split()))
    return "(?i)" + "|".join(patterns)


def _written(amount: Any) -> str:
    return f"{amount:.15g}" if isinstance(amount, float) else str(amount)
