"""Platforms, posts, trends and searches, against local servers that keep their contracts."""

from urllib.parse import parse_qs, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy.http import Headers

from tests.integration.test_history import cli
from tests.support import Clock, Reply, feed, make_engine, write
from ujin import RssPollable
from ujin.adapt.holds import asked_wait
from ujin.config.environment import Options
from ujin.config.yamlfile import shipped
from ujin.errors import ConfigError, PollError
from ujin.poll.social import MastodonPollable, TrendsPollable, XPollable
from ujin.scrape import Link
from ujin.session import any_session, embedded
from ujin.session.resources import Resources
from ujin.sources import social
from ujin.sources.platforms import PlatformPage
from ujin.sources.social import posts, trending
from ujin.sources.social.boards import Boards
from ujin.sources.social.search import search_web
from ujin.trends import BreakingScorer, Corroboration

CHANNEL = "/feeds/videos.xml?channel_id=UCa-1"


@pytest.fixture(autouse=True)
def _upstreams(site, monkeypatch, _isolated):
    """Every third party is the test's site, and nothing else can be connected to."""
    for name in shipped("platforms")["upstreams"]:
        monkeypatch.setenv(f"UJIN_{name.upper()}_URL", site.url)
        monkeypatch.setenv(f"UJIN_{name.upper()}_GAP_SECS", "0")
    monkeypatch.setenv("UJIN_GETDAYTRENDS_URL", site("/day"))
    monkeypatch.setenv("EGRESS_ALLOWLIST", "127.0.0.0/8")
    monkeypatch.setenv("SEARCH_API_KEY", "brave-key")


@pytest.fixture
async def session():
    async with embedded(Resources.learning(":memory:", Options.load())) as opened:
        yield opened.at_level(operator=False)


def asked(hit):
    return {name: values[0] for name, values in parse_qs(urlsplit(hit.path).query).items()}


def listing(**data):
    return {"kind": "Listing", "data": {"children": [{"kind": "t3", "data": data}]}}


async def test_the_feeds_and_the_counts_of_each_platform(site, session):
    site["/@x"] = site["/user/x"] = '"channelId":"UCother", "externalId":"UCa-1"'
    site["/watch?v=V"] = '"channelId":"UCa-1"'
    site["/votes?videoId=V"] = {"likes": 30, "dislikes": 10, "viewCount": 300, "rating": 4}
    site["/r/sea/.json"], site["/ab1.json"] = (
        listing(subreddit_subscribers=7),
        [listing(upvote_ratio=0.9, score=5), listing()],
    )
    site["/repos/o/r.js"], site["/v0/item/8.json"] = {"stargazers_count": 0}, {"score": 111}
    votes = {
        "thumbs_up": 30,
        "thumbs_down": 10,
        "view_count": 300,
        "upvote_diff": 20,
        "upvote_ratio": 0.75,
        "upvote_view_ratio": 0.1,
    }
    repository = ["/o/r.js/commits.atom", "/o/r.js/releases.atom"]
    for address, feeds, counts in [
        *(
            (f"www.youtube.com/{path}", [CHANNEL], {})
            for path in ("channel/UCa-1", "@x/videos", "@x/?si=1", "user/x/")
        ),
        *(
            (address, [CHANNEL], votes)
            for address in (
                "m.youtube.com/watch?t=1&v=V",
                "youtube.com/shorts/V",
                "youtu.be/V?si=1",
            )
        ),
        ("old.reddit.com/r/sea/", ["/r/sea/.rss"], {"followers_count": 7}),
        (
            "reddit.com/r/sea/comments/ab1/a_title/",
            ["/r/sea/.rss"],
            {"upvote_ratio": 0.9, "rating": 5},
        ),
        ("github.com/o/r.js.git", repository, {"stars": 0}),
        ("github.com/o/r.js/tree/main/?tab=readme", repository, {"stars": 0}),
        ("github.com/o/r.js/releases", repository[::-1], {"stars": 0}),
        ("news.ycombinator.com/item?id=8", [], {"upvote_diff": 111}),
    ]:
        page = PlatformPage.of(f"https://{address}")
        assert await page.feeds(session) == list(map(site, feeds))
        assert {k: v for k, v in (await page.counts(session)).items() if v is not None} == counts
    assert len(site.got("/@x")) == 1
    assert PlatformPage.of("https://youtu.be/V").canonical == "https://www.youtube.com/watch?v=V"


