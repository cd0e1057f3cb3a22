"""The `crawl` source kind: a whole site's new, gone and edited pages."""

import json
import logging
from collections.abc import Sequence
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from ujin.config.environment import Options
from ujin.crawl.opening import opened
from ujin.crawl.run import describe_cut
from ujin.crawl.site_copy import SiteCopy, carry_over
from ujin.crawl.spec import CrawlSpec, PolitenessConfig, ScopeConfig
from ujin.crawl.spider import run_crawl
from ujin.crawl.upgrade import reread, with_current_hashes, without_upgrade_effects
from ujin.diff import Diff, diff_json, diff_text
from ujin.diff.data import json_fingerprint, label
from ujin.diff.report import FieldChange
from ujin.errors import Broken, Doubtful, PollError
from ujin.extract.urls import page_key
from ujin.extract.walls import blocked_by
from ujin.poll.doubts import has_collapsed
from ujin.poll.source import Comparison, Reading, Recall, StoredReading, Verdict
from ujin.poll.upgrade import is_read_differently, predates_embedded_content
from ujin.poll.web import WebConfig, WebSource
from ujin.session import Session
from ujin.store.baseline import Baseline, BaselineVersion, Page, Validators
from ujin.utils.threads import compute

logger = logging.getLogger(__name__)

#: The baseline's pages, for the `fetch` of the poll that is running.
_earlier: ContextVar[Sequence[Page]] = ContextVar("earlier", default=())


class CrawlConfig(ScopeConfig, PolitenessConfig, WebConfig):
    pass


