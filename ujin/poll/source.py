"""`Source`, the base class of the built-in source kinds, and the logic that detects a change.

The *baseline* is the stored copy of the raw pages from the last good poll. The *rule* is the config
and code that turn pages into a value. When new pages differ from the baseline, the current rule
reads both, so a config edit or an upgrade neither raises an alert nor hides one.
"""

import logging
import time
from abc import ABC, abstractmethod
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
from ujin.diff.report import note
from ujin.errors import Blocked, Broken, PollError
from ujin.extract.challenge import MAX_TEXT_CHARS, find_challenge
from ujin.grading.dismissals import DISMISSED, NoiseCandidate
from ujin.grading.edits import edits_between
from ujin.grading.page import Grade
from ujin.poll import doubts
from ujin.poll.base import PollResult
from ujin.poll.redaction import Redactor
from ujin.poll.standalone import poll_standalone
from ujin.session import Session
from ujin.store.baseline import Baseline, BaselineVersion, Page, Validators, digest
from ujin.utils.threads import compute
from ujin.utils.values import fingerprint

logger = logging.getLogger(__name__)

_LARGE_BODY = 256 * 1024


class SourceConfig(Config):
    key: Text | None = None


C = TypeVar("C", bound=SourceConfig)
Recall = Callable[[], Awaitable[Baseline | None]]


class Reading(NamedTuple):
    """The value that `Source.read` extracts from the pages of one poll."""

    fingerprint: str
    payload: Any
    #: The form of the value that `Source.diff` compares.
    value: Any


class Comparison(NamedTuple):
    """The result of comparing a new reading with the baseline."""

    changed: bool
    #: The payload to announce, if it differs from the reading's payload.
    payload: Any = None
    diff: Diff | None = None
    memory: Any = None
    regions: dict[str, list[str]] | None = None
    #: Keep the old pages as the baseline, although the new ones read differently.
    keeps_baseline: bool = False
    #: How the change was graded, if it was. A minor change is not `changed`.
    grade: Grade | None = None


class Verdict(NamedTuple):
    """The result of a poll, with the state that the caller should store."""

    result: PollResult
    version: BaselineVersion | None
    #: The new baseline, or None if only `version` needs to be stored.
    baseline: Baseline | None = None


@dataclass
class StoredReading:
    """The baseline, whose pages the current rule reads only when a comparison needs them."""

    baseline: Baseline
    same_rule: bool
    reread: Callable[[], Reading]
    #: The number of this poll among the target's polls, if that is known.
    poll: int | None = None
    #: Gives the value without reading the pages, if it can.
    recall: Callable[[], Reading | None] | None = None

    @cached_property
    def reading(self) -> Reading | None:
        """The value of the old pages, or None if the current rule cannot read them."""
        try:
            return (self.recall and self.recall()) or self.reread()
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
    """Identifies the rule of a source. Its string is stored as the `rule` of a baseline."""

    #: A hash of the config, of ujin's version, and of how a per-domain rule reads the pages.
    reading: str
    #: A hash of what a per-domain rule fetches in the page's place, such as a rendered copy.
    fetching: str = ""

    def __str__(self) -> str:
        return f"{self.reading}/{self.fetching}"

    def fetches_differently(self, stored: str) -> bool:
        """Whether the stored rule id shows that its pages were fetched in another way."""
        _, known, fetching = stored.partition("/")
        return bool(known) and fetching != self.fetching


