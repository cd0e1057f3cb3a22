"""Turns a page into data. Nothing here does any I/O.

Each `extract_` function takes `(html, base_url)`, where `html` is text or bytes. Calls in a row
on the same page share one parse of it.
"""

from ujin.extract.article import extract_article
from ujin.extract.contacts import extract_contacts
from ujin.extract.images import extract_images
from ujin.extract.links import extract_links
from ujin.extract.markdown import extract_markdown
from ujin.extract.metadata import extract_feeds, extract_metadata
from ujin.extract.modes import extract_auto, extract_html
from ujin.extract.structured import extract_structured
from ujin.extract.tables import extract_table_sets, extract_tables

__all__ = [
    "extract_article",
    "extract_auto",
    "extract_contacts",
    "extract_feeds",
    "extract_html",
    "extract_images",
    "extract_links",
    "extract_markdown",
    "extract_metadata",
    "extract_structured",
    "extract_table_sets",
    "extract_tables",
]
