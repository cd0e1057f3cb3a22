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
from ujin.config import Config, Text, suggest
from ujin.config.environment import Options
from ujin.config.kind import Kind
from ujin.config.secrets import secrets
from ujin.diff import Diff, diff_values
from ujin.errors import Blocked, Broken, PollError
from ujin.extract.challenge import find_challenge
from ujin.poll import doubts
from ujin.poll.base import PollResult, describe_change
from ujin.poll.redaction import Redactor
from ujin.session import Session, any_session
from ujin.store.baseline import Baseline, BaselineVersion, Page, Validators, digest, pack, unpack
from ujin.utils.threads import compute
from ujin.utils.values import fingerprint

logger = logging.getLogger(__name__)

_LARGE_BODY = 256 * 1024


class SourceConfig(Config):
    key: Text | None = None


C = TypeVar("C", bound=SourceConfig)
Recall = Callable[[], Awaitable[Baseline | None]]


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
    version: BaselineVersion | None
    #: What to store, if anything but the mark has changed.
    baseline: Baseline | None = None


@dataclass
class StoredReading:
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
            return self.baseline.version.fingerprint
        return self.reading.fingerprint if self.reading else None

    def matches(self, new: Reading) -> bool:
        if self.fingerprint == new.fingerprint:
            return True
        return self.reading is not None and self.reading.fingerprint == new.fingerprint


class RuleId(NamedTuple):
    """Names all that turns a source into a value. It is stored as the `rule` of a baseline."""

    #: A hash of the config, of ujin's version, and of how a per-domain rule reads the pages.
    reading: str
    #: A hash of what a per-domain rule fetches in the page's place, such as a rendered copy.
    fetching: str = ""

    def __str__(self) -> str:
        return f"{self.reading}/{self.fetching}"

    def fetches_otherwise(self, stored: str) -> bool:
        """Whether the pages of a baseline were got in another way, if that is known."""
        _, known, fetching = stored.partition("/")
        return bool(known) and fetching != self.fetching


