import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.test_import import jobs, watching
from ujin.config.environment import Options
from ujin.errors import Broken, ConfigError, PollError
from ujin.extract import jsonpath
from ujin.jobs.importing import import_targets
from ujin.poll.api import ApiPollable
from ujin.poll.site import SitePollable
from ujin.store.baseline import Page

URL = "http://a.test/"


def page(body):
    if not isinstance(body, str):
        return Page(json.dumps(body).encode(), URL, "application/json")
    return Page(body.encode(), URL, "text/xml" if body.startswith("<?xml") else "text/html")


def compared(source, body):
    return [line.compared for line in source.read([page(body)], Options()).value.lines]


def alerts(source, *bodies):
    """Return whether each body after the first is a change, or "broken"."""
    baseline, found = None, []
    for body in bodies:
        try:
            result, _, baseline = source.decide(baseline, [page(body)], "", Options())
        except Broken:
            found.append("broken")
        else:
            found.append(result.changed)
    return found[1:]


def source_of(imported):
    return jobs(imported)[0].pollable()


LIST = '<ul>\n<li><a href="/1">One</a></li>\n<li class="ad">Ad</li>\n<li hidden>Two 2.5</li>\n</ul>'
ATOM = '<?xml version="1.0"?><feed xmlns="urn:a"><pubDate>May</pubDate></feed>'


@pytest.mark.parametrize(
    ("chain", "body", "expected"),
    [
        ([{"css": "a"}], LIST, ['<a href="/1">One</a>']),
        ([{"grep": "href"}, "html2text"], LIST, ["One"]),
        (["html2text", {"grepi": "^Ad"}], LIST, ["One", "Two 2.5"]),
        ([{"css": "ul"}, {"xpath": "//a/@href"}], LIST, ["/1"]),
        (
            [{"css": {"selector": "li", "exclude": ".ad", "skip": 1}}, "html2text"],
            LIST,
            ["Two 2.5"],
        ),
        ([{"re.findall": {"pattern": r"(\d)\.(\d)", "repl": r"\2-\1"}}], LIST, ["5-2"]),
        ([{"element-by-class": "ad"}, {"re.sub": "<.*?>"}], LIST, ["Ad"]),
        (["striplines", {"grep": "^b$"}, "remove-duplicate-lines"], " a\n  b \nb", ["b"]),
        ([{"xpath": {"path": "//a:pubDate/text()", "namespaces": {"a": "urn:a"}}}], ATOM, ["May"]),
        ([{"xpath": "//pubdate/text()"}], ATOM, ["May"]),
        (["format-json", {"grep": '"b"'}], {"b": 1, "a": 2}, ['"b": 1']),
        ([{"jq": ".[]"}, {"grep": "x"}], [{"n": "x"}, {"n": "y"}], ['{"n": "x"}']),
        ([{"css": "a"}, {"shellpipe": "rev"}, {"grep": "enO"}], LIST, ['<a href="/1">One</a>']),
    ],
)
def test_urlwatch_filters_keep_their_meaning(chain, body, expected):
    imported = import_targets(f"url: {URL}\nfilter: {json.dumps(chain)}".encode())
    assert compared(source_of(imported), body) == expected


SHOP = """<script type="application/ld+json">{"offers": {"price": 5}}</script>
<p>Seen (9) TIMES</p><p><b>v1.2</b><b>Red</b></p><p>start</p><p>end here</p>"""


@pytest.mark.parametrize(
    ("watch", "expected"),
    [
        ({"ignore_text": ["(9) times", "RED"]}, ["start", "end here"]),
        ({"ignore_text": [r"/\d+\) times/", "/RED/a", "/^st[^x]*/"]}, ["v1.2Red", "end here"]),
        ({"ignore_text": ["/red.*end/si"]}, ["Seen (9) TIMES"]),
        ({"include_filters": ["b", ".gone"]}, ["v1.2", "Red"]),
        ({"include_filters": ["xpath1://b", ".gone"]}, ["v1.2", "Red"]),
        ({"include_filters": ["//p[1]"], "subtractive_selectors": ["xpath://p[1]"]}, ["v1.2Red"]),
        ({"include_filters": ["json:$..price"]}, ["5"]),
        ({"extract_text": [r"/v(\d)\.(\d)/", "start"], "ignore_text": ["art"]}, ["12"]),
        ({"extract_lines_containing": ["HERE"]}, ["end here"]),
        ({"url": f"source:{URL}", "include_filters": ["b"]}, ["<b>v1.2</b>", "<b>Red</b>"]),
        ({"tags": ["t"], "ignore_text": ["start"]}, ["end here"]),
    ],
)
def test_changedetection_filters_keep_their_meaning(watch, expected):
    tag = {"title": "t", "subtractive_selectors": ["b"], "ignore_text": ["seen"]}
    imported = watching(watch, tags={"t": tag})
    assert (compared(source_of(imported), SHOP), imported.lost) == (expected, [])