class Source(Kind[C], ABC):
    """Something to watch: it fetches raw pages, reads a value from them and detects changes.

    A subclass implements `default_key`, `origin`, `fetch` and `read`, and may override the other
    hooks, such as `compare` and `diff`. The engine calls `examine` and stores the `Verdict`. A
    program with no engine calls `poll`.
    """

    #: Hides the values of the `${NAME}` variables that a config file put in the URL.
    redactor = Redactor()
    #: True if a change is a new entry, as in a feed, which is lost for good if a poll skips it.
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
        """Return plain values that say what is fetched. Editing anything else keeps the state."""

    @property
    def url(self) -> str | None:
        return None

    @cached_property
    def rule(self) -> str:
        return fingerprint(f"{__version__} {self.stored_name} {self.config_json}")[:16]

    @property
    def signature_json(self) -> str:
        """The config as it goes into the target's stored signature."""
        return self.config_json

    def rule_id(self, session: Session) -> RuleId:
        return RuleId(self.rule)

    @abstractmethod
    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]: ...

    @abstractmethod
    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        """Extract the value, or raise `Broken`. This runs on a thread and must do no I/O."""

    async def revise(self, session: Session, pages: Sequence[Page]) -> Sequence[Page]:
        """Prepare pages that were stored under another rule for `read`."""
        return pages

    def redact(self, pages: Sequence[Page], options: Options) -> Sequence[Page]:
        """Return the pages with the URL's secrets removed. This runs on a thread."""
        return [self.redactor.page(page) for page in pages]

    def restore(self, validators: Validators) -> Validators:
        """Put the secrets back into the URL that stored validators are for."""
        return validators

    def read_blank(self) -> Reading | None:
        """Return the reading for an empty body that replaces a substantial one, if any."""
        return None

    def size(self, reading: Reading) -> int:
        """Estimate how many characters of information a reading holds."""
        return doubts.size_of(reading.value)

    def visible_chars(self, reading: Reading) -> int:
        """Return how much text a reading proves that its page shows, which may be none."""
        return 0

    def lines_of(self, value: Any) -> Sequence[str] | None:
        """Return the lines of a reading's value, if it is compared as text."""
        return value.splitlines() if isinstance(value, str) else None

    def value_of(self, payload: Any) -> Any:
        """Recover a value for `diff` from a stored payload whose pages can no longer be read."""
        return None

    def recall_reading(self, baseline: Baseline, options: Options) -> Reading | None:
        """Return what `read` would make of a baseline's pages, if that is known without them."""
        return None

    def read_after(self, baseline: Baseline, pages: Sequence[Page], options: Options) -> Reading:
        """Do as `read` does, given a baseline of the same rule whose work may be used again."""
        return self.read(pages, options)

    def may_have_collapsed(self, old: Reading, new: Reading) -> bool:
        """Return False if two readings show that the reply has kept most of its content."""
        return True

    def mend(self, old: Sequence[Page], new: Sequence[Page]) -> Sequence[Page]:
        """Fill in what a poll could not fetch from the `old` pages. This runs on a thread."""
        return new

    def caveat(self, pages: Sequence[Page]) -> str | None:
        """Return a warning to attach to the result of a successful poll, if there is one."""
        return None

    def ttl(self, pages: Sequence[Page]) -> float:
        """Return the seconds for which the pages themselves say that they stay fresh, or 0."""
        return 0.0

    def warn(self, text: str) -> None:
        """Log, once, a config mistake that does not fail the poll."""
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
        """Describe how two values differ. `old` is None if the old pages had no value."""
        return diff_values(old, new)

    async def examine(
        self,
        session: Session,
        version: BaselineVersion | None,
        recall: Recall,
        *,
        cautious: bool = False,
        poll: int | None = None,
    ) -> Verdict:
        """Fetch the pages and decide whether they changed, or raise `PollError`.

        `version` describes the stored baseline. `recall` loads the baseline itself, which most
        polls never need. If `cautious` is set, a reply that looks like an outage raises `Doubtful`.
        `poll` counts the target's polls, by which a source can tell what moves on most of them.
        """
        started_at, rule_id = time.time(), self.rule_id(session)
        options = session.resources.options
        current = version if version and version.rule == str(rule_id) else None
        validators = current.validators if current else None
        if self.redactor and validators:
            validators = self.restore(validators)
        pages = await self.fetch(session, validators)
        if self.redactor:
            pages = await compute(self.redact, pages, options)
        is_large = sum(len(page.body) for page in pages) > _LARGE_BODY
        pages_digest = await compute(digest, pages) if is_large else digest(pages)
        if pages[0].status == 304:
            verdict = _unchanged(_revalidated(current, pages[0]), pages)
        elif current and current.digest == pages_digest:
            verdict = _unchanged(current._replace(validators=self.validators(pages)), pages)
        elif (old := await recall()) and _was_overtaken(old, version, started_at):
            verdict = _unchanged(old.version, pages)
        else:
            if old and old.version.rule != str(rule_id):
                redacted = await compute(self.redact, old.pages, options)
                old = replace(old, pages=tuple(await self.revise(session, redacted)))
            verdict = await compute(
                self.decide, old, pages, pages_digest, options, rule_id, cautious, poll
            )
        verdict.result.max_age = min((page.max_age for page in pages if page.url), default=0.0)
        verdict.result.feed_ttl = None if pages[0].status == 304 else self.ttl(pages)
        if caveat := self.caveat(pages):
            verdict.result.error = secrets.hide(caveat)
        return verdict

    def validators(self, pages: Sequence[Page]) -> Validators | None:
        """Return the ETag and date for the next poll's conditional request, if it can be one."""
        return None

    def decide(
        self,
        old: Baseline | None,
        pages: Sequence[Page],
        pages_digest: str,
        options: Options,
        rule_id: RuleId | None = None,
        cautious: bool = False,
        poll: int | None = None,
    ) -> Verdict:
        """Compare fetched pages with the baseline `old`. This runs on a thread and does no I/O."""
        rule_id = rule_id or RuleId(self.rule)
        pages = self.mend(old.pages if old else (), pages)
        status = pages[0].status
        try:
            new = self._read_checked(old, pages, options, rule_id, cautious)
            past = self._reread_baseline(old, new, options, rule_id) if old else None
            past = past and replace(past, poll=poll)
            comparison = self.compare(past, new)
            if past and cautious and not (comparison.keeps_baseline or past.matches(new)):
                self.check_doubts(past, pages, new, comparison)
            rules = past.baseline.noise_rules if past and comparison.changed else ()
            if past and rules and self._candidate(past, new, comparison).is_hidden_by(rules):
                comparison = comparison._replace(changed=False, grade=Grade(DISMISSED))
        except RecursionError:
            raise Broken("the body is nested too deeply", status=status) from None
        except PollError as error:
            error.status = status
            raise
        if comparison.changed and old and (gaps := _gaps(pages) - _gaps(old.pages)):
            raise PollError(f"the page differs, but may not be whole: {min(gaps)}", status=status)
        baseline_pages, payload = tuple(pages), new.payload
        if comparison.keeps_baseline and past and past.reading:
            baseline_pages, payload = past.baseline.pages, past.reading.payload
        # An unchanged poll stores its pages too: a later edit may look at other parts of them.
        minor = comparison.grade.minor if comparison.grade else None
        is_same = past and not (comparison.changed or minor)
        value_fingerprint = past.fingerprint if past and is_same else new.fingerprint
        number = old.version.number + 1 if old else 1
        version = BaselineVersion(
            number,
            str(rule_id),
            value_fingerprint or new.fingerprint,
            pages_digest,
            self.validators(pages),
        )
        result = PollResult(
            changed=comparison.changed,
            fingerprint=version.fingerprint,
            payload=payload if comparison.payload is None else comparison.payload,
            status=status,
            first=old is None,
            diff=comparison.diff,
            regions=comparison.regions or {},
            minor=minor,
        )
        stored = version, payload, baseline_pages, comparison.memory, status, time.time()
        return Verdict(result, version, Baseline(*stored, keyframe=old.keyframe if old else None))

    def change_between(
        self, old: Sequence[Page], new: Sequence[Page], options: Options
    ) -> NoiseCandidate:
        """Compare two stored versions, for the rules of dismissed alerts. This does no I/O."""
        baseline = self.decide(None, old, "", options).baseline
        assert baseline
        past = StoredReading(baseline, True, partial(self.read, old, options))
        reading = self.read(new, options)
        return self._candidate(past, reading, self.compare(past, reading))

    def _candidate(self, past: StoredReading, new: Reading, found: Comparison) -> NoiseCandidate:
        diff = found.diff or note("")
        if found.grade:
            return NoiseCandidate(diff, found.grade.edits, found.grade.lines)
        before, after = past.reading and self.lines_of(past.reading.value), self.lines_of(new.value)
        if before is None or after is None:
            return NoiseCandidate(diff)
        return NoiseCandidate(diff, edits_between(before, after), after)

    def _read_checked(
        self,
        old: Baseline | None,
        pages: Sequence[Page],
        options: Options,
        rule_id: RuleId,
        cautious: bool,
    ) -> Reading:
        """Read the pages, unless they are a bot challenge or have been cut short."""
        reading = None
        try:
            doubts.check_ending(old.pages if old else (), pages, cautious=cautious)
            reading = self._read_or_blank(old, pages, options, rule_id)
            return reading
        finally:  # a challenge is also the better reason for any failure to read it
            if reading is None or self.visible_chars(reading) <= MAX_TEXT_CHARS:
                _refuse_challenges(pages)

    def _read_or_blank(
        self, old: Baseline | None, pages: Sequence[Page], options: Options, rule_id: RuleId
    ) -> Reading:
        try:
            if old and old.version.rule == str(rule_id):
                return self.read_after(old, pages, options)
            return self.read(pages, options)
        except Broken:
            if pages[0].body.strip() or not (old and old.pages and (blank := self.read_blank())):
                raise
            if doubts.Content(old.pages[0]).size < doubts.SUBSTANTIAL:
                raise
            return blank

    def _reread_baseline(
        self, old: Baseline, new: Reading, options: Options, rule_id: RuleId
    ) -> StoredReading:
        if old.version.rule == str(rule_id):
            recall = partial(self.recall_reading, old, options)
            return StoredReading(old, True, partial(self.read, old.pages, options), recall=recall)
        # An edited rule may find just what the old rule last saw, as a repaired selector does,
        # which is no change. Pages that were fetched in another way cannot be compared at all.
        starts_over = rule_id.fetches_differently(old.version.rule) and not self.tells_new_entries
        if starts_over:
            self.warn("its rule now has it fetched in another way, so this poll is its baseline")
        if starts_over or old.version.fingerprint == new.fingerprint:
            return StoredReading(old, False, lambda: new)
        return StoredReading(old, False, partial(self.read, old.pages, options))

    def check_doubts(
        self, past: StoredReading, pages: Sequence[Page], new: Reading, comparison: Comparison
    ) -> None:
        """Raise `Doubtful` if pages that differ from the baseline look like an outage."""
        if not past.baseline.pages:
            return
        before, after = doubts.Content(past.baseline.pages[0]), doubts.Content(pages[0])
        doubts.check_redirect(self.url and self.redactor.address(self.url), before, after)
        if not (self.tells_new_entries and comparison.changed):
            watched = self.size(past.reading) if past.reading else 0, self.size(new)
            may_have_collapsed = not past.reading or self.may_have_collapsed(past.reading, new)
            doubts.check_collapse(before, after, watched, compares_replies=may_have_collapsed)
            if watched[1] < watched[0]:
                doubts.check_later_pages(past.baseline.pages, pages)

    async def poll(self, prev: PollResult | None = None) -> PollResult:
        """Poll without a database. Pass each result back as `prev`: it carries the baseline."""
        return await poll_standalone(self, prev)


