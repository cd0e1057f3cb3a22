"""The `http` and `site` kinds, and the compare keys."""

import pytest

from tests.support import DATA, Reply, make_engine, outcomes, watch
from ujin import HttpPollable, SitePollable
from ujin.errors import ConfigError


def pdf(text, producer):
    stream = f"BT /F1 12 Tf 20 50 Td ({text}) Tj ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 200 100] /Contents 4 0 R /Resources"
        " << /Font << /F1 << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
        f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
    ]
    body, table = f"%PDF-1.4\n% {producer}\n", "xref\n0 5\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer\n<< /Size 5 /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF"
    return Reply(body + table + trailer, type="application/pdf")


def xml(body):
    return Reply(f"<r xmlns='urn:x'>{body}</r>", type="text/xml")


# The config, a page, a version of it that does not count, and one that does with its added lines.
CASES = {
    "text": ({}, "<p>a<script>1</script>", "<p class=x>a\n<script>2</script>", "<p>b", ["b"]),
    "css": ({"selectors": ["b"]}, "1<b>a</b>", "2<b>a</b>", "2<b>c</b>", ["c"]),
    "nested-matches": ({"selectors": "div"}, "<div><div>a", "<div>a", "<div><div>b", ["b"]),
    "xpath": ({"selectors": ["//a/@href"]}, "<a href=1>a", "<a href=1>b", "<a href=2>b", ["2"]),
    "xpath-count": ({"selectors": ["(//li)[1]"]}, "<li>a", "<li>a<li>b", "<li>b", ["b"]),
    "script": (
        {"selectors": ["script"]},
        "<script>1</script>",
        "<script>1</script>a",
        "<script>2</script>",
        ["2"],
    ),
    "exclude": ({"exclude": [".ad"]}, "a<i class=ad>1</i>b", "a<i class=ad>2</i>b", "ac", ["ac"]),
    "ignore": (
        {"ignore": [r"\d+ visitors"]},
        "<p>Open, 1 visitors<p>2 visitors",
        "<p>Open, 3 visitors",
        "<p>Shut, 4 visitors",
        ["Shut, 4 visitors"],
    ),
    "ignore-across-lines": (
        {"ignore": [r"(?s)From.*To"]},
        "<p>From<p>1<p>To<p>a",
        "<p>From<p>2<p>3<p>To<p>a",
        "<p>From<p>To<p>b",
        ["b"],
    ),
    "order": ({"ignore_order": True}, "<p>a<p>b", "<p>b<p>a", "<p>c<p>b<p>a", ["c"]),
    "main": (
        {"compare": "main"},
        "<nav>1</nav><main>a<aside>1</aside></main>",
        "<p>2</p><main>a<aside>2</aside></main>",
        "<main>b</main>",
        ["b"],
    ),
    "main-empty": (
        {"compare": "main"},
        "<main></main><p>a<nav>1</nav>",
        "<main></main><p>a<nav>2</nav>",
        "<main></main><p>b",
        ["b"],
    ),
    "main-unmarked": (
        {"compare": "main"},
        "<header>1</header><p>a</p><footer>1</footer>",
        "<header>2</header><p>a</p><footer>2</footer>",
        "<p>b",
        ["b"],
    ),
    "links": (
        {"compare": "links"},
        "<a href='http://x.test/1'>a</a><a href='/cdn-cgi/l/email-protection#1'></a>",
        "<base href='http://x.test/'><a href=1>a</a>"
        "<a href='ORIGIN/cdn-cgi/l/email-protection#2'></a>",
        "<a href='http://x.test/2'>a</a>",
        ["a <http://x.test/2>"],
    ),
    "html": (
        {"compare": "html", "selectors": ["p"], "exclude": ["//@nonce"]},
        "<p nonce=1>a</p>",
        "<p nonce=2>a</p>b",
        "<p class=x>a</p>",
        ['<p class="x">a</p>'],
    ),
    "bytes": ({"compare": "bytes"}, "<p>a", "<p>a", "<p>a ", ["<p>a "]),
    "json": ({}, '{"a": 1, "b": []}', '{"b": [],\n"a": 1.0}', '{"a": 1, "b": [{}]}', [{}]),
    "json-ignore": (
        {"ignore": ['"at": .*']},
        {"at": 1, "n": 1},
        {"at": 2, "n": 1},
        {"at": 3, "n": 2},
        ['"n": 2'],
    ),
    "plain": (
        {},
        Reply("a <b>", type="text/plain"),
        Reply("a <b>\r\n\r\n", type="text/plain"),
        Reply("a <i>", type="text/plain"),
        ["a <i>"],
    ),
    "xml": (
        {"selectors": ["Rate"]},
        xml("<Rate v='1'/>"),
        xml("<T/><Rate v='1'/>"),
        xml("<Rate v='2'/>"),
        ["v=2"],
    ),
    "pdf": ({}, pdf("Fee: 5", "one"), pdf("Fee: 5", "two"), pdf("Fee: 6", "two"), ["Fee: 6"]),
}


