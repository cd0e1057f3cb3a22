"""The source kinds of social posts. A change is a new post, and not one that has dropped off."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, Field

from ujin.config import Text
from ujin.config.environment import Options
from ujin.diff import Diff, diff_records
from ujin.diff.report import clip
from ujin.errors import PollError, Unavailable
from ujin.poll.source import Comparison, Reading, Source, SourceConfig, StoredReading
from ujin.session import Session
from ujin.sources.social import posts, trending
from ujin.sources.social.posts import SocialResult
from ujin.store.baseline import Page, Validators
from ujin.utils.values import fingerprint

_MAX_REMEMBERED_IDS = 5000


class UserConfig(SourceConfig):
    username: Annotated[Text, AfterValidator(posts.username)]
    count: int = Field(20, ge=1, le=100)


class XConfig(UserConfig):
    allow_brave: bool = True


class AccountConfig(SourceConfig):
    account: Annotated[Text, AfterValidator(posts.account)]
    count: int = Field(20, ge=1, le=40)


class TrendsConfig(SourceConfig):
    region: Annotated[Text, AfterValidator(trending.region_of)] = "united-states"
    count: int = Field(20, ge=1, le=100)


C = TypeVar("C", bound=SourceConfig)


class _SocialSource(Source[C]):
    """A source that stores one JSON page: the provider that worked, and the items that it gave."""

    kind: ClassVar[str]

    @abstractmethod
    async def fetch_items(self, session: Session) -> SocialResult: ...

    def default_key(self) -> str:
        return ":".join(self.origin())

    def origin(self) -> list[Any]:
        subjects = (getattr(self.config, name, None) for name in ("username", "account", "region"))
        return [self.kind, next(filter(None, subjects)).lower()]

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        try:
            provider, items, error = await self.fetch_items(session)
        except Unavailable as missing:
            raise PollError(str(missing)) from None
        if error:
            raise PollError(error)
        return [Page(json.dumps([provider, items]).encode(), status=200)]


class _PostsSource(_SocialSource[C]):
    """A source of posts, which remembers the ids that it has seen."""

    tells_new_entries = True

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        provider, items = json.loads(pages[0].body)
        payload = {"leg": provider, "posts": items, "new_posts": []}
        return Reading(fingerprint(sorted(map(_post_id, items))), payload, items)

    def compare(self, past: StoredReading | None, new: Reading) -> Comparison:
        ids, provider = [*map(_post_id, new.value)], new.payload["leg"]
        past_ids = [*map(_post_id, past.baseline.payload["posts"])] if past else []
        # Ids rise with time, so the first poll's highest tells what was there before the watch.
        remembered = past and past.baseline.memory
        floor, seen = remembered or (max(map(_number, past_ids or ids), default=0), past_ids)
        known = set(seen)
        fresh = [post for post in new.value if _post_id(post) not in known]
        # A search, another provider or a higher count reaches further back, so its old posts are
        # not news. In any other case, an old id belongs to a post that has just been boosted.
        if past and (
            provider == "brave" or provider != past.baseline.payload["leg"] or not past.same_rule
        ):
            fresh = [post for post in fresh if not 0 < _number(_post_id(post)) <= floor]
        memory = [floor, list(dict.fromkeys([*ids, *seen]))[:_MAX_REMEMBERED_IDS]]
        diff = self.diff([], fresh) if past and fresh else None
        return Comparison(
            past is None or bool(fresh), new.payload | {"new_posts": fresh}, diff, memory
        )

    def diff(self, old: Any, new: Any) -> Diff:
        summary = f"{len(new)} new: {clip(new[0]['text'], 200)}"
        return Diff(summary=summary, added=new, removed=[], changed=[])


def _post_id(post: dict[str, str]) -> str:
    last = post["url"].rstrip("/").rpartition("/")[2]
    return last if last.isdecimal() else fingerprint(post["url"] or post["text"])[:16] + "h"


def _number(name: str) -> int:
    return int(name) if name.isdecimal() and len(name) < 40 else 0


class XPollable(_PostsSource[XConfig]):
    stored_name = "XPollable"
    Config, kind = XConfig, "x"

    async def fetch_items(self, session: Session) -> SocialResult:
        config = self.config
        return await posts.x_posts(
            session, config.username, config.count, allow_brave=config.allow_brave
        )


class TwitterPollable(_PostsSource[UserConfig]):
    stored_name = "TwitterPollable"
    Config, kind = UserConfig, "twitter"

    async def fetch_items(self, session: Session) -> SocialResult:
        return SocialResult(
            "brave", await posts.searched_posts(session, self.config.username, self.config.count)
        )


class TruthPollable(_PostsSource[UserConfig]):
    stored_name = "TruthPollable"
    Config, kind = UserConfig, "truth"

    async def fetch_items(self, session: Session) -> SocialResult:
        return SocialResult(
            self.kind, await posts.truth_posts(session, self.config.username, self.config.count)
        )


class MastodonPollable(_PostsSource[AccountConfig]):
    stored_name = "MastodonPollable"
    Config, kind = AccountConfig, "mastodon"

    async def fetch_items(self, session: Session) -> SocialResult:
        return SocialResult(
            self.kind, await posts.mastodon_posts(session, self.config.account, self.config.count)
        )


class TrendsPollable(_SocialSource[TrendsConfig]):
    """A tag that comes or goes is a change. Ranks and volumes move all the time."""

    stored_name = "TrendsPollable"
    Config, kind = TrendsConfig, "x_trends"

    async def fetch_items(self, session: Session) -> SocialResult:
        return await trending.x_trends(session, self.config.region, self.config.count)

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        trends = json.loads(pages[0].body)[1][: self.config.count]
        tags = [{"name": trend["tag"], "url": trend["url"]} for trend in trends]
        return Reading(fingerprint(sorted(tag["name"] for tag in tags)), trends, tags)

    def diff(self, old: Any, new: Any) -> Diff:
        return diff_records(old or [], new)
