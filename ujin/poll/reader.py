"""Names the code that reads a page, so that what other code made of it is not used again.

Both sides of a comparison must be read by the same code, or an upgrade would raise an alert. ujin's
version is not enough for that, since a library can be upgraded alone, and a checkout edited.
"""

from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from unicodedata import unidata_version

from lxml import etree

from ujin.utils.values import fingerprint

_PACKAGES = ("diff", "extract", "grading", "poll", "profiles", "sources")
_LIBRARIES = ("dateparser", "feedparser", "lxml", "regex", "w3lib")


@cache
def reader_id() -> str:
    """Return a hash of the code and the libraries that turn a reply into a value."""
    libraries = [*map(version, _LIBRARIES), etree.LIBXML_VERSION, unidata_version]
    return fingerprint([sorted(_source_hashes()), libraries])[:16]


def _source_hashes() -> Iterator[str]:
    for package in _PACKAGES:
        for file in files(f"ujin.{package}").iterdir():
            if file.name.endswith((".py", ".yaml")):
                yield fingerprint(file.read_bytes())
