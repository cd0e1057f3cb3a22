"""An account's latest posts, on X, Mastodon or Truth Social. A post is `{url, text}`."""

import re
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from pydantic import ConfigDict

from ujin.config import Config, Url
from ujin.config.secrets import secrets
from ujin.config.yamlfile import parse_config, read_config
from ujin.errors import Broken, ConfigError, PollError
from ujin.extract.text import html_to_text, text_of
from ujin.extract.tree import parse_html, select
from ujin.session import Session
from ujin.session.resources import Resources
from ujin.sources import parse_feed
from ujin.sources.social.search import has_key, search_web
from ujin.sources.upstream import Upstream
from ujin.utils.threads import block, compute
from ujin.utils.values import dig

Post = dict[str, str]

_NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
_HOST = re.compile(r"[\w-]+(?:\.[\w-]+)*(?::\d{1,5})?")
_STATUS = re.compile(r"/(\w+)/status(?:es)?/(\d{1,20})")
_ON_X = re.compile(r"https://(?:\w+\.)?(?:x|twitter)\.com/")
_MIRROR_FAILURES, _MIRROR_REST_SECS = 3, 300.0
_MASTODON_PAGES = 5


class SocialResult(NamedTuple):
    """Of a chain of legs."""

    leg: str
    found: list[Any]
    #: Why each leg failed, if none has worked.
    error: str | None = None


class _Pool(Config):
    model_config = ConfigDict(extra="ignore")

    mirrors: tuple[Url, ...]


class _MirrorHealth:
    def __init__(self, resources: Resources) -> None:
        self.mirrors: dict[str, tuple[int, float]] = {}


def username(text: str) -> str:
    if not _NAME.fullmatch(name := text.strip().removeprefix("@")):
        raise ConfigError("a username should be letters, digits and _ . - alone")
    return name


def account(text: str) -> str:
    user, _, host = text.strip().removeprefix("@").partition("@")
    if not (_NAME.fullmatch(user) and _HOST.fullmatch(host)):
        raise ConfigError("an account should look like user@host")
    return f"{user}@{host.lower()}"


async def first_that_works(legs: Mapping[str, Callable[[], Awaitable[list[Any]]]]) -> SocialResult:
    faults = []
    for name, leg in legs.items():
        try:
            if found := await leg():
                return SocialResult(name, found)
        except PollError as error:
            faults.append(secrets.hide(str(error)))
    return SocialResult("empty", [], "; ".join(faults) or None)


async def x_posts(session: Session, user: str, count: int, *, allow_brave: bool) -> SocialResult:
    config = session.resources.options
    legs = {"nitter": _by_nitter, "syndication": _by_syndication, "brave": searched_posts}
    if not config.nitter_pool_path:
        del legs["nitter"]
    if not (allow_brave and config.x_allow_brave and has_key(session)):
        del legs["brave"]
    return await first_that_works(
        {name: partial(leg, session, user, count) for name, leg in legs.items()}
    )


async def searched_posts(session: Session, user: str, count: int) -> list[Post]:
    """Those that a web search knows, which are seldom the very latest."""
    hits = await search_web(session, f"from:{user} (site:x.com OR site:twitter.com)", 20)
    found = (
        (hit["url"], hit["content"] or hit["title"]) for hit in hits if _ON_X.match(hit["url"])
    )
    own = (post for post in _of_x(found) if f"/{user.lower()}/status/" in post["url"].lower())
    return list(own)[:count]


async def _by_nitter(session: Session, user: str, count: int) -> list[Post]:
    parts, faults = session.resources.shared(_MirrorHealth), []
    for mirror in await block(_mirrors, session):
        failures, failed_at = parts.mirrors.get(mirror, (0, 0.0))
        if failures >= _MIRROR_FAILURES and time.monotonic() - failed_at < _MIRROR_REST_SECS:
            continue
        try:
            entries = await _feed(Upstream(session, "nitter", mirror), f"/{user}/rss")
        except PollError as error:
            faults.append(str(error))
            if error.status != 404:  # which is the account's fault, and not the mirror's
                parts.mirrors[mirror] = failures + 1, time.monotonic()
        else:
            parts.mirrors.pop(mirror, None)
            if posts := _of_x((post["url"], post["text"]) for post in entries):
                return posts[:count]
            faults.append("nitter: the feed has no post")
    raise PollError(faults[-1] if faults else "nitter: every mirror is at rest")


