"""The `when` transform, which lets a change through only if it meets a condition."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

from pydantic import Field, model_validator

from ujin.config import Text, suggest
from ujin.config.environment import Options
from ujin.diff.records import Difference, differences, leaves, text_in
from ujin.diff.report import Diff, FieldChange
from ujin.transforms.asks import Question
from ujin.transforms.base import Event, Transform, TransformContext
from ujin.transforms.chain import Step
from ujin.transforms.conditions import Condition, Extremes, Judge, Side
from ujin.transforms.focus import ChangePart
from ujin.transforms.numbers import FEW_LINES, Value, is_another_product, values_of
from ujin.utils.values import dig

_WORD_KEYS = {"equals", "added_matches", "removed_matches"}
_MODEL_KEYS = {"api_name", "temperature"}
_TESTS = [name for name in Condition.model_fields if name != "field"]


class WhenConfig(Condition):
    all: tuple[Condition, ...] = Field((), max_length=20)
    asks: Text | None = Field(None, pattern=r"\S", max_length=1000)
    api_name: Text | None = None
    temperature: float | None = Field(None, ge=0, le=2)

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if self.asks:
            if others := self.model_fields_set - {"asks", *_MODEL_KEYS}:
                raise ValueError(f"put {min(others)!r} in a `when` of its own, before 'asks'")
            return self
        if stray := self.model_fields_set & _MODEL_KEYS:
            raise ValueError(f"{min(stray)!r} needs 'asks'")
        if self.all and self.model_fields_set != {"all"}:
            raise ValueError("'all' takes no other key beside it; put that condition in its list")
        for condition in self.all or [self]:
            if all(getattr(condition, name) is None for name in _TESTS):
                raise ValueError(
                    f"give at least one of {', '.join(_TESTS)}, asks, or a list as 'all'"
                )
        return self


class When(Transform[WhenConfig]):
    """Drops an event unless a record in it meets a condition, and keeps only those in `matched`."""

    stored_name = "transform.when"
    Config = WhenConfig

    @property
    def conditions(self) -> Sequence[Condition]:
        return () if self.config.asks else self.config.all or [self.config]

    @property
    def question(self) -> Question | None:
        config = self.config
        return Question(config.asks, config.api_name, config.temperature) if config.asks else None

    @property
    def state_name(self) -> str:
        # A new limit or step for the same fields goes on from the same highs and lows.
        return " ".join(condition.field or "*" for condition in self.conditions)

    @property
    def looks_back(self) -> float:
        return max((condition.lowest_in or 0 for condition in self.conditions), default=0)

    def run(self, event: Event, context: TransformContext) -> Iterable[Event]:
        extremes, now = Extremes(context.state.get("extremes", {})), event.get("ts") or 0.0
        judge = Judge(extremes, context.series, now, context.options.regex_timeout_secs)
        parts, text = context.parts, text_in(context.change.payload)
        # Lines are no records, so two `when` in a row may each pass a line of their own.
        if text is not None and any(part.has_matched for part in parts):
            parts = context.change.parts
        if not isinstance(event.get("diff"), dict):
            parts = self._at_first_poll(parts, text)
        if self.config.all and text is not None:
            met = self._lines_meeting_all(parts, text, judge)
        else:
            test = self._meeting_all if self.config.all else self._meeting_any
            met = [found for part in context.timed(parts) if (found := test(part, judge))]
        context.parts = met
        return [event] if met else []

    def next_state(self, context: TransformContext, told: Sequence[ChangePart]) -> dict[str, Any]:
        extremes = Extremes(dict(context.state.get("extremes", {})))
        alerted = {part.difference for part in told}
        stepped = [condition for condition in self.conditions if condition.has_step]
        for part in context.timed(context.change.parts) if stepped else ():
            for value in _changed_values(part.difference, *stepped):
                extremes.note(value)
            for condition in stepped if part.difference in alerted else ():
                for value in _values(part.difference, condition):
                    extremes.reset(value)
        given = {*context.state.get("given", ())}
        records = [context.change.payload, *(part.difference.old for part in context.change.parts)]
        for field in {c.field for c in self.conditions if c.field} - given:
            given |= {field} if any(v is not None for v in _everywhere(records, field)) else set()
        return {"extremes": extremes.stored, "given": sorted(given)}

    def problem(self, payload: Any, state: dict[str, Any]) -> str | None:
        """Say which field the source has never given, since that would be silence for good."""
        if text_in(payload) is not None or not payload or not isinstance(payload, dict | list):
            return None
        for field in (c.field for c in self.conditions if c.field):
            if field in state.get("given", ()):
                continue
            values = list(_everywhere([payload], field))
            if not values and not _has_an_empty_list(payload):
                names = {path.rpartition(".")[2] for path, _ in leaves(payload, depth=8)}
                listed = ", ".join(sorted(name for name in names if not name.isdecimal())[:20])
                hint = suggest(field.rpartition(".")[2], names) or f"; its fields are {listed}"
                return f"`when` tests the field {field!r}, which no record has{hint}"
            # Shops often remove the price of a product that is out of stock.
            is_sold_out = False in _everywhere([payload], "in_stock")
            if values and all(value is None for value in values) and not is_sold_out:
                return f"`when` tests the field {field!r}, but the source gives no value for it"
        return None

    def _at_first_poll(self, parts: Sequence[ChangePart], text: str | None) -> Sequence[ChangePart]:
        """Return what a first poll may tell of: a threshold that is met already, and no more."""
        if not all(condition.has_threshold for condition in self.conditions):
            return []
        if text is None or len(parts) <= FEW_LINES:
            return [replace(part, is_first=True) for part in parts]
        # A whole page has many numbers, and only its prices can be meant.
        priced = (p for p in parts if any(v.keys[1].currency for v in values_of(p.difference)))
        return [replace(part, is_first=True) for part in priced]

    def _meeting_any(self, part: ChangePart, judge: Judge) -> ChangePart | None:
        condition = self.config
        if part.is_first:
            condition = condition.model_copy(update={"added_matches": None})
        values = _changed_values(part.difference, condition)
        met = [value for value in values if judge.comes_true(condition, value)]
        if not met:
            return None
        if not isinstance(part.difference.latest, dict) and not part.difference.changes:
            part = replace(part, sides=_sides_to_tell(condition, met[0], judge))
        return _told(part, [(condition, value) for value in met], judge)

    def _meeting_all(self, part: ChangePart, judge: Judge) -> ChangePart | None:
        difference = part.difference
        if difference.new is None or is_another_product(difference):
            return None
        tests = [(c, list(_values(difference, c))) for c in self.conditions]

        def meets(side: Side) -> bool:
            return all(any(judge.holds(c, value, side) for value in values) for c, values in tests)

        pairs = [(condition, value) for condition, values in tests for value in values]
        moved = [(c, value) for c, value in pairs if judge.comes_true(c, value)]
        steps = any(judge.has_moved_enough(c, value) for c, value in moved)
        if not (moved and meets("new")) or (
            difference.old is not None and meets("old") and not steps
        ):
            return None
        stepped = [(c, v) for c, v in pairs if judge.start_of_step(c, v) is not None]
        return _told(part, [*moved, *(pair for pair in stepped if pair not in moved)], judge)

    def _lines_meeting_all(
        self, parts: Sequence[ChangePart], text: str, judge: Judge
    ) -> list[ChangePart]:
        """Take a text for one record, which meets a condition if any of its lines does."""
        edits = [next(values_of(part.difference)) for part in parts]
        same = Counter(text.splitlines()) - Counter(value.new for value in edits)
        values = [*edits, *(Value(Difference("", line, line), "", line, line) for line in same)]

        def meets(side: Side) -> bool:
            lines = [value for value in values if getattr(value, side) is not None]
            return all(
                (all if c.removed_matches else any)(judge.holds(c, value, side) for value in lines)
                for c in self.conditions
            )

        steps = any(judge.has_moved_enough(c, value) for c in self.conditions for value in edits)
        if not meets("new") or (meets("old") and not steps):
            return []
        return [
            replace(part, has_matched=True)
            for part, value in zip(parts, edits, strict=True)
            if any(judge.comes_true(condition, value) for condition in self.conditions)
        ]


def awaits_words(steps: Iterable[Step], diff: Diff, options: Options) -> bool:
    """Return whether a `when` among `steps` names words that a text's diff gains or loses."""
    added, removed = Counter(diff["added"]), Counter(diff["removed"])
    net = Diff(summary="", added=[*added - removed], removed=[*removed - added], changed=[])
    judge = Judge(Extremes(), {}, 0.0, options.regex_timeout_secs)
    whens = (step.transform for step in steps if isinstance(step.transform, When))
    words = [c.model_dump(include=_WORD_KEYS) for when in whens for c in when.conditions]
    return any(
        judge.comes_true(Condition.model_construct(**keys), value)
        for difference in (differences(net, None) if words else ())
        for value in values_of(difference)
        for keys in words
    )


