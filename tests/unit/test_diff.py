import hashlib
from collections import Counter
from datetime import date
from decimal import Decimal
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin import fingerprint
from ujin.diff import diff_json, diff_text
from ujin.diff.data import json_fingerprint
from ujin.utils.values import dig, plain

lines = st.lists(st.sampled_from("abcdefgh"), max_size=30)
values = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from([1.0, 0.5, "", "1", "a"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["id", "name", "x"]), inner)
        | st.lists(st.dictionaries(st.sampled_from(["id", "name", "x"]), inner), max_size=3)
    ),
    max_leaves=10,
)

KETTLE = {"id": 1, "name": "Kettle", "price": 19.99}
TEAPOT = {"id": 2, "name": "Teapot", "price": 12}


def differs(diff):
    return bool(diff["added"] or diff["removed"] or diff["changed"])


@given(lines, lines, st.booleans())
def test_a_text_diff_leads_from_the_old_lines_to_the_new(old, new, ignore_order):
    diff = diff_text("\n".join(old), "\n".join(new), ignore_order=ignore_order)
    assert Counter(old) - Counter(diff["removed"]) + Counter(diff["added"]) == Counter(new)
    assert differs(diff) == (sorted(old) != sorted(new) if ignore_order else old != new)


def test_a_long_text_with_repeated_lines_shows_only_its_edits():
    old = [line for n in range(20_000) for line in (f"Item {n}", "In stock")]
    new = list(old)
    for position in Random(1).sample(range(1, len(old), 2), 50):
        new[position] = "Sold out"
    new.append(new.pop(0))
    diff = diff_text("\n".join(old), "\n".join(new))
    assert Counter(diff["added"]) == {"Sold out": 50, "Item 0": 1}
    assert Counter(diff["removed"]) == {"In stock": 50, "Item 0": 1}


@pytest.mark.parametrize("extra", [[], ["up"]])
def test_a_long_text_with_no_unique_line(extra):
    old = ["up", "down"] * 500
    diff = diff_text("\n".join(old), "\n".join(["off", *old[1:-1], *extra, "off"]))
    assert diff["added"].count("off") == 2
    assert len(diff["removed"]) <= 2


@pytest.mark.parametrize(
    ("old", "new", "summary"),
    [
        ("a\nPrice: 5", "a\nPrice: 4", "Price: 5 → Price: 4"),
        ("a", "a\nb\nc", "2 added: b"),
        ("a\nb\nc", "b\nc\na", "1 moved: a"),
        (
            "word " * 30 + "thirty days",
            "word " * 30 + "seven days",
            "…word word thirty days → …word word seven days",
        ),
    ],
)
def test_text_summaries(old, new, summary):
    assert diff_text(old, new)["summary"] == summary


def test_records_are_matched_by_key_in_any_order():
    new = [{"id": 3}, TEAPOT, {"id": 4}, KETTLE | {"price": 17.49}]
    assert diff_json([KETTLE, TEAPOT], new) == {
        "summary": "Kettle: price 19.99 → 17.49; 2 added",
        "added": [{"id": 3}, {"id": 4}],
        "removed": [],
        "changed": [{"key": 1, "field": "price", "old": 19.99, "new": 17.49}],
    }


def test_a_field_that_repeats_is_no_key():
    old = [{"id": 0, "url": "/a", "n": 1}, {"id": 0, "url": "/b", "n": 1}]
    changed = diff_json(old, [old[0], old[1] | {"n": 2}])["changed"]
    assert changed == [{"key": "/b", "field": "n", "old": 1, "new": 2}]


def test_item_key_beats_the_usual_fields():
    diff = diff_json([{"id": 1, "m": {"c": "x"}}], [{"id": 2, "m": {"c": "x"}}], item_key="m.c")
    assert diff["changed"] == [{"key": "x", "field": "id", "old": 1, "new": 2}]


def test_records_with_no_key():
    diff = diff_json([{"n": 1}, {"n": 2}], [{"n": 3}, {"n": 1}])
    assert (diff["added"], diff["removed"]) == ([{"n": 3}], [{"n": 2}])
    assert diff_json([{"price": 5}], [{"price": 4}])["summary"] == "price 5 → 4"


def test_other_json_is_compared_by_dotted_path():
    old = {"a": {"b": [1, 2]}, "gone": 1, "items": [KETTLE, TEAPOT]}
    new = {"a": {"b": [1, 3]}, "items": [TEAPOT, KETTLE | {"price": 1}]}
    assert diff_json(old, new)["changed"] == [
        {"key": None, "field": "a.b.1", "old": 2, "new": 3},
        {"key": None, "field": "gone", "old": 1, "new": None},
        {"key": None, "field": "items.1.price", "old": 19.99, "new": 1},
    ]


@given(values, values)
def test_whatever_changes_the_fingerprint_shows_in_the_diff(old, new):
    assert differs(diff_json(old, new)) == (json_fingerprint(old) != json_fingerprint(new))


@given(values)
def test_a_value_does_not_differ_from_itself(value):
    assert not differs(diff_json(value, plain(value)))


def test_fingerprints():
    assert fingerprint({"b": 1, "a": 2}) == hashlib.sha256(b'{"a": 2, "b": 1}').hexdigest()
    assert fingerprint("é") == fingerprint("é".encode())
    assert json_fingerprint([KETTLE, TEAPOT]) == json_fingerprint([TEAPOT | {"id": 2.0}, KETTLE])
    assert len({json_fingerprint(value) for value in (1, "1", True, [1, 2], [2, 1])}) == 5


def test_python_values_become_json_that_is_the_same_every_time():
    class Point:
        def __init__(self):
            self.x = 1

    value = {1: {"b", "a"}, "on": date(2025, 1, 2), "n": (Decimal("1.10"), float("nan"), Point())}
    assert plain(value) == {"1": ["a", "b"], "on": "2025-01-02", "n": ["1.10", None, {"x": 1}]}


@given(values, st.text("idx.-01²", max_size=8))
def test_a_dotted_path_never_raises(value, path):
    assert dig({"root": [value]}, f"root.0.{path}" if path else "root.0") == dig(value, path)


def test_an_object_with_slots_is_compared_by_its_attributes():
    class Price:
        __slots__ = ("amount",)

    (price := Price()).amount = 5
    assert plain([price, object()]) == [{"amount": 5}, {}]