def _mirrors(session: Session) -> tuple[str, ...]:
    path, options = (
        session.resources.options.nitter_pool_path,
        session.resources.options,
    )
    assert path
    try:
        return _Pool.parse(parse_config(read_config(path, options, "file"), path, options)).mirrors
    except ConfigError as error:
        raise PollError(f"nitter: NITTER_POOL_PATH: {error}") from None


async def _by_syndication(session: Session, user: str, count: int) -> list[Post]:
    """The reply of X's old embedded timeline, whose `body` is its HTML."""
    upstream = Upstream(session, "syndication")
    body = dig(await upstream.json(f"/timeline/profile?screen_name={user}"), "body")
    root = await compute(parse_html, body if isinstance(body, str) else "<p>")
    tweets = select(root, ".timeline-Tweet[data-tweet-id]")
    if not (tweets or select(root, ".timeline-TweetList")):
        raise upstream.unreadable("has no timeline")
    texts = ((tweet, select(tweet, ".timeline-Tweet-text")) for tweet in tweets)
    return _of_x(
        (f"/{user}/status/{t.get('data-tweet-id')}", text_of(text[0])) for t, text in texts if text
    )[:count]


def _of_x(found: Iterable[tuple[str, str]]) -> list[Post]:
    """With one spelling of each address, whichever leg has found it."""
    statuses = ((_STATUS.search(url), text) for url, text in found)
    posts = {
        s[2]: {"url": f"https://x.com/{s[1]}/status/{s[2]}", "text": text}
        for s, text in statuses
        if s
    }
    return list(posts.values())


async def truth_posts(session: Session, user: str, count: int) -> list[Post]:
    return (await _feed(Upstream(session, "truth"), f"/@{user}/feed.rss"))[:count]


async def _feed(upstream: Upstream, path: str) -> list[Post]:
    page = await upstream.get(path)
    try:
        entries = await compute(parse_feed, page.body, page.url, page.content_type)
    except Broken:
        raise upstream.unreadable("is no feed") from None
    return [{"url": entry.url, "text": entry.summary or entry.title} for entry in entries]


async def mastodon_posts(session: Session, handle: str, count: int) -> list[Post]:
    """A boost stands for the post that it boosts. Replies are left out."""
    user, _, host = handle.partition("@")
    api, posts, asked = Upstream(session, "mastodon", host=host), list[Post](), dict[str, Any]()
    if not isinstance(
        number := dig(await api.json(f"/api/v1/accounts/lookup?acct={user}"), "id"), str
    ):
        raise api.unreadable("is no account")
    # `exclude_replies` still lets a reply to oneself through, so one page may not be enough.
    for _ in range(_MASTODON_PAGES):
        asked |= {"limit": count, "exclude_replies": "true"}
        statuses = await api.json(
            f"/api/v1/accounts/{quote(number, safe='')}/statuses?{urlencode(asked)}"
        )
        if not isinstance(statuses, list) or not all(dig(status, "id") for status in statuses):
            raise api.unreadable("is no list of statuses")
        shown = (
            status.get("reblog") or status
            for status in statuses
            if not status.get("in_reply_to_id")
        )
        posts += (
            {
                "url": str(dig(s, "url") or dig(s, "uri") or ""),
                "text": html_to_text(str(dig(s, "content") or "")),
            }
            for s in shown
        )
        if len(posts) >= count or len(statuses) < count:
            break
        asked["max_id"] = statuses[-1]["id"]
    return posts[:count]
