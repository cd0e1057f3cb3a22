"""Page properties, through the service, the client and the command."""

import pytest

from ujin.scrape.properties.reading import read_body

TITLE, ABOUT = "Marées à Brest", "Les horaires"
FORMS = {
    "html": f"<html lang=fr><head><title>{TITLE}</title><meta name=description content='{ABOUT}'><meta name=author content=Ann>",
    "rss": f"<rss version='2.0'><channel><title>{TITLE}</title><description>{ABOUT}</description><language>fr</language><managingEditor>Ann</managingEditor><item><title>É</title><link>/1</link></item></channel></rss>",
    "atom": f"<feed xmlns='http://www.w3.org/2005/Atom' xml:lang='fr'><title>{TITLE}</title><subtitle>{ABOUT}</subtitle><author><name>Ann</name></author><entry><title>É</title><link href='/1'/></entry></feed>",
    "opml": f"<opml version='2.0'><head><title>{TITLE}</title><ownerName>Ann</ownerName></head><body><outline text='É' xmlUrl='http://a.test/1'/></body></opml>",
}
SHARED = {
    "title",
    "description",
    "author",
    "album",
    "thumbnail",
    "language",
    "date_published",
    "tags",
    "page_rating",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_every_form_has_the_same_fields_in_any_encoding(form, encoding):
    declared = "text/html; charset=cp1252" if encoding == "cp1252" else ""
    read = read_body(FORMS[form].encode(encoding), declared, "http://a.test/")
    assert (read.properties.keys() >= SHARED, read.text) == (True, FORMS[form])
    assert (read.properties["title"], read.properties["author"]) == (TITLE, "Ann")
    assert [(entry.keys() - SHARED, entry["title"], entry["link"]) for entry in read.entries] == [
        ({"link", "source", "bookmarked"}, "É", "http://a.test/1")
    ] * (form != "html")


@pytest.mark.parametrize("form", ["rss", "opml"])
def test_a_long_comment_hides_no_feed(form):
    text = f"<?xml version='1.0'?><!-- by Ann <ann@a.test> {'.' * 5000} -->{FORMS[form]}"
    text = text.replace("http://a.test/1'/>", "/1'/><outline xmlUrl='javascript:a'/>")
    assert [e["link"] for e in read_body(text.encode(), "", "http://a.test/").entries] == [
        "http://a.test/1"
    ]


def test_the_body_hash_is_of_what_is_seen():
    def hashed(text):
        return read_body(text.encode(), "text/html", "http://a.test/").body_hash

    assert hashed("<p>a</p><script>1</script>") == hashed("<p>a</p>") != hashed("<p>b</p>")
    dated = FORMS["rss"].replace("<language>", "<lastBuildDate>today</lastBuildDate><language>")
    assert hashed(dated) == hashed(FORMS["rss"]) != hashed(FORMS["rss"].replace("É", "E"))
