"""The `product` kind: the price and the stock on a product's own page, at one shop or several."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from ujin.config import Url, listed
from ujin.config.environment import Options
from ujin.config.secrets import SECRET_NAME, hide_in_urls, secrets, without_credentials
from ujin.diff import Diff
from ujin.diff.data import json_fingerprint
from ujin.errors import Broken
from ujin.extract.document import Document
from ujin.extract.fields import FieldRule, Fields
from ujin.extract.offer import ProductReading, read_offer
from ujin.extract.prices import price_in
from ujin.extract.stock import availability
from ujin.fetch import Fetcher
from ujin.fetch.escalation import page_rendering
from ujin.handlers.render import Render
from ujin.poll import offers
from ujin.poll.product_diff import (
    ADDRESS,
    Record,
    diff_offers,
    diff_product,
    is_empty,
    without_address,
)
from ujin.poll.source import Comparison, Reading, RuleId, StoredReading, Verdict
from ujin.poll.web import RenderableConfig, WebSource, document_of, hinting_at_scripts
from ujin.session import Session
from ujin.store.baseline import Baseline, Page, Validators
from ujin.utils.extras import need
from ujin.utils.urls import shares_credentials

_MAX_URLS = 20
_ALWAYS_COMPARED = ("title", "price", "currency", "in_stock", "sku")
_SAY_WHERE = "say where it is, as in fields: {price: .price}"


class ProductConfig(RenderableConfig):
    url: Url = ""
    urls: Annotated[tuple[Url, ...], BeforeValidator(listed)] = ()
    fields: Fields | None = None
    allow_empty: bool = False

    @model_validator(mode="after")
    def _says_where(self) -> Self:
        if not (self.url or self.urls):
            raise ValueError("missing required config key 'url' (or 'urls')")
        if self.url and self.urls:
            raise ValueError("give either 'url' or 'urls', not both")
        if self.urls and self.screenshot:
            raise ValueError("a screenshot is of one page, so it needs 'url' and not 'urls'")
        if len(self.urls) > _MAX_URLS:
            raise ValueError(f"'urls' may have at most {_MAX_URLS} addresses")
        has_login = self.cookies or any(map(SECRET_NAME.search, self.headers or ()))
        if has_login and not all(shares_credentials(self.urls[0], url) for url in self.urls):
            raise ValueError(
                "cookies and secret headers would go to every shop in 'urls';"
                " put them in a per-domain rule"
            )
        return self


class ProductPollable(WebSource[ProductConfig]):
    """Watches one product. With `urls`, its payload is a list that has a record for each shop."""

    stored_name = "ProductPollable"
    Config = ProductConfig

    def __init__(self, url: str = "", *, timeout: float | None = None, **config: Any) -> None:
        self._configure(self.Config.parse({"url": url or None, "timeout_secs": timeout, **config}))

    def _configure(self, config: ProductConfig) -> None:
        need("web", "the product kind", "extruct")
        super()._configure(config)

    def default_key(self) -> str:
        return self.url or without_credentials(self.config.urls[0])

    def origin(self) -> list[Any]:
        urls = [without_credentials(url) for url in self.config.urls]
        return ["product", self.url or urls, self.config.render]

    @property
    def conditional(self) -> bool:
        return not self.config.urls

    def rendering(self, session: Session) -> Render | None:
        return page_rendering(session, self.url, self.config.render, self.config.screenshot)

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        if not self.config.urls:
            return await super().fetch(session, validators)

        async def get(url: str) -> Page:
            fetcher = Fetcher(session, self.config.model_copy(update={"url": url}), polling=True)
            return await fetcher.get(render=page_rendering(session, url, self.config.render))

        return await offers.fetch_each(self.config.urls, get)

    def decide(
        self,
        old: Baseline | None,
        pages: Sequence[Page],
        pages_digest: str,
        options: Options,
        rule_id: RuleId | None = None,
        cautious: bool = False,
        poll: int | None = None,
    ) -> Verdict:
        if not self.config.urls:
            return super().decide(old, pages, pages_digest, options, rule_id, cautious, poll)
        pages, failures = offers.with_last_good(old.pages if old else (), pages, self._product)
        # With no digest, the next poll is decided too, and so reports the same failure again.
        verdict = super().decide(old, pages, "" if failures else pages_digest, options, rule_id)
        verdict.result.error = failures and secrets.hide(failures)
        verdict.result.incomplete = failures is not None
        return verdict

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        if not self.config.urls:
            payload, compared = self._product(pages[0])
            return Reading(json_fingerprint(without_address(compared)), payload, compared)
        records, by_shop = [], {}
        for page in pages:
            payload, by_shop[page.request] = self._product(page)
            records.append({"shop": page.request} | payload | {"stale": page.status is None})
        settled = {shop: without_address(compared) for shop, compared in by_shop.items()}
        return Reading(json_fingerprint(settled), records, by_shop)

    def _product(self, page: Page) -> tuple[Record, Record]:
        """Return a page's payload, and the part of it in which a difference is a change."""
        with hinting_at_scripts(page, rendered=self.config.render):
            document = document_of(page)
            reading = read_offer(document)
            own: Record = {}
            for name, rule in (self.config.fields or {}).items():
                own |= self._field(name, rule, document, reading)
            values = reading.values | own
            if values["price"] is None and not self.config.fields:
                self._check_missing_price(reading)
        sources = reading.sources | dict.fromkeys(self.config.fields or (), "fields")
        notes = {"name": values["title"], "url": hide_in_urls(page.url), "sources": sources}
        payload = values | {name: note for name, note in notes.items() if name not in own}
        # Whoever names one size in the URL does not want to hear of the others.
        is_one = reading.is_one_variant and "variants" not in own
        return payload, {ADDRESS: notes["url"]} | values | ({"variants": None} if is_one else {})

    def _check_missing_price(self, reading: ProductReading) -> None:
        if reading.values["in_stock"] is False:  # shops often remove the price then
            return
        if reading.dispute:
            raise Broken(f"the price is in doubt: {reading.dispute}; {_SAY_WHERE}")
        if not self.config.allow_empty:
            raise Broken(f"the page has no price in its markup or by its title; {_SAY_WHERE}")

    def _field(self, name: str, rule: FieldRule, page: Document, reading: ProductReading) -> Record:
        if name == "price" and rule.type is None:
            rule = rule.model_copy(update={"type": "price"})
        matches = rule.matches(page.root)
        values = {name: rule.value(matches, page)}
        if values[name] is None and not self.config.allow_empty:
            raise Broken(f"the field {name!r} matches no {rule.type or 'text'}")
        if name == "price" and "currency" not in (self.config.fields or ()):
            usual = reading.values["currency"]
            if usual is None or reading.sources.get("price", "page") == "page":
                prices = filter(None, (price_in(match, usual) for match in matches))
                values["currency"] = next((price.currency for price in prices), usual)
        if name == "in_stock" and (known := availability(values[name])) is not None:
            values[name] = known
        return values

    def value_of(self, payload: Any) -> Any:
        """Recover the values that are known to have counted. A null may only have been unread."""
        own = self.config.fields or {}

        def compared(record: Record) -> Record:
            known = {key: record[key] for key in _ALWAYS_COMPARED if record.get(key) is not None}
            return known | {name: record.get(name) for name in own}

        if self.config.urls:
            return {record["shop"]: compared(record) for record in payload or ()}
        return payload and compared(payload)

    def compare(self, past: StoredReading | None, new: Reading) -> Comparison:
        comparison = super().compare(past, new)
        is_same = comparison.diff is not None and is_empty(comparison.diff)
        return Comparison(changed=False) if is_same else comparison

    def diff(self, old: Any, new: Any) -> Diff:
        if self.config.urls:
            return diff_offers(old or {}, new)
        return diff_product(old or dict.fromkeys(new), new)