@pytest.mark.parametrize(("config", "page", "noise", "edit", "added"), CASES.values(), ids=CASES)
async def test_what_counts(site, config, page, noise, edit, added):
    noise = noise.replace("ORIGIN", site.url) if isinstance(noise, str) else noise
    results = await watch(site, SitePollable(site(), **config), page, noise, edit)
    assert outcomes(results) == ["changed", "unchanged", "changed"]
    assert results[2].diff["added"] == added


async def test_the_first_result(site):
    page = Reply("<p>Hi", headers={"ETag": '"1"', "Last-Modified": "then"})
    [result] = await watch(site, HttpPollable(site()), page)
    assert (result.ok, result.changed, result.first, result.diff) == (True, True, True, None)
    assert (result.status, len(result.fingerprint)) == (200, 64)
    assert result.payload == {"body": "<p>Hi", "etag": '"1"', "last_modified": "then"}


async def test_binary_data_is_compared_by_its_bytes(site):
    one, two = (Reply(body, type="image/png") for body in (b"\0\1", b"\0\1\2"))
    results = await watch(site, HttpPollable(site()), one, one, two)
    assert outcomes(results) == ["changed", "unchanged", "changed"]
    assert results[2].diff["summary"] == "the content changed (2 → 3 bytes)"


async def test_regions(site):
    source = SitePollable(site(), ["h1", "b", "i"], allow_empty=True)
    _, result = await watch(site, source, "<h1>a</h1><b>b</b>", "<h1>c</h1><i>d</i>")
    assert result.payload["text"] == "c\nd"
    assert list(result.payload["regions"]) == ["h1", "i"]
    assert result.payload["region_diff"] == {"changed": ["h1"], "added": ["i"], "removed": ["b"]}


async def test_an_element_can_be_awaited_even_one_without_text(site):
    source = SitePollable(site(), ["#buy"], allow_empty=True)
    results = await watch(site, source, "<p>1", "<img id=buy hidden>", "<img id=buy>")
    assert outcomes(results) == ["changed", "unchanged", "changed"]
    assert results[2].diff["summary"] == "#buy added"


async def test_ignore_seen_stays_quiet_and_keeps_the_announced_baseline(site):
    results = await watch(
        site, SitePollable(site(), ignore_seen=True), "a", "b", "a", "b", "a", "c"
    )
    assert [result.changed for result in results] == [True, True, False, False, False, True]
    assert results[-1].diff["summary"] == "b → c"


@pytest.mark.parametrize(
    ("reply", "outcome", "error"),
    [
        (Reply("", 401), "blocked", "HTTP 401"),
        (Reply("", 403), "blocked", "HTTP 403"),
        (Reply("", 429), "blocked", "HTTP 429"),
        (Reply((DATA / "challenge-200.after.html").read_text()), "blocked", "Cloudflare"),
        (Reply((DATA / "challenge-200.after.html").read_text(), 503), "blocked", "Cloudflare"),
        (Reply("", 202, {"x-amzn-waf-action": "challenge"}), "blocked", "AWS WAF"),
        (Reply("<p>Loading"), "broken", "'b' matches nothing"),
        (Reply("<b hidden>a</b>"), "broken", "matches nothing visible"),
        (Reply({"a": 1}), "broken", "the body is JSON"),
        (Reply("<b>a</b>", 404), "error", "HTTP 404 Not Found"),
        (Reply("<b>a</b>", 500), "error", "HTTP 500"),
        (Reply("", 302), "error", "HTTP 302"),
        (Reply("", 304), "error", "nothing was cached"),
        (Reply("<b>c", headers={"Content-Length": 99, "Connection": "close"}), "error", "short"),
        (Reply("junk", headers={"Content-Encoding": "gzip"}), "error", "gzip"),
    ],
)
async def test_a_failure_keeps_the_baseline(site, reply, outcome, error):
    results = await watch(site, SitePollable(site(), ["b"]), "<b>a</b>", reply, "<b>a</b> ")
    assert outcomes(results) == ["changed", outcome, "unchanged"]
    assert not results[1].ok
    assert error in results[1].error


