"""The `article` mode, which finds the main content of any page."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cssselect import SelectorError
from lxml import etree

from ujin.extract.blocks import repeated_blocks
from ujin.extract.content import main_text
from ujin.extract.content.page_type import STORY_TYPE
from ujin.extract.dates import utc
from ujin.extract.document import Document, Source
from ujin.extract.jsonld import names_in, types_of
from ujin.extract.metadata import extract_metadata
from ujin.extract.text import html_to_text, text_of
from ujin.extract.tree import select

if TYPE_CHECKING:
    from ujin.extract.profile import ExtractionRules

#: Some of `text`, `title`, `byline` and `published`, as one strategy finds them.
Parts = dict[str, str | None]

#: The key under which an article holds the page's text until the `llm` strategy has read it.
FOR_MODEL = "for_model"

# The sign with which documentation links each heading to itself.
_PERMALINK = re.compile(r" ?[¶\uf0c1]$", re.MULTILINE)


def extract_article(html: Source, base_url: str = "") -> dict[str, Any] | None:
    """Return `{url, title, text, byline, published, language, top_image}`, or None if blank."""
    return article(Document.of(html, base_url))


def article(
    page: Document, rule: "ExtractionRules | None" = None, seconds: float = 1.0, text: str = ""
) -> dict[str, Any] | None:
    """Return the article by the first strategy that finds text. Each regex may take `seconds`.

    A `text` that is given stands in for the main text, which then need not be found.
    """
    strategies: dict[str, Callable[[], Parts]] = {
        "jsonld": lambda: _from_jsonld(page),
        "schema": lambda: _from_selectors(page, rule) if rule else {},
        "regex": lambda: _from_patterns(page, rule, seconds) if rule else {},
        "llm": lambda: {FOR_MODEL: text_of(page.root)},
        "cluster": lambda: _from_blocks(page, rule) if rule else {},
        "trafilatura": lambda: {"text": text or main_text(page)},
    }
    parts: Parts = {}
    order = (rule and rule.strategy_order) or ("schema", "regex", "trafilatura")
    # The model is called later, by a process with network access. It may fail, so add a fallback.
    for name in (*order, "trafilatura") if "llm" in order else order:
        # Parts from an earlier strategy are kept, although that strategy found no text.
        parts = {key: value for key, value in strategies[name]().items() if value} | parts
        if parts.get("text"):
            return _completed(page, parts) | {k: v for k, v in parts.items() if k == FOR_MODEL}
    return None


def _from_blocks(page: Document, rule: "ExtractionRules") -> Parts:
    settings = rule.cluster_settings
    blocks = repeated_blocks(page.root, settings.min_blocks, settings.min_chars)
    return {"text": "\n\n".join(blocks)}


def _completed(page: Document, parts: Parts) -> dict[str, Any]:
    facts, declared = extract_metadata(page), _from_jsonld(page)
    heading = next(filter(None, map(text_of, page.container.iter("h1"))), "")
    author = facts.get("author", "")
    times = (t for t in page.root.iter("time") if list(t.iterancestors("article", "main")))
    first_time = next((time.get("datetime") for time in times), None)
    return {
        "url": page.url,
        "title": parts.get("title")
        or page.meta("og:title")
        or declared.get("title")
        or _PERMALINK.sub("", heading).replace("\n", " ")
        or facts.get("title"),
        "text": _PERMALINK.sub("", parts["text"] or ""),
        "byline": parts.get("byline")
        or declared.get("byline")
        or (author if author and "://" not in author else _byline(page)),
        "published": utc(parts.get("published")) or facts.get("published") or utc(first_time),
        "language": facts.get("language"),
        "top_image": page.resolve(page.meta("og:image", "twitter:image") or declared.get("image")),
    }


def _byline(page: Document) -> str | None:
    path = (
        "(/descendant::*/@rel[.='author'] | /descendant::*/@itemprop[.='author']"
        " | /descendant::*/@class[.='author' or contains(., 'byline')])/.."
    )
    lines = (text_of(element).partition("\n")[0] for element in page.root.xpath(path)[:5])
    return next((re.sub(r"(?i)^by:? ", "", line) for line in lines if 3 < len(line) < 80), None)


def _from_jsonld(page: Document) -> Parts:
    stories = [i for i in page.jsonld if any(map(STORY_TYPE.search, types_of(i)))]
    item = next((i for i in page.jsonld if i.get("articleBody")), stories[0] if stories else {})
    body = item.get("articleBody")
    body = "\n".join(names_in(body)) if isinstance(body, list) else body
    return {
        "text": html_to_text(body.replace("\n", "<br>")) if isinstance(body, str) else None,
        "title": next(iter(names_in(item.get("headline") or item.get("name"))), None),
        "byline": ", ".join(names_in(item.get("author"))),
        "published": next(iter(names_in(item.get("datePublished"))), None),
        "image": next(iter(names_in(item.get("image"), "url")), None),
    }


def _from_selectors(page: Document, rule: "ExtractionRules") -> Parts:
    wanted, schema = rule.extract.article, rule.schema_rules

    def texts(*selectors: str) -> list[str]:
        """Return the texts of the first selector that matches any text."""
        results = ([*filter(None, map(_text_of_match, select(page.root, s)))] for s in selectors)
        return next(filter(None, results), [""])

    dates = (page.meta(name.lower()) or _date_at(page, name) for name in wanted.published_meta)
    return {
        "text": "\n".join(texts(*wanted.body, *schema.content_xpath, *schema.content_selector)),
        "title": texts(*wanted.title, *schema.title_xpath, *schema.title_selector)[0],
        "byline": texts(*wanted.byline, *schema.author_xpath, *schema.author_selector)[0],
        "published": next(filter(None, dates), None)
        or next((_date_at(page, s) for s in (*schema.date_xpath, *schema.date_selector)), None),
    }


def _text_of_match(match: Any) -> str:
    if isinstance(match, str):
        return " ".join(match.split())
    return match.get("content") or text_of(match)


def _date_at(page: Document, selector: str) -> str | None:
    try:
        matches = select(page.root, selector)
    except (SelectorError, etree.XPathError):  # the name of a meta tag that is not there
        return None
    texts = (m if isinstance(m, str) else m.get("datetime") or _text_of_match(m) for m in matches)
    return next(texts, None)


def _from_patterns(page: Document, rule: "ExtractionRules", seconds: float) -> Parts:
    from ujin.extract.profile import search

    parts: Parts = {}
    keys = {"text": "content", "title": "title", "byline": "author", "published": "date"}
    for name, key in keys.items():
        pattern = getattr(rule.regex_settings, key)
        if pattern and (match := search(pattern, page.source, seconds, re.DOTALL)):
            parts[name] = html_to_text(match[1 if match.re.groups else 0] or "")
    return parts
