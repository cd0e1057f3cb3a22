"""The `marketplace_search` and `amazon_search` kinds: the products that a shop's search finds."""

import json
import random
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

from pydantic import Field, PositiveInt, model_validator

from ujin.config import Caller, Duration, FilePath, Json, Text, Texts
from ujin.config.environment import Options
from ujin.config.secrets import without_credentials
from ujin.diff import diff_json
from ujin.diff.window import within_limit
from ujin.errors import Broken, ConfigError
from ujin.extract.products import Keyterms, Product, ShopEngine, ShopProfile
from ujin.fetch import FetchConfig, Fetcher, UrlConfig
from ujin.poll.shops import Shop, find_profile, search_url
from ujin.poll.source import Comparison, Reading, Source, SourceConfig, StoredReading
from ujin.session import Session
from ujin.store.baseline import Page, Validators
from ujin.utils.threads import block, compute
from ujin.utils.values import encodable, fingerprint

#: A category, and a term to search for.
Search = tuple[str | None, str]

# The currencies of the Amazon domains that show only a bare $, ¥ or kr.
_AMAZON_CURRENCIES = {"ca": "CAD", "au": "AUD", "mx": "MXN", "sg": "SGD", "cn": "CNY"}


class ShopConfig(FetchConfig, SourceConfig):
    profiles: dict[Text, Json] = Field(default_factory=dict)
    profiles_path: FilePath | None = None
    engine: ShopEngine | None = None
    headless: bool | None = None
    max_results: PositiveInt
    with_description: bool = False
    detail_cache: bool = False
    detail_cache_ttl_secs: Duration = 604_800.0
    allow_empty: bool = False


class MarketplaceConfig(ShopConfig):
    profile: Text
    categories: Keyterms | None = None
    terms_per_poll: PositiveInt = 3
    max_results: PositiveInt = 8
    timeout_secs: Duration = 40.0
    seed: int | Text | None = None


class AmazonConfig(ShopConfig):
    term: Text | None = None
    terms: Texts = ()
    domain: Text | None = None
    max_results: PositiveInt = 1
    category: Text | None = None
    timeout_secs: Duration = 30.0

    @model_validator(mode="after")
    def _needs_a_term(self) -> Self:
        if not (self.term or self.terms):
            raise ValueError("missing required config key 'term' (or 'terms')")
        return self


S = TypeVar("S", bound=ShopConfig)


