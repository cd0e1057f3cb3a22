"""Reads the text of a PDF."""

from io import BytesIO

from ujin.errors import Broken, PollError, describe
from ujin.extract.decode import pdf_start
from ujin.extract.text import tidy


def pdf_lines(body: bytes) -> list[str]:
    try:
        from pypdf import PdfReader
    except ImportError:
        raise PollError(
            "comparing a PDF by its text needs pypdf: install ujin's 'web' extra, "
            "or set compare: bytes"
        ) from None
    body = body[pdf_start(body) :]  # the offsets in a PDF count from its header
    try:
        text = "\n".join(page.extract_text() for page in PdfReader(BytesIO(body)).pages)
    except Exception as error:  # pypdf raises all sorts on a damaged file
        raise Broken(f"the PDF cannot be read: {describe(error)}") from None
    return tidy(text.splitlines())
