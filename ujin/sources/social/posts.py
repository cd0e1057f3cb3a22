"""An account's latest posts, on X, Mastodon or Truth Social. A post is `{url, text}`."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from pydantic import ConfigDict

from ujin.cache import Cooldowns
from ujin.config import Config, Url
from ujin.config.environment import lookup
from ujin.config.secrets import secrets
from ujin.config.yamlfile import parse_config, read_config
from ujin.errors import Blocked, Broken, ConfigError, PollError
from ujin.extract.text import html_to_text, text_of
from ujin.extract.tree import parse_html, select
from ujin.session import Session
from ujin.session.resources import Resources
from ujin.sources import parse_feed
from ujin.sources.social.search import search_web
from ujin.sources.upstream import Upstream
from ujin.utils.threads import block, compute
from ujin.utils.values import dig

Post = dict[str, str]

_NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
_HOST = re.compile(r"[\w-]+(?:\.[\w-]+)*(?::\d{1,5})?")
_STATUS = re.compile(r"/(\w+)/status(?:es)?/(\d{1,20})")
_ON_X = re.compile(r"https://(?:\w+\.)?(?:x|twitter)\.com/")
_MASTODON_PAGES, _MASTODON_PAGE_SIZE = 5, 40
_X_NEEDS = (
    "X shows no timeline without a login: set NITTER_POOL_PATH to a file of Nitter mirrors,"
    " or set SEARCH_API_KEY and allow Brave's search"
)


class SocialResult(NamedTuple):
    """What the first provider that worked gave. If none gave anything, `provider` is "empty"."""

    provider: str
    items: list[Any]
    #: How each provider failed, if none has worked.
    error: str | None = None


class _MirrorFile(Config):
    model_config = ConfigDict(extra="ignore")

    mirrors: tuple[Url, ...]


def _mirror_cooldowns(resources: Resources) -> Cooldowns:
    return Cooldowns(300, 300, threshold=3)


def username(text: str) -> str:
    """Return a username without its @, or raise `ConfigError` if it is malformed."""
    if not _NAME.fullmatch(name := text.strip().removeprefix("@")):
        raise ConfigError("a username should be letters, digits and _ . - alone")
    return name


def account(text: str) -> str:
    user, _, host = text.strip().removeprefix("@").partition("@")
    if not (_NAME.fullmatch(user) and _HOST.fullmatch(host)):
        raise ConfigError("an account should look like user@host")
    return f"{user}@{host.lower()}"


async def first_that_works(
    providers: Mapping[str, Callable[[], Awaitable[list[Any]]]],
) -> SocialResult:
    """Try each provider in turn, until one gives something."""
    errors = []
    for name, provider in providers.items():
        try:
            if items := await provider():
                return SocialResult(name, items)
        except PollError as error:
            errors.append(secrets.hide(str(error)))
    return SocialResult("empty", [], "; ".join(errors) or None)


async def x_posts(
    session: Session, user: str, count: int = 20, *, allow_brave: bool = True
) -> SocialResult:
    """Return a user's posts on X, from Nitter's mirrors or a web search."""
    options, user = session.resources.options, username(user)
    providers = {"nitter": _by_nitter, "syndication": _by_syndication, "brave": searched_posts}
    if not options.nitter_pool_path:
        del providers["nitter"]
    if not (allow_brave and options.x_allow_brave and options.brave_api_key):
        del providers["brave"]
    if not lookup("UJIN_SYNDICATION_URL", session.resources.settings):
        del providers["syndication"]
    if not providers:
        return SocialResult("empty", [], _X_NEEDS)
    return await first_that_works(
        {name: partial(provider, session, user, count) for name, provider in providers.items()}
    )


async def searched_posts(session: Session, user: str, count: int = 10) -> list[Post]:
    """Return a user's posts on X that a web search knows, which are seldom the very latest."""
    user = username(user)
    hits = await search_web(session, f"from:{user} (site:x.com OR site:twitter.com)", 20)
    on_x = ((h["url"], h["content"] or h["title"]) for h in hits if _ON_X.match(h["url"]))
    own = (post for post in _as_x_posts(on_x) if f"/{user.lower()}/status/" in post["url"].lower())
    return list(own)[:count]


async def _by_nitter(session: Session, user: str, count: int) -> list[Post]:
    cooldowns, errors = session.resources.shared(_mirror_cooldowns), []
    for mirror in await block(_mirrors, session):
        if cooldowns.remaining(mirror):
            continue
        try:
            entries = await _feed(Upstream(session, "nitter", mirror), f"/{user}/rss")
        except PollError as error:
            errors.append(str(error))
            if error.status != 404:  # a 404 means a missing account, and not a failing mirror
                cooldowns.failed(mirror)
        else:
            cooldowns.succeeded(mirror)
            if posts := _as_x_posts((post["url"], post["text"]) for post in entries):
                return posts[:count]
            errors.append("nitter: the feed has no post")
    raise PollError(errors[-1] if errors else "nitter: every mirror is at rest")


