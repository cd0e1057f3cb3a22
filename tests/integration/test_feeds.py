from tests.support import Reply, feed, outcomes, watch
from ujin import RssPollable


async def test_only_a_new_entry_is_a_change(site):
    versions = feed("b", "a"), feed("b"), feed("c", "b", "a"), feed(), Reply("<p>Oops"), feed("a")
    results = await watch(site, RssPollable(site()), *versions)
    assert outcomes(results) == [
        "changed",
        "unchanged",
        "changed",
        "broken",  # an empty feed is doubted
        "broken",
        "unchanged",
    ]
    assert results[0].payload["new_urls"] == ["https://example.com/b", "https://example.com/a"]
    assert results[1].fingerprint == results[0].fingerprint
    item = {
        "id": "id-c",
        "url": "https://example.com/c",
        "title": "c",
        "summary": "",
        "published": None,
    }
    assert results[2].payload["new_items"] == [item]
    assert results[2].diff == {
        "summary": "1 added: c",
        "added": [item],
        "removed": [],
        "changed": [],
    }


async def test_an_unchanged_feed_does_not_repeat_its_new_items(site):
    _, second = await watch(site, RssPollable(site()), feed("a"), feed("a"))
    assert (len(second.payload["items"]), second.payload["new_items"]) == (1, [])
