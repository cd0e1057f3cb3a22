"""Properties of our own parsers.

Each parser must give back what generated valid input was made from. On a soup of its own tokens,
it must give a sound value or one of ujin's errors.
"""

import gzip
import json
from base64 import urlsafe_b64encode
from contextlib import suppress
from copy import deepcopy
from datetime import UTC, datetime, timedelta, timezone
from email.utils import format_datetime
from html import escape

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from ujin.config.environment import Options
from ujin.config.yamlfile import parse_config
from ujin.errors import UjinError
from ujin.extract import extract_images, extract_table_sets
from ujin.extract.dates import find_date, utc
from ujin.jobs.targets import parse_targets
from ujin.scrape.paging import Cursor
from ujin.sources import parse_opml, parse_sitemap
from ujin.sources.opml import Outline, write_opml
from ujin.utils.values import dig, put, to_json

ODD = ["", " ", "\n", "\0", "é", "²", "٣", "-1", "0", "9" * 30, "9" * 5000, "1e999", "&", "%"]

NAMES = st.text("abcxyz", min_size=1, max_size=5)
PHRASES = st.lists(st.text("abé台<>&'\"#:", min_size=1, max_size=5), min_size=1, max_size=3).map(
    " ".join
)
URLS = st.builds("http://{}.test/{}?a={}&b=é".format, NAMES, NAMES, NAMES)
MOMENTS = st.datetimes(
    datetime.fromisoformat("1970-01-02"),
    datetime.fromisoformat("2100-01-01"),
    timezones=st.integers(-11, 12).map(lambda hours: timezone(timedelta(hours=hours))),
).map(lambda moment: moment.replace(microsecond=0))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | PHRASES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)


def soup(tokens):
    return st.lists(st.sampled_from([*tokens.split("¦"), *ODD]), max_size=25).map("".join)


def in_utc(moment):
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


@given(st.dictionaries(NAMES, VALUES), st.sampled_from([yaml.safe_dump, json.dumps]))
def test_a_config_is_read_as_it_was_written(config, dump):
    assert parse_config(dump(config), "a file", Options()) == config


@given(st.dictionaries(NAMES, URLS, min_size=1, max_size=3), NAMES)
def test_targets_keep_their_order_and_get_their_defaults(urls, default):
    targets = [
        {"http": {"url": url, "key": f"${{UJIN_UNSET:-{default}}}{key}"}}
        for key, url in urls.items()
    ]
    jobs = parse_targets(yaml.safe_dump({"targets": targets}), "a file", Options()).jobs
    assert [(job.key, job.url) for job in jobs] == [(default + k, url) for k, url in urls.items()]


@given(
    soup(
        "targets:¦\n  - ¦http: ¦{url: ¦'http://a/'¦${¦A¦:-¦}¦{{¦}}¦&a ¦*a¦<<: ¦[¦]¦, ¦: ¦!x ¦\"¦\\u¦---"
    )
)
def test_config_and_its_expansion(text):
    assert parse_config(json.dumps([text]), "a file", Options(), expand=False) == [text]
    with suppress(UjinError):
        assert isinstance(to_json(parse_config(text, "a file", Options())), str)
        assert all(job.key for job in parse_targets(text, "a file", Options()).jobs)


@given(st.lists(NAMES | st.integers(0, 3), min_size=1, max_size=5), VALUES)
def test_a_dotted_path_reaches_its_value_and_no_other(steps, new):
    def nested(value):
        for step in reversed(steps):
            value = [*range(step), value] if isinstance(step, int) else {step: value, "other": 1}
        return value

    path, value = ".".join(map(str, steps)), nested("old")
    assert (dig(value, path), dig(value, f"{path}.beyond", "missed")) == ("old", "missed")
    assert (put(value, path, new), value) == (nested(new), nested("old"))


@given(soup("a¦b¦.¦.¦1¦-¦+").filter(lambda path: not path.endswith(".")))
@example("a." + "9" * 5000)
def test_dotted_paths(path):
    value = {"a": [{"b": 1}, [2]], "1": {"": None}}
    edited = put(copy := deepcopy(value), path, "new")
    assert (dig(edited, path, "missed"), copy) == ("missed" if edited == value else "new", value)


@given(st.integers(0, 10**12), st.text(), soup(":¦=¦a¦1¦_¦+"), st.booleans())
def test_cursors(offset, fingerprint, text, is_encoded):
    assert Cursor.parse(str(Cursor(offset, fingerprint)).rstrip("=")) == (offset, fingerprint)
    with pytest.raises(UjinError, match="malformed"):
        Cursor.parse(str(Cursor(-1 - offset, fingerprint)))
    with suppress(UjinError):
        cursor = Cursor.parse(urlsafe_b64encode(text.encode()).decode() if is_encoded else text)
        assert (cursor.offset >= 0, Cursor.parse(str(cursor))) == (True, cursor)


