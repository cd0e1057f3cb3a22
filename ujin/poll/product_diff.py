"""Says how a product, its variants or its offers at several shops have changed."""

from collections.abc import Iterable, Mapping
from typing import Any

from ujin.diff import Diff
from ujin.diff.data import diff_json, diff_record, label
from ujin.diff.report import clip

Record = dict[str, Any]

#: Where a reading keeps its page's URL. A new URL is a change only with a new title or SKU: the
#: page then shows another product, and otherwise it has only moved.
ADDRESS = ":url"

# These count only if both readings have them, since a page may lose the markup that gave its SKU.
_OPTIONAL = ("sku", "variants")


def diff_product(old: Record, new: Record) -> Diff:
    """Compare two readings. A variant is a record of its own, whose key is its name."""
    old, new = _comparable(old, new)
    addresses = old.pop(ADDRESS, None), new.pop(ADDRESS, None)
    if renamed := sum(old.get(name) != new.get(name) for name in ("title", "sku")):
        old, new = {"url": addresses[0]} | old, {"url": addresses[1]} | new
    if not _has_variants(old, new):
        return diff_record(old, new)
    variants = diff_json(old.pop("variants"), new.pop("variants"), item_key="name")
    is_another = renamed + (old.get("url") != new.get("url")) >= 2
    return _joined([diff_record(old, new), *[variants] * (not is_another)])


def without_address(record: Record) -> Record:
    return {name: value for name, value in record.items() if name != ADDRESS}


def diff_offers(old: Mapping[str, Record], new: Mapping[str, Record]) -> Diff:
    """Compare the readings of several shops, by the names of the shops."""
    return _joined(
        _at(shop, diff_product(old[shop], offer), offer) if shop in old else _arrival(shop, offer)
        for shop, offer in new.items()
    )


def _arrival(shop: str, offer: Record) -> Diff:
    """Describe the first reading of a shop that had failed so far."""
    summary = f"{shop}: first read, price {clip(offer['price'])}"
    return Diff(summary=summary, added=[{"shop": shop} | offer], removed=[], changed=[])


def is_empty(diff: Diff) -> bool:
    return not (diff["changed"] or diff["added"] or diff["removed"])


def _comparable(old: Record, new: Record) -> tuple[Record, Record]:
    """Keep the values that both have. A payload that an earlier version stored may lack some."""
    unknown = {name for name in _OPTIONAL if old.get(name) is None or new.get(name) is None}
    names = [name for name in new if name in old and name not in unknown]
    return {name: old[name] for name in names}, {name: new[name] for name in names}


def _has_variants(*records: Record) -> bool:
    """Return whether `variants` is a list of records, which it is unless `fields` replaced it."""
    lists = [record.get("variants") for record in records]
    return all(isinstance(one, list) and all(isinstance(v, dict) for v in one) for one in lists)


def _at(shop: str, diff: Diff, product: Record) -> Diff:
    """Put the name of a shop on the changes of its offer, in the place of the product's name."""
    variants = product["variants"] if _has_variants(product) else []
    names = {variant["name"] for variant in variants}
    for change in diff["changed"]:
        change["key"] = f"{shop}: {change['key']}" if change["key"] in names else shop
    for side in (diff["added"], diff["removed"]):
        side[:] = [{"shop": shop} | variant for variant in side]
    diff["summary"] = f"{shop}: {diff['summary'].replace(f'{label(product)}: ', '')}"
    return diff


def _joined(diffs: Iterable[Diff]) -> Diff:
    parts = [diff for diff in diffs if not is_empty(diff)]
    return Diff(
        summary="; ".join(diff["summary"] for diff in parts),
        added=[record for diff in parts for record in diff["added"]],
        removed=[record for diff in parts for record in diff["removed"]],
        changed=[change for diff in parts for change in diff["changed"]],
    )
