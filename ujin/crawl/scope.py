"""Decides which links a crawl takes, and in what order. It does no I/O."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from scrapy.linkextractors import IGNORED_EXTENSIONS

from ujin.crawl.spec import CrawlOptions, CrawlSpec
from ujin.errors import PollError, Skipped
from ujin.extract.profile import search
from ujin.extract.urls import page_key, site_of
from ujin.handlers.guard import HostList
from ujin.store.crawls import FrontierLink
from ujin.utils.urls import host_of

ORDINARY, EXTERNAL = 0.5, 0.3

_LONGEST_URL = 2000
_SECS_PER_LINK = 0.001
_CACHED_LINKS = 2048
_NO_PAGES = tuple(
    f".{e}"
    for e in {*IGNORED_EXTENSIONS, "gz", "tgz", "whl", "epub", "woff", "woff2", "rss", "atom"}
    - {"pdf", "js", "py", "rb", "sh", "ai"}  # as in /wiki/Node.js
)
# Following a logout link would end the login that the crawl relies on.
_LOGOUT = re.compile(r"[/=](?:log|sign)[-_]?(?:out|off)(?:\.\w+)?(?:[/?&]|$)", re.IGNORECASE)
_MONTH = re.compile(r"(?<!\d)(\d{4})[-/](?:0?[1-9]|1[0-2])(?!\d)|[?&](?:year|y)=(\d{4})(?!\d)")
_CALENDAR = re.compile(r"calendar|agenda|[?&](?:month|date|day|week|year)=", re.IGNORECASE)
_WORDS = re.compile(r"[\W_]+")


class CrawlScope:
    """Admits and scores links by a crawl's domains, patterns and keywords."""

    def __init__(
        self, spec: CrawlSpec, options: CrawlOptions, regex_secs: float, year: int
    ) -> None:
        """`spec` has its defaults filled in, and `year` is the current year."""
        self._spec, self._regex_secs, self._year = spec, regex_secs, year
        self._sites = set(map(site_of, spec.urls))
        lists = {
            "WEB_CRAWL_ALLOWED_DOMAINS": options.allowed_domains,
            "allowed_domains": spec.allowed_domains,
        }
        self._allowed = [_domains(name, listed) for name, listed in lists.items() if listed]
        self._blocked = _domains(
            "blocked_domains", (*options.blocked_domains, *spec.blocked_domains)
        )
        weights = options.domain_map | (spec.domain_map or {})
        # The longest name is the nearest domain.
        self._weights = [
            (_domains("domain_map", [name]), weights[name])
            for name in sorted(weights, key=len, reverse=True)
        ]
        self._keywords = {_folded(word) for word in (*options.keywords, *spec.keywords)} - {" "}
        # Most of a page's links are on many other pages too.
        self._key_if_admitted = lru_cache(_CACHED_LINKS)(self._admit)

    def adopt(self, url: str) -> None:
        """Count as its own the site that a start URL has led to."""
        if (site := site_of(url)) not in self._sites:
            self._sites.add(site)
            self._key_if_admitted = lru_cache(_CACHED_LINKS)(self._admit)

    def is_ours(self, url: str) -> bool:
        return site_of(url) in self._sites

    def refusal(self, url: str) -> str | None:
        """Return the reason, if any, why a URL may not be fetched even if it was listed."""
        host = host_of(url)
        if self._blocked.includes(host):
            return f"{host} is one of the blocked domains"
        if not all(allowed.includes(host) for allowed in self._allowed):
            return f"{host} is not one of the allowed domains"
        return None

    def check(self, url: str) -> None:
        if refusal := self.refusal(url):
            raise Skipped(refusal)

    def start(self, url: str) -> FrontierLink:
        return FrontierLink(page_key(url), url, 0, None, 1.0, 2.0)

    def links(
        self, parent: FrontierLink, anchors: Iterable[Sequence[str]], text: str = ""
    ) -> tuple[list[FrontierLink], str | None]:
        """Return the wanted links of a page's `(url, words)` anchors, and any error.

        `text` is the text of the page. Links that lie too deep are returned too.
        """
        spec, depth = self._spec, parent.depth + 1
        # Pages on a subject lead to more of them, also where the link only says "next".
        lift = 0.15 * bool(self._keywords and self._relevance(text))
        links, problem = list[FrontierLink](), None
        deadline = time.thread_time() + 3 * self._regex_secs
        for url, words in anchors:
            if time.thread_time() > (deadline := deadline + _SECS_PER_LINK):
                return links, "the patterns took too long on its links (UJIN_REGEX_TIMEOUT_SECS)"
            try:
                key = self._key_if_admitted(url)
            except PollError as error:
                key, problem = None, f"a link was passed over: {error}"
            if key is not None and (score := self.score(url, words)) >= (spec.score_threshold or 0):
                rank = self.rank(score + lift, depth)
                links.append(FrontierLink(key, url, depth, parent.url, score, rank))
        return links, problem

    def _admit(self, url: str) -> str | None:
        return page_key(url) if self.admits(url) else None

    def rank(self, score: float, depth: int) -> float:
        return score if self._spec.crawl_strategy == "best_first" else -depth

    def admits(self, url: str) -> bool:
        spec = self._spec
        try:
            path, host_is_refused = urlsplit(url).path, self.refusal(url)
            is_ours = self.is_ours(url)
        except ValueError:
            return False
        if host_is_refused or not (is_ours or spec.include_external) or _LOGOUT.search(url):
            return False
        if spec.follows_links and (path.lower().endswith(_NO_PAGES) or self._is_trap(url)):
            return False
        if spec.scrape_method == "url_level" and len(_steps(path)) > (spec.url_level or 0):
            return False
        if any(search(pattern, url, self._regex_secs) for pattern in spec.exclude_patterns):
            return False
        wanted = (search(pattern, url, self._regex_secs) for pattern in spec.include_patterns)
        return not spec.include_patterns or any(wanted)

    def score(self, url: str, words: str = "") -> float:
        parts, host = urlsplit(url), host_of(url)
        usual = ORDINARY if self.is_ours(url) else EXTERNAL
        score = next((weight for hosts, weight in self._weights if hosts.includes(host)), usual)
        score -= min(0.2, 0.03 * max(0, len(_steps(parts.path)) - 2))
        score -= 0.15 * bool(_CALENDAR.search(url) and _MONTH.search(url))
        if self._keywords and (
            share := self._relevance(f"{words} {unquote(parts.path)} {unquote(parts.query)}")
        ):
            score += 0.3 + 0.2 * share
        return round(min(1.0, max(0.0, score)), 3)

    def _relevance(self, text: str) -> float:
        """Return the share of the keywords with which a word of the text begins."""
        folded = _folded(text)
        matches = (
            word in folded or (not word.isascii() and word[1:] in folded) for word in self._keywords
        )
        return sum(matches) / len(self._keywords)

    def _is_trap(self, url: str) -> bool:
        """Detect a relative link that nests for ever, or a calendar that has run years ahead."""
        steps = Counter(step for step in _steps(urlsplit(url).path) if not step.isdecimal())
        if len(url) > _LONGEST_URL or max(steps.values(), default=0) > 3:
            return True
        month = _CALENDAR.search(url) and _MONTH.search(url)
        return bool(month and not -30 <= int(month[1] or month[2]) - self._year <= 3)


def _domains(name: str, entries: Iterable[str]) -> HostList:
    """Build a host list in which each domain stands for its subdomains too."""
    return HostList(
        name,
        [f".{e}" if e[:1].isalnum() and e[-1].isalpha() and ":" not in e else e for e in entries],
    )


def _steps(path: str) -> list[str]:
    return [step for step in path.split("/") if step]


def _folded(text: str) -> str:
    return " " + _WORDS.sub(" ", text.casefold()).strip()
