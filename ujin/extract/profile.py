"""The models for the keys of a per-domain rule that say how to extract a site's pages."""

from typing import Annotated, Literal

import regex
from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt

from ujin.config import Config, Text, Texts, listed
from ujin.config.patterns import Pattern, compiled, limited
from ujin.extract.tree import XPATH, Element, checked_selector, select

Selector = Annotated[Text, AfterValidator(checked_selector)]
Selectors = Annotated[tuple[Selector, ...], BeforeValidator(listed)]
Patterns = Annotated[tuple[Pattern, ...], BeforeValidator(listed)]
Strategy = Literal["jsonld", "schema", "regex", "llm", "cluster", "trafilatura"]
XPath = Annotated[Text, AfterValidator(lambda text: checked_selector(XPATH + text))]
XPaths = Annotated[tuple[XPath, ...], BeforeValidator(listed)]


def search(pattern: str, text: str, seconds: float, flags: int = 0) -> regex.Match[str] | None:
    with limited(pattern, seconds):
        return compiled(pattern, flags).search(text, timeout=seconds)


class ArticleSelectors(Config):
    body: Selectors = ()
    title: Selectors = ()
    byline: Selectors = ()
    #: The names of meta tags, or selectors.
    published_meta: Texts = ()


class SchemaRules(Config):
    title_xpath: XPaths = ()
    content_xpath: XPaths = ()
    author_xpath: XPaths = ()
    date_xpath: XPaths = ()
    title_selector: Selectors = ()
    content_selector: Selectors = ()
    author_selector: Selectors = ()
    date_selector: Selectors = ()


class RegexSettings(Config):
    """Patterns to find in the page's source. Each gives its first group, or its whole match."""

    title: Pattern | None = None
    content: Pattern | None = None
    author: Pattern | None = None
    date: Pattern | None = None


class LlmSettings(Config):
    api_name: Text | None = None
    #: Further instructions for the model.
    prompt: Text | None = None
    system_prompt: Text | None = None
    temperature: float | None = Field(None, ge=0, le=2)


class ClusterSettings(Config):
    min_blocks: int = Field(3, ge=2)
    min_chars: NonNegativeInt = 20


class Profile(Config):
    """A rule's `extract` key, which says where a site has its headlines and its articles."""

    link_selectors: Selectors = ()
    link_excludes: Selectors = ()
    url_path_must_match: Patterns = ()
    url_path_deny_patterns: Patterns = ()
    title_deny_patterns: Patterns = ()
    title_strip_prefixes: Texts = ()
    title_strip_suffixes: Texts = ()
    min_title_chars: NonNegativeInt | None = None
    article: ArticleSelectors = Field(default_factory=ArticleSelectors)

    def excluded(self, root: Element) -> set[Element]:
        return {match for selector in self.link_excludes for match in select(root, selector)}

    def strip_title(self, text: str) -> str:
        for prefix in self.title_strip_prefixes:
            text = text.removeprefix(prefix).lstrip()
        for suffix in self.title_strip_suffixes:
            text = text.removesuffix(suffix).rstrip()
        return text

    def allows(self, path: str, title: str, seconds: float) -> bool:
        def matches(patterns: tuple[str, ...], text: str) -> bool:
            return any(search(pattern, text, seconds) for pattern in patterns)

        if self.url_path_must_match and not matches(self.url_path_must_match, path):
            return False
        is_denied = matches(self.url_path_deny_patterns, path)
        return not (is_denied or matches(self.title_deny_patterns, title))


class ExtractionRules(Config):
    """The keys of a rule that extraction uses."""

    extract: Profile = Field(default_factory=Profile)
    strategy_order: Annotated[tuple[Strategy, ...], BeforeValidator(listed)] = ()
    schema_rules: SchemaRules = Field(default_factory=SchemaRules)
    regex_settings: RegexSettings = Field(default_factory=RegexSettings)
    llm_settings: LlmSettings = Field(default_factory=LlmSettings)
    cluster_settings: ClusterSettings = Field(default_factory=ClusterSettings)

    @property
    def picks_content(self) -> bool:
        schema = self.schema_rules
        selectors = self.extract.article.body + schema.content_xpath + schema.content_selector
        return bool(self.strategy_order or selectors or self.regex_settings.content)
