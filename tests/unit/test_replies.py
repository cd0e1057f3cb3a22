"""A reply is judged before it is compared: a cut, a wall or an outage is no change."""

import gzip
import zlib

import brotli
import pytest
from backports import zstd
from hypothesis import given
from hypothesis import strategies as st

from ujin.extract.endings import ends_early, stops_midway
from ujin.extract.walls import find_wall
from ujin.sources import parse_feed

CLAUSES = "".join(
    f"<p>Clause {n}: a member may borrow {n} books for three weeks." for n in range(30)
)
SIGN_IN = "<h1>Members</h1><form><input name=user><input type=password></form>"
COMPRESSORS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstd.compress,
}


@given(st.binary(min_size=1), st.sampled_from(sorted(COMPRESSORS)), st.data())
def test_every_cut_of_a_compressed_stream_is_found(body, encoding, data):
    stream = COMPRESSORS[encoding](body * 3000)
    assert not ends_early(stream, encoding, 0)
    assert ends_early(stream[: data.draw(st.integers(2, len(stream) - 1))], encoding, 0)


def test_streams_that_are_unusual_but_whole_pass():
    twice = gzip.compress(b"one") + gzip.compress(b"two")
    assert not ends_early(twice + b"\r\n", "gzip", 0)
    assert ends_early(twice[:-3], "gzip", 0)
    assert not ends_early(zlib.compress(b"no header", wbits=-15), "deflate", 0)


@pytest.mark.parametrize("content_type", ["", "text/html", "text/plain"])
def test_a_cut_feed_is_found_under_any_label_and_gives_no_half_entry(content_type):
    item = "<item><title>Story {0}</title><link>http://a.test/{0}</link></item>"
    whole = f"<rss version='2.0'><channel>{item.format(1)}{item.format(2)}</channel></rss>".encode()
    assert not stops_midway(whole, content_type)
    for end in range(whole.index(b"</item>") + 7, len(whole) - 1):
        assert stops_midway(whole[:end], content_type)
        assert set(parse_feed(whole[:end])) <= set(parse_feed(whole))


@pytest.mark.parametrize(
    ("reached", "body", "wall"),
    [
        ("https://a.test/login", SIGN_IN, "sign-in"),
        ("https://a.test/users/sign_in", "<div id=app></div>", "sign-in"),
        ("https://login.b.test/x?redirect_uri=y", CLAUSES, "sign-in"),
        ("https://a.test/kirjaudu", SIGN_IN, "sign-in"),
        ("https://a.test/gate", "<title>Bitte anmelden</title>", "sign-in"),
        ("https://consent.a.test/m?continue=x", CLAUSES, "consent"),
        ("https://a.test/gate", "<h1>Before you continue</h1>", "consent"),
        ("https://a.test/help/login", CLAUSES, None),
        ("https://a.test/forum", CLAUSES + SIGN_IN, None),
        ("https://a.test/blogin", "<h1>Catalog in print</h1>", None),
        ("https://www.a.test/orders/", SIGN_IN, None),
    ],
)
def test_walls(reached, body, wall):
    assert find_wall("http://a.test/orders", reached, body.encode(), "text/html") == wall
