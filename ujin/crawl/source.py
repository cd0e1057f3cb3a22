"""The `crawl` source kind: a whole site's new, gone and edited pages."""

import json
import logging
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from ujin.config.environment import Options
from ujin.crawl.opening import opened
from ujin.crawl.run import CrawledLink, describe_cut
from ujin.crawl.spec import CrawlSpec, PolitenessConfig, ScopeConfig
from ujin.crawl.spider import run_crawl
from ujin.diff import Diff, diff_json
from ujin.diff.data import json_fingerprint, label
from ujin.errors import Broken, Doubtful, PollError
from ujin.extract.urls import page_key
from ujin.extract.walls import blocked_by, find_wall
from ujin.poll.doubts import has_collapsed
from ujin.poll.source import Comparison, Reading, StoredReading, Verdict
from ujin.poll.upgrade import is_read_differently, predates_embedded_content
from ujin.poll.web import WebConfig, WebSource
from ujin.session import Session
from ujin.store.baseline import Baseline, Page, Validators
from ujin.utils.threads import compute

logger = logging.getLogger(__name__)

_GONE = (404, 410)


class CrawlConfig(ScopeConfig, PolitenessConfig, WebConfig):
    pass


class CrawlPollable(WebSource[CrawlConfig]):
    """Crawls a site at each poll, and compares its list of pages.

    The baseline is one JSON page: a record for each page of the site, the URLs that are gone,
    and whether the crawl got everywhere.
    """

    stored_name = "CrawlPollable"
    Config = CrawlConfig

    def default_key(self) -> str:
        return f"crawl:{self.url}"

    def origin(self) -> list[Any]:
        # No page is kept to read again, so another scope needs another baseline.
        scope = self.config.model_dump(include=set(ScopeConfig.model_fields), exclude_defaults=True)
        return ["crawl", self.url, scope]

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        keys = self.config.model_dump(exclude={"url", "key"})
        spec = CrawlSpec.parse(keys | {"urls": [self.config.url], "mode": "ephemeral"})
        records, gone, unread, errors, reread = [], [], [], [], []
        walled, sizes = dict[str, str](), dict[str, int]()
        async with opened(session, spec, modes=()) as crawl, aclosing(run_crawl(crawl)) as results:
            async for crawled in results:
                if crawled.location and (wall := await compute(_wall, crawled)):
                    if crawled.route[0].depth == 0:
                        raise blocked_by(wall, crawled.location)
                    walled[crawled.route[0].key] = page_key(crawled.location)
                if crawled.result:
                    outline = crawled.fields["outline"]
                    sizes[page_key(crawled.result["url"])] = outline["size"]
                    if outline["overrules_container"] or (
                        crawled.page and await compute(is_read_differently, crawled.page)
                    ):
                        reread.append(crawled.result["url"])
                    records.append(
                        {"url": crawled.result["url"]}
                        | {k: outline[k] for k in ("title", "fingerprint")}
                    )
                elif crawled.exception and crawled.route[0].depth == 0:
                    raise crawled.exception
                elif crawled.exception and crawled.exception.status in _GONE:
                    gone.append(crawled.route[0].key)
                elif isinstance(crawled.exception, Broken):  # a download, unless it has been a page
                    unread.append(crawled.route[-1].key)
                elif crawled.end == "failed":
                    errors.append(f"{crawled.url}: {crawled.error}")
            is_whole = not crawl.frontier.counts["waiting"]
        if cut_short := crawl.frontier.cut_short:
            logger.info("%s: %s", self.url, describe_cut(cut_short))
        if not records:
            raise PollError(errors[0]) if errors else Broken("the crawl found no page")
        body: dict[str, Any] = {"records": records, "gone": sorted(gone), "unread": sorted(unread)}
        body["read_differently"] = sorted(reread)
        body |= {"walled": walled, "sizes": sizes, "is_whole": is_whole and not errors}
        return [Page(json.dumps(body).encode(), status=200, gaps=tuple(errors[:100]))]

    def validators(self, pages: Sequence[Page]) -> Validators | None:
        return None

    def caveat(self, pages: Sequence[Page]) -> str | None:
        errors = pages[0].gaps
        return (
            f"{len(errors)} page(s) failed, and stand as they were: {errors[0]}" if errors else None
        )

    def mend(self, old: Sequence[Page], new: Sequence[Page]) -> Sequence[Page]:
        """Keep the old pages that an incomplete crawl missed, unless they answered 404 or 410."""
        now = json.loads(new[0].body)
        before = [(page_key(r["url"]), r) for page in old for r in json.loads(page.body)["records"]]
        had = dict(before).keys()
        sizes = {
            k: size for page in old for k, size in json.loads(page.body).get("sizes", {}).items()
        }
        # A page that has gone behind a sign-in stands as it was, and the sign-in page is not new.
        walls = {wall for key, wall in now["walled"].items() if key in had}
        now["records"] = [r for r in now["records"] if page_key(r["url"]) not in walls - had]
        if not now["is_whole"] or walls or had & now["unread"]:
            known = {*now["gone"], *(page_key(record["url"]) for record in now["records"])}
            now["records"] += [record for key, record in before if key not in known]
        kept = {page_key(record["url"]) for record in now["records"]}
        now["sizes"] = {k: size for k, size in (sizes | now["sizes"]).items() if k in kept}
        return [replace(new[0], body=json.dumps(now).encode(), gaps=())]

    def decide(
        self, old: Baseline | None, pages: Sequence[Page], *args: Any, **keys: Any
    ) -> Verdict:
        """After an upgrade, accept the new hash of each known page that is now read differently."""
        if old and old.pages and predates_embedded_content(old.version):
            before, now = (json.loads(both[0].body) for both in (old.pages, pages))
            records = {page_key(record["url"]): record for record in before["records"]}
            known, reread = {*records, *before["unread"]}, set(now["read_differently"])
            for record in now["records"]:
                if record["url"] in reread and (key := page_key(record["url"])) in known:
                    records[key] = record
            body = json.dumps(before | {"records": list(records.values())}).encode()
            old = replace(old, pages=(replace(old.pages[0], body=body),))
        return super().decide(old, pages, *args, **keys)

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        records = json.loads(pages[0].body)["records"]
        return Reading(json_fingerprint(records), records, records)

    def check_doubts(
        self, past: StoredReading, pages: Sequence[Page], new: Reading, found: Comparison
    ) -> None:
        """Doubt a crawl in which one page has collapsed, or from which nearly all have gone."""
        old, now = (json.loads(both[0].body) for both in (past.baseline.pages, pages))
        before = old.get("sizes", {})  # which format 3 did not keep
        for record in now["records"]:
            key, title = page_key(record["url"]), record["title"]
            if key in now["sizes"] and has_collapsed(before.get(key, 0), now["sizes"][key]):
                share = now["sizes"][key] / before[key]
                raise Doubtful(f"{record['url']} shrank to {share:.0%}; its title is {title!r}")
        # A page that is at its old address, or has its old text, is still there.
        there = {value for r in now["records"] for value in (page_key(r["url"]), r["fingerprint"])}
        left = [r for r in old["records"] if {page_key(r["url"]), r["fingerprint"]} & there]
        if has_collapsed(
            sum(before.values()), sum(before.get(page_key(r["url"]), 0) for r in left)
        ):
            first = now["records"][0]
            raise Doubtful(
                f"only {len(left)} of its {len(old['records'])} page(s) are left; it starts at"
                f" {first['url']}, whose title is {first['title']!r}"
            )

    def diff(self, old: Any, new: Any) -> Diff:
        """A hash tells a reader nothing, so the summary names the pages."""
        diff = diff_json(old or [], new, item_key="url")
        urls = {change["key"] for change in diff["changed"]}
        groups = {
            "edited": [r for r in new if r["url"] in urls],
            "added": diff["added"],
            "removed": diff["removed"],
        }
        diff["summary"] = "; ".join(_named(how, pages) for how, pages in groups.items() if pages)
        return diff


def _wall(crawled: CrawledLink) -> str | None:
    """Name the wall that a link redirects to. An unfollowed redirect is judged by its URL."""
    page = crawled.page or Page(b"<html>", content_type="text/html")
    return find_wall(crawled.route[0].url, crawled.location or "", page.body, page.content_type)


def _named(how: str, pages: list[dict[str, Any]]) -> str:
    names = [label(page, page["url"]) for page in pages[:3]] + ["…"] * (len(pages) > 3)
    return f"{len(pages)} {how}: {', '.join(names)}"
