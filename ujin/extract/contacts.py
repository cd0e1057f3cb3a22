"""The `contacts` mode, which finds e-mail addresses, phone numbers and social profiles."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from urllib.parse import unquote

from lxml import etree

from ujin.extract.document import Document, Source
from ujin.extract.text import is_shown, text_of

_SOCIAL = re.compile(
    r"https?://(?:[\w-]+\.)?(?:(?:facebook|github|gitlab|instagram|linkedin|medium|patreon"
    r"|pinterest|reddit|soundcloud|tiktok|tumblr|twitter|vimeo|vk|weibo|x|xing|youtube|discord"
    r"|threads)\.com|bsky\.app|discord\.gg|fosstodon\.org|mastodon\.(?:social|online)|t\.me"
    r"|threads\.net|twitch\.tv|wa\.me)/(?=[^?#])",
    re.IGNORECASE,
)
# A share button is not a way to reach the page's author.
_SHARING = re.compile(
    r"/(?:share|sharer|shareArticle|share-offsite|intent/(?:tweet|post|compose)|submit|dialog"
    r"|pin/create)(?:\.php)?(?:[/?]|$)"
)
_EMAIL = re.compile(
    r"(?<![\w.%+/-])\w[\w.%+'-]{0,63}@(?:[^\W_][\w-]{0,62}\.){1,8}[^\W\d_]{2,24}(?![\w@-])",
    re.ASCII,
)
_FILE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".css", ".js")
_DIGITS = re.compile(r"[0-9][-\s().\u2013/0-9]{5,20}[0-9]")
_CODE = frozenset(["script", "style", etree.Comment, etree.ProcessingInstruction])
_PHONE = re.compile(
    r"(?<![\w+/.-])(?:(?P<international>\+ ?\(?[1-9][-(). /0-9]{5,22}[0-9])"
    r"|(?:1[-. ])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[-.])\d{3}[-. ]\d{4})(?![\w-])"
    # With no country, only a label tells a number from a date, a price or an order number.
    r"|\b(?:tel|t[eé]l[eé](?:phone|fono?)|phone|call(?: us)?(?: at| on)?|fax|mobile|ph)\b"
    r"[.:\s]{1,4}(?P<labelled>\(?[0-9][-(). /0-9]{5,18}[0-9])(?!\w)",
    re.IGNORECASE,
)


def extract_contacts(html: Source, base_url: str = "") -> dict[str, list[str]]:
    page = Document.of(html, base_url)
    emails, phones, links = [], [], dict[str | None, None]()
    for link in page.root.iter("a", "link"):
        href = link.get("href", "").strip()
        if (start := href[:7].lower()) == "mailto:":
            emails += _EMAIL.findall(unquote(href[7:].partition("?")[0]))
        elif start.startswith("tel:"):
            phones.append(unquote(href[4:]).partition(";")[0].strip("/ "))
        elif "me" in link.get("rel", "").lower().split():
            links[page.resolve(href)] = None
        elif link.tag == "a" and _SOCIAL.match(
            href := f"https:{href}" if start[:2] == "//" else href
        ):
            links[None if _SHARING.search(href) else href] = None
    for text in _likely_texts(page):
        emails += (e for e in _EMAIL.findall(text) if not e.lower().endswith(_FILE_ENDINGS))
        phones += _phones(text)
    return {
        "emails": _distinct(emails, str.lower),
        # A number may appear with and without its country code, so compare its last 9 digits.
        "phones": _distinct(phones, lambda phone: re.sub(r"\D", "", phone)[-9:]),
        "links": [link for link in links if link],
    }


def _likely_texts(page: Document) -> Iterator[str]:
    """Yield the visible text near each `@` or run of digits. Reading all text costs a parse."""
    seen = set[etree._Element]()
    for text, element in _hits(page.root):
        if element is not None and is_shown(element):
            # A label, or the other half of an address, may be in the element beside it.
            around = next(filter(_is_small, [*islice(element.iterancestors(), 1), element]), None)
            if around is None:
                yield text
            elif around not in seen:
                seen.add(around)
                yield text_of(around)


def _hits(root: etree._Element) -> Iterator[tuple[str, etree._Element | None]]:
    """Yield each text with an `@` or a run of digits, and its element. This beats XPath."""
    for node in root.iter():
        if node.tag not in _CODE and (text := node.text) and _is_hit(text):
            yield text, node
        if (text := node.tail) and _is_hit(text):
            yield text, node.getparent()


def _is_hit(text: str) -> bool:
    return not text.isspace() and ("@" in text or _DIGITS.search(text) is not None)


def _is_small(element: etree._Element) -> bool:
    return next(islice(element.iterdescendants(), 30, None), None) is None


def _phones(text: str) -> Iterator[str]:
    for match in _PHONE.finditer(text) if _DIGITS.search(text) else ():
        if match["international"]:
            from phonenumbers import Leniency, PhoneNumberMatcher

            yield from (m.raw_string for m in PhoneNumberMatcher(match[0], None, Leniency.POSSIBLE))
        elif sum(map(str.isdigit, number := match["labelled"] or match[0])) >= 7:
            yield number


def _distinct(texts: list[str], key: Callable[[str], str]) -> list[str]:
    firsts: dict[str, str] = {}
    for text in texts:
        firsts.setdefault(key(text), text)
    return [text for name, text in firsts.items() if name]
