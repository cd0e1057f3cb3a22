"""Writes a diff as short lines for people to read."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

from ujin.diff.data import label
from ujin.diff.money import is_price_field, money, percent
from ujin.diff.records import Difference, differences, is_product, variants_in
from ujin.diff.report import Diff, FieldChange, arrow, clip, tally
from ujin.diff.words import Piece, first_lines, in_context
from ujin.extract.prices import parse_price
from ujin.utils.values import dig

#: A line for people, in pieces so that its old and new words can be marked.
Phrase = list[Piece]

_WIDTH, _PAIRED = 200, 300
_NAMED = ("name", "title", "url", "link", "id", "guid")
_NOT_SHOWN = (
    "summary",
    "content",
    "description",
    "published",
    "published_raw",
    "variants",
    "stale",
)


def phrases(diff: Diff, payload: Any, limit: int) -> list[str]:
    """Return a line for each of the first `limit` differences, and one that counts the rest.

    `payload` holds the records that changed, and supplies their names.
    """
    lines, rest = first_phrases(diff, payload, limit)
    return [*map(plain_text, lines), *([and_more(rest)] if rest else [])]


def first_phrases(
    diff: Diff, payload: Any, limit: int, page: str | None = None
) -> tuple[list[Phrase], int]:
    """Return a line for each of the first `limit` differences, and the number left over.

    Edits, additions and removals each get a share, so that none is crowded out. If `page` is given,
    an edited record that has another URL ends with that.
    """
    added, removed = diff["added"], diff["removed"]
    worth_telling = _without_echoes(diff["changed"], payload)
    changed = worth_telling[: limit - min(len(added) + len(removed), limit // 2)]
    edited = differences(Diff(summary="", added=[], removed=[], changed=changed), payload)
    codes = diff.get("currencies", {})
    lines = [[Piece("same", line)] for record in edited for line in _edits(record, page, codes)]
    left = limit - len(changed)
    if all(isinstance(line, str) for line in (*removed, *added)):
        # Lines are paired before they are cut, or an edit could lose its other half.
        paired = fair_share(first_lines(removed, added, _PAIRED), left)
        shown = sum(1 + (len(line) > 1) for line in paired)
        lines += map(_edited_line, paired)
    else:
        gone = removed[: max(left - len(added), left // 3)]
        come = added[: left - len(gone)]
        lines += ([Piece("same", f"+ {spell(item)}")] for item in come)
        lines += ([Piece("same", f"- {spell(item)}")] for item in gone)
        shown = len(gone) + len(come)
    return lines, len(worth_telling) + len(added) + len(removed) - len(changed) - shown


def _without_echoes(changes: list[FieldChange], payload: Any) -> list[FieldChange]:
    """Leave out the variants' changes of price that are just that of their product.

    If only some of the variants have that change, they stay, since they say which ones.
    """
    if not (variants := variants_in(payload)):
        return changes
    own = [_sides(c) for c in changes if c["field"] == "price" and c["key"] not in variants]
    echoes = {
        id(c): variants[c["key"]] for c in changes if c["key"] in variants and _sides(c) in own
    }
    echoing, listed = (Counter(v.get("shop") for v in one.values()) for one in (echoes, variants))
    most = {shop for shop, count in echoing.items() if 2 * count > listed[shop]}
    return [c for c in changes if not (id(c) in echoes and echoes[id(c)].get("shop") in most)]


def fair_share(lines: list[Phrase], limit: int) -> list[Phrase]:
    """Keep `limit` lines in their order, taking edits, removals and additions in turn."""
    seen, ranks = Counter[str](), []
    for line in lines:
        seen[how := line[0].how if len(line) == 1 else "edited"] += 1
        ranks.append(seen[how])
    return [lines[n] for n in sorted(sorted(range(len(lines)), key=ranks.__getitem__)[:limit])]


def plain_text(phrase: Phrase) -> str:
    return "".join(piece.text for piece in phrase)


def and_more(count: int) -> str:
    return f"… and {count} more"


def summarise(diff: Diff, payload: Any) -> str:
    """Return one line for a diff, which is empty if the diff is."""
    if diff["added"] and len(diff["added"]) == len(diff["removed"]) <= 3 and not diff["changed"]:
        pairs = list(zip(diff["removed"], diff["added"], strict=True))
        if all(isinstance(line, str) for pair in pairs for line in pair):
            return "; ".join(arrow(*pair) for pair in pairs)
    if sum(map(len, (diff["changed"], diff["added"], diff["removed"]))) <= 3:
        return "; ".join(phrases(diff, payload, 6))
    first = diff | {"added": [], "removed": [], "changed": diff["changed"][:3]}
    more = len(diff["changed"]) - len(first["changed"])
    counts = tally(diff["added"], diff["removed"])
    return "; ".join([*phrases(first, payload, 3), *[f"{more} more changed"] * bool(more), *counts])


def spell(value: Any) -> str:
    """Return a line clipped to fit, or a record as its name, its short fields and its URL."""
    if not isinstance(value, dict):
        return clip(value, _WIDTH)
    name = next((clip(value[f], _WIDTH) for f in ("name", "title") if value.get(f)), "")
    left_out = [*_NAMED, *_NOT_SHOWN] if name else ["url", "link"]
    left_out += ["currency"] * any(_is_amount(value, key, item) for key, item in value.items())
    rest = (
        _field(value, key, item)
        for key, item in value.items()
        if key not in left_out
        and item not in (None, "", [], {})
        and not (name and type(item) is dict)
    )
    fields, url = ", ".join(islice(rest, 4)), _url(value) or ""
    parts = [f"{name}:" if fields else name, fields, url] if name else [url, fields]
    return " ".join(filter(None, parts))


def labels(changes: Sequence[FieldChange], payload: Any) -> list[tuple[str, str]]:
    """Return the name of each change's record, and the field within it that has changed."""
    records = differences(Diff(summary="", added=[], removed=[], changed=list(changes)), payload)
    found = {id(c): (_name(one), one.path_of(c)) for one in records for c in one.changes}
    return [found[id(change)] for change in changes]