class CrawlPollable(WebSource[CrawlConfig]):
    """Crawls a site at each poll, and compares its pages.

    The baseline starts with an index in JSON: a record and the text of each page of the site, the
    URLs that are gone, and whether the crawl got everywhere. The raw pages follow it.
    """

    stored_name = "CrawlPollable"
    Config = CrawlConfig

    def default_key(self) -> str:
        return f"crawl:{self.url}"

    def origin(self) -> list[Any]:
        # Another scope has other pages, which are no change, so it needs another baseline.
        scope = self.config.model_dump(include=set(ScopeConfig.model_fields), exclude_defaults=True)
        return ["crawl", self.url, scope]

    async def examine(
        self, session: Session, version: BaselineVersion | None, recall: Recall, **keys: Any
    ) -> Verdict:
        # A page whose secrets were removed has links that lead nowhere, so it is fetched again.
        is_usable = version and version.rule == str(self.rule_id(session)) and not self.redactor
        baseline = await recall() if is_usable else None
        token = _earlier.set(baseline.pages if baseline else ())
        try:
            return await super().examine(session, version, recall, **keys)
        finally:
            _earlier.reset(token)

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        keys = self.config.model_dump(exclude={"url", "key"})
        spec = CrawlSpec.parse(keys | {"urls": [self.config.url], "mode": "ephemeral"})
        records, gone, unread, errors, differing = [], [], [], [], []
        walled, sizes = dict[str, str](), dict[str, int]()
        copy = SiteCopy(_earlier.get(), session.resources.options.max_result_bytes)
        async with opened(session, spec, modes=()) as crawl, aclosing(run_crawl(crawl)) as results:
            crawl.recall = copy.recall
            async for crawled in results:
                if crawled.location and (wall := await compute(crawled.wall)):
                    if crawled.route[0].depth == 0:
                        raise blocked_by(wall, crawled.location)
                    walled[crawled.route[0].key] = page_key(crawled.location)
                if crawled.result:
                    url, outline = crawled.result["url"], crawled.fields["outline"]
                    sizes[page_key(url)] = outline["size"]
                    if outline["overrules_container"] or (
                        crawled.page and await compute(is_read_differently, crawled.page)
                    ):
                        differing.append(url)
                    records.append({"url": url} | {k: outline[k] for k in ("title", "fingerprint")})
                    copy.add(crawled, is_linked=spec.follows_links)
                elif crawled.exception and crawled.route[0].depth == 0:
                    raise crawled.exception
                elif crawled.is_gone:
                    gone.append(crawled.route[0].key)
                elif isinstance(crawled.exception, Broken):  # a download, unless it has been a page
                    unread.append(crawled.route[-1].key)
                elif crawled.end == "failed":
                    errors.append(f"{crawled.url}: {crawled.error}")
            is_whole = not crawl.frontier.counts["waiting"]
        if cut_short := crawl.frontier.cut_short:
            logger.info("%s: %s", self.url, describe_cut(cut_short))
        if copy.left_out:
            self.warn("its pages are over UJIN_MAX_RESULT_BYTES, so only a hash of some is kept")
        if not records:
            raise PollError(errors[0]) if errors else Broken("the crawl found no page")
        body: dict[str, Any] = {"records": records, "gone": sorted(gone), "unread": sorted(unread)}
        body |= {"read_differently": sorted(differing), "kept": copy.entries}
        body |= {"walled": walled, "sizes": sizes, "is_whole": is_whole and not errors}
        index = (await compute(json.dumps, body)).encode()
        return [Page(index, status=200, gaps=tuple(errors[:100])), *copy.pages]

    async def revise(self, session: Session, pages: Sequence[Page]) -> Sequence[Page]:
        return await reread(pages, self.fetcher(session))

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
        index = json.loads(old[0].body) if old else {"records": []}
        before = [(page_key(record["url"]), record) for record in index["records"]]
        had, sizes = dict(before).keys(), index.get("sizes", {})
        # A page that has gone behind a sign-in stands as it was, and the sign-in page is not new.
        walls = {wall for key, wall in now["walled"].items() if key in had}
        now["records"] = [r for r in now["records"] if page_key(r["url"]) not in walls - had]
        if not now["is_whole"] or walls or had & now["unread"]:
            known = {*now["gone"], *(page_key(record["url"]) for record in now["records"])}
            now["records"] += [record for key, record in before if key not in known]
        kept = {page_key(record["url"]) for record in now["records"]}
        now["sizes"] = {k: size for k, size in (sizes | now["sizes"]).items() if k in kept}
        now["kept"], pages = carry_over(now, index, [*old[1:], *new[1:]])
        return [replace(new[0], body=json.dumps(now).encode(), gaps=()), *pages]

    def decide(
        self, old: Baseline | None, pages: Sequence[Page], *args: Any, **keys: Any
    ) -> Verdict:
        """After an upgrade, accept what differs only because the pages are now read differently."""
        if old and old.pages:
            old = replace(old, pages=without_upgrade_effects(old.pages, pages))
        if old and old.pages and predates_embedded_content(old.version):
            old = replace(old, pages=with_current_hashes(old.pages, pages))
        return super().decide(old, pages, *args, **keys)

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        index = json.loads(pages[0].body)
        records, kept = index["records"], index.get("kept", {})
        texts = {url: entry["text"] for url, entry in kept.items()}
        return Reading(json_fingerprint(records), records, {"records": records, "texts": texts})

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
        """Compare the records, and add the lines that differ in each page as its `text`."""
        old = old or {"records": [], "texts": {}}
        diff = diff_json(old["records"], new["records"], item_key="url")
        urls = {change["key"] for change in diff["changed"]}
        edited, texts = [], []
        for record in (record for record in new["records"] if record["url"] in urls):
            name, (before, after) = (
                _name(record),
                (v["texts"].get(record["url"]) for v in (old, new)),
            )
            if before is not None and after is not None and before != after:
                lines = diff_text(before, after)
                removed, added = ("\n".join(lines[side]) for side in ("removed", "added"))
                texts.append(FieldChange(key=record["url"], field="text", old=removed, new=added))
                name += f" ({lines['summary']})"
            edited.append(name)
        groups = {"edited": edited} | {
            how: [*map(_name, diff[how])] for how in ("added", "removed")
        }
        diff["changed"][:0] = texts
        diff["summary"] = "; ".join(_listed(how, names) for how, names in groups.items() if names)
        return diff


def _name(record: dict[str, Any]) -> str:
    return label(record, record["url"])


def _listed(how: str, names: list[str]) -> str:
    return f"{len(names)} {how}: {', '.join(names[:3] + ['…'] * (len(names) > 3))}"
