"""Posts, trends and searches from social platforms. A post is a dict of `url` and `text`.

Each function takes a session, as from `async with ujin.session.any_session() as session`. A bad
argument raises `ConfigError`. A platform's failure raises `PollError`, except where several
providers are tried in turn: then the result has an `error`.
"""

from ujin.sources.social.boards import Boards, Findings
from ujin.sources.social.posts import (
    SocialResult,
    mastodon_posts,
    searched_posts,
    truth_posts,
    x_posts,
)
from ujin.sources.social.search import search_web
from ujin.sources.social.trending import x_trends

__all__ = [
    "Boards",
    "Findings",
    "SocialResult",
    "mastodon_posts",
    "search_web",
    "searched_posts",
    "truth_posts",
    "x_posts",
    "x_trends",
]