def _name(record: Difference) -> str:
    """Name an edited record, since a key that is a URL or a number says little."""
    key = record.changes[0]["key"]
    is_root = key is None and not record.prefix
    name = "" if is_root else label(record.new, record.prefix[:-1] if key is None else key)
    shop = record.new.get("shop") if is_product(record.new) else None
    return f"{name} at {shop}" if shop and shop != name else name


def _field(record: dict[str, Any], key: str, value: Any) -> str:
    if key == "in_stock" and isinstance(value, bool):
        return "in stock" if value else "out of stock"
    return _price(record, key, value) if _is_amount(record, key, value) else f"{key} {clip(value)}"


def _edits(record: Difference, page: str | None, currencies: Mapping[str, str]) -> Iterator[str]:
    """Yield a line for each edit of a record. A new currency, or a restock's price, needs none."""
    changes = {record.path_of(change): change for change in record.changes}
    url = _url(record.new) if page else None
    link = f" {url}" if url and url != page else ""
    for path, change in changes.items():
        holder, dot, field = path.rpartition(".")
        stock, price = changes.get(f"{holder}{dot}in_stock"), changes.get(f"{holder}{dot}price")
        if price and (field == "currency" or (stock and change is price and None in _sides(price))):
            continue
        if path == "fingerprint" and "text" in changes:  # a crawled page, whose text says more
            continue
        name = _name(record)
        if field == "in_stock" and isinstance(change["new"], bool):
            name, news = _with_path(name, holder), _stock(record, holder, change)
        elif moved := _price_change(record, path, change, currencies.get(path)):
            name, news = (
                _with_path(name, holder) if _is_obvious(record.new, path) else name,
                moved,
            )
        else:
            news = f"{path} {arrow(*_sides(change))}{_lowest(change)}".lstrip()
        yield f"{name}: {news}{link}" if name else f"{news}{link}"
        link = ""


def _sides(change: FieldChange) -> tuple[Any, Any]:
    return change["old"], change["new"]


def _with_path(name: str, path: str) -> str:
    return ", ".join(filter(None, [name, path]))


