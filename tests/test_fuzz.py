"""Our own parsers, on soups of their own tokens. Each gives a value, or an error of ours."""

import gzip
from base64 import urlsafe_b64encode
from contextlib import suppress

from hypothesis import example, given
from hypothesis import strategies as st

from ujin.config.environment import Options
from ujin.config.yamlfile import parse_config
from ujin.errors import UjinError
from ujin.extract import extract_images, extract_table_sets
from ujin.jobs.targets import parse_targets
from ujin.scrape.paging import Cursor
from ujin.sources import parse_opml, parse_sitemap
from ujin.utils.values import dig, put, to_json

ODD = ["", " ", "\n", "\0", "é", "²", "٣", "-1", "0", "9" * 30, "9" * 5000, "1e999", "&", "%"]


def soup(tokens):
    return st.lists(st.sampled_from([*tokens.split("¦"), *ODD]), max_size=25).map("".join)


@given(
    soup(
        "targets:¦\n  - ¦http: ¦{url: ¦'http://a/'¦${¦A¦:-¦}¦{{¦}}¦&a ¦*a¦<<: ¦[¦]¦, ¦: ¦!x ¦\"¦\\u¦---"
    )
)
def test_config_and_its_expansion(text):
    with suppress(UjinError):
        assert isinstance(to_json(parse_config(text, "a file", Options())), str)
        assert all(job.key for job in parse_targets(text, "a file", Options()).jobs)


@given(soup("a¦b¦.¦.¦1¦-¦+"))
@example("a." + "9" * 5000)
def test_dotted_paths(path):
    value = {"a": [{"b": 1}, [2]], "1": {"": None}}
    assert dig(put(value, path, "new"), path, "missed") in ("new", "missed")
    assert value == {"a": [{"b": 1}, [2]], "1": {"": None}}


@given(soup(":¦=¦a¦1¦_¦+"), st.booleans())
def test_cursors(text, is_encoded):
    with suppress(UjinError):
        cursor = Cursor.parse(urlsafe_b64encode(text.encode()).decode() if is_encoded else text)
        assert (cursor.offset >= 0, Cursor.parse(str(cursor))) == (True, cursor)


@given(soup("<table>¦</table>¦<tr>¦<td>a¦<th>b¦<td colspan=¦<th rowspan=¦2¦>¦<thead>¦<caption>"))
def test_tables(markup):
    with suppress(UjinError):
        for table in extract_table_sets(f"<table><tr><td>{markup}"):
            assert len(set(table["headers"])) == len(table["headers"])
            assert all(row.keys() <= set(table["headers"]) for row in table["rows"])


@given(soup("a.png¦/b,c.png¦,¦, ¦ 2x¦ 100w¦x¦w¦.¦(¦)¦data:¦//[¦nan"))
def test_srcset(srcset):
    images = extract_images(f"<img srcset='{srcset}' width='{srcset}'>", "http://a.test/")
    assert all(image["src"].startswith("http") for image in images)


@given(
    soup(
        "<url>¦</url>¦<sitemap>¦<loc>¦</loc>¦/a¦http://[¦<lastmod>¦2025-13-01¦<![CDATA[¦]]>¦&e;¦<"
    ),
    st.sampled_from(["urlset", "sitemapindex"]),
    st.sampled_from([bytes, gzip.compress, lambda body: gzip.compress(body)[:-9]]),
)
@example("<http://a/> <a:1>", "urlset", bytes)
def test_sitemaps(inner, root, pack):
    with suppress(UjinError):
        found = parse_sitemap(
            pack(f"<{root}><url><loc>{inner}</loc></url></{root}>".encode()), "http://a.test/"
        )
        assert all(
            url.startswith("http") for url in [*found.children, *(e.url for e in found.entries)]
        )


@given(
    soup("<outline ¦xmlUrl='¦text='¦category='¦'¦' ¦/>¦>¦</outline>¦feed:¦http://a/¦<!--¦&e;"),
    st.sampled_from(["utf-8", "utf-16", "utf-32-le"]),
)
def test_opml(inner, encoding):
    with suppress(UjinError):
        text = f"<opml><body><outline xmlUrl='http://a/'/>{inner}</body></opml>"
        assert parse_opml(text.encode(encoding))[0].url == "http://a/"