class Source(Kind[C], ABC):
    #: Hides the variables of its URL. Only a source from a config file has any.
    redactor = Redactor()
    #: Whether a change is a new entry, which may never be listed again if it is passed over.
    tells_new_entries = False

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
        return fingerprint(f"{__version__} {self.stored_name} {self.config_json}")[:16]

    def rule_id(self, session: Session) -> RuleId:
        return RuleId(self.rule)

    @abstractmethod
    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]: ...

    @abstractmethod
    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        """Runs on a thread and does no I/O. Raises `Broken` if the pages do not fit."""

    async def revise(self, session: Session, pages: Sequence[Page]) -> Sequence[Page]:
        """Prepare pages that were stored under another rule for `read`."""
        return pages

    def redact(self, pages: Sequence[Page], options: Options) -> Sequence[Page]:
        """The pages without the secrets of its URL. Runs on a thread."""
        return [self.redactor.page(page) for page in pages]

    def restore(self, validators: Validators) -> Validators:
        """Put the secrets back into the URL that stored validators are for."""
        return validators

    def read_blank(self) -> Reading | None:
        """What an empty body stands for when it takes the place of a substantial one."""
        return None

    def size(self, reading: Reading) -> int:
        """About how many characters of information a reading holds."""
        return doubts.size_of(reading.value)

    def value_of(self, payload: Any) -> Any:
        """What `diff` can compare of a stored payload, once today's rule cannot read its pages."""
        return None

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

    def compare(self, past: StoredReading | None, new: Reading) -> Comparison:
        if past is None or past.matches(new):
            return Comparison(changed=past is None)
        old = past.reading.value if past.reading else self.value_of(past.baseline.payload)
        return Comparison(True, diff=self.diff(old, new.value))

    def diff(self, old: Any, new: Any) -> Diff:
        """`old` is None if the old pages had no value."""
        return diff_values(old, new)

    async def examine(
        self,
        session: Session,
        version: BaselineVersion | None,
        recall: Recall,
        *,
        cautious: bool = False,
    ) -> Verdict:
        """Fetch and judge. `recall` loads the baseline, which most polls never need.

        While it is `cautious`, a reply that looks like an outage raises `Doubtful`.
        """
        began, rule_id = time.time(), self.rule_id(session)
        options = session.resources.options
        usable = version if version and version.rule == str(rule_id) else None
        validators = usable.validators if usable else None
        if self.redactor and validators:
            validators = self.restore(validators)
        pages = await self.fetch(session, validators)
        if self.redactor:
            pages = await compute(self.redact, pages, options)
        large = sum(len(page.body) for page in pages) > _LARGE_BODY
        seen = await compute(digest, pages) if large else digest(pages)
        if pages[0].status == 304:
            verdict = _unchanged(_revalidated(usable, pages[0]), pages)
        elif usable and usable.digest == seen:
            verdict = _unchanged(usable._replace(validators=self.validators(pages)), pages)
        elif (old := await recall()) and _overtakes(old, version, began):
            verdict = _unchanged(old.version, pages)
        else:
            if old and old.version.rule != str(rule_id):
                redacted = await compute(self.redact, old.pages, options)
                old = replace(old, pages=tuple(await self.revise(session, redacted)))
            verdict = await compute(self.decide, old, pages, seen, options, rule_id, cautious)
        if caveat := self.caveat(pages):
            verdict.result.error = secrets.hide(caveat)
        return verdict

    def validators(self, pages: Sequence[Page]) -> Validators | None:
        """What makes the next poll conditional, for a kind that can be."""
        return None

    def decide(
        self,
        old: Baseline | None,
        pages: Sequence[Page],
        seen: str,
        options: Options,
        rule_id: RuleId | None = None,
        cautious: bool = False,
    ) -> Verdict:
        """Judge pages whose digest is `seen`. Runs on a thread and does no I/O."""
        rule_id = rule_id or RuleId(self.rule)
        pages = self.mend(old.pages if old else (), pages)
        status = pages[0].status
        try:
            new = self._read_sound(old, pages, options, cautious)
            past = self._past(old, new, options, rule_id) if old else None
            found = self.compare(past, new)
            if past and cautious and not (found.dismissed or past.matches(new)):
                self.check_doubts(past, pages, new, found)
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
        number = old.version.number + 1 if old else 1
        version = BaselineVersion(
            number, str(rule_id), current or new.fingerprint, seen, self.validators(pages)
        )
        result = PollResult(
            changed=found.changed,
            fingerprint=version.fingerprint,
            payload=payload if found.payload is None else found.payload,
            status=status,
            first=old is None,
            diff=found.diff,
            regions=found.regions or {},
        )
        return Verdict(
            result, version, Baseline(version, payload, kept, found.memory, status, time.time())
        )

    def _read_sound(
        self, old: Baseline | None, pages: Sequence[Page], options: Options, cautious: bool
    ) -> Reading:
        """Read the pages, unless they are a bot challenge or have been cut short."""
        for page in pages:
            if page.url and (vendor := find_challenge(page.body, page.content_type)):
                raise Blocked(f"bot challenge ({vendor})")
        doubts.check_ending(old.pages if old else (), pages, cautious=cautious)
        try:
            return self.read(pages, options)
        except Broken:
            if pages[0].body.strip() or not (old and old.pages and (blank := self.read_blank())):
                raise
            if doubts.Content(old.pages[0]).size < doubts.SUBSTANTIAL:
                raise
            return blank

    def _past(
        self, old: Baseline, new: Reading, options: Options, rule_id: RuleId
    ) -> StoredReading:
        if old.version.rule == str(rule_id):
            return StoredReading(old, True, partial(self.read, old.pages, options))
        # An edited rule may find just what the old one last saw, as a mended selector does. And
        # pages that were fetched in another way cannot be compared with these at all.
        starts_over = rule_id.fetches_otherwise(old.version.rule) and not self.tells_new_entries
        if starts_over:
            self.warn("its rule now has it fetched in another way, so this poll is its baseline")
        if starts_over or old.version.fingerprint == new.fingerprint:
            return StoredReading(old, False, lambda: new)
        return StoredReading(old, False, partial(self.read, old.pages, options))

    def check_doubts(
        self, past: StoredReading, pages: Sequence[Page], new: Reading, found: Comparison
    ) -> None:
        """Raise `Doubtful` if pages that differ from the baseline look like an outage."""
        if not past.baseline.pages:
            return
        before, after = doubts.Content(past.baseline.pages[0]), doubts.Content(pages[0])
        doubts.check_redirect(self.url and self.redactor.address(self.url), before, after)
        if not (self.tells_new_entries and found.changed):
            watched = self.size(past.reading) if past.reading else 0, self.size(new)
            doubts.check_collapse(before, after, watched)
            if watched[1] < watched[0]:
                doubts.check_later_pages(past.baseline.pages, pages)

    async def poll(self, prev: PollResult | None = None) -> PollResult:
        """Poll without a store: the baseline travels from one result to the next."""
        old = _thaw(prev)

        async def recall() -> Baseline | None:
            return old

        try:
            async with any_session() as session:
                result, version, new = await self.examine(
                    session, old.version if old else None, recall
                )
        except Exception as error:  # as under an engine, a poll fails and does not raise
            return replace(PollResult.failure(error), memory=prev and prev.memory)
        if (kept := new or old) and version:
            result.payload = result.payload if new else kept.payload
            result.memory = _freeze(replace(kept, version=version))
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


def _revalidated(version: BaselineVersion | None, reply: Page) -> BaselineVersion:
    """The mark after a 304, which may bring new validators."""
    if version is None or version.validators is None:
        raise PollError.uncached()
    url, etag, modified = version.validators
    renewed = Validators(url, reply.etag or etag, reply.last_modified or modified)
    return version._replace(validators=renewed)


def _overtakes(stored: Baseline, ours: BaselineVersion | None, began: float) -> bool:
    """Whether another process has stored a later page than the one we asked for at `began`."""
    return stored.version.number != (ours.number if ours else 0) and stored.ts > began


def _unchanged(version: BaselineVersion, pages: Sequence[Page]) -> Verdict:
    return Verdict(PollResult(fingerprint=version.fingerprint, status=pages[0].status), version)


def standing_payload(result: PollResult) -> Any:
    """The payload of a result from `poll`, as an unchanged poll would repeat it."""
    return result.memory["ujin_baseline"][1] if _is_frozen(result) else result.payload


def _is_frozen(result: PollResult) -> bool:
    return isinstance(result.memory, dict) and "ujin_baseline" in result.memory


def _freeze(baseline: Baseline) -> dict[str, Any]:
    pages = b64encode(pack(baseline.pages)).decode()
    return {"ujin_baseline": [baseline.version, baseline.payload, pages, baseline.memory]}


def _thaw(prev: PollResult | None) -> Baseline | None:
    if prev is None or not _is_frozen(prev):
        return None
    (*head, validators), payload, pages, memory = prev.memory["ujin_baseline"]
    version = BaselineVersion._make([*head, validators and Validators(*validators)])
    return Baseline(version, payload, unpack(b64decode(pages)), memory)
