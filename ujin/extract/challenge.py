"""Recognises the pages that bot checks serve in place of the real one."""

from functools import cache

from ujin.config.yamlfile import shipped
from ujin.extract.decode import decode, sniff
from ujin.extract.text import visible_lines
from ujin.extract.tree import parse_html

_MOST_LINKS = 60
_LARGEST_BODY = 512 * 1024
# An article about bot checks quotes their markers, but it has far more to say.
_LONGEST_TEXT = 1500


def find_challenge(body: bytes, content_type: str = "") -> str | None:
    """The name of the bot check that `body` is, if it is one."""
    if len(body) > _LARGEST_BODY or sniff(body, content_type) != "html":
        return None
    if body.count(b"</a>") > _MOST_LINKS:  # most real pages end here, at a tenth of the cost
        return None
    lowered = body.lower()
    for name, markers in _signatures():
        if all(marker in lowered for marker in markers):
            text = visible_lines(parse_html(decode(body, content_type)))
            return name if sum(map(len, text)) <= _LONGEST_TEXT else None
    return None


@cache
def _signatures() -> list[tuple[str, list[bytes]]]:
    vendors = shipped("challenges")
    return [
        (name, [marker.lower().encode() for marker in markers])
        for name, signatures in vendors.items()
        for markers in signatures
    ]
