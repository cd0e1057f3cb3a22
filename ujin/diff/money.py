"""Writes prices, and changes of price, for people to read."""

import re
from decimal import Decimal
from typing import Any

#: Only these signs are unambiguous enough to stand for their codes.
_SIGNS = {"EUR": "€", "GBP": "£", "USD": "$", "JPY": "¥", "INR": "₹", "KRW": "₩"}
_MINUS = "\u2212"
_WHOLE = ("CLP", "ISK", "JPY", "KRW", "VND")
_THOUSANDTHS = ("BHD", "JOD", "KWD", "OMR", "TND")
_PRICE_FIELD = re.compile(r"price|amount|cost|fare|fee(?!d)|total", re.IGNORECASE)


def is_price_field(path: str, *, has_currency: bool = True) -> bool:
    """Return whether a field holds a price. With no currency, only its name can show that."""
    name = path.rpartition(".")[2]
    return bool(_PRICE_FIELD.search(name) if has_currency else name.lower().endswith("price"))


def money(amount: Any, currency: str | None, field: str = "") -> str:
    """Return an amount with its currency and its usual decimals, as in €199.90 or 1,200.00 SEK."""
    value = Decimal(str(amount)) / (100 if field.endswith("_cents") else 1)
    usual = 0 if currency in _WHOLE else 3 if currency in _THOUSANDTHS else 2
    places = max(usual, -int(value.normalize().as_tuple().exponent))
    digits = f"{value:,.{min(places, 8)}f}"
    if currency in _SIGNS:
        return f"{_SIGNS[currency]}{digits}"
    return f"{digits} {currency}" if currency else digits


def percent(old: Decimal, new: Decimal) -> str:
    """Return a change as a signed percentage in brackets, or nothing if `old` is not positive."""
    if old <= 0 or new == old:
        return ""
    share = abs(new - old) / old * 100
    digits = (
        f"{share:.0f}" if share >= 1 else f"{share:.1f}" if share >= Decimal("0.05") else "<0.1"
    )
    return f" ({'+' if new > old else _MINUS}{digits}%)"
