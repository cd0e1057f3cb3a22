"""The table of extraction modes. Each mode turns a page into some fields of a scrape result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ujin.extract.article import article
from ujin.extract.contacts import extract_contacts
from ujin.extract.content.page_type import is_declared_article
from ujin.extract.document import Document, Source
from ujin.extract.images import extract_images
from ujin.extract.links import headlines
from ujin.extract.markdown import extract_markdown
from ujin.extract.metadata import extract_feeds, extract_metadata
from ujin.extract.outline import light_outline, outline
from ujin.extract.structured import extract_structured
from ujin.extract.tables import MOST_CELLS, extract_table_sets

if TYPE_CHECKING:
    from ujin.extract.profile import ExtractionRules

Fields = dict[str, Any]


@dataclass(frozen=True)
class ExtractOptions:
    """The site's extraction rule, and the limits on time and size that every mode obeys."""

    rule: "ExtractionRules | None" = None
    regex_secs: float = 1.0
    most_cells: int = MOST_CELLS
    most_bytes: int = 128 * 1024 * 1024


def extract_html(html: Source, base_url: str = "") -> str:
    """Return the page's source as text."""
    return Document.of(html, base_url).source


def extract_auto(html: Source, base_url: str = "") -> dict[str, Any] | list[dict[str, str]]:
    """Return the article if the page is one, and otherwise the page's headlines."""
    [result] = _auto(Document.of(html, base_url), ExtractOptions()).values()
    return result  # type: ignore[no-any-return]


def _links(page: Document, options: ExtractOptions) -> Fields:
    return {
        "links": headlines(page, options.rule.extract if options.rule else None, options.regex_secs)
    }


def _article(page: Document, options: ExtractOptions) -> Fields:
    return {"article": article(page, options.rule, options.regex_secs)}


def _crawled_article(takes_container: Callable[[Document], bool]) -> Callable[..., Fields]:
    """Build an `article` mode that takes the whole text of some pages' containers, to be quick."""

    def read(page: Document, options: ExtractOptions) -> Fields:
        text = page.container_text if takes_container(page) else ""
        return {"article": article(page, options.rule, options.regex_secs, text)}

    return read


def _auto(page: Document, options: ExtractOptions) -> Fields:
    links, story = _links(page, options), _article(page, options)
    lines = story["article"]["text"].splitlines() if story["article"] else []
    titles = {link["text"] for link in links["links"]}
    prose = sum(len(line) for line in lines if len(line.encode()) >= 60 and line not in titles)
    # A front page may call itself an article, and have a blurb under each headline.
    declared = is_declared_article(page) and urlsplit(page.url).path.strip("/")
    per_link = 20 if declared and len(page.root.findall(".//h1")) < 3 else 350
    return story if lines and (prose >= per_link * len(titles)) else links


def _tables(page: Document, options: ExtractOptions) -> Fields:
    sets = extract_table_sets(page, most_cells=options.most_cells)
    return {"tables": [row for table in sets for row in table["rows"]], "table_sets": sets}


def _plain(name: str, extract: Callable[[Document], Any]) -> Callable[..., Fields]:
    return lambda page, _: {name: extract(page)}


#: The first field that a mode returns names the result's kind, and is the one fingerprinted.
MODES: dict[str, Callable[[Document, ExtractOptions], Fields]] = {
    "links": _links,
    "article": _article,
    "auto": _auto,
    "structured": _plain("structured", extract_structured),
    "tables": _tables,
    "images": _plain("images", extract_images),
    "metadata": _plain("metadata", extract_metadata),
    "feeds": _plain("feeds", extract_feeds),
    "contacts": _plain("contacts", extract_contacts),
    "html": _plain("html", extract_html),
    "markdown": _plain("markdown", extract_markdown),
    # The rest are for crawls alone.
    "outline": _plain("outline", outline),
    "light_outline": _plain("outline", light_outline),
    "folder_article": _crawled_article(lambda page: page.container is not page.root),
    "bare_article": _crawled_article(lambda page: True),
}
