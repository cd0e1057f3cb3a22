"""Regroups a diff by record, so that each record's old and new form can be seen whole."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ujin.diff.data import label
from ujin.diff.report import Diff, FieldChange
from ujin.utils.values import dig, put

#: The fields that may identify a record from one poll to the next, the likeliest first.
_IDENTIFYING = ("id", "uuid", "guid", "_id", "key", "name", "title", "sku", "url", "link", "slug")
_NUMBERS = re.compile(r"[-\u2212]?\d(?:[\d.,' ]*\d)?")
_MAX_DEPTH = 4
_SHARED_WITH_VARIANTS = ("currency", "url", "shop", "sources")


@dataclass(frozen=True, eq=False)
class Difference:
    """What a diff says of one record, one line or one lone value."""

    #: Identifies it from one change to the next. For a line, that is its words without its numbers.
    name: str
    #: None for what was added, and for what was removed.
    old: Any
    new: Any
    #: The edits of a record, as the diff has them. Their fields start with `prefix`.
    changes: tuple[FieldChange, ...] = ()
    prefix: str = ""

    @property
    def latest(self) -> Any:
        return self.old if self.new is None else self.new

    def path_of(self, change: FieldChange) -> str:
        """Return the field of one of its changes, as a path within the record."""
        return change["field"].removeprefix(self.prefix)


def differences(diff: Diff | None, payload: Any) -> list[Difference]:
    """Return what a diff says of each record. With no diff, as on a first poll, all are new."""
    text = text_in(payload)
    if diff is None:
        everything = [*_all_records(payload)] if text is None else text.splitlines()
        diff = Diff(summary="", added=everything or [payload], removed=[], changed=[])
    field = _identifying_field([*records_in(payload)][isinstance(payload, dict) :] or [payload])
    is_one_line = text is not None and "\n" not in text.strip()

    def name(*items: Any) -> str:
        if isinstance(items[0], dict):
            return _name(items[0], field)
        lines = [str(item) for item in items if _NUMBERS.search(str(item))] or [str(items[0])]
        return "" if is_one_line else _NUMBERS.sub("…", lines[0][:200])

    added, removed = diff["added"], diff["removed"]
    earlier = _earlier_lines(removed, added)
    olds = [removed[earlier[n]] if n in earlier else None for n in range(len(added))]
    replaced = set(earlier.values())
    return [
        *_edited(diff["changed"], payload, field),
        *(Difference(name(new, old), old, new) for old, new in zip(olds, added, strict=True)),
        *(Difference(name(old), old, None) for n, old in enumerate(removed) if n not in replaced),
    ]


def text_in(payload: Any) -> str | None:
    """Return the text of a payload that is a text, as a page's and a command's are."""
    if isinstance(payload, dict) and "region_diff" in payload:
        payload = payload.get("text")
    return payload if isinstance(payload, str) else None


def records_in(payload: Any) -> Iterator[dict[str, Any]]:
    """Yield the records in a payload: the payload itself, its items, or the items of its lists."""
    lists = [[payload], *payload.values()] if isinstance(payload, dict) else [payload]
    for items in lists:
        if isinstance(items, list):
            yield from (item for item in items if isinstance(item, dict))


def variants_in(payload: Any) -> dict[str, dict[str, Any]]:
    """Return each variant of a `product` payload by its key in a diff, as a record that is whole.

    It has the product's name before its own, and the product's price if it has none.
    """
    found = {}
    for product in payload if isinstance(payload, list) else [payload]:
        if not (is_product(product) and isinstance(product.get("variants"), list)):
            continue
        shared = {name: product[name] for name in _SHARED_WITH_VARIANTS if name in product}
        for variant in (one for one in product["variants"] if isinstance(one, dict)):
            key = f"{product['shop']}: {variant['name']}" if "shop" in product else variant["name"]
            name = ", ".join(filter(None, [product.get("title"), variant["name"]]))
            price = product.get("price") if variant.get("price") is None else variant["price"]
            found[key] = variant | shared | {"name": name, "price": price}
    return found


def is_product(record: Any) -> bool:
    """Return whether a record is a payload of the `product` kind, or one of its offers."""
    return isinstance(record, dict) and record.keys() >= {"in_stock", "currency", "sources"}


def leaves(value: Any, path: str = "", depth: int = _MAX_DEPTH) -> Iterator[tuple[str, Any]]:
    """Yield the dotted path and the value of each field of a record, at any depth."""
    if isinstance(value, dict | list) and value and depth:
        for step, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(part, f"{path}.{step}" if path else str(step), depth - 1)
    else:
        yield path, value


def _all_records(value: Any, depth: int = _MAX_DEPTH) -> Iterator[Any]:
    """Yield a payload's records: the items of its lists, and itself without those lists."""
    if isinstance(value, list):
        yield from value
    elif isinstance(value, dict):
        # What has a name is one record, such as a product with its variants.
        lists = {} if value.keys() & {"name", "title"} else _record_lists(value, depth)
        rest = value
        for path in lists:
            rest = put(rest, path, None)
        yield from (rest, *(item for items in lists.values() for item in items))


