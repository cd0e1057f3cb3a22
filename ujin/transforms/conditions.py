"""The conditions of the `when` transform, and what they remember from one change to the next."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from ujin.config import Config, Duration, Json, Text
from ujin.config.patterns import Pattern, matches
from ujin.transforms.numbers import SeriesKey, Value, is_another_product, number
from ujin.utils.values import as_text

_STEP = re.compile(r"(\d+(?:\.\d+)?|\.\d+) ?(%?)")
#: A `when` remembers the extremes of this many values, and forgets those that moved longest ago.
_MAX_EXTREMES = 20_000

#: For each number, its past values as (time, value), oldest first. The value is None in a gap.
PastSeries = Mapping[SeriesKey, Sequence[tuple[float, float | None]]]
Side = Literal["old", "new"]


def _step(text: str) -> str:
    if not _STEP.fullmatch(text.strip()):
        raise ValueError("should be an amount such as 5, or a share such as 10%")
    return text.strip()


_Step = Annotated[Text, AfterValidator(_step)]


class Condition(Config):
    """One or more tests of one field. It is met if any of them is."""

    field: Text | None = None
    below: float | None = None
    above: float | None = None
    equals: Json = None
    dropped_by: _Step | None = None
    rose_by: _Step | None = None
    lowest_in: Duration | None = None
    added_matches: Pattern | None = None
    removed_matches: Pattern | None = None

    @property
    def has_threshold(self) -> bool:
        """Whether it tests where a value stands, which a first poll can already show."""
        return any(limit is not None for limit in (self.below, self.above, self.equals))

    @property
    def has_step(self) -> bool:
        return bool(self.dropped_by or self.rose_by)


@dataclass
class Extremes:
    """The highest and the lowest that each number has been since its last alert."""

    #: As JSON holds them: a series' key as one text, and then two numbers as texts.
    stored: dict[str, list[str]] = field(default_factory=dict)

    def of(self, value: Value) -> list[Decimal]:
        """Return the numbers that a value's move is measured from."""
        old = [value.numbers[0]] if value.is_comparable else []
        earlier = () if is_another_product(value.of) else self.stored.get(_name(value.keys[1]), ())
        return [*map(Decimal, earlier), *(amount for amount in old if amount is not None)]

    def note(self, value: Value) -> None:
        """Widen the extremes of a value's series by both its sides."""
        if is_another_product(value.of):
            self.reset(value)
            return
        for key, amount in zip(value.keys, value.numbers, strict=True):
            if amount is not None:
                seen = [*map(Decimal, self.stored.pop(_name(key), ())), amount]
                self.stored[_name(key)] = [str(max(seen)), str(min(seen))]
        while len(self.stored) > _MAX_EXTREMES:
            del self.stored[next(iter(self.stored))]

    def reset(self, value: Value) -> None:
        """Measure from a value's new number from now on."""
        if (amount := value.numbers[1]) is not None:
            self.stored[_name(value.keys[1])] = [str(amount)] * 2


