"""The base of the built-in kinds, and the one way in which their polls are judged.

A source fetches raw pages and reads a value from them. The baseline keeps the pages, and they
are read again whenever a change is suspected. So both sides of a comparison always come from
the same config and code, and an edit or an upgrade neither raises an alert nor hides one.
"""

import logging
import time
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, TypeVar

from ujin import __version__
from ujin.baseline import Baseline, Mark, Page, Validators, digest, pack, unpack
from ujin.config import Config, Text, suggest
from ujin.diff import Diff, diff_values
from ujin.errors import Blocked, Broken, PollError
from ujin.extract.challenge import find_challenge
from ujin.options import Options
from ujin.poll.base import PollResult, describe_change
from ujin.registry import Kind
from ujin.runtime import Session, any_session
from ujin.secrets import secrets
from ujin.threads import compute
from ujin.values import fingerprint

logger = logging.getLogger(__name__)

_LARGE_BODY = 256 * 1024


class SourceConfig(Config):
    key: Text | None = None


C = TypeVar("C", bound=SourceConfig)


class Reading(NamedTuple):
    fingerprint: str
    payload: Any
    #: What `diff` compares.
    value: Any


class Comparison(NamedTuple):
    changed: bool
    #: What to announce, if that is more than the reading's own payload.
    payload: Any = None
    diff: Diff | None = None
    memory: Any = None
    regions: dict[str, list[str]] | None = None
    #: Keep the old pages as the baseline, although the new ones read differently.
    dismissed: bool = False


class Verdict(NamedTuple):
    result: PollResult
    mark: Mark | None
    #: What to store, if anything but the mark has changed.
    baseline: Baseline | None = None


@dataclass
class Past:
    """The baseline, as today's rule reads it."""

    baseline: Baseline
    same_rule: bool
    read: Callable[[], Reading]

    @cached_property
    def reading(self) -> Reading | None:
        """None if the rule finds nothing in the old pages."""
        try:
            return self.read()
        except Broken:
            return None

    @property
    def fingerprint(self) -> str | None:
        if self.same_rule:
            return self.baseline.mark.fingerprint
        return self.reading.fingerprint if self.reading else None

    def matches(self, new: Reading) -> bool:
        if self.fingerprint == new.fingerprint:
            return True
        return self.reading is not None and self.reading.fingerprint == new.fingerprint


