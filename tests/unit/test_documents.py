"""The document store, its search, and what models add to it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin.extract.sentences import chunks
from ujin.store import Database, Documents

FILLER = "Nothing much is said here. " * 60
TEXTS = {
    "Tides": f"The spring tide comes twice a month. {FILLER} The moon causes it.",
    "Harbour": f"Boats wait for the tide. {FILLER} Spring is busy at the café.",
    "東京": "東京の天気は晴れです。C++ and os.path too.",
}


@pytest.fixture(scope="module")
def documents():
    documents = Documents(Database())
    for number, (title, text) in enumerate(TEXTS.items()):
        documents.put({"url": f"http://a.test/{number}", "title": title, "content": text}, [])
    return documents


@pytest.mark.parametrize(
    ("query", "titles"),
    [
        ("tide", "Tides Harbour"),
        ("spring moon", "Tides"),
        ('"spring tide"', "Tides"),
        ("tide -moon", "Harbour"),
        ("tide NOT moon", "Harbour"),
        ("moon OR boat", "Harbour Tides"),
        ("tide AND CAFE", "Harbour"),
        ("harb*", "Harbour"),
        ("天気", "東京"),
        ('os.path "C++', "東京"),
        ("title:moon", ""),
        ('* " ( -', ""),
    ],
)
def test_queries(documents, query, titles):
    found = [row["title"] for row in documents.search(query)]
    assert (sorted(found) if "OR" in query else found) == titles.split()


@given(
    st.lists(
        st.sampled_from([*"\"'*-^:(){}+,\0\ud800 ", "AND", "OR", "NOT", "NEAR", " tide", "text"])
        | st.text(max_size=2),
        max_size=12,
    )
)
def test_no_query_fails(documents, parts):
    assert {row["title"] for row in documents.search("".join(parts))} <= TEXTS.keys()


@given(
    st.lists(
        st.sampled_from(
            ["Dr. Who is here. ", "Why? ", "e.g. This one.\n", "天気です。", "x" * 50, "a b "]
        )
    ).map("".join)
)
def test_chunks_are_the_whole_text_and_no_longer_than_asked(text):
    parts = list(chunks(text, 40))
    assert ("".join(parts), all(0 < len(part) <= 40 for part in parts)) == (text, True)


def test_a_chunk_ends_with_a_sentence():
    assert list(chunks("Ask Dr. Who, e.g. Now. It is 3.5 m. Go!", 23)) == [
        "Ask Dr. Who, e.g. Now. ",
        "It is 3.5 m. Go!",
    ]
