"""`when`: only the changes that meet a condition."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import AfterValidator, model_validator

from ujin.config import Config, Json, Text, suggest
from ujin.config.patterns import Pattern, compiled, limited
from ujin.diff.phrases import records_in, summarise
from ujin.diff.report import Diff, FieldChange
from ujin.extract.prices import parse_amount
from ujin.transforms.base import Event, Transform, TransformContext
from ujin.utils.values import as_text, dig

logger = logging.getLogger(__name__)

_STEP = re.compile(r"(\d+(?:\.\d+)?|\.\d+) ?(%?)")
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
    """Adds `matched`, the part of the diff that met a condition."""

    stored_name = "transform.when"
    Config = WhenConfig

    def run(self, event: Event, scope: TransformContext) -> Iterable[Event]:
        if not isinstance(event.get("diff"), dict):
            self._check_field(event)
            return
        found = self._narrowed(event["diff"], scope)
        if found["changed"] or found["added"] or found["removed"]:
            found["summary"] = summarise(found, event.get("payload"))
            yield event | {"matched": found}

    def _narrowed(self, diff: Diff, scope: TransformContext) -> Diff:
        config = self.config
        changes = filter(None, map(self._ours, scope.paced(diff["changed"])))
        changed = [c for c in changes if self._edit_counts(c["old"], c["new"], scope)]
        earlier = _earlier_lines(diff["removed"], diff["added"])
        added, replaced = [], set[int]()
        for position, item in scope.paced(enumerate(diff["added"])):
            value, before = self._value(item), earlier.get(position)
            if self._crosses(None if before is None else diff["removed"][before], value):
                added.append(item)
                replaced |= set() if before is None else {before}
            elif self._matches(config.added_matches, value, scope):
                added.append(item)
        removed = [
            item
            for position, item in scope.paced(enumerate(diff["removed"]))
            if position in replaced
            or self._matches(config.removed_matches, self._value(item), scope)
        ]
        return Diff(summary="", added=added, removed=removed, changed=changed)

    def _ours(self, change: FieldChange) -> FieldChange | None:
        """`price` also stands for `items.3.price`, and for that of a whole object that is new."""
        field = self.config.field
        if not field or f".{change['field']}".endswith(f".{field}"):
            return change
        within = field.removeprefix(f"{change['field']}.")
        old, new = dig(change["old"], within), dig(change["new"], within)
        path = f"{change['field']}.{within}".lstrip(".")
        return None if old == new else FieldChange(key=change["key"], field=path, old=old, new=new)

    def _value(self, item: Any) -> Any:
        return _field_of(item, self.config.field) if isinstance(item, dict) else item

    def _edit_counts(self, old: Any, new: Any, scope: TransformContext) -> bool:
        def only(pattern: str | None, one: Any, other: Any) -> bool:
            return self._matches(pattern, one, scope) and not self._matches(pattern, other, scope)

        return (
            self._crosses(old, new)
            or only(self.config.added_matches, new, old)
            or only(self.config.removed_matches, old, new)
        )

    def _crosses(self, old: Any, new: Any) -> bool:
        """With no `old`, a value that is beyond a threshold has come to be so."""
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

    def _matches(self, pattern: str | None, value: Any, scope: TransformContext) -> bool:
        if pattern is None or value is None:
            return False
        parts = value.values() if isinstance(value, dict) else [value]
        seconds = scope.options.regex_timeout_secs
        with limited(pattern, seconds):
            search = compiled(pattern).search
            return any(search(as_text(part), timeout=seconds, concurrent=True) for part in parts)

    def _check_field(self, event: Event) -> None:
        """A slip in the name would keep the job quiet for good."""
        payload, field = event.get("payload"), self.config.field
        names = set(_names(payload)) if field and isinstance(payload, list) else None
        if field and names and field.rpartition(".")[2] not in names:
            hint = suggest(field, names)
            logger.warning("%s: when finds no field %r%s", event["job_id"], field, hint)


def _names(value: Any) -> Iterator[str]:
    for record in records_in(value):
        for name, part in record.items():
            yield name
            yield from _names(part) if isinstance(part, dict | list) else ()


def _field_of(record: dict[str, Any], field: str | None) -> Any:
    return record[field] if field in record else dig(record, field)


def _earlier_lines(removed: list[Any], added: list[Any]) -> dict[int, int]:
    """For each added line, the position of the removed one that it is a new version of."""
    if not all(isinstance(line, str) for line in (*removed, *added)):
        return {}
    if len(removed) == len(added) == 1:
        return {0: 0}
    alike = defaultdict(list)
    for position in reversed(range(len(removed))):
        alike[_NUMBERS.sub("", removed[position])].append(position)
    olds = (alike[_NUMBERS.sub("", line)] for line in added)
    pairs = {position: found.pop() for position, found in enumerate(olds) if found}
    edited = set(pairs.values())
    # A bare price under another name is that of another thing.
    return {
        new: old
        for new, old in pairs.items()
        if re.search(r"[^\W\d]{4}", added[new])
        or not (new and old and new - 1 not in pairs and old - 1 not in edited)
    }


def _number(value: Any) -> Decimal | None:
    """Decimal, so that 20.00 → 18.00 is a drop of exactly 10%."""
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
