"""Finds the numbers that a change has moved, for conditions and for each number's series."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from ujin.diff.money import is_price_field
from ujin.diff.records import Difference, leaves, text_in
from ujin.diff.report import Diff
from ujin.extract.prices import may_name_a_currency, parse_amount, parse_price
from ujin.utils.values import dig

# Text in a field is a number if it has no more than a currency or a unit beside it.
_AMOUNT = re.compile(r"\D{0,4}\d[\d.,' ]*\D{0,4}")
_ONE_NUMBER = re.compile(r"\D{0,60}\d(?:[\d.,' ]*\d)?\D{0,40}")
_IDS = re.compile(r"(?:^|[._])(?:id|rank|sku|ts|status|key|gtin|isbn)$|(?<=[a-z])Id$")
#: The most points that one change adds to a target's series, and of those, for new records.
_MAX_POINTS, _MAX_NEW_POINTS = 5000, 2000
#: A text of so few lines was picked out by its target, so each number in it is watched.
FEW_LINES = 5


class SeriesKey(NamedTuple):
    """Names one watched number. Amounts in two currencies are two series."""

    record: str
    field: str
    currency: str


class Point(NamedTuple):
    """A step of one series. `old` and `new` are None where there was, or is, no value."""

    key: SeriesKey
    old: float | None
    new: float | None


@dataclass(frozen=True)
class Value:
    """One field of a record, or one line, before and after a change."""

    of: Difference
    field: str
    old: Any
    new: Any

    @cached_property
    def numbers(self) -> tuple[Decimal | None, Decimal | None]:
        return number(self.old), number(self.new)

    @cached_property
    def keys(self) -> tuple[SeriesKey, SeriesKey]:
        """The series of its old number and of its new one. A side with none has the other's."""
        old, new = (
            None if amount is None else _currency(record, self.field, value)
            for amount, record, value in zip(
                self.numbers, (self.of.old, self.of.new), (self.old, self.new), strict=True
            )
        )
        name, field = self.of.name, self.field
        return SeriesKey(name, field, old or new or ""), SeriesKey(name, field, new or old or "")

    @property
    def is_comparable(self) -> bool:
        """Whether both sides are of the same thing, in the same currency."""
        return self.keys[0] == self.keys[1] and not is_another_product(self.of)


def number(value: Any) -> Decimal | None:
    """Return a value as a Decimal, so that 20.00 → 18.00 is a drop of exactly 10%."""
    if isinstance(value, str):
        return parse_amount(value)
    amount = Decimal(str(value)) if type(value) in (int, float) else None
    return amount if amount is not None and amount.is_finite() else None


def is_another_product(difference: Difference) -> bool:
    """Return whether a page now shows something else: two of its address, name and SKU differ."""
    old, new = difference.old, difference.new
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return False
    fields = ("url", "sku", "title" if "title" in new else "name")
    return sum(bool(old.get(f) and new.get(f)) and old[f] != new[f] for f in fields) >= 2


def values_of(difference: Difference) -> Iterator[Value]:
    """Yield each value that a difference has changed. All of a new or a removed record's have."""
    old, new = difference.old, difference.new
    for change in difference.changes:
        yield Value(difference, difference.path_of(change), change["old"], change["new"])
    if difference.changes:
        return
    if not isinstance(difference.latest, dict):
        yield Value(difference, "", old, new)
        return
    for path, value in leaves(difference.latest):
        yield Value(difference, path, *((value, None) if new is None else (None, value)))


def may_have_points(diff: Diff | None, payload: Any) -> bool:
    """Return False for a change to a long text that has no line of one price, as most have not."""
    if not diff or (text_in(payload) or "").count("\n") < FEW_LINES:
        return True
    lines = [*diff["added"], *diff["removed"]]
    if len(lines) <= 2 or diff["changed"] or not all(isinstance(line, str) for line in lines):
        return True
    return any(map(may_name_a_currency, filter(_ONE_NUMBER.fullmatch, lines)))


def points_of(differences: Sequence[Difference], payload: Any) -> list[Point]:
    """Return the step that a change makes in the series of each number that it has moved."""
    is_picked = (text_in(payload) or "").count("\n") < FEW_LINES

    def points(of: Iterator[Difference]) -> Iterator[Point]:
        for value in (value for difference in of for value in values_of(difference)):
            if _is_watched(value, is_picked=is_picked):
                old, new = (None if n is None else float(n) for n in value.numbers)
                yield Point(value.keys[1], old if value.is_comparable else None, new)

    known = (difference for difference in differences if difference.old is not None)
    new = (difference for difference in differences if difference.old is None)
    return [*islice(points(known), _MAX_POINTS), *islice(points(new), _MAX_NEW_POINTS)]


def _is_watched(value: Value, *, is_picked: bool) -> bool:
    sides = [side for side in (value.old, value.new) if side is not None]
    if any(type(side) in (int, float) for side in sides):
        return not _IDS.search(value.field) and any(n is not None for n in value.numbers)
    shape = _AMOUNT if value.field else _ONE_NUMBER
    if _IDS.search(value.field) or not any(
        isinstance(s, str) and shape.fullmatch(s) for s in sides
    ):
        return False
    has_number = any(n is not None for n in value.numbers)
    return has_number and bool(value.field or is_picked or value.keys[1].currency)


def _currency(record: Any, field: str, value: Any) -> str | None:
    """Return the currency that a text names, or else that of the record around a number."""
    if isinstance(value, str) and (price := parse_price(value)) and price.currency:
        return price.currency
    beside = f"{field.rpartition('.')[0]}.currency".lstrip(".")
    found = dig(record, beside) or dig(record, "currency") if isinstance(record, dict) else None
    return found if isinstance(found, str) and is_price_field(field) else None