@lru_cache(maxsize=1024)
def _warn_once(key: str, text: str) -> None:
    logger.warning("%s: %s", key, text)


def _refuse_challenges(pages: Sequence[Page]) -> None:
    for page in pages:
        if page.url and (vendor := find_challenge(page.body, page.content_type)):
            raise Blocked(f"bot challenge ({vendor})")


def _gaps(pages: Sequence[Page]) -> set[str]:
    """Return what is missing from the pages. A gap that the baseline also has is normal."""
    return {gap for page in pages for gap in page.gaps}


def _revalidated(version: BaselineVersion | None, reply: Page) -> BaselineVersion:
    """Return the baseline's version with any new validators that a 304 reply brought."""
    if version is None or version.validators is None:
        raise PollError.uncached()
    url, etag, modified = version.validators
    renewed = Validators(url, reply.etag or etag, reply.last_modified or modified)
    return version._replace(validators=renewed)


def _was_overtaken(stored: Baseline, known: BaselineVersion | None, started_at: float) -> bool:
    """Whether another process stored a newer baseline while this poll was fetching."""
    return stored.version.number != (known.number if known else 0) and stored.ts > started_at


def _unchanged(version: BaselineVersion, pages: Sequence[Page]) -> Verdict:
    return Verdict(PollResult(fingerprint=version.fingerprint, status=pages[0].status), version)