def _changed_values(difference: Difference, *conditions: Condition) -> Iterator[Value]:
    """Yield the values that a change has moved and that any of the conditions tests."""
    for field in dict.fromkeys(condition.field for condition in conditions):
        if not difference.changes:
            yield from _values(difference, Condition(field=field))
            continue
        for value in values_of(difference):
            if not field or f".{difference.prefix}{value.field}".endswith(f".{field}"):
                yield value
                continue
            within = field.removeprefix(f"{value.field}.")  # a whole object came or went
            old, new = dig(value.old, within), dig(value.new, within)
            if old != new:
                yield Value(difference, f"{value.field}.{within}".lstrip("."), old, new)


def _values(difference: Difference, condition: Condition) -> Iterator[Value]:
    """Yield the values of a record that a condition tests, whether or not they have moved."""
    old, new, field = difference.old, difference.new, condition.field
    record = difference.latest
    if not (field and isinstance(record, dict)):
        yield from (
            values_of(difference) if difference.changes else [Value(difference, "", old, new)]
        )
    elif field in record:
        yield Value(difference, field, (old or {}).get(field), (new or {}).get(field))
    else:
        paths = [path for path, _ in leaves(record) if f".{path}".endswith(f".{field}")]
        yield from (Value(difference, p, dig(old, p), dig(new, p)) for p in paths or [field])


