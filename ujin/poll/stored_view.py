"""Rebuilds the view of a baseline's page from what is stored with it, to save parsing it again.

Both sides of a comparison must be read by the same code, or an upgrade would raise an alert. So
what is stored names its reader, and is passed over once ujin's code or a library has changed.
"""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any
from unicodedata import unidata_version

import regex
import w3lib
from lxml import etree

from ujin.extract.layout import DETACHED, Block
from ujin.poll.view import View
from ujin.utils.values import fingerprint


def _reader() -> str:
    """Return a hash of the code and the libraries that turn a page into lines and blocks."""
    sources = [
        *(file for name in ("extract", "grading") for file in files(f"ujin.{name}").iterdir()),
        files("ujin.poll") / "view.py",
        files("ujin.profiles") / "furniture.yaml",
    ]
    code = sorted(fingerprint(file.read_bytes()) for file in sources if file.is_file())
    libraries = etree.LXML_VERSION, etree.LIBXML_VERSION, w3lib.__version__, regex.__version__
    return fingerprint([code, libraries, unidata_version])[:16]


READER = _reader()


def dump_blocks(view: View, blocks: Sequence[Block]) -> dict[str, Any] | None:
    """Return what grading needs of a view's blocks besides their text, as JSON values."""
    if [block.text for block in blocks] != [line.compared for line in view.lines]:
        return None  # an `ignore` pattern over several lines has left equal lines unequal
    marks = [
        [b.size, b.unlinked, b.furniture, b.is_core, b.is_heading, b.masked == b.text or b.masked]
        for b in blocks
    ]
    return {"of": _name(view), "marks": marks}


def load_blocks(view: View, stored: dict[str, Any] | None) -> list[Block] | None:
    """Return the blocks that were stored for the same lines, if any were.

    They are marked as they were when those lines first came, whatever the markup has done since.
    """
    if not stored or stored["of"] != _name(view):
        return None
    return [
        Block(line.compared, DETACHED, *marks, masked=line.compared if masked is True else masked)
        for line, (*marks, masked) in zip(view.lines, stored["marks"], strict=True)
    ]


def _name(view: View) -> str:
    return fingerprint("\n".join([READER, *(line.compared for line in view.lines)]))[:16]
