"""The `list` kind: the items of one page, or of a paginated series, as records."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

from ujin.config import Text
from ujin.config.environment import Options
from ujin.config.secrets import without_credentials
from ujin.diff import Diff, diff_records
from ujin.diff.data import json_fingerprint
from ujin.diff.report import FieldChange
from ujin.diff.window import within_limit
from ujin.extract.listing import Item, Listing, ScrapeRules
from ujin.extract.noise import RELATIVE_TIME
from ujin.fetch.escalation import page_rendering
from ujin.poll.doubts import size_of
from ujin.poll.forms import RequestKeys, request_identity, submit
from ujin.poll.source import Comparison, Reading, StoredReading
from ujin.poll.web import RenderableConfig, WebSource, document_of, hinting_at_scripts, next_page
from ujin.session import Session
from ujin.store.baseline import Page, Validators
from ujin.utils.threads import compute
from ujin.utils.urls import host_of


class ListConfig(ScrapeRules, RenderableConfig, RequestKeys):
    allow_empty: bool = False
    item_key: Text | None = None


class _Value(NamedTuple):
    records: list[Item]
    #: The running total of records after each page.
    counts: list[int]
    #: Whether the config would read more pages than were stored, as after raising `max_pages`.
    cut_short: bool = False
    #: The records beyond the limit, on the pages that were read.
    beyond: Sequence[Item] = ()
    #: The currency of each price field, if all its values have the same.
    currencies: Mapping[str, str] = MappingProxyType({})


class ListPollable(WebSource[ListConfig]):
    stored_name = "ListPollable"
    Config = ListConfig

    @property
    def first_url(self) -> str:
        return without_credentials(self.config.list_url or self.url)

    def origin(self) -> list[Any]:
        return ["list", self.first_url, self.config.render, *request_identity(self.config)]

    @property
    def conditional(self) -> bool:
        pagination = self.config.pagination
        is_plain = self.config.is_plain_get and not self.config.render
        return is_plain and (pagination is None or pagination.max_pages == 1)

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        fetcher = self.fetcher(session, host_of(self.first_url))
        listing, pages = Listing(self.config), list[Page]()
        url: str | None = self.first_url
        while url:
            if pages or self.config.is_plain_get:
                screenshot = self.config.screenshot and not pages
                render = page_rendering(session, url, self.config.render, screenshot)
                page = await next_page(fetcher, url, pages, validators, render=render)
            else:
                page = await submit(fetcher, self.config, url)
            pages.append(page)
            if page.status == 304 or not self.config.pagination:
                break
            url = await compute(lambda: listing.add(document_of(pages[-1])))
        if listing.ends_blank:  # some sites end a list this way, but it may be an outage
            pages[-1] = replace(pages[-1], gaps=(*pages[-1].gaps, "a next page has no item"))
        return pages

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        listing, counts, next_url = Listing(self.config), list[int](), None
        with hinting_at_scripts(pages[0], rendered=self.config.render):
            for page in pages:
                next_url = listing.add(document_of(page))
                counts.append(len(listing.items))
                if next_url is None:
                    break
            if not self.config.allow_empty:
                listing.check()
        items, pagination = listing.items, self.config.pagination
        self.check_fields(items, item_key=[self.config.item_key])
        if pagination and "max_pages" not in pagination.model_fields_set:
            self.warn("only its first page is read, since pagination has no max_pages")
        records, beyond = map(self._records, (items, listing.all_items[len(items) :]))
        currencies = {
            name: min(all_) for name, all_ in listing.currencies.items() if len(all_) == 1
        }
        value = _Value(records, counts, bool(next_url), beyond, currencies)
        return Reading(json_fingerprint(records), items, value)

    def _records(self, items: list[Item]) -> list[Item]:
        return items if self.config.fields else [_compared(item) for item in items]

    def size(self, reading: Reading) -> int:
        return size_of(reading.value.records)

    def value_of(self, payload: Any) -> _Value:
        return _Value(self._records(payload), [len(payload)])

    def compare(self, past: StoredReading | None, new: Reading) -> Comparison:
        if past and not past.matches(new) and past.reading and past.reading.value.cut_short:
            # Records that only the raised limit reaches are not new.
            old_count = new.value.counts[: len(past.reading.value.counts)][-1]
            within = new.value.records[:old_count]
            if json_fingerprint(within) == past.reading.fingerprint:
                return Comparison(changed=False)
            return Comparison(
                True, diff=self.diff(past.reading.value, new.value._replace(records=within))
            )
        if past and past.reading and (limit := self.config.most_items):
            old, now = ([*r.value.records, *r.value.beyond] for r in (past.reading, new))
            window = within_limit(old, now, limit, self._key, set(past.baseline.memory or ()))
            if json_fingerprint(window.old) == json_fingerprint(window.new):
                return Comparison(changed=False, memory=window.unannounced)
            diff = self.diff(
                past.reading.value._replace(records=window.old),
                new.value._replace(records=window.new),
            )
            return Comparison(True, None, diff, window.unannounced)
        return super().compare(past, new)

    def diff(self, old: _Value | None, new: _Value) -> Diff:
        diff = diff_records(old.records if old else [], new.records, self._key)
        for change in [*diff["changed"]]:
            if old and (currency := new.currencies.get(change["field"])):
                diff.setdefault("currencies", {})[change["field"]] = currency
                before = old.currencies.get(change["field"], currency)
                if before != currency and "currency" not in (self.config.fields or ()):
                    switch = FieldChange(
                        key=change["key"], field="currency", old=before, new=currency
                    )
                    diff["changed"].append(switch)
        return diff

    @property
    def _key(self) -> str | None:
        return self.config.item_key or (None if self.config.fields else "url")


def _compared(item: Item) -> Item:
    """Drop `published_raw` if it repeats `published`, or is relative like "3 hours ago"."""
    if "published" in item or RELATIVE_TIME.search(item.get("published_raw", "")):
        return {name: value for name, value in item.items() if name != "published_raw"}
    return item