def _sides_to_tell(condition: Condition, value: Value, judge: Judge) -> tuple[str, ...]:
    """Return the sides of an edited line that met a condition. A number needs both."""
    sides = {"added_matches": "new", "removed_matches": "old"}
    if judge.comes_true(condition.model_copy(update=dict.fromkeys(sides)), value):
        return "old", "new"
    alone = {side: {key: getattr(condition, key)} for key, side in sides.items()}
    return tuple(s for s in alone if judge.comes_true(Condition.model_construct(**alone[s]), value))


def _told(part: ChangePart, met: Sequence[tuple[Condition, Value]], judge: Judge) -> ChangePart:
    """Return a part with only the edits that met a condition, each from where its step began."""
    difference = part.difference
    changes = {change["field"]: change for change in part.changes} if part.has_matched else {}
    for condition, value in met if difference.changes else ():
        old, field = value.old, difference.prefix + value.field
        if (start := judge.start_of_step(condition, value)) not in (None, value.numbers[0]):
            old = str(start) if isinstance(value.new, str) else float(start or 0)
        change = FieldChange(key=difference.changes[0]["key"], field=field, old=old, new=value.new)
        if (known := judge.watched_for(condition, value)) is not None:
            change["lowest_in"] = {"seconds": condition.lowest_in or 0, "watched": known}
        changes[field] = change
    return replace(part, changes=tuple(changes.values()), has_matched=True)


def _everywhere(payloads: Iterable[Any], field: str) -> Iterator[Any]:
    """Yield each value whose dotted path is `field`, or ends with it."""
    for payload in payloads:
        for path, value in leaves(payload, depth=8):
            if f".{field}." in f".{path}.":
                yield value


def _has_an_empty_list(payload: Any) -> bool:
    """Return whether a payload only wraps a list, which may have the field once it has items."""
    is_record = isinstance(payload, dict) and payload.keys() & {"name", "title"}
    return not is_record and any(value == [] for _, value in leaves(payload, depth=3))