@pytest.mark.parametrize(
    "address",
    [
        "github.com/o/r/commits.atom",
        "github.com/o/r/releases.atom",
        "github.com/orgs/x",
        "github.com/trending/python",
        "github.com/o/r/commits/main.atom",
        "reddit.com/r/sea/.rss",
        "reddit.com/r/sea.rss",
        "youtube.com" + CHANNEL,
        "youtube.com.a.test/@x",
        "a.test/github.com/o/r",
    ],
)
def test_a_feeds_own_address_and_a_lookalike_are_left_alone(address):
    assert PlatformPage.of(f"https://{address}") is None


async def test_a_platforms_address_works_as_a_feed(site):
    site[CHANNEL], address = feed("a"), "https://www.youtube.com/channel/UCa-1"
    async with make_engine() as engine:
        result = await engine.poll_once(engine.add(RssPollable(address)))
    assert result.payload["new_urls"] == ["https://example.com/a"]


def test_a_platforms_address_can_be_followed(site):
    site["/o/r/commits.atom"] = feed("a")
    assert site("/o/r/commits.atom") in cli("feeds", "follow", "github.com/o/r")


ASKS = {
    "youtube": lambda session: PlatformPage.of("https://youtube.com/@x").feeds(session),
    "youtube_votes": lambda session: PlatformPage.of("https://youtu.be/V").counts(session),
    "reddit": lambda session: PlatformPage.of("https://reddit.com/r/a").counts(session),
    "github_api": lambda session: PlatformPage.of("https://github.com/o/r").counts(session),
    "hacker_news_api": lambda session: PlatformPage.of(
        "https://news.ycombinator.com/item?id=1"
    ).counts(session),
    "brave": lambda session: search_web(session, "a", 5),
    "mastodon": lambda session: posts.mastodon_posts(session, "a@b.test", 5),
    "truth": lambda session: posts.truth_posts(session, "a", 5),
}


@pytest.mark.parametrize(
    "reply",
    [
        Reply(""),
        Reply("null"),
        Reply({}),
        Reply([1]),
        Reply({"body": "<p>Something went wrong"}),
        Reply("<h1>Wait"),
        Reply('{"a": '),
        Reply(status=404),
        Reply(status=429, headers={"Retry-After": "60"}),
    ],
)
async def test_a_bad_reply_is_an_error_that_names_the_service(site, session, reply):
    site["*"] = reply
    for name, ask in ASKS.items():
        with pytest.raises(PollError, match=f"^{name}: "):
            await ask(session)
    assert "syndication: " in (await posts.x_posts(session, "a", 5, allow_brave=True)).error
    assert "getdaytrends: " in (await trending.x_trends(session, "japan", 5)).error
    assert "every board failed" in (await Boards().search(session, "a", ["g"], 5, 0)).error
    assert reply.status != 429 or len(site.hits) == 1


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"Limit": "1, 2000", "Remaining": "0, 5", "Reset": "1, 9000"}, 1),
        ({"Limit": "1, 0", "Remaining": "1, 0", "Reset": "1, 9000"}, None),
        ({"Remaining": "0", "Reset": "1700000060"}, 60),
        ({"Remaining": "0.0", "Reset": "2023-11-14T22:15:20.000Z"}, 120),
        ({"Remaining": "soon"}, None),
    ],
)
def test_each_way_of_saying_that_a_quota_is_spent(headers, wait):
    assert (
        asked_wait(429, Headers({f"X-RateLimit-{k}": v for k, v in headers.items()}).get, 1.7e9)
        == wait
    )


