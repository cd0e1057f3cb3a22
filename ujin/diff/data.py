"""Compares JSON values. An array of objects holds records, whose order does not count."""

import json
import re
from collections import Counter
from typing import Any

from ujin.diff.report import Diff, FieldChange, arrow, clip, tally
from ujin.diff.text import surplus
from ujin.utils.values import dig, fingerprint, to_json

_NAME_FIELDS = ("name", "title")
_OTHER_NAMES = ("label", "headline", "subject", "product", "display_name", "displayName")
_IDS = ("id", "uuid", "guid", "_id", "key", "sku", "slug")
_KEY_FIELDS = (*_IDS, "url", "link", "href")
_SUFFIXES = ("_id", "Id", "_url", "Url", "_name")
_WORD = re.compile(r"[^\W\d]{2}")
_SHOWN = 3
_MAX_SHAPES = 16
_ABSENT = object()

#: A field, or several that only together tell records apart.
_Key = str | tuple[str, ...]


def canonical(value: Any) -> Any:
    """Return `value` without the differences that do not count: record order, and 1.0 versus 1."""
    if isinstance(value, dict):
        return {key: canonical(item) for key, item in value.items()}
    if isinstance(value, list):
        items = [canonical(item) for item in value]
        return sorted(items, key=to_json) if _are_records(value) else items
    return int(value) if isinstance(value, float) and value.is_integer() else value


def json_fingerprint(value: Any) -> str:
    return fingerprint(to_json(canonical(value)))


def pretty_json(value: Any) -> str:
    """Return the canonical form of `value` as JSON with one field on each line."""
    return json.dumps(canonical(value), indent=0, sort_keys=True, ensure_ascii=False)


def diff_json(old: Any, new: Any, *, item_key: str | None = None) -> Diff:
    """Compare JSON values, matching records by `item_key` or else a unique id, URL or name."""
    if old is None and new and isinstance(new, list):
        old = []
    if new is None and old and isinstance(old, list):
        new = []
    walk = _Walk(item_key)
    if _are_records(old) and _are_records(new):
        for key, _, before, after in walk.match(old, new):
            walk.compare(before, after, "", (key, label(after, key)))
    else:
        walk.compare(old, new, "")
    return walk.diff()


def diff_records(old: list[Any], new: list[Any], item_key: str | None = None) -> Diff:
    """Compare rows or items that were read from pages, and so seldom have an id.

    A record with no id is matched by a field that nearly always differs, such as its first.
    """
    if not (_are_records(old) and _are_records(new)):
        return diff_json(old, new, item_key=item_key)
    walk = _Walk(item_key)
    for key, before, after in walk.match_loosely(old, new):
        walk.compare(before, after, "", (key, label(after, key)))
    diff = walk.diff()
    if walk.added and walk.removed and not walk.changed:  # as one story pushes the last one out
        diff["summary"] = diff["summary"].replace(";", f"{_names(walk.added)};", 1)
    return diff


def diff_record(old: dict[str, Any], new: dict[str, Any]) -> Diff:
    """Compare two versions of what is known to be one record."""
    walk, key = _Walk(None), next(filter(None, map(new.get, _NAME_FIELDS)), None)
    walk.compare(old, new, "", (key, label(new)))
    return walk.diff()


def label(record: Any, default: Any = None) -> str:
    """Return the name or title by which a person would know a record, or else `default`."""
    names = [dig(record, field) for field in (*_NAME_FIELDS, *_OTHER_NAMES)]
    if isinstance(record, dict) and default is not None and not _WORD.search(str(default)):
        # A number says less than the record's first words do.
        names += (
            v for v in record.values() if isinstance(v, str) and _WORD.search(v) and "://" not in v
        )
    name = next((name for name in names if isinstance(name, str) and name.strip()), default)
    return "" if name is None else clip(name)


def key_fields(record: dict[str, Any]) -> list[str]:
    """Return the fields whose names suggest that they identify a record, the likeliest first."""
    known = [f for name in _KEY_FIELDS + _NAME_FIELDS for f in record if f.lower() == name]
    return known + [f for f in record if f.endswith(_SUFFIXES)]