async def test_a_blank_page_is_broken_for_site_but_a_value_for_http(site):
    assert outcomes(await watch(site, SitePollable(site()), "<div id=app></div>")) == ["broken"]
    assert outcomes(await watch(site, HttpPollable(site()), "")) == ["changed"]


async def test_a_304_is_unchanged_and_renews_the_validators(site):
    first = Reply("a", headers={"ETag": '"1"', "Last-Modified": "then"})
    not_modified = Reply(status=304, headers={"ETag": '"2"'})
    results = await watch(site, HttpPollable(site()), first, not_modified, Reply(status=304))
    assert outcomes(results) == ["changed", "unchanged", "unchanged"]
    assert (results[2].status, results[2].payload["body"]) == (304, "a")
    sent = [(hit.headers["If-None-Match"], hit.headers["If-Modified-Since"]) for hit in site.hits]
    assert sent == [(None, None), ('"1"', "then"), ('"2"', "then")]


async def test_validators_go_only_to_the_url_that_gave_them(site):
    def dated(body):
        fresh = Reply(body, headers={"Last-Modified": "then"})
        return lambda hit: Reply(status=304) if hit.headers["If-Modified-Since"] else fresh

    site["/v1"], site["/v2"] = dated("one"), dated("two")
    to_v1, to_v2 = (Reply(status=302, headers={"Location": path}) for path in ("/v1", "/v2"))
    results = await watch(site, HttpPollable(site()), to_v1, to_v1, to_v2)
    assert [(r.status, r.changed) for r in results] == [(200, True), (304, False), (200, True)]


async def poll_with(site, page, **config):
    site["/"] = page
    engine = make_engine(db="state.db")
    return await engine.poll_once(engine.add(SitePollable(site(), **config)))


async def test_an_edit_of_the_rule_raises_no_alert(site):
    await poll_with(site, "<b>a</b><i>1</i>", selectors=["b"])
    await poll_with(site, "<b>a</b><i>2</i>", selectors=["b"])
    result = await poll_with(site, "<b>a</b><i>2</i>", selectors=["b", "i"])
    assert (result.outcome, result.payload["text"]) == ("unchanged", "a\n2")


async def test_an_edit_of_the_rule_hides_no_alert(site):
    await poll_with(site, Reply("<b>a</b><i>1</i>", headers={"ETag": "1"}), selectors=["b"])
    result = await poll_with(site, "<b>a</b><i>2</i>", selectors=["i"])
    assert (result.first, result.diff["summary"]) == (False, "1 → 2")
    assert site.hits[-1].headers["If-None-Match"] is None


async def test_an_upgrade_that_reads_pages_differently_raises_no_alert(site, monkeypatch):
    await poll_with(site, "<p>a<script>1</script>")
    monkeypatch.setattr("ujin.extract.text.tidy", lambda lines: ["".join(lines).upper()])
    assert (await poll_with(site, "<p>a<script>2</script>")).outcome == "unchanged"


async def test_a_runaway_regex_is_stopped(site, monkeypatch):
    monkeypatch.setenv("UJIN_REGEX_TIMEOUT_SECS", "0.05")
    [result] = await watch(site, HttpPollable(site(), ignore=[r"(a|aa)+$"]), "a" * 200 + "!")
    assert "UJIN_REGEX_TIMEOUT_SECS" in result.error


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"selectors": ["div["]}, "not a valid selector"),
        ({"selectors": ["//a[nope()"]}, "not a valid selector"),
        ({"ignore": ["("]}, "not a valid regex"),
        ({"compare": "bytes", "ignore": ["a"]}, "bytes takes no"),
        ({"headers": {"X": "a\r\nHost: b"}}, "one line"),
        ({"render": "maybe"}, "render"),
        ({"selector": "a"}, "did you mean 'selectors'"),
    ],
)
def test_bad_config(config, message):
    with pytest.raises(ConfigError, match=message):
        HttpPollable("http://127.0.0.1/", **config)
