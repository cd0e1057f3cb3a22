"""Cuts a text into chunks of whole sentences."""

import re
from collections.abc import Iterator

CHUNK_CHARS = 800

_LINE = re.compile(r".*\n|.+")
# A sentence ends at a line break, a CJK or Indic full stop, or a stop before a capital letter.
_END = re.compile(
    r"(?<=\n)|(?<=[\u3002\uff01\uff1f\u0964])"
    r"|(?<=[.!?] )(?<!\b[A-Z]\. )(?<!\b(?:Mr|Ms|Dr|St|vs|No)\. )"
    r"(?<!\b(?:Mrs|e\.g|i\.e|Fig)\. )(?![a-z])"
)


def chunks(text: str, size: int = CHUNK_CHARS) -> Iterator[str]:
    """Yield chunks that join to give `text`. Only a sentence longer than `size` is cut."""
    chunk = ""
    for line in _LINE.findall(text):
        # Finding sentences is slow, and a line that fits needs none.
        for sentence in [line] if len(chunk) + len(line) <= size else _END.split(line):
            for part in _parts(sentence, size):
                if chunk and len(chunk) + len(part) > size:
                    yield chunk
                    chunk = ""
                chunk += part
    if chunk:
        yield chunk


def _parts(sentence: str, size: int) -> Iterator[str]:
    start = 0
    while len(sentence) - start > size:
        end = sentence.rfind(" ", start, start + size) + 1 or start + size
        yield sentence[start:end]
        start = end
    yield sentence[start:]
