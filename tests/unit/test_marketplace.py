"""Prices, products, and the two kinds that search a shop."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin.extract.prices import parse_price


@pytest.mark.parametrize(
    ("text", "usual", "amount", "currency"),
    [
        ("$1,249.50", None, "1249.50", "USD"),
        ("1.249,50 €", None, "1249.50", "EUR"),
        ("1 249,50 €", None, "1249.50", "EUR"),
        ("1\u202f249,50\u00a0zł", "EUR", "1249.50", "PLN"),
        ("CHF 1’249.50", None, "1249.50", "CHF"),
        ("₹1,24,950.00", None, "124950", "INR"),
        ("Rs. 499", None, "499", "INR"),
        ("R$ 1.249", None, "1249", "BRL"),
        ("￥１，２４９", None, "1249", "JPY"),
        ("١٬٢٤٩٫٥٠", "EGP", "1249.50", "EGP"),
        ("KWD 1.250", None, "1.25", "KWD"),
        ("$0.125", None, "0.125", "USD"),
        ("$.99", "CAD", "0.99", "CAD"),
        ("1.249,- kr.", "DKK", "1249", "DKK"),
        ("€1.249^50", None, "1249.50", "EUR"),
        ("19€99", None, "19.99", "EUR"),
        ("$5.99^1", None, "5.99", "USD"),
        ("Save 20%: 2 for £10.00 - £12.00", None, "10", "GBP"),
        ("€5,99 500 g", None, "5.99", "EUR"),
        ("S/.25.00", None, "25", "PEN"),
        ("99¢", None, "0.99", "USD"),
        ("5p", None, "0.05", "GBP"),
        ("١٢٣٫٥٠ د.إ", None, "123.50", "AED"),
        ("Was $30.00, now $20.00", None, "20", "USD"),
        ("12,5", None, "12.5", None),
    ],
)
def test_prices(text, usual, amount, currency):
    assert parse_price(text, usual) == (Decimal(amount), currency)


@given(
    st.integers(1, 10**11),
    st.sampled_from([",.", ".,", " ,", "\u00a0.", "'."]),
    st.sampled_from(["€{}", "{} €", "EUR {}"]),
)
def test_any_amount_in_any_locale(cents, marks, layout):
    written = f"{Decimal(cents) / 100:,.2f}".translate(str.maketrans(",.", marks))
    price = parse_price(layout.format(written))
    assert (price.cents, price.currency) == (cents, "EUR")


@given(st.text("0159.,^ €$%-٣²a", max_size=40))
def test_any_text_is_a_price_or_none(text):
    price = parse_price(text)
    assert price is None or price.cents >= 0
