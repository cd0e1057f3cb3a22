"""The `when` transform, which lets a change through only if its diff meets a condition."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import AfterValidator, model_validator

from ujin.config import Config, Json, Text, suggest
from ujin.config.environment import Options
from ujin.config.patterns import Pattern, matches
from ujin.diff.phrases import records_in, summarise
from ujin.diff.report import Diff, FieldChange
from ujin.extract.prices import parse_amount
from ujin.transforms.base import Event, Transform, TransformContext
from ujin.transforms.chain import Step
from ujin.utils.values import as_text, dig

logger = logging.getLogger(__name__)

_STEP = re.compile(r"(\d+(?:\.\d+)?|\.\d+) ?(%?)")
_WORD_KEYS = {"equals", "added_matches", "removed_matches"}
_NUMBERS = re.compile(r"[-\u2212]?\d(?:[\d.,' ]*\d)?")


def _step(text: str) -> str:
    if not _STEP.fullmatch(text.strip()):
        raise ValueError("should be an amount such as 5, or a share such as 10%")
    return text.strip()


_Step = Annotated[Text, AfterValidator(_step)]


class WhenConfig(Config):
    field: Text | None = None
    below: float | None = None
    above: float | None = None
    equals: Json = None
    dropped_by: _Step | None = None
    rose_by: _Step | None = None
    added_matches: Pattern | None = None
    removed_matches: Pattern | None = None

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if not self.model_fields_set - {"field"}:
            names = ", ".join(name for name in type(self).model_fields if name != "field")
            raise ValueError(f"give at least one of {names}")
        return self


class When(Transform[WhenConfig]):
    """Drops an event unless its diff meets a condition, and adds the part that did as `matched`."""

    stored_name = "transform.when"
    Config = WhenConfig

    def run(self, event: Event, context: TransformContext) -> Iterable[Event]:
        if not isinstance(event.get("diff"), dict):
            self._check_field(event)
            return
        matched = self._narrowed(event["diff"], context)
        if matched["changed"] or matched["added"] or matched["removed"]:
            matched["summary"] = summarise(matched, event.get("payload"))
            yield event | {"matched": matched}

    def _narrowed(self, diff: Diff, context: TransformContext) -> Diff:
        config = self.config
        changes = filter(None, map(self._for_field, context.timed(diff["changed"])))
        changed = [c for c in changes if self._edit_counts(c["old"], c["new"], context)]
        earlier = _earlier_lines(diff["removed"], diff["added"])
        added, replaced = [], set[int]()
        for position, item in context.timed(enumerate(diff["added"])):
            value, before = self._value(item), earlier.get(position)
            if self._crosses(None if before is None else diff["removed"][before], value):
                added.append(item)
                replaced |= set() if before is None else {before}
            elif self._matches(config.added_matches, value, context):
                added.append(item)
        removed = [
            item
            for position, item in context.timed(enumerate(diff["removed"]))
            if position in replaced
            or self._matches(config.removed_matches, self._value(item), context)
        ]
        return Diff(summary="", added=added, removed=removed, changed=changed)

    def _for_field(self, change: FieldChange) -> FieldChange | None:
        """Narrow a change to `field`. `price` matches `items.3.price`, or a new object's price."""
        field = self.config.field
        if not field or f".{change['field']}".endswith(f".{field}"):
            return change
        within = field.removeprefix(f"{change['field']}.")
        old, new = dig(change["old"], within), dig(change["new"], within)
        path = f"{change['field']}.{within}".lstrip(".")
        return None if old == new else FieldChange(key=change["key"], field=path, old=old, new=new)

    def _value(self, item: Any) -> Any:
        return _field_of(item, self.config.field) if isinstance(item, dict) else item

    def _edit_counts(self, old: Any, new: Any, context: TransformContext) -> bool:
        def only(pattern: str | None, one: Any, other: Any) -> bool:
            in_one = self._matches(pattern, one, context)
            return in_one and not self._matches(pattern, other, context)

        return (
            self._crosses(old, new)
            or only(self.config.added_matches, new, old)
            or only(self.config.removed_matches, old, new)
        )

    def _crosses(self, old: Any, new: Any) -> bool:
        """Return whether a value crossed a threshold. With no `old`, being beyond it counts."""
        config = self.config
        wanted = config.equals
        if wanted is not None and _equal(new, wanted) and not _equal(old, wanted):
            return True
        steps = config.dropped_by, config.rose_by
        if all(limit is None for limit in (config.below, config.above, *steps)):
            return False
        before, after = _number(old), _number(new)
        if after is None:
            return False
        for sign, limit, step in ((-1, config.below, steps[0]), (1, config.above, steps[1])):
            if (edge := _number(limit)) is not None:
                was_beyond = before is not None and sign * (before - edge) > 0
                if sign * (after - edge) > 0 and not was_beyond:
                    return True
            if step and before is not None and 0 < sign * (after - before) >= _size(step, before):
                return True
        return False

    def _matches(self, pattern: str | None, value: Any, context: TransformContext) -> bool:
        if pattern is None or value is None:
            return False
        parts = value.values() if isinstance(value, dict) else [value]
        seconds = context.options.regex_timeout_secs
        return any(matches(pattern, as_text(part), seconds) for part in parts)

    def _check_field(self, event: Event) -> None:
        """Warn of an unknown field, since a misspelt name would keep the job silent for good."""
        payload, field = event.get("payload"), self.config.field
        names = set(_names(payload)) if field and isinstance(payload, list) else None
        if field and names and field.rpartition(".")[2] not in names:
            hint = suggest(field, names)
            logger.warning("%s: when finds no field %r%s", event["job_id"], field, hint)