def brave(hit):
    query = asked(hit)
    start = int(query["offset"]) * int(query["count"])
    numbers = range(start, min(25, start + int(query["count"])))
    results = [
        {
            "url": f"https://twitter.com/ann/status/{n + 1}",
            "title": "T",
            "description": "<strong>A</strong> &amp; b",
        }
        for n in numbers
    ]
    found = {"web": {"results": results}} if query["q"] != "nothing" else {}
    return {
        "type": "search",
        "query": {"more_results_available": bool(found) and numbers.stop < 25},
    } | found


async def test_a_web_search_is_paged(site, session):
    site["*"] = brave
    hits = await search_web(session, "tide", 100)
    assert (len(hits), hits[0]["content"], len(site.hits)) == (25, "A & b", 2)
    assert site.hits[0].headers["X-Subscription-Token"] == "brave-key"
    assert await search_web(session, "nothing", 5) == []


def mastodon(site, *numbers):
    def statuses(hit):
        query = asked(hit)
        older = [n for n in numbers if n < int(query.get("max_id", 999))][: int(query["limit"])]
        return [
            {
                "id": str(n),
                "in_reply_to_id": "1" if n % 2 else None,
                "url": f"https://b.test/@a/{n}",
                "content": f"<p>Post <b>{n}</b></p>",
            }
            for n in older
        ]

    site["/api/v1/accounts/lookup?acct=a"], site["*"] = {"id": "77"}, statuses


async def test_mastodon_as_a_source_tells_only_new_posts(site):
    mastodon(site)
    async with make_engine() as engine:
        target = engine.add(MastodonPollable.from_config({"account": "@a@b.test", "count": 2}))
        assert (await engine.poll_once(target)).payload["posts"] == []
        mastodon(site, 7, 6, 5, 4, 2)
        assert [post["text"] for post in (await engine.poll_once(target)).diff["added"]] == [
            "Post 6",
            "Post 4",
        ]
        mastodon(site, 6)
        assert (await engine.poll_once(target)).outcome == "unchanged"


async def test_a_plain_program_reads_more_posts_than_one_page_has(site):
    def statuses(hit):
        newest = int(asked(hit).get("max_id", 100)) - 1
        ids = range(newest, newest - min(int(asked(hit)["limit"]), 40), -1)
        return [{"id": str(n), "url": f"https://b.test/{n}", "content": "<p>Hi</p>"} for n in ids]

    site["/api/v1/accounts/lookup?acct=ann"], site["*"] = {"id": "1"}, statuses
    async with any_session() as session:
        found = await social.mastodon_posts(session, "@ann@b.test", 50)
    assert found == [{"url": f"https://b.test/{n}", "text": "Hi"} for n in range(99, 49, -1)]


async def test_a_malformed_name_is_refused_before_any_request(site, session):
    calls = social.x_posts, social.searched_posts, social.truth_posts, social.mastodon_posts
    for call in (*calls, social.x_trends, lambda s, name: Boards().search(s, "a", [name])):
        with pytest.raises(ConfigError, match="should"):
            await call(session, "../a")
    assert site.hits == []


def nitter(*numbers):
    return feed(
        *(
            f"<title>Post {n}</title><link>http://mirror.test/ann/status/{n}#m</link>"
            for n in numbers
        )
    )


