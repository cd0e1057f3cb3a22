"""The dashboard: in real Chromium, and by plain requests as with no script."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin.diff.words import word_diff
from ujin.engine.history.series import series_in

LINES = st.lists(st.text("ab 1.,語", min_size=1, max_size=14), max_size=6)


@given(LINES, LINES)
def test_a_word_diff_has_both_sides_whole(removed, added):
    lines = list(word_diff(removed, added))
    for side, left_out in ((removed, "added"), (added, "removed")):
        texts = ("".join(text for how, text in line if how != left_out) for line in lines)
        assert list(filter(None, texts)) == side


@pytest.mark.parametrize(
    ("old", "new", "names"),
    [
        (
            {"text": "Kettle: €1.249,50\nSince 1921", "region_diff": {}},
            {"text": "Kettle: €999,00\nSince 1921", "region_diff": {}},
            ["Kettle: €…"],
        ),
        (
            {"id": 1, "left": 1, "a": {"price": "$5"}, "on": True},
            {"id": 2, "left": 2, "a": {"price": "$4"}, "on": False},
            ["a.price", "left"],
        ),
        (
            [{"name": "A", "n": 1}, {"name": "B", "n": 1}],
            [{"name": "B", "n": 2}, {"name": "A", "n": 1}],
            ["B: n"],
        ),
        ("5\n6", "7\n8", []),
        (5, 6, ["value"]),
        ({"regions": ["eu"], "up": 1}, {"regions": ["eu"], "up": 2}, ["up"]),
    ],
)
def test_the_numbers_that_have_moved(old, new, names):
    assert list(series_in([(1, old), (2, new)])) == names


def test_a_line_is_paired_with_the_one_that_is_most_like_it():
    lines = word_diff(
        ["Kettle costs 19.99 today", "Pot costs 5 today"], [*"abcdefghij", "Pot costs 6 today"]
    )
    assert [text for line in lines for how, text in line if how == "removed"] == [
        "Kettle costs 19.99 today",
        "5",
    ]
