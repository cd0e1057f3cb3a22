"""What a product's page in the dashboard shows of its offers."""

from typing import Any, NamedTuple

from ujin.diff.money import money
from ujin.diff.records import differences
from ujin.store import Database, SeriesStore, TargetStore


class OfferView(NamedTuple):
    #: The shop's name, if the product is watched at several.
    shop: str | None
    price: str | None
    currency: str | None
    in_stock: bool | None
    #: The lowest price that was seen in that currency, and when it was last reached.
    lowest: str | None
    lowest_at: float | None


def offers_of(database: Database, target: str) -> list[OfferView]:
    """Return the offers of a `product` target as of its last good poll."""
    if (baseline := TargetStore(database).baseline(target, with_pages=False)) is None:
        return []
    records = [one for one in differences(None, baseline.payload) if isinstance(one.new, dict)]
    series = SeriesStore(database).of_records(target, [record.name for record in records])
    offers = []
    for record in records:
        offer = record.new
        prices = {k.currency: v for k, v in series.items() if k[:2] == (record.name, "price")}
        # A product that is sold out may show neither a price nor a currency.
        latest = max(prices, key=lambda currency: prices[currency][-1][0], default="")
        currency = offer.get("currency") or (latest if offer.get("price") is None else "")
        points = [(at, value) for at, value in prices.get(currency, ()) if value is not None]
        if _is_amount(price := offer.get("price")):  # which an older database has in no series
            points.insert(0, (baseline.ts, price))
        lowest_at, lowest = min(reversed(points), key=lambda point: point[1], default=(None, None))
        in_stock = offer.get("in_stock")
        offers.append(
            OfferView(
                offer.get("shop"),
                money(price, currency) if _is_amount(price) else None,
                currency or None,
                in_stock if isinstance(in_stock, bool) else None,
                None if lowest is None else money(lowest, currency),
                lowest_at,
            )
        )
    return offers


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float)
