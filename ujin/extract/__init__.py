"""Turns a page into data. Nothing here does any I/O.

Each `extract_` function takes `(html, base_url)`, where `html` is text or bytes. Calls in a row
on the same page share one parse of it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ujin.extract.article import extract_article as extract_article
    from ujin.extract.contacts import extract_contacts as extract_contacts
    from ujin.extract.images import extract_images as extract_images
    from ujin.extract.links import extract_links as extract_links
    from ujin.extract.markdown import extract_markdown as extract_markdown
    from ujin.extract.metadata import extract_feeds as extract_feeds
    from ujin.extract.metadata import extract_metadata as extract_metadata
    from ujin.extract.modes import extract_auto as extract_auto
    from ujin.extract.modes import extract_html as extract_html
    from ujin.extract.structured import extract_structured as extract_structured
    from ujin.extract.tables import extract_table_sets as extract_table_sets
    from ujin.extract.tables import extract_tables as extract_tables

_MODULES = {
    "extract_article": "article",
    "extract_contacts": "contacts",
    "extract_images": "images",
    "extract_links": "links",
    "extract_markdown": "markdown",
    "extract_feeds": "metadata",
    "extract_metadata": "metadata",
    "extract_auto": "modes",
    "extract_html": "modes",
    "extract_structured": "structured",
    "extract_table_sets": "tables",
    "extract_tables": "tables",
}
__all__ = [*_MODULES]


def __getattr__(name: str) -> Any:
    """Import a function on first use, since a poll needs none of them."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