async def test_x_takes_the_next_leg_and_announces_no_old_post(site, other, monkeypatch):
    monkeypatch.setenv("NITTER_POOL_PATH", write("pool.yaml", {"mirrors": [other.url]}))
    other["/ann/rss"], site["*"] = nitter(5), Reply("")
    tweet = "<div class=timeline-Tweet data-tweet-id={0}><p class=timeline-Tweet-text>Post {0}</p></div>"
    async with make_engine() as engine:
        target = engine.add(XPollable.from_config({"username": "@ann", "allow_brave": False}))
        assert (await engine.poll_once(target)).payload["posts"] == [
            {"url": "https://x.com/ann/status/5", "text": "Post 5"}
        ]
        other["/ann/rss"] = Reply("Not a feed")
        assert (
            await engine.poll_once(target)
        ).error == "nitter: the reply is no feed; syndication: the reply is not JSON"
        site["*"] = {"body": "".join(map(tweet.format, (6, 5, 4)))}
        results = [await engine.poll_once(target) for _ in range(3)]
    assert [result.diff and result.diff["summary"] for result in results] == [
        "1 new: Post 6",
        None,
        None,
    ]
    assert len(other.hits) == 4  # then it rests


async def test_posts_that_a_search_has_missed_are_announced_later(site, other, monkeypatch):
    monkeypatch.setenv("NITTER_POOL_PATH", write("pool.yaml", {"mirrors": [other.url]}))
    found = [{"url": f"https://x.com/ann/status/{n}", "title": f"Post {n}"} for n in (104, 5)]
    site["*"], told = {"type": "search", "web": {"results": found}}, []
    async with make_engine() as engine:
        target = engine.add(XPollable.from_config({"username": "ann"}))
        for reply in (nitter(101, 100), Reply(status=404), nitter(104, 103, 102, 101)):
            other["/ann/rss"] = reply
            told.append(
                [post["text"] for post in (await engine.poll_once(target)).payload["new_posts"]]
            )
    assert told[1:] == [["Post 104"], ["Post 103", "Post 102"]]


def trends24(*tags):
    rows = "".join(
        f"<li><a href=#>{tag}</a><span class=tweet-count>12K</span></li>" for tag in tags
    )
    return f"<ol class=trend-card__list>{rows}</ol><ol class=trend-card__list><li><a>Earlier</a></li></ol>"


async def test_trends_as_a_source(site):
    async with make_engine() as engine:
        target, results = engine.add(TrendsPollable.from_config({"region": "Japan"})), []
        for tags in (("#a", "b"), ("b", "#a"), ("b", "c")):
            site["/japan/"] = trends24(*tags)
            results.append(await engine.poll_once(target))
    assert [result.changed for result in results] == [True, False, True]
    assert results[0].payload[0] == {
        "rank": 1,
        "tag": "#a",
        "url": "https://x.com/search?q=%23a",
        "volume": 12_000,
    }


