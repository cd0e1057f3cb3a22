"""Reddit, X and Truth Social as they are now, against local servers that keep their contracts."""

import time
from itertools import pairwise

import pytest

from tests.integration.test_asks import polling
from tests.integration.test_social import _upstreams, listing, session  # noqa: F401
from tests.support import Reply, feed, make_engine
from ujin import RssPollable
from ujin.config.yamlfile import shipped
from ujin.errors import Held, PollError
from ujin.extract.dates import spelled
from ujin.fetch import Fetcher, UrlConfig
from ujin.fetch.platforms import platform_of_feed
from ujin.scrape.sites import read_feed
from ujin.sources.platforms import PlatformPage
from ujin.sources.social import truth_posts, x_posts
from ujin.store.sources import FollowedSource, Sources
from ujin.watchlists.following import refresh


@pytest.fixture
def caller(session):  # noqa: F811
    return session


@pytest.mark.parametrize(
    ("address", "path"),
    [
        ("sea/hot/", "sea/.rss"),
        ("sea/new", "sea/new/.rss"),
        ("sea+sky/rising/?x=1", "sea+sky/rising/.rss"),
        ("sea/top/", "sea/top/.rss"),
        ("sea/top?t=week", "sea/top/.rss?t=week"),
        ("sea/controversial/?sort=top&t=all&x=1", "sea/controversial/.rss?t=all"),
    ],
)
async def test_each_order_of_a_subreddit_has_its_own_feed(site, caller, address, path):
    page = PlatformPage.of(f"https://old.reddit.com/r/{address}")
    assert await page.feeds(caller) == [site(f"/r/{path}")]


async def test_a_watch_that_had_the_default_listing_tells_only_what_is_new(site, monkeypatch):
    def post(name, ts):
        return f"<title>{name}</title><guid>{name}</guid><pubDate>{spelled(ts)}</pubDate>"

    site["/r/sea/.rss"] = feed("hot")
    site["/r/sea/new/.rss"] = feed(post("fresh", time.time() + 600), post("stale", 1.6e9))
    async with make_engine() as engine:
        target = engine.add(RssPollable("https://reddit.com/r/sea/new"))
        with monkeypatch.context() as patch:
            [entry] = [page for page in shipped("platforms")["pages"] if "new|" in page["match"]]
            patch.setitem(entry, "feeds", [["reddit", "/r/{sub}/.rss"]])
            await engine.poll_once(target)
        results = [await engine.poll_once(target) for _ in range(2)]
    assert [[item["title"] for item in r.payload["new_items"]] for r in results] == [["fresh"], []]


def test_reddits_gap_is_for_its_feeds_under_any_of_its_names(monkeypatch):
    monkeypatch.delenv("UJIN_REDDIT_GAP_SECS")
    for url in ("reddit.com/r/a/.rss", "old.reddit.com/r/a/search.rss?q=b"):
        assert platform_of_feed(f"https://{url}", None) == ("reddit", 60)
    for url in ("www.reddit.com/r/a/", "notreddit.com/.rss", "a.test/?u=reddit.com/.rss"):
        assert platform_of_feed(f"https://{url}", None) is None


async def test_polls_followed_sources_scrapes_and_the_next_process_keep_one_gap(site, monkeypatch):
    monkeypatch.setenv("UJIN_REDDIT_GAP_SECS", "0.25")
    site["*"] = feed("a")
    urls = "https://reddit.com/r/a", "https://old.reddit.com/r/b/new", site("/r/c/.rss")
    async with polling(*({"rss": {"url": url}} for url in urls)) as (poller, targets):
        await poller.sweep(targets)
        [source] = Sources(poller.resources.database).put(FollowedSource("d", site("/r/d/.rss")))
        assert not (await refresh(poller.resources, source)).error
    async with polling({"rss": {"url": urls[0]}}) as (poller, _):
        fetcher = Fetcher(poller.resources.session, UrlConfig(url=site("/r/e/.rss")))
        await fetcher.get()
        monkeypatch.setenv("UJIN_REDDIT_GAP_SECS", "1000")
        with pytest.raises(Held, match="UJIN_REDDIT_GAP_SECS"):
            await read_feed(fetcher, fetcher.url)
    assert len(site.hits) == 5
    assert min(later.at - hit.at for hit, later in pairwise(site.hits)) >= 0.24


async def test_reddits_counts_name_the_login_and_then_use_it(site, caller, monkeypatch):
    page, site["*"] = PlatformPage.of("https://reddit.com/r/sea/new"), Reply(status=403)
    with pytest.raises(PollError, match=r"HTTP 403.*set UJIN_REDDIT_CLIENT_ID"):
        await page.counts(caller)
    monkeypatch.setenv("UJIN_REDDIT_CLIENT_ID", "app")
    monkeypatch.setenv("UJIN_REDDIT_CLIENT_SECRET", "app-secret")
    site["/api/v1/access_token"] = {"access_token": "the-bearer", "expires_in": 3600}
    site["/r/sea/hot?limit=1"] = listing(subreddit_subscribers=7)
    assert [(await page.counts(caller))["followers_count"] for _ in range(2)] == [7, 7]
    [login] = site.got("/api/v1/access_token")
    assert (login.method, login.body) == ("POST", b"grant_type=client_credentials")
    assert login.headers["Authorization"] == "Basic YXBwOmFwcC1zZWNyZXQ="
    assert site.hits[-1].headers["Authorization"] == "Bearer the-bearer"


async def test_x_names_the_settings_that_it_needs(site, caller, monkeypatch):
    monkeypatch.delenv("UJIN_SYNDICATION_URL")
    result = await x_posts(caller, "ann", allow_brave=False)
    assert "NITTER_POOL_PATH" in result.error
    assert site.hits == []


async def test_truth_social_is_read_by_its_api_with_a_token(site, caller, monkeypatch):
    site["*"] = Reply(status=403)
    with pytest.raises(PollError, match="set UJIN_TRUTH_TOKEN"):
        await truth_posts(caller, "a")
    monkeypatch.setenv("UJIN_TRUTH_TOKEN", "truth-bearer")
    site["/api/v1/accounts/lookup?acct=a"] = {"id": "7"}
    site["*"] = [
        {"id": n, "url": f"https://b.test/{n}", "content": "<p>Hi</p>", "visibility": n}
        for n in ("private", "public")
    ]
    assert await truth_posts(caller, "@a") == [{"url": "https://b.test/public", "text": "Hi"}]
    assert site.hits[-1].headers["Authorization"] == "Bearer truth-bearer"
