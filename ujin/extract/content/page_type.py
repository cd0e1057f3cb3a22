"""Tells what type of page a document is, by what its markup and its address declare."""

import re
from typing import Literal

from ujin.extract.document import Document
from ujin.extract.jsonld import types_of

PageType = Literal["thread", "listing", "product", "story", "other"]

STORY_TYPE = re.compile(r"Article$|^BlogPosting$|^Report$")
_THREAD_TYPES = frozenset(["DiscussionForumPosting", "QAPage", "SocialMediaPosting"])
_LISTING_TYPES = frozenset(["CollectionPage", "SearchResultsPage"])
_FORUM_SOFTWARE = re.compile(
    r"discourse|phpbb|xenforo|vbulletin|mybb|flarum|nodebb|vanilla|\b(?:xf|ipsapp|bbpress)\b",
    re.IGNORECASE,
)
_THREAD_URL = re.compile(
    r"^[^?]*(?://(?:forums?|community|discuss\w*)\.|/(?:viewtopic|showthread)\.php"
    r"|/(?:forums?|threads?|questions|comments|discussions?|t)/)|\.php\?topic=\d"
)


def page_type(page: Document) -> PageType:
    items = {kind for item in page.jsonld for kind in types_of(item)}
    scopes = [url.rpartition("/")[2] for url in page.root.xpath("//@itemtype")]
    declared, og_type = items.union(scopes), (page.meta("og:type") or "").lower()
    if declared & _THREAD_TYPES or _is_forum(page):
        return "thread"
    if any(map(STORY_TYPE.search, items)) and not declared & _LISTING_TYPES:
        return "story"  # even if it reviews a product
    if declared & _LISTING_TYPES or re.match(r"product.group", og_type):
        return "listing"
    if "product" in og_type or {"Product", "ProductGroup"} & items or scopes.count("Product") == 1:
        return "product"
    return "story" if is_declared_article(page) or any(map(STORY_TYPE.search, scopes)) else "other"


def is_declared_article(page: Document) -> bool:
    kinds = {kind for item in page.jsonld for kind in types_of(item)}
    says_so = page.meta("og:type") == "article" or page.meta("article:published_time")
    return bool(says_so or any(map(STORY_TYPE.search, kinds)))


def _is_forum(page: Document) -> bool:
    names = page.root.xpath("@id | body/@id | body/@class")
    if _FORUM_SOFTWARE.search(" ".join([page.meta("generator") or "", *names])):
        return True
    canonical = (link.get("href", "") for rel, link in page.relations if "canonical" in rel)
    return any(map(_THREAD_URL.search, (page.url, next(canonical, page.meta("og:url") or ""))))
