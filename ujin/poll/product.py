"""The `product` kind: the price and the stock on a product's own page."""

from collections.abc import Sequence
from typing import Any

from ujin.config.environment import Options
from ujin.diff import Diff
from ujin.diff.data import diff_record, json_fingerprint
from ujin.errors import Broken
from ujin.extract.document import Document
from ujin.extract.fields import FieldRule, Fields
from ujin.extract.offer import read_offer
from ujin.extract.prices import price_in
from ujin.extract.stock import availability
from ujin.fetch.escalation import page_rendering
from ujin.handlers.render import Render
from ujin.poll.source import Reading
from ujin.poll.web import WebConfig, WebSource, document_of, hinting_at_scripts
from ujin.session import Session
from ujin.store.baseline import Page
from ujin.utils.extras import need


class ProductConfig(WebConfig):
    render: bool = False
    fields: Fields | None = None
    allow_empty: bool = False


class ProductPollable(WebSource[ProductConfig]):
    stored_name = "ProductPollable"
    Config = ProductConfig

    def _configure(self, config: ProductConfig) -> None:
        need("web", "the product kind", "extruct")
        super()._configure(config)

    def origin(self) -> list[Any]:
        return ["product", self.url, self.config.render]

    def rendering(self, session: Session) -> Render | None:
        return page_rendering(session, self.url, self.config.render)

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        with hinting_at_scripts(pages[0], rendered=self.config.render):
            page = document_of(pages[0])
            product = read_offer(page)
            for name, rule in (self.config.fields or {}).items():
                product |= self._field(name, rule, page, product)
            # Shops often remove the price of a product that is out of stock.
            is_complete = product["price"] is not None or product["in_stock"] is False
            if not (is_complete or self.config.fields or self.config.allow_empty):
                raise Broken(
                    "the page has no price in JSON-LD, microdata or OpenGraph;"
                    " say where it is, as in fields: {price: .price}"
                )
        return Reading(json_fingerprint(product), product, product)

    def _field(
        self, name: str, rule: FieldRule, page: Document, product: dict[str, Any]
    ) -> dict[str, Any]:
        if name == "price" and rule.type is None:
            rule = rule.model_copy(update={"type": "price"})
        matches = rule.matches(page.root)
        values = {name: rule.value(matches, page)}
        if values[name] is None and not self.config.allow_empty:
            raise Broken(f"the field {name!r} matches no {rule.type or 'text'}")
        if name == "price" and product["currency"] is None:
            prices = filter(None, map(price_in, matches))
            values["currency"] = next((price.currency for price in prices), None)
        if name == "in_stock" and (known := availability(values[name])) is not None:
            values[name] = known
        return values

    def value_of(self, payload: Any) -> Any:
        return payload

    def diff(self, old: dict[str, Any] | None, new: dict[str, Any]) -> Diff:
        return diff_record(old or dict.fromkeys(new), new)