def awaits_words(steps: Iterable[Step], diff: Diff, options: Options) -> bool:
    """Return whether a `when` among `steps` names words that a text's diff gains or loses."""
    added, removed = Counter(diff["added"]), Counter(diff["removed"])
    net = Diff(summary="", added=[*added - removed], removed=[*removed - added], changed=[])
    for step in steps:
        if isinstance(step.transform, When):
            words = step.transform.config.model_dump(include=_WORD_KEYS, exclude_none=True)
            if words and any(When.from_config(words).run({"diff": net}, TransformContext(options))):
                return True
    return False


def _names(value: Any) -> Iterator[str]:
    for record in records_in(value):
        for name, part in record.items():
            yield name
            yield from _names(part) if isinstance(part, dict | list) else ()


def _field_of(record: dict[str, Any], field: str | None) -> Any:
    return record[field] if field in record else dig(record, field)


def _earlier_lines(removed: list[Any], added: list[Any]) -> dict[int, int]:
    """Map the position of each added line to that of the removed line that it replaces."""
    if not all(isinstance(line, str) for line in (*removed, *added)):
        return {}
    if len(removed) == len(added) == 1:
        return {0: 0}
    alike = defaultdict(list)
    for position in reversed(range(len(removed))):
        alike[_NUMBERS.sub("", removed[position])].append(position)
    olds = (alike[_NUMBERS.sub("", line)] for line in added)
    pairs = {position: same.pop() for position, same in enumerate(olds) if same}
    edited = set(pairs.values())
    # A line with no word, such as a bare price, is no edit if the line above it was replaced too.
    return {
        new: old
        for new, old in pairs.items()
        if re.search(r"[^\W\d]{4}", added[new])
        or not (new and old and new - 1 not in pairs and old - 1 not in edited)
    }


def _number(value: Any) -> Decimal | None:
    """Return a value as a Decimal, so that 20.00 → 18.00 is a drop of exactly 10%."""
    if isinstance(value, str):
        return parse_amount(value)
    return Decimal(str(value)) if type(value) in (int, float) else None


def _size(step: str, of: Decimal) -> Decimal:
    amount = Decimal(step.rstrip("% "))
    return amount * abs(of) / 100 if step.endswith("%") else amount


def _equal(value: Any, wanted: Any) -> bool:
    if isinstance(value, bool) and str(wanted).lower() in ("yes", "no"):
        return value is (str(wanted).lower() == "yes")
    if type(wanted) in (int, float):
        return _number(value) == _number(wanted)
    return value is not None and as_text(value).casefold() == as_text(wanted).casefold()