class _Walk:
    """Collects the differences of two values."""

    def __init__(self, item_key: str | None) -> None:
        self.item_key = item_key
        self.added: list[Any] = []
        self.removed: list[Any] = []
        self.changed: list[FieldChange] = []
        self.phrases: list[str] = []

    def diff(self) -> Diff:
        phrases = self.phrases
        if (more := len(self.changed) - len(phrases)) > 0:
            phrases = [*phrases, f"{more} more changed"]
        counts = tally(self.added, self.removed)
        summary = "; ".join(phrases + counts) or "no value differs"
        if not phrases and len(counts) == 1:
            summary += _names(self.added or self.removed)
        return Diff(summary=summary, added=self.added, removed=self.removed, changed=self.changed)

    def compare(self, old: Any, new: Any, path: str, record: tuple[Any, str] | None = None) -> None:
        """Note how two values differ. `record` is the key and label of the record at `path`."""
        if isinstance(old, dict) and isinstance(new, dict):
            for name in old | new:
                before, after = old.get(name, _ABSENT), new.get(name, _ABSENT)
                self.compare(before, after, _join(path, name), record)
        elif record is None and _are_records(old) and _are_records(new):
            for _, index, before, after in self.match(old, new):
                first = len(self.phrases)
                self.compare(before, after, item := _join(path, index))
                if name := label(after):
                    named = (p.replace(f"{item}.", f"{name}: ", 1) for p in self.phrases[first:])
                    self.phrases[first:] = named
        elif _same(old, new):
            return
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            for index, (before, after) in enumerate(zip(old, new, strict=True)):
                self.compare(before, after, _join(path, index), record)
        else:
            if record is None and isinstance(old, list) and isinstance(new, list):
                self._count_in(old, new)
            self._note(old, new, path, record or (None, ""))

    def match(self, old: list[Any], new: list[Any]) -> list[tuple[Any, int, Any, Any]]:
        """Pair records as (key, new position, old, new); the rest are added or removed."""
        field = self._key_field(old, new)
        if field is None:
            if len(old) == len(new) == 1:
                return [(None, 0, old[0], new[0])]
            self._count_in(old, new)
            return []
        unpaired = {_value(field, record): record for record in old}
        pairs = []
        for index, record in enumerate(new):
            key = _value(field, record)
            if key in unpaired:
                pairs.append((key, index, unpaired.pop(key), record))
            else:
                self.added.append(record)
        self.removed += unpaired.values()
        return pairs

    def match_loosely(self, old: list[Any], new: list[Any]) -> list[tuple[Any, Any, Any]]:
        """Pair the records that differ as (key, old, new). They may be of several shapes."""
        gone, come = _differing(old, new)
        shapes = list({tuple(record): record for record in come[:1000]}.values())[:_MAX_SHAPES]
        fields = [field for record in shapes for field in self._likely_keys(record)]
        pairs = []
        for field in dict.fromkeys(fields):
            before, after = _by_key(field, gone, old), _by_key(field, come, new)
            matched = [(key, before[key], after[key]) for key in after if key in before]
            paired = {id(record) for _, *both in matched for record in both}
            gone, come = ([r for r in side if id(r) not in paired] for side in (gone, come))
            pairs += matched
            # A link may have a position or a campaign in it, but an id is decisive.
            is_id = field == self.item_key or str(field).lower() in _IDS
            if not (gone and come) or (
                is_id and _identifies(field, old) and _identifies(field, new)
            ):
                break
        self.removed += gone
        self.added += come
        return pairs

    def _likely_keys(self, record: dict[str, Any]) -> list[_Key]:
        """Return the keys to try. In a table, the first worded field follows any rank or date."""
        worded = [
            name for name, value in record.items() if isinstance(value, str) and _WORD.search(value)
        ]
        named = [f for f in self._key_fields(record) if f.lower() in _KEY_FIELDS + _NAME_FIELDS]
        several = tuple(name for name in worded if not re.search(r"\d", record[name]))
        suffixed = [field for field in record if field.endswith(_SUFFIXES[:4])]
        first = worded[:1] or list(record)[:1]
        combined = [several] if len(several) > 1 else []
        return [*filter(None, [self.item_key]), *named, *first, *suffixed, *combined]

    def _key_field(self, old: list[Any], new: list[Any]) -> str | None:
        for field in self._key_fields((new or old or [{}])[0]):
            if _identifies(field, old) and _identifies(field, new):
                return field
        return None

    def _key_fields(self, record: dict[str, Any]) -> list[str]:
        return list(filter(None, [self.item_key, *key_fields(record)]))

    def _count_in(self, old: list[Any], new: list[Any]) -> None:
        gone, come = _differing(old, new)
        self.removed += gone
        self.added += come

    def _note(self, old: Any, new: Any, path: str, record: tuple[Any, str]) -> None:
        key, name = record
        before, after = (None if value is _ABSENT else value for value in (old, new))
        self.changed.append(FieldChange(key=key, field=path, old=before, new=after))
        if len(self.phrases) < _SHOWN:
            change = arrow(*("(none)" if value is _ABSENT else value for value in (old, new)))
            self.phrases.append(" ".join(filter(None, [name and f"{name}:", path, change])))


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _differing(old: list[Any], new: list[Any]) -> tuple[list[Any], list[Any]]:
    """Return the items of each side that have no equal on the other side."""
    a, b = ([to_json(canonical(item)) for item in items] for items in (old, new))
    gone, come = surplus(a, range(len(a)), b), surplus(b, range(len(b)), a)
    return [old[i] for i in gone], [new[j] for j in come]


def _by_key(key: _Key, some: list[Any], every: list[Any]) -> dict[Any, Any]:
    """Index the records of `some` whose key is unique, unless it mostly repeats in `every`."""
    values = [value for record in every if (value := _value(key, record)) is not None]
    if len(set(values)) <= len(values) / 2 and len(values) > 2:
        return {}
    keyed = [(_value(key, record), record) for record in some]
    counts = Counter(value for value, _ in keyed)
    return {value: record for value, record in keyed if value is not None and counts[value] == 1}


def _value(key: _Key, record: dict[str, Any]) -> Any:
    if isinstance(key, tuple):
        return " / ".join(str(record[name]) for name in key) if record.keys() >= set(key) else None
    value = record[key] if key in record else dig(record, key)
    return value if isinstance(value, str | int | float) else None


def _identifies(field: _Key, records: list[Any]) -> bool:
    keys = [_value(field, record) for record in records]
    return None not in keys and len(set(keys)) == len(keys)


def _same(old: Any, new: Any) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        return to_json(canonical(old)) == to_json(canonical(new))
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)


def _join(path: str, step: object) -> str:
    return f"{path}.{step}" if path else str(step)


def _names(records: list[Any]) -> str:
    names = [name for record in records[:_SHOWN] if (name := label(record))]
    if not names:
        return ""
    return f": {', '.join(names)}{', …' if len(records) > len(names) else ''}"