def test_triggers_hold_back_alerts():
    source = source_of(
        watching({"trigger_text": ["buy"], "text_should_not_be_present": ["/so+n/"]})
    )
    texts = "No 1", "No 2", "BUY 2", "BUY 3", "Buy soon", "Buy 3"
    assert alerts(source, *map("<p>{}</p>".format, texts)) == [False, True, True, False, True]


def test_a_watch_that_compares_nothing_is_broken():
    for keys in ({"filters": [{"keep": "href"}]}, {"ignore": ".*"}, {"selectors": "img"}):
        assert alerts(SitePollable(URL, **keys), "<p>1<img>", "<p>2<img>") == ["broken"]
        waiting = SitePollable(URL, allow_empty=True, **keys)
        assert alerts(waiting, "<p>1<img>", "<p>2<img>") == [False]


def test_a_grep_as_it_used_to_be_imported_still_tells_of_a_line_that_goes():
    source = SitePollable(URL, ignore="^(?!.*(?:Sold out)).*$")
    assert alerts(source, "<p>Sold out", "<p>1", "<p>2", "<p>Sold out") == [True, False, True]


@pytest.mark.parametrize(
    "step", ["txet", {"keep": "("}, {"keep": "a", "drop": "b"}, {"select": []}]
)
def test_a_bad_filter_is_refused(step):
    with pytest.raises(ConfigError, match="filters"):
        SitePollable(URL, filters=[step])


def picked(path, data, **keys):
    return ApiPollable(URL, json_path=path, **keys).read([page(data)], Options()).payload


@pytest.mark.parametrize(
    ("path", "data", "expected"),
    [
        ("$[?@.p < 9].n", [{"n": "a", "p": 4}, {"n": "b", "p": 40}], ["a"]),
        ("$.a[-1]", {"a": [1, {"b": [2]}]}, {"b": [2]}),
        ("$..b", {"a": [{"b": 1}, {"b": [2]}]}, [1, [2]]),
        ("$[1:]", [1, [2], 3], [[2], 3]),
        ("$.a[?@ == $.b]", {"a": [[1], [2]], "b": [2]}, [[2]]),
        ("$[?match(@, 'a.') || length(@) == 1]", ["ab", "abc", [0]], ["ab", [0]]),
        ("$.id", {"id": 1}, 1),
        # These were dotted paths before JSONPath was read, and still are.
        ("$.id", {"$": {"id": 2}, "id": 1}, 2),
        ("$.a-b.0", {"$": {"a-b": [3]}}, 3),
        ("$values.0", {"$values": [4]}, 4),
    ],
)
def test_jsonpath(path, data, expected):
    assert picked(path, data) == expected


def test_a_jsonpath_that_is_wrong_or_finds_nothing():
    with pytest.raises(ConfigError, match="not valid JSONPath"):
        ApiPollable(URL, json_path="$.a[?")
    with pytest.raises(Broken, match="matches nothing"):
        picked("$.a[*]", {"a": []})
    assert picked("$.a[*]", {"a": []}, allow_empty=True) == []


def test_a_costly_jsonpath_is_stopped(monkeypatch):
    monkeypatch.setattr(jsonpath, "_MAX_BYTES", 1_000_000)
    with pytest.raises(PollError, match="too much"):
        picked("$" + "[0,0,0,0,0]" * 20, json.loads("[" * 21 + "]" * 21))
    monkeypatch.setattr(jsonpath, "_MAX_SECS", 0.05)
    with pytest.raises(PollError, match="too much"):
        picked("$[?match(@, '(a|aa)+')]", ["a" * 80 + "b"])


@given(st.lists(st.recursive(st.none() | st.integers() | st.text(), st.lists, max_leaves=5)))
def test_a_wildcard_gives_an_arrays_own_members(data):
    assert jsonpath.find("$[*]", data).values == data
