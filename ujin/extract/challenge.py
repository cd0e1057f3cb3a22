"""Recognises the pages that bot checks serve in place of the real one."""

from functools import cache

from ujin.config.yamlfile import shipped
from ujin.extract.decode import decode, sniff
from ujin.extract.text import visible_lines
from ujin.extract.tree import parse_html

_MAX_LINKS = 60
_MAX_BODY_BYTES = 512 * 1024
#: An article about bot checks quotes their markers, but it has more to say than this.
MAX_TEXT_CHARS = 1500


def find_challenge(body: bytes, content_type: str = "") -> str | None:
    """Return the name of the bot check that served `body`, or None for an ordinary page."""
    if len(body) > _MAX_BODY_BYTES or sniff(body, content_type) != "html":
        return None
    if body.count(b"</a>") > _MAX_LINKS:  # most real pages end here, at a tenth of the cost
        return None
    lowered = body.lower()
    for name, markers in _signatures():
        if all(marker in lowered for marker in markers):
            text = visible_lines(parse_html(decode(body, content_type)))
            return name if sum(map(len, text)) <= MAX_TEXT_CHARS else None
    return None


@cache
def _signatures() -> list[tuple[str, list[bytes]]]:
    return [
        (name, [marker.lower().encode() for marker in markers])
        for name, signatures in shipped("challenges").items()
        for markers in signatures
    ]
