"""The `structured` mode, which reads JSON-LD, OpenGraph and microdata."""

from copy import deepcopy
from functools import cache
from typing import Any

from ujin.extract.document import Document, Source
from ujin.extract.text import text_of

_PREFIXES = ("og:", "twitter:", "article:")
_PLAIN = ("description", "author", "keywords")


def extract_structured(html: Source, base_url: str = "") -> dict[str, Any]:
    page = Document.of(html, base_url)
    metas = page.metas.items()
    return {
        "jsonld": deepcopy(page.jsonld),
        "opengraph": {k: v for k, v in metas if k.startswith(_PREFIXES) or k in _PLAIN},
        "microdata": _microdata(page),
    }


def _microdata(page: Document) -> list[dict[str, Any]]:
    if not (scopes := [mark.getparent() for mark in page.root.xpath("//@itemscope")]):
        return []
    extractor = _extractor_class()()
    extractor._xp_item = lambda _: scopes  # or extruct would search the page for them twice more
    return [_reshaped(item) for item in extractor.extract_items(page.root, page.base)]


@cache
def _extractor_class() -> Any:
    from extruct.w3cmicrodata import MicrodataExtractor

    class Extractor(MicrodataExtractor):  # type: ignore[misc]
        def _extract_property_value(self, node: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return super()._extract_property_value(node, *args, **kwargs)
            except ValueError:  # one bad URL must not cost the page its other data
                return node.get("href") or node.get("src") or ""

        def _extract_textContent(self, node: Any) -> str:
            return text_of(node)  # extruct's version copies and cleans the node, at twice the cost

    return Extractor


def _reshaped(value: Any) -> Any:
    if isinstance(value, list):
        return [_reshaped(item) for item in value]
    if not isinstance(value, dict):
        return value
    props = {name: _reshaped(item) for name, item in value.get("properties", {}).items()}
    kind = value.get("type")
    return {"type": " ".join(kind) if isinstance(kind, list) else kind, "props": props}
