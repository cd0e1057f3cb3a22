"""The pacing rules, on simulated time."""

import dataclasses

import pytest

from tests.support import Clock
from ujin.adapt import (
    HostRecord,
    LearnedRateLimiter,
    SignalAdvisor,
    SiteStore,
    StrategyFeedback,
    TokenBucket,
    derive_signals,
)

HOST = "shop.test"


def limiter_on(store, clock, **options):
    return LearnedRateLimiter(store, clock=clock, sleep=clock.sleep, **options)


async def hammer(limiter, clock, allowance, count):
    """Ask as fast as is allowed. Returns the share refused, and the good replies a second."""
    began, refused = clock.now, 0
    for _ in range(count):
        await limiter.acquire(HOST)
        sent_at, allowed = clock.now, allowance.try_acquire()
        clock.now += 0.01
        limiter.observe(HOST, status=200 if allowed else 429, latency=0.01, sent_at=sent_at)
        limiter.release(HOST)
        refused += not allowed
    return refused / count, (count - refused) / (clock.now - began)


@pytest.mark.parametrize(
    ("rate", "burst", "lesson"),
    [(5, 5, 200), (5, 1, 200), (0.1, 1, 200), (1, 60, 500), (20, 10, 1500)],
)
async def test_a_hosts_limit_is_learned_and_not_learned_again_after_a_restart(rate, burst, lesson):
    clock = Clock()
    allowance, store = TokenBucket(rate, burst, clock=clock), SiteStore("hosts.db")
    await hammer(limiter_on(store, clock), clock, allowance, lesson)
    store.close()
    refused, speed = await hammer(limiter_on(SiteStore("hosts.db"), clock), clock, allowance, 600)
    assert refused < 0.02
    assert speed > 0.7 * rate


async def test_one_refusal_is_forgiven():
    clock = Clock()
    limiter = limiter_on(SiteStore(), clock, max_concurrency=4)
    limiter.observe(HOST, status=503)
    assert limiter.interval_for(HOST) > 0
    assert limiter.concurrency_for(HOST) == 2
    await hammer(limiter, clock, TokenBucket(1e6, 1e6, clock=clock), 21)
    assert (limiter.interval_for(HOST), limiter.concurrency_for(HOST)) == (0, 4)


def test_refusals_of_requests_sent_together_count_once():
    clock = Clock()
    limiter, sent_at = limiter_on(SiteStore(), clock), clock.now
    clock.now += 1
    for _ in range(8):
        limiter.observe(HOST, status=429, sent_at=sent_at)
    assert limiter.interval_for(HOST) == 0.5
    assert limiter.store.get(HOST).rate_limit_count == 8


@pytest.mark.parametrize(("latencies", "slowed"), [([2, 2, 2], True), ([2, 0.1, 2, 2], False)])
def test_rising_latency_slows_a_host_but_a_slow_page_does_not(latencies, slowed):
    limiter = limiter_on(SiteStore(), Clock())
    for latency in [0.1] * 10 + latencies:
        limiter.observe(HOST, status=200, latency=latency)
    assert (limiter.interval_for(HOST) > 0) == slowed


def test_retry_after_holds_only_on_429_and_503():
    limiter = limiter_on(SiteStore(), Clock())
    for status in (429, 503, 500, 200):
        limiter.observe(str(status), status=status, retry_after=60)
    assert [limiter.held_for(str(s)) for s in (429, 503, 500, 200)] == [60, 60, 0, 0]


async def test_a_clock_set_back_does_not_stall_a_host():
    clock = Clock()
    limiter = limiter_on(SiteStore(), clock, base_interval=2)
    await limiter.acquire(HOST)
    limiter.release(HOST)
    clock.now -= 3600
    assert limiter.wait_for(HOST) == 2


def test_the_longer_hold_survives_two_processes():
    clock, first, second = Clock(), SiteStore("hosts.db"), SiteStore("hosts.db")
    limiter_on(first, clock).observe(HOST, status=429, retry_after=600)
    limiter_on(second, clock).observe(HOST, status=200)
    first.close()
    second.close()
    assert SiteStore("hosts.db").get(HOST).held_until == clock.now + 600


def test_signals():
    calm = derive_signals(HostRecord(HOST, last_status=200, crawl_delay=3, interval=1))
    assert dataclasses.astuple(calm) == (3, 1, 1, False, False, 0)
    with pytest.raises(dataclasses.FrozenInstanceError):
        calm.health = 0

    clock, store = Clock(), SiteStore()
    limiter_on(store, clock).observe(HOST, status=429, retry_after=30)
    before = store.get(HOST)
    clock.now += 10
    advice = SignalAdvisor(store, clock=clock).for_host(HOST)
    assert (advice.rate_limited, advice.should_cooldown, advice.cooldown_secs) == (True, True, 20)
    assert advice.health < 1
    assert store.get(HOST) == before


def test_strategy_feedback():
    plain, rendered = ("http", "html"), ("playwright", "js")
    feedback = StrategyFeedback("strategies.db")
    assert feedback.recommend(HOST) is None
    for strategy, results in ((plain, [True] * 20), (rendered, [False, True])):
        for ok in results:
            feedback.record(HOST, strategy, ok=ok)
    assert feedback.recommend(HOST) == plain
    for _ in range(3):
        feedback.record(HOST, plain, ok=False)
    feedback.close()
    reopened = StrategyFeedback("strategies.db")
    assert reopened.is_penalized(HOST, plain)
    assert not reopened.is_penalized(HOST, rendered)
    assert reopened.recommend(HOST) == rendered