def _record_lists(value: Any, depth: int, path: str = "") -> dict[str, list[Any]]:
    if isinstance(value, list):
        return {path: value} if value and isinstance(value[0], dict) else {}
    parts = value.items() if isinstance(value, dict) and depth else ()
    found = (_record_lists(part, depth - 1, f"{path}.{key}".lstrip(".")) for key, part in parts)
    return {path: items for lists in found for path, items in lists.items()}


def _identifying_field(records: Sequence[Any]) -> str | None:
    for field in _IDENTIFYING if isinstance(records[0], dict) else ():
        values = [record.get(field) for record in records]
        if all(isinstance(value, str | int) for value in values) and len({*values}) == len(values):
            return field
    return None


def _name(record: dict[str, Any], field: str | None) -> str:
    if is_product(record) and "shop" in record:  # several shops may give it the same name
        return str(record["shop"]) + ("" if "title" in record else f": {record['name']}")
    known = (record.get(name) for name in (field or "", *_IDENTIFYING))
    worded = (v for v in record.values() if isinstance(v, str) and not _NUMBERS.search(v))
    name = next((value for value in known if isinstance(value, str | int)), None)
    return str(next(worded, "") if name is None and field else name or "")[:200]


def _edited(
    changes: Sequence[FieldChange], payload: Any, field: str | None
) -> Iterator[Difference]:
    groups = defaultdict[tuple[Any, str], list[FieldChange]](list)
    for change in changes:
        groups[change["key"], _prefix(change, payload)].append(change)
    holders = _holders({key for key, _ in groups} - {None}, payload)
    holders |= {key: [variant] for key, variant in variants_in(payload).items()}
    for (key, prefix), group in groups.items():
        paths = [change["field"].removeprefix(prefix) for change in group]
        if key is None:
            candidates = [dig(payload, prefix[:-1])]
        else:  # a payload that goes by another name is another record, as after `flatten`
            is_other = label(payload, key) != str(key)
            candidates = [*holders[key]] or [None if is_other else payload]
        fitting = (r for r in candidates if dig(r, paths[0]) == group[0]["new"])
        new = next(fitting, None)
        if new is None:  # the payload has the record in another form, so piece it together
            new = candidates[0] if key is not None and isinstance(candidates[0], dict) else None
        old = new
        for path, change in zip(paths, group, strict=True):
            old, new = put(old, path, change["old"]), put(new, path, change["new"])
        is_root = key is None and not prefix
        name = _name(new, field) if isinstance(new, dict) and not is_root else ""
        yield Difference(name or str(key or prefix[:-1]), old, new, tuple(group), prefix)


def _prefix(change: FieldChange, payload: Any) -> str:
    """Return the path of the list item that holds a nested change, such as "items.3."."""
    steps = change["field"].split(".") if change["key"] is None else []
    end = max((n + 1 for n, step in enumerate(steps[:-1]) if step.isdecimal()), default=0)
    is_item = end and not isinstance(dig(payload, ".".join(steps[: end - 1])), dict)
    return f"{'.'.join(steps[:end])}." if is_item else ""


def _holders(keys: set[Any], payload: Any) -> dict[Any, list[dict[str, Any]]]:
    """Return the records that have each key. Several fields joined by " / " may be one key."""
    holders: dict[Any, list[dict[str, Any]]] = {key: [] for key in keys}
    joined = defaultdict(list)
    for key in keys:
        joined[key.partition(" / ")[0] if isinstance(key, str) else key].append(key)
        joined[key].append(key)
    for record in records_in(payload) if keys else ():
        values = {
            value for _, value in leaves(record, depth=2) if isinstance(value, str | int | float)
        }
        for key in {key for value in values for key in joined.get(value, ())}:
            if key in values or values >= {*key.split(" / ")}:
                holders[key].append(record)
    return holders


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