def test_the_routes(site, make_site, serve):
    site["/g/catalog.json"] = [
        {"page": 1, "threads": [{"no": 3, "com": "Spring<br>tide"}]},
        {"page": 2, "threads": [{"no": 4, "sub": "Other"}]},
    ]
    site["/g/archive.json"], site["/tv/catalog.json"] = [1, 2, 3], Reply("<html>")
    site["/g/thread/3.json"] = {"posts": [{"no": 3, "com": "Spring tide"}]}
    site["/g/thread/1.json"] = {"posts": [{"no": 1, "sub": "A tide"}]}
    site["/@ann/feed.rss"] = feed("a", "b")
    site["/day/japan/"] = (
        "<div id=trends><table class=trends><tr><td class=main><a>#HarbourBridge</a><div class=text-muted>Under 10K tweets</div></table></div>"
    )
    service = serve("scrape-serve", UJIN_BREAKING_SCORER="1", UJIN_ALLOW_LOOPBACK_TARGETS="1")

    search = {"query": "TIDE", "engine": "4chan", "boards": ["g", "tv"], "include_archived": True}
    found = service.post("/api/v1/research/websearch", search)
    hits = found["web_search_results_dict"]["results"]
    assert [(hit["board"], hit["thread_no"], hit["archived"]) for hit in hits] == [
        ("g", 1, True),
        ("g", 3, False),
    ]
    assert (found["error"], {warning[:4] for warning in found["warnings"]}) == (None, {"/tv/"})
    assert service.post("/research/websearch", search | {"boards": ["tv"]})["error"]
    assert service.post("/social/truth", {"username": "@ann", "count": 1}) == {
        "posts": [{"url": "https://example.com/a", "text": "a"}]
    }
    service.post("/social/mastodon", {"account": "ann"}, status=400)
    assert (
        "mastodon: HTTP 404"
        in service.post("/social/mastodon", {"account": "a@b.test"}, status=502)["detail"]
    )
    assert service.post("/social/x", {"username": "ann"}).keys() == {"leg", "posts", "error"}
    assert service.post("/trends/x", {"region": "japan"})["source"] == "getdaytrends"
    site["*"] = lambda hit: brave(hit) if "/search" in hit.path else Reply("")
    assert service.post("/social/x", {"username": "ann"})["leg"] == "brave"
    assert len(service.post("/social/twitter", {"username": "ann"})["posts"]) == 10
    assert service.post("/discover", {"homepage": "https://reddit.com/r/a"})["rss"] == [
        site("/r/a/.rss")
    ]

    for number, more in enumerate(("today", "at last", "after repairs"), 5):
        paper = make_site(f"127.0.0.{number}")
        paper["/"] = (
            f"<main><h2><a href=/story>The old harbour bridge reopens to traffic {more}</a></h2></main>"
        )
        result = service.post("/scrape", {"url": paper(), "render": "http"})
    assert result["links"][0]["score_components"] == {
        "source_rank": 0.1,
        "lede_marker": 0,
        "recency": 0,
        "corroboration": 0.225,
        "trend_overlap": 0.1,
    }
    [cluster] = service.get("/trends/corroborated")["clusters"]
    assert (
        len(cluster["hosts"]),
        cluster["breaking_score_floor"],
        result["next_poll_hint_secs"],
    ) == (3, 0.225, 20)
    site["*"] = Reply(status=429, headers={"Retry-After": "60"})
    service.post("/social/truth", {"username": "bob"}, status=429)
    service.stop()


def test_the_scorer():
    clock = Clock()
    scorer = BreakingScorer(clock=clock)

    def score(host, *texts, tier="generic"):
        return scorer.score_links(
            [Link(url=f"/{text}", text=text, tier=tier) for text in texts],
            base_url=f"https://{host}/",
        )

    quake = "Strong earthquake hits the coast of Chile"
    shares = [
        score(f"{host}.test", quake)[0].score_components["corroboration"]
        for host in ("a", "www.a", *"bcdef")
    ]
    assert shares == [0, 0, 0, 0.225, 0.3375, 0.45, 0.45]
    texts = ["BREAKING: it rains", "Just in: it snows", "Breaking Bad returns", "Flash floods ease"]
    assert [link.score_components["lede_marker"] for link in score("g.test", *texts)] == [
        0.1,
        0.1,
        0,
        0,
    ]
    clock.now += 60
    assert [
        link.score_components["recency"] for link in score("g.test", texts[0], "A newer one")
    ] == [0, 0.15]
    clock.now += 1801
    wire = score("h.test", quake, tier="wire")
    assert (wire[0].breaking_score, scorer.clusters()) == (0.2, [])
    assert scorer.poll_hint(wire, base_url="", prior_unchanged=False) == 30


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.text("xyz ", max_size=9)), max_size=40))
def test_no_headline_is_in_two_clusters_and_the_memory_is_bounded(seen):
    stories = Corroboration(most_headlines=20)
    for now, (host, text) in enumerate(seen):
        stories.observe(host, text, now)
    clusters = stories.clusters(len(seen))
    assert sum(cluster["member_count"] for cluster in clusters) <= min(20, len(set(seen)))
    assert all(len(cluster["hosts"]) >= 3 for cluster in clusters)
