"""Derives the narrowest rules that would have hidden an alert, and applies them to later ones.

A rule never discards a change. It makes it minor, so the change is still in the history.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, Self

from ujin.config.patterns import compiled, limited
from ujin.diff.churn import patterns_for
from ujin.diff.report import Diff, clip
from ujin.errors import ConfigError
from ujin.grading.edits import Edit

DISMISSED = "it is like an alert that was dismissed"

_MAX_RULES, _REGEX_SECS = 20, 1.0
#: A place may hold this much text, or twice what was dismissed there. More is taken for content.
_PLACE_CHARS = 120


class NoiseRule(NamedTuple):
    """One kind of difference that is noise for a target."""

    kind: Literal["value", "place", "order", "field"]
    #: A `value` has a regex. A `place` has the lines before and after it, and the most characters
    #: between them. A `field` has its name, and the key of its record or None for any record.
    terms: tuple[Any, ...] = ()

    @classmethod
    def load(cls, stored: Sequence[Any]) -> Self:
        return cls(stored[0], tuple(stored[1]))

    def __str__(self) -> str:
        if self.kind == "value":
            return f"a value that matches {self.terms[0]}"
        if self.kind == "field":
            name, key = self.terms
            return f"the field {name!r}" + ("" if key is None else f" of {clip(key)}")
        if self.kind == "order":
            return "lines that only change places"
        before, after, size = self.terms
        start, end = (
            f'"{clip(line, 40)}"' if line else edge
            for line, edge in ((before, "the start"), (after, "the end"))
        )
        return f"up to {size} characters between {start} and {end}"


class NoiseCandidate(NamedTuple):
    """A change, in the form that rules are derived from and applied to."""

    diff: Diff
    #: For a text, the edits that count and all the lines of its new version. Otherwise None.
    edits: Sequence[Edit] | None = None
    lines: Sequence[str] = ()

    def narrowest_rules(self) -> list[NoiseRule]:
        """Return rules that hide this change, or raise `ConfigError` if none could be narrow."""
        if self.edits is None:
            return _rules_for_records(self.diff)
        if self._is_reordering:
            return [NoiseRule("order")]
        if not self.edits:
            raise ConfigError("no line of its content was edited, so there is no rule to derive")
        return _rules_for_text(self.edits, self.lines)

    def is_hidden_by(self, rules: Sequence[NoiseRule]) -> bool:
        if self.edits is None:
            return _hides_records(self.diff, rules)
        if not self.edits:
            return self._is_reordering and NoiseRule("order") in rules
        return all(_hides(edit, rules) for edit in self.edits)

    @property
    def _is_reordering(self) -> bool:
        return not self.edits and bool(set(self.diff["added"]) & set(self.diff["removed"]))


def _rules_for_text(edits: Sequence[Edit], lines: Sequence[str]) -> list[NoiseRule]:
    steady = list(Counter(lines) - Counter(line for edit in edits for line in edit.added))
    is_most = sum(edit.size for edit in edits) > max(sum(map(len, steady)), 2 * _PLACE_CHARS)
    rules = []
    for edit in edits:
        values = [NoiseRule("value", (p,)) for p in patterns_for(edit.removed, edit.added, steady)]
        if _hides(edit, values):
            rules += values
        elif is_most or not steady:
            raise ConfigError("that change is most of the text, so a rule would hide every change")
        else:
            size = max(_PLACE_CHARS, 2 * edit.size)
            rules.append(NoiseRule("place", (edit.before, edit.after, size)))
    return _few(rules)


def _rules_for_records(diff: Diff) -> list[NoiseRule]:
    if diff["added"] or diff["removed"] or not diff["changed"]:
        raise ConfigError(
            "only edited text and edited fields can be dismissed; to pass over some new or removed"
            " records, use a `filter` or `when` transform"
        )
    counts = Counter(change["field"] for change in diff["changed"])
    return _few(
        NoiseRule("field", (c["field"], c["key"] if counts[c["field"]] == 1 else None))
        for c in diff["changed"]
    )


def _hides(edit: Edit, rules: Sequence[NoiseRule]) -> bool:
    old, new = edit.removed, edit.added
    for kind, terms in rules:
        if kind == "place" and (edit.before, edit.after) == terms[:2] and edit.size <= terms[2]:
            return True
        if kind == "value":
            without = partial(compiled(terms[0]).sub, "", timeout=_REGEX_SECS)
            with limited(terms[0], _REGEX_SECS):
                old, new = tuple(map(without, old)), tuple(map(without, new))
    return old == new


def _hides_records(diff: Diff, rules: Sequence[NoiseRule]) -> bool:
    fields = [rule.terms for rule in rules if rule.kind == "field"]
    return bool(diff["changed"] and not (diff["added"] or diff["removed"])) and all(
        (change["field"], change["key"]) in fields or (change["field"], None) in fields
        for change in diff["changed"]
    )


def _few(rules: Iterable[NoiseRule]) -> list[NoiseRule]:
    distinct = list({repr(rule): rule for rule in rules}.values())
    if len(distinct) > _MAX_RULES:
        raise ConfigError(
            f"that change is in over {_MAX_RULES} places, too many for a narrow rule;"
            " use `selectors` or `exclude`"
        )
    return distinct