class Source(Kind[C], ABC):
    def __init__(self, **config: Any) -> None:
        self._configure(self.Config.parse(config))

    def _configure(self, config: C) -> None:
        super()._configure(config)
        self.key = config.key or self.default_key()

    @abstractmethod
    def default_key(self) -> str: ...

    @abstractmethod
    def origin(self) -> list[Any]:
        """What is fetched, as plain values. State stays with it through any other edit."""

    @property
    def url(self) -> str | None:
        return None

    @cached_property
    def rule(self) -> str:
        return fingerprint(f"{__version__} {type(self).__name__} {self.config_json}")[:16]

    @abstractmethod
    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]: ...

    @abstractmethod
    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        """Runs on a thread and does no I/O. Raises `Broken` if the pages do not fit."""

    async def revise(self, session: Session, pages: Sequence[Page]) -> Sequence[Page]:
        """Prepare pages that were stored under another rule for `read`."""
        return pages

    def mend(self, old: Sequence[Page], new: Sequence[Page]) -> Sequence[Page]:
        """Fill what a poll could not fetch from the `old` pages. Runs on a thread."""
        return new

    def caveat(self, pages: Sequence[Page]) -> str | None:
        """What was wrong with a poll that has still succeeded."""
        return None

    def warn(self, text: str) -> None:
        """Of a slip in its config that fails no poll."""
        _warn_once(self.key, text)

    def check_fields(
        self, records: Sequence[dict[str, Any]], **named: Sequence[str | None]
    ) -> None:
        """Warn of each config key that names a field which no record has."""
        known = {name for record in records for name in record}
        for key, names in named.items() if known else ():
            for name in filter(None, names):
                if not known & {name, name.partition(".")[0]}:
                    self.warn(f"{key}: no item has the field {name!r}{suggest(name, known)}")

    def compare(self, past: Past | None, new: Reading) -> Comparison:
        if past is None or past.matches(new):
            return Comparison(changed=past is None)
        return Comparison(True, diff=self.diff(past.reading and past.reading.value, new.value))

    def diff(self, old: Any, new: Any) -> Diff:
        """`old` is None if the old pages had no value."""
        return diff_values(old, new)

    async def examine(
        self, session: Session, mark: Mark | None, recall: Callable[[], Awaitable[Baseline | None]]
    ) -> Verdict:
        """Fetch and judge. `recall` loads the baseline, which most polls never need."""
        began = time.time()
        usable = mark if mark and mark.rule == self.rule else None
        pages = await self.fetch(session, usable and usable.validators)
        verdict = await self._weigh(session, mark, recall, pages, began)
        if caveat := self.caveat(pages):
            verdict.result.error = secrets.hide(caveat)
        return verdict

    async def _weigh(
        self,
        session: Session,
        mark: Mark | None,
        recall: Callable[[], Awaitable[Baseline | None]],
        pages: Sequence[Page],
        began: float,
    ) -> Verdict:
        usable = mark if mark and mark.rule == self.rule else None
        if pages[0].status == 304:
            if usable is None or usable.validators is None:
                raise PollError.uncached()
            url, etag, modified = usable.validators
            renewed = Validators(url, pages[0].etag or etag, pages[0].last_modified or modified)
            return _unchanged(usable._replace(validators=renewed), pages)
        large = sum(len(page.body) for page in pages) > _LARGE_BODY
        seen = await compute(digest, pages) if large else digest(pages)
        if usable and usable.digest == seen:
            return _unchanged(usable._replace(validators=self.validators(pages)), pages)
        old = await recall()
        if old and old.mark.version != (mark.version if mark else 0) and old.ts > began:
            return _unchanged(old.mark, pages)  # another process has seen a later page than ours
        if old and old.mark.rule != self.rule:
            old = replace(old, pages=tuple(await self.revise(session, old.pages)))
        return await compute(self.decide, old, pages, seen, session.resources.options)

    def validators(self, pages: Sequence[Page]) -> Validators | None:
        """What makes the next poll conditional, for a kind that can be."""
        return None

    def decide(
        self, old: Baseline | None, pages: Sequence[Page], seen: str, options: Options
    ) -> Verdict:
        """Judge pages whose digest is `seen`. Runs on a thread and does no I/O."""
        pages = self.mend(old.pages if old else (), pages)
        for page in pages:
            if page.url and (vendor := find_challenge(page.body, page.content_type)):
                raise Blocked(f"bot challenge ({vendor})", status=page.status)
        status, past = pages[0].status, None
        if old:
            past = Past(old, old.mark.rule == self.rule, partial(self.read, old.pages, options))
        try:
            new = self.read(pages, options)
            found = self.compare(past, new)
        except RecursionError:
            raise Broken("the body is nested too deeply", status=status) from None
        except PollError as error:
            error.status = status
            raise
        if found.changed and old and (gaps := _gaps(pages) - _gaps(old.pages)):
            raise PollError(f"the page differs, but may not be whole: {min(gaps)}", status=status)
        kept, payload = tuple(pages), new.payload
        if found.dismissed and past and past.reading:
            kept, payload = past.baseline.pages, past.reading.payload
        # An unchanged poll stores its pages too: a later edit may look at other parts of them.
        current = new.fingerprint if found.changed or not past else past.fingerprint
        version = old.mark.version + 1 if old else 1
        mark = Mark(version, self.rule, current or new.fingerprint, seen, self.validators(pages))
        result = PollResult(
            changed=found.changed,
            fingerprint=mark.fingerprint,
            payload=payload if found.payload is None else found.payload,
            status=status,
            first=old is None,
            diff=found.diff,
            regions=found.regions or {},
        )
        return Verdict(
            result, mark, Baseline(mark, payload, kept, found.memory, status, time.time())
        )

    async def poll(self, prev: PollResult | None = None) -> PollResult:
        """Poll without a store: the baseline travels from one result to the next."""
        old = _thaw(prev)

        async def recall() -> Baseline | None:
            return old

        try:
            async with any_session() as session:
                result, mark, new = await self.examine(session, old.mark if old else None, recall)
        except Exception as error:  # as under an engine, a poll fails and does not raise
            return replace(PollResult.failure(error), memory=prev and prev.memory)
        if (kept := new or old) and mark:
            result.payload = result.payload if new else kept.payload
            result.memory = _freeze(replace(kept, mark=mark))
        if old is None and prev and prev.fingerprint:  # a result that some other code made
            changed = prev.fingerprint != result.fingerprint
            result = describe_change(
                replace(result, changed=changed, first=False, outcome=None), prev
            )
        return result


@lru_cache(maxsize=1024)
def _warn_once(key: str, text: str) -> None:
    logger.warning("%s: %s", key, text)


def _gaps(pages: Sequence[Page]) -> set[str]:
    """One that the baseline had too is the page's usual state, as with a dead counter."""
    return {gap for page in pages for gap in page.gaps}


def _unchanged(mark: Mark, pages: Sequence[Page]) -> Verdict:
    return Verdict(PollResult(fingerprint=mark.fingerprint, status=pages[0].status), mark)


def standing_payload(result: PollResult) -> Any:
    """The payload of a result from `poll`, as an unchanged poll would repeat it."""
    return result.memory["ujin_baseline"][1] if _is_frozen(result) else result.payload


def _is_frozen(result: PollResult) -> bool:
    return isinstance(result.memory, dict) and "ujin_baseline" in result.memory


def _freeze(baseline: Baseline) -> dict[str, Any]:
    pages = b64encode(pack(baseline.pages)).decode()
    return {"ujin_baseline": [baseline.mark, baseline.payload, pages, baseline.memory]}


def _thaw(prev: PollResult | None) -> Baseline | None:
    if prev is None or not _is_frozen(prev):
        return None
    (*head, validators), payload, pages, memory = prev.memory["ujin_baseline"]
    mark = Mark._make([*head, validators and Validators(*validators)])
    return Baseline(mark, payload, unpack(b64decode(pages)), memory)