class _ShopSource(Source[S]):
    """The base class of shop searches. A poll stores one JSON page of products by search term."""

    name: str

    def _configure(self, config: S) -> None:
        super()._configure(config)
        profile = self._profile()  # report a bad profile now; each poll reads it again
        self._url = without_credentials(self._url_config(profile).url)
        if not self._searches(profile):
            raise ConfigError(f"the profile {self.name!r} has no keyterms; give it 'categories'")

    @classmethod
    def from_config(cls, config: Mapping[str, Any], caller: Caller | None = None) -> Self:
        source = super().from_config(config, caller)
        source._url_config(source._profile(), caller)
        return source

    @property
    def url(self) -> str:
        return self._url

    @abstractmethod
    def _searches(self, profile: ShopProfile) -> list[Search]: ...

    def _profile(self) -> ShopProfile:
        config = self.config
        profile = find_profile(self.name, config.profiles, config.profiles_path)
        return profile.model_copy(update={"engine": config.engine or profile.engine})

    def _url_config(self, profile: ShopProfile, caller: Caller | None = None) -> UrlConfig:
        keys = self.config.model_dump(include=set(FetchConfig.model_fields))
        if caller and profile.engine in ("browser", "selenium"):
            try:
                caller.check_engine(None if profile.engine == "browser" else profile.engine)
            except ValueError as error:
                raise ConfigError(str(error)) from None
        try:
            return UrlConfig.parse(keys | {"url": search_url(profile, "")}, caller)
        except ConfigError as error:
            raise ConfigError(f"the search_url of the profile {self.name!r}: {error}") from None

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        config, profile = self.config, await block(self._profile)
        shop = Shop(
            Fetcher(session, self._url_config(profile), polling=True), profile, config.headless
        )
        keep_secs = config.detail_cache_ttl_secs if config.detail_cache else None
        by_term: dict[str, list[Product]] = {}
        for category, term in await compute(self._searches, profile):
            products = await shop.search(term, config.max_results)
            if config.with_description:
                products = [await shop.describe(product, keep_secs) for product in products]
            by_term[term] = [{"source": self.name, **p, "category": category} for p in products]
        if not (config.allow_empty or any(by_term.values())):
            raise Broken(f"no product was found for {[*by_term][-1]!r}: {shop.why_none}")
        text = encodable(json.dumps(by_term))
        return [Page(text.encode(), content_type="application/json", status=200)]

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        by_term: dict[str, list[Product]] = json.loads(pages[0].body)
        products = _joined(by_term)
        return Reading(fingerprint(_by_id(products)), products, by_term)

    def compare(self, past: StoredReading | None, new: Reading) -> Comparison:
        """Compare each term with its own last search, since each poll may sample other terms."""
        known: dict[str, list[Product]] = (past and past.baseline.memory) or {}
        memory = known | new.value
        if past is None:
            return Comparison(changed=True, memory=memory)
        limit, current = self.config.max_results, _by_id(new.payload)
        old = _joined({term: known.get(term, []) for term in new.value})
        # A product that newer ones have pushed past `max_results` has not been removed.
        stayed = {
            product["source_id"]
            for term, products in new.value.items()
            for product in within_limit(known.get(term, []), products, limit, "source_id").old
        }
        old = [p for p in old if p["source_id"] in stayed or p["source_id"] in current]
        if _by_id(old) == current:
            return Comparison(changed=False, memory=memory)
        diff = diff_json(old, new.payload, item_key="source_id")
        return Comparison(changed=True, diff=diff, memory=memory)


class MarketplaceSearchPollable(_ShopSource[MarketplaceConfig]):
    stored_name = "MarketplaceSearchPollable"
    Config = MarketplaceConfig

    def _configure(self, config: MarketplaceConfig) -> None:
        self.name = config.profile
        super()._configure(config)

    def default_key(self) -> str:
        return "marketplace_search"

    def origin(self) -> list[Any]:
        return ["marketplace_search", self.name, self.config.categories]

    def _searches(self, profile: ShopProfile) -> list[Search]:
        groups = self.config.categories or profile.keyterms
        categories = {term: category for category, terms in groups.items() for term in terms}
        count = min(self.config.terms_per_poll, len(categories))
        chosen = set(random.Random(self.config.seed).sample(list(categories), count))
        return [(category, term) for term, category in categories.items() if term in chosen]


class AmazonSearchPollable(_ShopSource[AmazonConfig]):
    stored_name = "AmazonSearchPollable"
    Config, name = AmazonConfig, "amazon"

    def default_key(self) -> str:
        return "amazon_search" if self.config.terms else f"amazon:{self.config.term}"

    def origin(self) -> list[Any]:
        return ["amazon_search", self.config.domain, self.config.term, self.config.terms]

    def _profile(self) -> ShopProfile:
        profile = super()._profile()
        if not (domain := self.config.domain):
            return profile
        currency = _AMAZON_CURRENCIES.get(domain.rpartition(".")[2], profile.currency)
        domain = f"www.{domain}" if domain.startswith("amazon.") else domain
        return profile.model_copy(update={"domain": domain, "currency": currency})

    def _searches(self, profile: ShopProfile) -> list[Search]:
        terms = dict.fromkeys(filter(None, [self.config.term, *self.config.terms]))
        return [(self.config.category, term) for term in terms]


def _joined(by_term: dict[str, list[Product]]) -> list[Product]:
    products: dict[str, Product] = {}
    for product in (product for listed in by_term.values() for product in listed):
        products.setdefault(product["source_id"], product)
    return list(products.values())


def _by_id(products: list[Product]) -> dict[str, Product]:
    """Index products without their order and URLs, which vary with the search and the engine."""
    addresses = dict.fromkeys(["url", "image_url", "images"])
    return {product["source_id"]: product | addresses for product in products}
