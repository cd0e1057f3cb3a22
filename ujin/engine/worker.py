"""Carries out one poll, from the fetch to the announcement."""

import asyncio
import inspect
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import partial

from ujin import signals
from ujin.config.secrets import secrets
from ujin.engine import events, notices
from ujin.engine.change import Change
from ujin.engine.moves import following_moves
from ujin.engine.target import OnChange, Target
from ujin.engine.target_set import TargetSet
from ujin.errors import Broken, Held, Skipped, StoreError, UjinError
from ujin.grading.dismissals import DISMISSED
from ujin.poll.base import Pollable, PollResult, describe_change
from ujin.poll.source import Source, Verdict
from ujin.poll.web import WebSource
from ujin.session import Session, current_session
from ujin.store import NewSnapshot, PendingEvents
from ujin.store.baseline import Baseline, BaselineVersion
from ujin.transforms.chain import state_names
from ujin.transforms.when import awaits_words
from ujin.utils.threads import compute, is_our_cancellation, spawn
from ujin.utils.values import plain, short_hash

logger = logging.getLogger(__name__)

# Version 0.2 failed with this on a product's page that is now read. The page itself is no news.
_NO_MARKUP = "the page has no price in JSON-LD"

Listener = Callable[[Target, PollResult], None]

#: The target whose poll the current task is part of.
current_target: ContextVar[Target | None] = ContextVar("target", default=None)