@dataclass(frozen=True)
class Judge:
    """Tests values against conditions, given their past. It changes nothing."""

    extremes: Extremes
    series: PastSeries
    now: float
    regex_timeout: float

    def comes_true(self, condition: Condition, value: Value) -> bool:
        """Return whether this very change makes a value meet a condition."""
        if self._gains_or_loses_words(condition, value):
            return True
        if is_another_product(value.of):
            return False
        wanted = condition.equals
        if wanted is not None and _equal(value.new, wanted) and not _equal(value.old, wanted):
            return True
        for limit, sign in ((condition.below, -1), (condition.above, 1)):
            old, new = (
                (_is_beyond(n, limit, sign) for n in value.numbers) if limit is not None else (0, 0)
            )
            if new and not old and value.is_comparable:
                return True
        return self.has_moved_enough(condition, value)

    def has_moved_enough(self, condition: Condition, value: Value) -> bool:
        """Return whether a value has just moved, and is now a whole step away or at a new low."""
        if not (condition.has_step or condition.lowest_in) or not value.is_comparable:
            return False
        old, new = value.numbers
        start = self.start_of_step(condition, value)
        if (
            start is not None
            and new is not None
            and (old is None or (new - old) * (new - start) > 0)
        ):
            return True
        return old != new and self.watched_for(condition, value) is not None

    def holds(self, condition: Condition, value: Value, side: Side) -> bool:
        """Return whether one side of a value meets a condition, whenever it came to."""
        seen = getattr(value, side)
        if condition.equals is not None and _equal(seen, condition.equals):
            return True
        if self._matches(condition.added_matches, seen):
            return True
        if condition.removed_matches and not self._matches(condition.removed_matches, seen):
            return True
        limits = (condition.below, -1), (condition.above, 1)
        if any(limit is not None and _is_beyond(number(seen), limit, s) for limit, s in limits):
            return True
        at_side = value if side == "new" else Value(value.of, value.field, value.old, value.old)
        start, low = self.start_of_step(condition, at_side), self.watched_for(condition, at_side)
        return start is not None or low is not None

    def start_of_step(self, condition: Condition, value: Value) -> Decimal | None:
        """Return the high or the low that a value is now a whole step away from, if any."""
        if not condition.has_step or (new := value.numbers[1]) is None:
            return None
        earlier = self.extremes.of(value)
        for step, pick, sign in ((condition.dropped_by, max, -1), (condition.rose_by, min, 1)):
            if step and earlier and 0 < sign * (new - pick(earlier)) >= _size(step, pick(earlier)):
                return pick(earlier)
        return None

    def watched_for(self, condition: Condition, value: Value) -> float | None:
        """If a value is the lowest in its condition's period, return how much of that is known."""
        if not condition.lowest_in or (new := value.numbers[1]) is None:
            return None
        since, points = self.now - condition.lowest_in, list(self.series.get(value.keys[1], ()))
        points = [(at, amount) for at, amount in points if at < self.now]
        # The value that stood when the period began counts too.
        first = max((n for n, (at, _) in enumerate(points) if at <= since), default=0)
        amounts = [Decimal(str(amount)) for _, amount in points[first:] if amount is not None]
        old = value.numbers[0] if value.is_comparable else None
        amounts += [] if old is None else [old]
        # A value that has not just moved is among them itself.
        others = [amount for amount in amounts if amount != new or old != new]
        if not others or new >= min(others):
            return None
        return min(condition.lowest_in, self.now - points[0][0] if points else 0.0)

    def _gains_or_loses_words(self, condition: Condition, value: Value) -> bool:
        # An edited line is one removed and one added, whatever else they have in common.
        is_line = not value.of.changes
        return any(
            self._matches(pattern, one) and (is_line or not self._matches(pattern, other))
            for pattern, one, other in (
                (condition.added_matches, value.new, value.old),
                (condition.removed_matches, value.old, value.new),
            )
        )

    def _matches(self, pattern: str | None, value: Any) -> bool:
        if pattern is None or value is None:
            return False
        parts = value.values() if isinstance(value, dict) else [value]
        return any(matches(pattern, as_text(part), self.regex_timeout) for part in parts)


def _name(key: SeriesKey) -> str:
    return "\t".join(key)


def _is_beyond(amount: Decimal | None, limit: float, sign: int) -> bool:
    return amount is not None and sign * (amount - Decimal(str(limit))) > 0


def _size(step: str, of: Decimal) -> Decimal:
    amount = Decimal(step.rstrip("% "))
    return amount * abs(of) / 100 if step.endswith("%") else amount


def _equal(value: Any, wanted: Any) -> bool:
    if isinstance(value, bool) and str(wanted).lower() in ("yes", "no"):
        return value is (str(wanted).lower() == "yes")
    if type(wanted) in (int, float):
        return number(value) == number(wanted)
    return value is not None and as_text(value).casefold() == as_text(wanted).casefold()
