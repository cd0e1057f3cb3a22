"""The `images` mode, which lists a page's images and sees through lazy loading."""

import re
from collections.abc import Iterator
from typing import Any

from ujin.extract.document import Document, Source
from ujin.extract.tree import Element

_LAZY = ("data-src", "data-original", "data-lazy-src", "data-lazy", "data-url")
_LAZY_SETS = ("data-srcset", "data-lazy-srcset")
_PLACEHOLDER = re.compile(
    r"(?:^|/)[\w-]{0,20}?(?:blank|spacer|placeholder|transparent|pixel|loading|lazy|1x1)"
    r"[\w-]{0,20}\.(?:gif|png|svg|jpg)(?:\?|$)",
    re.IGNORECASE,
)
# A URL may have commas in it, but none at its end.
_CANDIDATE = re.compile(r"([^\s,](?:\S*[^\s,])?)(?:,|\s+([^,]*)|$)")
_SIZE = re.compile(r"\s*(\d{1,9}(?:\.\d+)?)(px|[wx])?\s*", re.ASCII)


def extract_images(html: Source, base_url: str = "") -> list[dict[str, Any]]:
    page, images = Document.of(html, base_url), {}
    for element in page.root.iter("img"):
        src = real_address(element, page)
        if src is None or src in images:
            continue
        image: dict[str, Any] = {"src": src, "alt": " ".join(element.get("alt", "").split())}
        for name in ("width", "height"):
            if size := _SIZE.fullmatch(element.get(name, "")):
                image[name] = int(float(size[1]))
        if title := " ".join(element.get("title", "").split()):
            image["title"] = title
        images[src] = image
    return list(images.values())


def real_address(image: Element, page: Document) -> str | None:
    return next(filter(None, map(page.resolve, _addresses(image))), None)


def _addresses(image: Element) -> Iterator[str | None]:
    """Yield an image's possible addresses, starting with the likeliest to be the real one."""
    yield from map(image.get, _LAZY)
    yield from (largest(image.get(name)) for name in _LAZY_SETS)
    src = image.get("src", "")
    is_placeholder = _PLACEHOLDER.search(src[-200:]) is not None
    if not is_placeholder:
        yield src
    yield largest(image.get("srcset"))
    for picture in image.iterancestors("picture"):
        for source in picture.iter("source"):
            yield largest(source.get("data-srcset") or source.get("srcset"))
    if is_placeholder and "lazy" not in image.get(
        "class", ""
    ):  # A real image may have such a name.
        yield src


def largest(srcset: str | None) -> str | None:
    def size(candidate: tuple[str, str]) -> float:
        match = _SIZE.fullmatch(candidate[1])
        return float(match[1]) if match else 1.0

    candidates = [c for c in _CANDIDATE.findall(srcset or "") if not c[0].startswith("data:")]
    return str(max(candidates, key=size)[0]) if candidates else None