def _stock(record: Difference, path: str, change: FieldChange) -> str:
    if not change["new"]:
        return "sold out"
    news = "in stock" if change["old"] is None else "back in stock"
    price = dig(record.new, f"{path}.price".lstrip("."))
    if _is_amount(record.new, "price", price):
        return f"{news}, at {money(price, _currency(record.new, f'{path}.price'))}"
    return f"{news}, at {clip(price)}" if isinstance(price, str) and price else news


def _price_change(
    record: Difference, path: str, change: FieldChange, usual: str | None
) -> str | None:
    """Return a change of price with its currency and its share, or None for any other change."""
    old, new = _sides(change)
    if isinstance(old, str) and isinstance(new, str) and is_price_field(path):
        return f"{path} {arrow(old, new)}{_share_of_texts(old, new)}{_lowest(change)}"
    is_amount = all(side is None or _is_amount(record.new, path, side) for side in (old, new))
    if not (is_amount or usual):
        return None
    code = _currency(record.new, path) or usual
    codes = _currency(record.old, path) or code, code
    before, after = (
        "none" if side is None else money(side, code, path)
        for side, code in zip((old, new), codes, strict=True)
    )
    is_comparable = None not in (old, new) and codes[0] == codes[1]
    share = percent(Decimal(str(old)), Decimal(str(new))) if is_comparable else ""
    field = "" if _is_obvious({"currency": code}, path) else f"{path} "
    return f"{field}{before} → {after}{share}{_lowest(change)}"


def _is_obvious(record: Any, path: str) -> bool:
    """Return whether an amount needs no field name, since it is the price and has a currency."""
    return bool(_currency(record, path)) and path.rpartition(".")[2] in ("price", "price_cents")


def _share_of_texts(old: str, new: str) -> str:
    before, after = (parse_price(text) if len(text) <= 40 else None for text in (old, new))
    is_comparable = before and after and before.currency == after.currency
    return percent(before.amount, after.amount) if is_comparable and before and after else ""


def _lowest(change: FieldChange) -> str:
    if not (period := change.get("lowest_in")):
        return ""
    text, watched = f", lowest in {_period(period['seconds'])}", period["watched"]
    return f"{text} (watched for {_period(watched)})" if watched < period["seconds"] else text


def _period(seconds: float) -> str:
    units = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
    unit, size = next((pair for pair in units if seconds >= pair[1]), units[-1])
    return f"{seconds / size:.0f} {unit}{'' if round(seconds / size) == 1 else 's'}"


def _is_amount(record: Any, path: str, value: Any) -> bool:
    is_number = type(value) in (int, float) and abs(value) < 1e15 and math.isfinite(value)
    return is_number and is_price_field(path, has_currency=bool(_currency(record, path)))


def _price(record: Any, path: str, value: Any) -> str:
    field = "" if _is_obvious(record, path) else f"{path} "
    return field + money(value, _currency(record, path), path)


def _currency(record: Any, path: str) -> str | None:
    beside = f"{path.rpartition('.')[0]}.currency".lstrip(".")
    code = dig(record, beside) or dig(record, "currency")
    return code.upper() if isinstance(code, str) and len(code) <= 5 else None


def _url(record: Any) -> str | None:
    urls = (dig(record, name) for name in ("url", "link"))
    return next((url for url in urls if isinstance(url, str)), None)


def _edited_line(pieces: Phrase) -> Phrase:
    """Write a line of a text's diff: a short edit as both its forms, and a long one in context."""
    if len(pieces) == 1:
        return [
            Piece("same", f"{'-' if pieces[0].how == 'removed' else '+'} {spell(pieces[0].text)}")
        ]
    old, new = ([piece for piece in pieces if piece.how != other] for other in ("added", "removed"))
    if max(len(plain_text(old)), len(plain_text(new))) > 60:
        return in_context(pieces)
    texts = plain_text(old), plain_text(new)
    is_price = all((price := parse_price(text)) and price.currency for text in texts)
    return [*old, Piece("same", " → "), *new, Piece("same", _share_of_texts(*texts) * is_price)]
