"""The pacing rules, on simulated time."""

import asyncio
import dataclasses
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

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
from ujin.adapt.priority import PrioritySemaphore
from ujin.session.shared_hosts import SharedHosts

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


async def crawl(status_of, pages):
    """Fetch each page, and twice more after a 503. Return the limiter, the time and the replies."""
    clock, queue, statuses = Clock(0.0), [(page, 0) for page in range(pages)], []
    limiter = limiter_on(SiteStore(), clock)
    clock.now = began = 1e6
    for page, retries in queue:
        await limiter.acquire(HOST)
        sent_at = clock.now
        statuses.append(status := status_of(page, sent_at - began))
        clock.now += 0.01
        limiter.observe(HOST, status=status, sent_at=sent_at, url=f"/{page}")
        limiter.release(HOST)
        if status == 503 and retries < 2:
            queue.append((page, retries + 1))
    return limiter, clock.now - began, statuses


@pytest.mark.parametrize(
    ("broken", "pages", "most_lost_secs"),
    [
        ({7, 30, 59}, 60, 0),
        ({0, 1, 2}, 60, 0),
        (set(range(20, 30)), 60, 3),
        (set(range(0, 3000, 10)), 3000, 0),
        (set(random.Random(1).sample(range(3000), 150)), 3000, 10),
    ],
)
async def test_broken_urls_hardly_slow_their_host(broken, pages, most_lost_secs):
    limiter, seconds, statuses = await crawl(lambda page, _: 503 if page in broken else 200, pages)
    assert seconds - 0.01 * len(statuses) <= most_lost_secs + 1e-3
    assert limiter.interval_for(HOST) == 0


async def test_an_outage_gets_few_requests_and_ends_with_the_first_good_reply():
    _, seconds, statuses = await crawl(lambda _, now: 503 if 1 < now < 120 else 200, 300)
    assert statuses.count(503) < 40
    assert seconds < 120 + 2 * 10


@pytest.mark.parametrize(("rate", "burst"), [(1, 1), (5, 5), (20, 10)])
async def test_a_limit_that_answers_503_is_learned(rate, burst):
    clock = Clock(0.0)
    allowance = TokenBucket(rate, burst, clock=clock)

    def status_of(page, now):
        clock.now = now
        return 200 if allowance.try_acquire() else 503

    _, seconds, statuses = await crawl(status_of, 2000)
    assert (statuses.count(200), statuses.count(503) < 50) == (2000, True)
    assert 2000 / seconds > 0.7 * rate


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(-2, 2), st.booleans()), max_size=12))
def test_waiting_requests_start_by_priority_and_a_cancelled_one_takes_nothing(requests):
    limiter, downloads, started = limiter_on(SiteStore(), Clock()), PrioritySemaphore(1), []

    async def fetch(number, host, priority):
        await limiter.acquire(host, priority=priority, downloads=downloads)
        started.append(number)
        for _ in range(5):
            await asyncio.sleep(0)
        downloads.release()
        limiter.release(host)

    async def main():
        await downloads.acquire()
        tasks = [asyncio.create_task(fetch(n, *r[:2])) for n, r in enumerate(requests)]
        await asyncio.sleep(0)
        for task, (_, _, is_cancelled) in zip(tasks, requests, strict=True):
            if is_cancelled:
                task.cancel()
        await asyncio.sleep(0.001)
        downloads.release()
        await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), 30)

    asyncio.run(main())
    wanted = [priority for _, priority, is_cancelled in requests if not is_cancelled]
    assert [requests[number][1] for number in started] == sorted(wanted, reverse=True)


async def test_a_slot_has_its_own_delay_but_its_hosts_hold():
    clock = Clock()
    limiter = limiter_on(SiteStore(), clock, base_interval=1)
    limiter.slot_settings = {"slow": {"delay": 5, "concurrency": 7}}
    for slot in ("slow", "usual"):
        await limiter.acquire(HOST, slot=slot)
    assert [limiter.wait_for(HOST, slot) for slot in ("slow", "usual", "new")] == [5, 1, 0]
    assert (limiter.wait_for("other.test", "slow"), limiter.concurrency_for(HOST, "slow")) == (5, 7)
    limiter.observe(HOST, status=429, retry_after=60)
    assert limiter.wait_for(HOST, "new") == 60


def two_processes(clock, **options):
    stores = SiteStore("hosts.db"), SiteStore("hosts.db")
    return [(limiter_on(store, clock, **options), SharedHosts(store, clock)) for store in stores]


@pytest.mark.parametrize("gap", [1, 3600])
async def test_two_processes_keep_one_gap_also_after_the_clock_is_set_back(gap):
    clock, starts = Clock(), []
    jobs = two_processes(clock, base_interval=gap)
    for limiter, shared in jobs * 2:
        await limiter.acquire(HOST, book=shared.book)
        limiter.release(HOST)
        starts.append(clock.now)
    assert [start - starts[0] for start in starts] == pytest.approx([0, gap, 2 * gap, 3 * gap])
    clock.now = began = clock.now - 86400
    await limiter.acquire(HOST, book=shared.book)
    assert clock.now - began <= gap


async def test_a_host_with_no_gap_books_no_turn():
    [(limiter, shared), _] = two_processes(Clock())
    await shared.catch_up()
    await limiter.acquire(HOST, book=shared.book)
    with limiter.store.database.reading() as db:
        assert db.execute("SELECT count(*) FROM turns").fetchone() == (0,)


async def test_a_process_takes_over_anothers_hold_and_gap_and_does_not_erase_them():
    (first, first_shared), (second, second_shared) = two_processes(Clock())
    first.observe(HOST, status=429, retry_after=30)
    second.observe(HOST, status=200)
    await first_shared.flush()
    await second_shared.flush()
    assert (second.held_for(HOST), second.interval_for(HOST)) == (30, 0.5)
    assert SiteStore("hosts.db").get(HOST).interval == 0.5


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