@given(st.lists(PHRASES, min_size=1, max_size=4, unique=True), st.data())
def test_a_table_gives_its_cells_and_repeats_those_that_span_rows(headers, data):
    row = st.lists(PHRASES, min_size=len(headers), max_size=len(headers))
    markup, expected = "<table><tr>" + "".join(f"<th>{escape(name)}" for name in headers), []
    for cells, height in data.draw(st.lists(st.tuples(row, st.integers(1, 3)), min_size=1)):
        markup += "<tr>" + "".join(f"<td rowspan={height}>{escape(cell)}" for cell in cells)
        markup += "<tr>" * (height - 1)
        expected += [dict(zip(headers, cells, strict=True))] * height
    assert extract_table_sets(markup) == [{"caption": None, "headers": headers, "rows": expected}]


@given(soup("<table>¦</table>¦<tr>¦<td>a¦<th>b¦<td colspan=¦<th rowspan=¦2¦>¦<thead>¦<caption>"))
def test_tables(markup):
    tables = extract_table_sets(f"<table><tr><td>first</table><table><tr><td>{markup}")
    assert tables[0]["rows"] == [{"col0": "first"}]
    assert all(list(row) == table["headers"] for table in tables for row in table["rows"])


@given(
    st.dictionaries(
        st.integers(1, 5000), st.sampled_from(["{}.png", "w_{},c_fill/a.png"]), min_size=1
    ),
    st.sampled_from("wx"),
    st.sampled_from([",", ", ", " ,\n"]),
)
def test_the_largest_of_a_srcset_is_taken(paths, unit, comma):
    srcset = comma.join(f"{path.format(size)} {size}{unit}" for size, path in paths.items())
    [image] = extract_images(f"<img srcset='{srcset}'>", "http://a.test/")
    assert image["src"] == f"http://a.test/{paths[max(paths)].format(max(paths))}"


@given(soup("a.png¦/b,c.png¦,¦, ¦ 2x¦ 100w¦x¦w¦.¦(¦)¦data:¦//[¦nan"))
def test_srcset(srcset):
    page = f"<img srcset='{srcset}' width='{srcset}'><img src=last.png>"
    images = extract_images(page, "http://a.test/")
    assert all(image["src"].startswith("http") for image in images)
    assert images[-1]["src"] == "http://a.test/last.png"


@given(
    st.dictionaries(URLS, MOMENTS, max_size=4),
    st.sampled_from([escape, str, "<![CDATA[{}]]>".format]),
    st.sampled_from([bytes, gzip.compress]),
)
def test_a_sitemap_gives_its_urls_and_dates(pages, quote, pack):
    def parsed(root, tag):
        entries = "".join(
            f"<{tag}><loc>{quote(url)}</loc><lastmod>{moment.isoformat()}</lastmod></{tag}>"
            for url, moment in pages.items()
        )
        return parse_sitemap(pack(f"<{root}>{entries}</{root}>".encode()))

    entries = [(entry.url, entry.lastmod) for entry in parsed("urlset", "url").entries]
    assert entries == [(url, in_utc(moment)) for url, moment in pages.items()]
    assert parsed("sitemapindex", "sitemap").children == list(pages)


@given(
    soup(
        "<url>¦</url>¦<sitemap>¦<loc>¦</loc>¦/a¦http://[¦<lastmod>¦2025-13-01¦<![CDATA[¦]]>¦&e;¦<"
    ),
    st.sampled_from(["urlset", "sitemapindex"]),
)
@example("<http://a/> <a:1>", "urlset")
def test_sitemaps(inner, root):
    body = f"<{root}><url><loc>/first</loc></url><url><loc>{inner}</loc></url></{root}>".encode()
    sitemap = parse_sitemap(body, "http://a.test/")
    urls = [*sitemap.children, *(entry.url for entry in sitemap.entries)]
    assert urls[0] == "http://a.test/first"
    assert all(url.startswith("http") for url in urls)
    with pytest.raises(UjinError, match="cut short"):
        parse_sitemap(gzip.compress(body)[:-9])


@given(
    st.lists(
        st.builds(Outline, URLS, PHRASES, st.booleans(), st.lists(PHRASES, max_size=3).map(tuple))
    )
)
def test_opml_is_read_as_it_was_written(outlines):
    assert sorted(parse_opml(write_opml(outlines)), key=repr) == sorted(outlines, key=repr)


@given(
    soup("<outline ¦xmlUrl='¦text='¦category='¦'¦' ¦/>¦>¦</outline>¦feed:¦http://a/¦<!--¦&e;"),
    st.sampled_from(["utf-8", "utf-16", "utf-32-le"]),
)
def test_opml(inner, encoding):
    text = f"<opml><body><outline xmlUrl='http://a/'/>{inner}</body></opml>"
    assert parse_opml(text.encode(encoding))[0].url == "http://a/"


@given(
    MOMENTS,
    st.sampled_from(
        ["%B %d, %Y %I:%M:%S %p %z", "%a %d %b %Y at %X %z", "%d.%m.%Y %X %z", "%Y/%m/%d %X %z"]
    ),
)
def test_a_date_is_read_as_it_was_written(moment, spelling):
    written = moment.strftime(spelling)
    assert utc(written) == utc(format_datetime(moment)) == in_utc(moment)
    assert find_date(f"Posted {written} | 12 comments") == in_utc(moment)
