"""The `crawl` source kind: a whole site's new, gone and edited pages."""

import json
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from ujin.config.environment import Options
from ujin.crawl.opening import opened
from ujin.crawl.run import CrawledLink
from ujin.crawl.spec import CrawlSpec, PolitenessConfig, ScopeConfig
from ujin.diff import Diff, diff_json
from ujin.diff.data import json_fingerprint, label
from ujin.errors import Broken, Doubtful, PollError
from ujin.extract.urls import page_key
from ujin.extract.walls import blocked_by, find_wall
from ujin.poll.doubts import has_collapsed
from ujin.poll.source import Comparison, Reading, StoredReading
from ujin.poll.web import WebConfig, WebSource
from ujin.session import Session
from ujin.store.baseline import Page, Validators
from ujin.utils.threads import compute

_GONE = (404, 410)


class CrawlConfig(ScopeConfig, PolitenessConfig, WebConfig):
    pass


class CrawlPollable(WebSource[CrawlConfig]):
    """Its one page is JSON: the records, the URLs that are gone, and whether that is all."""

    stored_name = "CrawlPollable"
    Config = CrawlConfig

    def default_key(self) -> str:
        return f"crawl:{self.url}"

    def origin(self) -> list[Any]:
        # No page is kept to read again, so other knobs have to be another baseline.
        knobs = self.config.model_dump(include=set(ScopeConfig.model_fields), exclude_defaults=True)
        return ["crawl", self.url, knobs]

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        keys = self.config.model_dump(exclude={"url", "key"})
        spec = CrawlSpec.parse(keys | {"urls": [self.config.url], "mode": "ephemeral"})
        records, gone, unread, faults = [], [], [], []
        walled, sizes = dict[str, str](), dict[str, int]()
        async with opened(session, spec, modes=()) as crawl, aclosing(crawl.visits()) as visits:
            async for visited in visits:
                if visited.location and (wall := await compute(_wall, visited)):
                    if visited.route[0].depth == 0:
                        raise blocked_by(wall, visited.location)
                    walled[visited.route[0].key] = page_key(visited.location)
                if visited.result:
                    outline = visited.fields["outline"]
                    sizes[page_key(visited.result["url"])] = outline["size"]
                    records.append(
                        {"url": visited.result["url"]}
                        | {k: outline[k] for k in ("title", "fingerprint")}
                    )
                elif visited.fault and visited.route[0].depth == 0:
                    raise visited.fault
                elif visited.fault and visited.fault.status in _GONE:
                    gone.append(visited.route[0].key)
                elif isinstance(visited.fault, Broken):  # a download, unless it has been a page
                    unread.append(visited.route[-1].key)
                elif visited.end == "failed":
                    faults.append(f"{visited.url}: {visited.error}")
            is_whole = not crawl.frontier.counts["waiting"]
        if not records:
            raise PollError(faults[0]) if faults else Broken("the crawl found no page")
        body: dict[str, Any] = {"records": records, "gone": sorted(gone), "unread": sorted(unread)}
        body |= {"walled": walled, "sizes": sizes, "is_whole": is_whole and not faults}
        return [Page(json.dumps(body).encode(), status=200, gaps=tuple(faults[:100]))]

    def validators(self, pages: Sequence[Page]) -> Validators | None:
        return None

    def caveat(self, pages: Sequence[Page]) -> str | None:
        faults = pages[0].gaps
        return (
            f"{len(faults)} page(s) failed, and stand as they were: {faults[0]}" if faults else None
        )

    def mend(self, old: Sequence[Page], new: Sequence[Page]) -> Sequence[Page]:
        """If it did not get everywhere, only a page that says that it is gone is."""
        found = json.loads(new[0].body)
        before = [(page_key(r["url"]), r) for page in old for r in json.loads(page.body)["records"]]
        had = dict(before).keys()
        sizes = {
            k: size for page in old for k, size in json.loads(page.body).get("sizes", {}).items()
        }
        # A page that has gone behind a sign-in stands as it was, and the sign-in page is not new.
        walls = {wall for key, wall in found["walled"].items() if key in had}
        found["records"] = [r for r in found["records"] if page_key(r["url"]) not in walls - had]
        if not found["is_whole"] or walls or had & found["unread"]:
            known = {*found["gone"], *(page_key(record["url"]) for record in found["records"])}
            found["records"] += [record for key, record in before if key not in known]
        kept = {page_key(record["url"]) for record in found["records"]}
        found["sizes"] = {k: size for k, size in (sizes | found["sizes"]).items() if k in kept}
        return [replace(new[0], body=json.dumps(found).encode(), gaps=())]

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


def _wall(visited: CrawledLink) -> str | None:
    """A redirect that was not followed is judged by its address alone."""
    page = visited.page or Page(b"<html>", content_type="text/html")
    return find_wall(visited.route[0].url, visited.location or "", page.body, page.content_type)


def _named(how: str, pages: list[dict[str, Any]]) -> str:
    names = [label(page, page["url"]) for page in pages[:3]] + ["…"] * (len(pages) > 3)
    return f"{len(pages)} {how}: {', '.join(names)}"