class Worker:
    """Fetches a target, judges the reply, stores what is new and tells the sinks.

    `record` is called with each result, to count it and to set the target's next poll.
    """

    def __init__(self, session: Session, target_set: TargetSet, record: Listener) -> None:
        self._session, self._targets, self._record = session, target_set, record
        self._db, self._limiter = session.resources.database, session.resources.limiter
        #: Polls that have begun to store a result, and that no cancellation may cut in two.
        self.finishing: set[asyncio.Task[PollResult]] = set()
        self._callbacks: dict[Target, object] = {}

    def calling_back(self, target: Target) -> bool:
        """Return whether the current task is running this target's `on_change`."""
        return target in self._callbacks and self._callbacks[target] is asyncio.current_task()

    def reason_to_skip(self, target: Target) -> Skipped | None:
        """Return why the target must not be fetched now, or None if it may be."""
        if target not in self._targets:
            return Skipped("it is no longer a target")
        if not (target.scheduled or target.requested):
            return Skipped("it was paused while it waited")
        if not target.breaker.allow():
            wait = target.breaker.open_until - target.breaker.clock()
            reason = f"its circuit is open for another {wait:.0f} s, after: {target.error}"
            return Held(reason, retry_after=wait)
        if target.job.host and (wait := self._limiter.held_for(target.job.host)):
            return Held.held(target.job.host, wait)
        return None

    async def poll(self, target: Target, free_slot: Callable[[], None]) -> PollResult:
        """Poll a target. `free_slot` lets the host's next target start before this poll ends."""
        began = time.monotonic()
        try:
            verdict = await self._examine(target)
        except (Exception, asyncio.CancelledError) as error:
            verdict = Verdict(self._failure(target, error), target.version)
        result, version, baseline = verdict
        result.latency_ms = result.latency_ms or round((time.monotonic() - began) * 1000, 1)
        failure = await self._check_conditions(target, result) if result.succeeded else None
        await self._notify(target, failure or result)
        if baseline is None:
            # Keep a newer version that was taken over from another process during the poll.
            if version and version.number >= target.version_number:
                target.version = version
            return self._conclude(target, failure or result)
        if result.changed and not result.first and target.job.outputs.waits_for_model:
            free_slot()
        finishing = self._finish(target, result, baseline, failure)
        return await asyncio.shield(spawn(self.finishing, finishing))

    async def _check_conditions(self, target: Target, result: PollResult) -> PollResult | None:
        """Return a failure if a `when` tests a field that the source has never given.

        The poll's baseline is stored all the same, so that the field's arrival is a change.
        """
        outputs, payload = target.job.outputs, result.payload
        if not state_names(outputs.transforms) or (target.conditions_checked and payload is None):
            return None
        try:
            if payload is None and (
                stored := await self._db.run(self._targets.store.baseline, target.id, False)
            ):
                payload = stored.payload
            problem = await outputs.problem(await compute(plain, payload), target.id, self._db)
        except StoreError:  # saving logs the error, and the next poll checks again
            return None
        target.conditions_checked = problem is None
        return PollResult.failure(Broken(problem, status=result.status)) if problem else None

    async def _notify(self, target: Target, result: PollResult) -> None:
        """Tell the sinks when a target has begun to fail, and when it has recovered."""
        if target in self._targets and notices.is_due(target, result, self._targets.clock()):
            pending_events = PendingEvents(
                [events.notice(target, result)], notices.recipients(target)
            )
            notify = self._targets.store.notify
            with suppress(StoreError):  # the next poll tries again, and saving logs the error
                target.notices = await self._db.run(
                    notify, target.id, target.notices, pending_events
                )
                await self._session.send(signals.events_queued)

    def _failure(self, target: Target, error: BaseException) -> PollResult:
        """Turn an error into a failed result, so that the other targets go on."""
        closing = isinstance(error, asyncio.CancelledError) and self._session.closing
        if closing or is_our_cancellation(error):
            raise error
        if not isinstance(error, UjinError):
            logger.debug("Polling %s failed", target.key, exc_info=error)
        return PollResult.failure(error)

    async def _examine(self, target: Target) -> Verdict:
        if skipped := self.reason_to_skip(target):
            raise skipped
        source = target.job.pollable()
        session = self._session.at_level(operator=target.job.operator)
        current_session.set(session)
        current_target.set(target)
        if isinstance(source, Source) and type(source).poll is Source.poll:
            recall = partial(self._db.run, self._targets.store.baseline, target.id)
            cautious = target.is_cautious(self._targets.clock())
            examine = partial(source.examine, session, target.version, recall)
            examine = partial(examine, cautious=cautious, poll=target.polls)
            if isinstance(source, WebSource):
                now = self._targets.clock()
                verdict = await following_moves(target, examine, source.redactor, now)
            else:
                verdict = await examine()
            verdict.result.ts = self._targets.clock()
            if verdict.result.minor:
                await compute(self._promote_if_asked_for, target, verdict.result)
            return verdict
        return await self._poll_custom(source, target)

    def _promote_if_asked_for(self, target: Target, result: PollResult) -> None:
        """Make an alert of a minor change that has the words which a `when` transform awaits."""
        steps, options = target.job.outputs.transforms, self._session.resources.options
        if result.diff and result.minor != DISMISSED and awaits_words(steps, result.diff, options):
            result.changed, result.outcome, result.minor = True, "changed", None

    async def _poll_custom(self, pollable: Pollable, target: Target) -> Verdict:
        """Poll an object that has its own `poll`, and so decides for itself what has changed."""
        version = target.version
        prev = await self._db.run(lambda: target.prev)
        result = await pollable.poll(prev)
        if not isinstance(result, PollResult):
            raise TypeError(f"poll() should return a PollResult, not {type(result).__name__}")
        if not result.succeeded:
            error = secrets.hide(str(result.error or "the poll failed"))
            outcome = None if result.outcome in ("changed", "unchanged") else result.outcome
            return Verdict(replace(result, changed=False, error=error, outcome=outcome), version)
        if prev and result.changed:
            # The pollable may have edited its last payload in place, and the diff needs it whole.
            stored = await self._db.run(self._targets.store.baseline, target.id, False)
            prev = replace(prev, payload=stored.payload) if stored else prev
        return await compute(_judge, replace(result, outcome=None), prev, version)

    async def _finish(
        self, target: Target, result: PollResult, baseline: Baseline, failure: PollResult | None
    ) -> PollResult:
        """Store a new baseline with its event or its items, and record the poll, or `failure`."""
        store = self._targets.store
        is_upgrade = result.first and (target.error or "").startswith(_NO_MARKUP)
        announce = target.job.announces(result) and not is_upgrade
        try:
            if target not in self._targets:  # an edited target gets a poll of its own
                raise Skipped("it was edited or removed during the poll")
            if target.job.items_of:
                items = await compute(target.job.items_of, result.payload)
                commit = partial(store.commit, new_items=items)
                stored = await self._db.run(commit, target.id, baseline, result.changed)
            elif result.changed:
                stored = await self._publish(target, result, baseline, announce)
            else:
                snapshot = await self._snapshot(target, result, baseline) if result.minor else None
                commit = partial(store.commit, snapshot=snapshot)
                stored = await self._db.run(commit, target.id, baseline, False)
            if not stored:  # another process stored this version first, and announces it
                target.catch_up(await self._db.run(store.state, target.id))
                latest = target.version.fingerprint if target.version else None
                return self._conclude(target, PollResult(fingerprint=latest, status=result.status))
        except Exception as error:
            return self._conclude(target, self._failure(target, error))
        target.version = baseline.version
        self._conclude(target, failure or result)
        if announce and target.on_change:
            await self._call_back(target, target.on_change, result)
        return failure or result

    async def _call_back(self, target: Target, on_change: OnChange, result: PollResult) -> None:
        self._callbacks[target] = asyncio.current_task()
        try:
            if inspect.isawaitable(called := on_change(target.key, result)):
                await called
        except (Exception, asyncio.CancelledError) as error:
            if is_our_cancellation(error):
                raise
            logger.exception("on_change failed for %s", target.key)
        finally:
            del self._callbacks[target]

    async def _publish(
        self, target: Target, result: PollResult, baseline: Baseline, announce: bool
    ) -> bool:
        snapshot = await self._snapshot(target, result, baseline)
        item = Change(
            snapshot.event, target.id, baseline, target.job.outputs, snapshot, target.changed_at
        )
        if not announce:
            return await item.store(self._session.resources, quietly=True)
        await self._session.publish(item)
        if isinstance(item.stored, StoreError):
            raise item.stored
        return item.stored

    async def _snapshot(
        self, target: Target, result: PollResult, baseline: Baseline
    ) -> NewSnapshot:
        event = await compute(events.change, target, result, baseline.version)
        # Nothing could ever show the snapshots of a database that is in memory.
        keep = target.job.keep if self._db.path else 0
        options = self._session.resources.options
        quota = None if target.job.operator else options.max_caller_snapshots
        return NewSnapshot(event, target.job.reader(), keep, result.minor, quota)

    def _conclude(self, target: Target, result: PollResult) -> PollResult:
        if result.succeeded:
            # A poll that read nothing has no payload, and the stored one stands for it.
            has_news = result.payload is not None or result.memory is not None
            target.prev = result if has_news else None
        self._record(target, result)
        return result


def _judge(result: PollResult, prev: PollResult | None, old: BaselineVersion | None) -> Verdict:
    """Complete a custom pollable's result, and build a baseline unless it repeats the old one."""
    if prev and not result.changed:
        # An unchanged result, as after a 304, may leave out the fingerprint and the payload.
        result.fingerprint = result.fingerprint or prev.fingerprint
        result.payload = prev.payload if result.payload is None else result.payload
    if not isinstance(result.fingerprint, str | None):
        result.fingerprint = str(result.fingerprint)
    payload, memory = plain(result.payload), plain(result.memory)
    digest = short_hash(result.fingerprint, payload, memory)
    if old and old.digest == digest and not result.changed:
        return Verdict(result, old)
    version = BaselineVersion(old.number + 1 if old else 1, "", result.fingerprint, digest)
    baseline = Baseline(version, payload, (), memory, result.status, time.time())
    return Verdict(describe_change(result, prev), version, baseline)