def _mirrors(session: Session) -> tuple[str, ...]:
    options = session.resources.options
    path = options.nitter_pool_path
    assert path
    try:
        return _MirrorFile.parse(
            parse_config(read_config(path, options, "file"), path, options)
        ).mirrors
    except ConfigError as error:
        raise PollError(f"nitter: NITTER_POOL_PATH: {error}") from None


async def _by_syndication(session: Session, user: str, count: int) -> list[Post]:
    """Read a service that answers as X's embedded timeline did, with the HTML in `body`."""
    upstream = Upstream(session, "syndication")
    body = dig(await upstream.json(f"/timeline/profile?screen_name={user}"), "body")
    root = await compute(parse_html, body if isinstance(body, str) else "<p>")
    tweets = select(root, ".timeline-Tweet[data-tweet-id]")
    if not (tweets or select(root, ".timeline-TweetList")):
        raise upstream.unreadable("has no timeline")
    texts = ((tweet, select(tweet, ".timeline-Tweet-text")) for tweet in tweets)
    return _as_x_posts(
        (f"/{user}/status/{t.get('data-tweet-id')}", text_of(text[0])) for t, text in texts if text
    )[:count]


def _as_x_posts(urls_and_texts: Iterable[tuple[str, str]]) -> list[Post]:
    """Return each post once, with its URL spelled one way whichever provider gave it."""
    posts = {}
    for url, text in urls_and_texts:
        if match := _STATUS.search(url):
            posts[match[2]] = {"url": f"https://x.com/{match[1]}/status/{match[2]}", "text": text}
    return list(posts.values())


async def truth_posts(session: Session, user: str, count: int = 20) -> list[Post]:
    """Return a user's posts on Truth Social, which has Mastodon's API."""
    api, user, settings = Upstream(session, "truth"), username(user), session.resources.settings
    secrets.add(token := str(lookup("UJIN_TRUTH_TOKEN", settings) or "").strip())
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        return await _statuses(api, user, count, headers)
    except PollError as error:
        if error.status == 404 and lookup("UJIN_TRUTH_URL", settings):  # a mirror may have feeds
            return (await _feed(api, f"/@{user}/feed.rss"))[:count]
        if isinstance(error, Blocked) and error.status != 429 and not error.retry_after:
            cure = "check" if token else "it needs a login, so set"
            error.args = (f"{error}; {cure} UJIN_TRUTH_TOKEN, an account's access token",)
        raise


async def _feed(upstream: Upstream, path: str) -> list[Post]:
    page = await upstream.get(path)
    try:
        entries = await compute(parse_feed, page.body, page.url, page.content_type)
    except Broken:
        raise upstream.unreadable("is no feed") from None
    return [{"url": entry.url, "text": entry.summary or entry.title} for entry in entries]


async def mastodon_posts(session: Session, handle: str, count: int = 20) -> list[Post]:
    """Return the posts of `user@host` without replies. A boost gives the post that it boosts."""
    user, _, host = account(handle).partition("@")
    return await _statuses(Upstream(session, "mastodon", host=host), user, count, {})


async def _statuses(api: Upstream, user: str, count: int, headers: Mapping[str, str]) -> list[Post]:
    posts = list[Post]()
    account_id = dig(await api.json(f"/api/v1/accounts/lookup?acct={user}", headers), "id")
    if not isinstance(account_id, str):
        raise api.unreadable("is no account")
    path = f"/api/v1/accounts/{quote(account_id, safe='')}/statuses"
    query: dict[str, Any] = {"limit": min(count, _MASTODON_PAGE_SIZE), "exclude_replies": "true"}
    # `exclude_replies` still lets a reply to oneself through, so one page may not be enough.
    for _ in range(_MASTODON_PAGES):
        statuses = await api.json(f"{path}?{urlencode(query)}", headers)
        if not isinstance(statuses, list) or not all(dig(status, "id") for status in statuses):
            raise api.unreadable("is no list of statuses")
        for status in (s.get("reblog") or s for s in statuses if not s.get("in_reply_to_id")):
            if dig(status, "visibility") in ("private", "direct"):
                continue  # the operator's login shows these, and callers share that login
            url, html = dig(status, "url") or dig(status, "uri"), dig(status, "content")
            posts.append({"url": str(url or ""), "text": html_to_text(str(html or ""))})
        if len(posts) >= count or len(statuses) < query["limit"]:
            break
        query["max_id"] = statuses[-1]["id"]
    return posts[:count]
