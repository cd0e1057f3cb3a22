import asyncio
import itertools
import threading
import time
from random import Random

import pytest

import ujin
from tests.support import Clock, Reply, make_engine, outcomes, run
from ujin import CallablePollable, HttpPollable, PollEngine, SitePollable
from ujin.adapt import TokenBucket
from ujin.errors import ConfigError


def simulated(clock, **options):
    return PollEngine(clock=clock, sleep=clock.sleep, rng=Random(1), **options)


def constant(key="quiet"):
    return CallablePollable(lambda: 1, key=key)


def counting(key="busy"):
    return CallablePollable(itertools.count().__next__, key=key)


def test_every_export_is_there():
    assert all(getattr(ujin, name) for name in ujin.__all__)
    assert not hasattr(ujin, "nothing")


def test_an_engine_outlives_its_event_loop(site):
    site["/"] = "a"
    engine = PollEngine()
    engine.add(HttpPollable(site()))
    results = [asyncio.run(engine.sweep())[0] for _ in range(2)]
    assert outcomes(results) == ["changed", "unchanged"]


def test_an_engine_runs_beside_a_twisted_reactor(site, tmp_path):
    site["/"] = "a"
    (tmp_path / "script.py").write_text(f"""
import asyncio
from twisted.internet import asyncioreactor
loop = asyncio.new_event_loop()
asyncio.set_event_loop(loop)
asyncioreactor.install(loop)
from twisted.internet import reactor
from ujin import HttpPollable
task = loop.create_task(HttpPollable({site()!r}).poll(None))
task.add_done_callback(lambda _: reactor.stop())
reactor.run()
print(task.result().outcome)
""")
    assert run("script").stdout == "changed\n"


async def test_a_busy_target_speeds_up_and_a_quiet_one_backs_off():
    engine = simulated(Clock())
    busy, quiet = engine.add(counting(), min_interval=5), engine.add(constant())
    await engine.run(max_ticks=150)
    assert busy.interval.current == 5
    assert quiet.interval.current > 120
    assert busy.polls > 10 * quiet.polls
    assert engine.stats() == {
        "targets": 2,
        "polls": busy.polls + quiet.polls,
        "changes": busy.polls + 1,
        "open_circuits": 0,
        "per_target": {
            "busy": {
                "polls": busy.polls,
                "changes": busy.polls,
                "interval": 5,
                "circuit": "closed",
            },
            "quiet": {
                "polls": quiet.polls,
                "changes": 1,
                "interval": quiet.interval.current,
                "circuit": "closed",
            },
        },
    }


async def test_failures_back_off_then_open_the_circuit_until_a_trial_succeeds():
    clock, times = Clock(0), []

    def flaky():
        times.append(clock.now)
        return 1 / (len(times) > 6)

    engine = simulated(clock)
    target = engine.add(CallablePollable(flaky, key="k"), min_interval=10, jitter="none")
    await engine.run(max_ticks=5)
    assert (target.breaker.state, target.prev) == ("open", None)
    [skipped] = await engine.sweep()
    assert (skipped.outcome, skipped.ok, target.polls) == ("skipped", True, 5)
    await engine.run(max_ticks=2)
    assert [b - a for a, b in itertools.pairwise(times)] == [10, 20, 40, 80, 300, 320]
    assert (target.breaker.state, target.interval.current) == ("closed", pytest.approx(60))


async def test_the_bucket_spreads_targets_that_are_due_together():
    clock = Clock(0)
    engine = simulated(clock, token_bucket=TokenBucket(2, 2, clock=clock))
    for number in range(10):
        engine.add(constant(str(number)))
    await engine.sweep()
    assert clock.now == 4


async def test_a_restart_keeps_due_times_counters_and_the_cadence():
    clock = Clock()
    before = simulated(clock, db="state.db")
    old = before.add(constant())
    await before.run(max_ticks=9)
    after = simulated(clock, db="state.db")
    new = after.add(constant())
    assert (new.next_due, new.polls, new.changes) == (old.next_due, 9, 1)
    assert (new.interval.dump(), new.prev.payload) == (old.interval.dump(), 1)
    await after.run(max_ticks=1)
    assert (clock.now, new.changes) == (pytest.approx(old.next_due), 1)
    lowered = simulated(clock, db="state.db").add(constant(), max_interval=70)
    assert lowered.next_due == pytest.approx(clock.now + 70)


async def test_on_change_may_be_sync_or_async_and_may_fail(caplog):
    seen = []

    async def note(key, result):
        seen.append((key, result.payload))

    engine = make_engine()
    engine.add(constant("a"), on_change=note)
    engine.add(counting("b"), on_change=lambda key, result: 1 / 0)
    await engine.sweep()
    assert outcomes(await engine.sweep()) == ["unchanged", "changed"]
    assert seen == [("a", 1)]
    assert "on_change failed for b" in caplog.text


async def test_a_target_added_during_a_run_is_polled_at_once():
    engine, stop = make_engine(), asyncio.Event()

    def add_another(key, result):
        engine.add(constant("late"), on_change=lambda *_: stop.set())

    engine.add(constant(), base=3600, on_change=add_another)
    await engine.run(stop)
    assert engine.targets["late"].polls == 1


async def test_one_poll_is_in_flight_per_target(site):
    site["/"] = Reply("a", delay=0.3)
    engine = make_engine()
    target = engine.add(HttpPollable(site()))
    single, [swept] = await asyncio.gather(engine.poll_once(target), engine.sweep())
    assert single is swept
    assert len(site.hits) == 1


async def test_stopping_does_not_wait_for_a_hung_download(site):
    engine, stop, loop = make_engine(), asyncio.Event(), asyncio.get_running_loop()

    def hang(hit):
        loop.call_soon_threadsafe(stop.set)
        return Reply(delay=600)

    site["/"] = hang
    target = engine.add(HttpPollable(site(), timeout=600))
    await engine.run(stop)
    assert (target.polls, site.active) == (0, 1)


async def test_a_cancelled_run_leaves_no_task_behind(site):
    site["/"] = Reply(delay=600)
    engine = make_engine()
    engine.add(HttpPollable(site(), timeout=600))
    running = asyncio.create_task(engine.run())
    while not site.hits:
        await asyncio.sleep(0.01)
    running.cancel()
    await asyncio.wait([running])
    await asyncio.sleep(0.1)
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_concurrency_is_bounded(site):
    site["*"] = Reply("a", delay=0.1)
    engine = make_engine(max_concurrency=3)
    for number in range(9):
        engine.add(HttpPollable(site(f"/{number}")))
    await engine.sweep()
    assert site.most_active == 3


async def test_two_targets_on_one_url(site):
    site["/"] = "<b>1</b><i>2</i>"
    engine = make_engine()
    first, second = (engine.add(SitePollable(site(), [tag])) for tag in "bi")
    assert first.key == site()
    assert second.key.startswith(f"{site()}#")
    assert [result.payload["text"] for result in await engine.sweep()] == ["1", "2"]
    with pytest.raises(ConfigError, match="already a target"):
        engine.add(constant(first.key))


async def test_engines_that_share_a_database_announce_a_change_once(site):
    engines = [make_engine(db="state.db") for _ in range(3)]
    for engine in engines:
        engine.add(HttpPollable(site()))
    for page in "abc":
        site["/"] = Reply(page, delay=0.05)
        sweeps = await asyncio.gather(*(engine.sweep() for engine in engines))
        assert sorted(result.outcome for [result] in sweeps) == [
            "changed",
            "unchanged",
            "unchanged",
        ]


async def test_a_change_back_is_caught_after_another_engine_saw_the_change(site):
    daemon, manual = make_engine(db="state.db"), make_engine(db="state.db")
    site["/"] = "a"
    for engine in (daemon, manual):
        engine.add(HttpPollable(site()))
    await daemon.sweep()
    site["/"] = "b"
    await manual.sweep()
    site["/"] = "a"
    results = await daemon.sweep() + await daemon.sweep()
    assert [result.diff["summary"] for result in results if result.changed] == ["b → a"]


async def test_a_slow_reply_does_not_undo_what_another_engine_saw_later(site):
    slow, quick = make_engine(db="state.db"), make_engine(db="state.db")
    site["/"] = "a"
    for engine in (slow, quick):
        engine.add(HttpPollable(site()))
    await slow.sweep()
    release = threading.Event()
    site["/"] = lambda hit: release.wait(60) and "b"
    late = asyncio.create_task(slow.sweep())
    while len(site.hits) < 2:
        await asyncio.sleep(0.01)
    site["/"] = "c"
    assert (await quick.sweep())[0].diff["summary"] == "a → c"
    release.set()
    assert outcomes(await late) == ["unchanged"]


async def test_scripts_that_share_a_database_take_no_change_from_each_other(site):
    async def poll(tag):
        engine = make_engine(db="state.db")
        return await engine.poll_once(engine.add(SitePollable(site(), [tag])))

    site["/"] = "<b>1</b><i>1</i>"
    await poll("b")
    await poll("i")
    site["/"] = "<b>1</b><i>2</i>"
    assert outcomes([await poll("b"), await poll("i")]) == ["unchanged", "changed"]


async def test_a_sweep_begins_with_the_targets_that_the_last_one_missed(site):
    clock = Clock(time.time())
    site["*"] = Reply(status=429, headers={"Retry-After": 600})
    engine = simulated(clock, max_concurrency=1)
    for number in range(3):
        engine.add(HttpPollable(site(f"/{number}")))
    for _ in range(3):
        await engine.sweep()
        clock.now += 601
    assert [hit.path for hit in site.hits] == ["/0", "/1", "/2"]


@pytest.mark.parametrize("error", [asyncio.CancelledError(), ValueError("\ud800")])
async def test_an_odd_exception_is_a_failure_like_any_other(error):
    async def fail():
        raise error

    engine = simulated(Clock(), db="state.db")
    engine.add(CallablePollable(fail, key="k"))
    await engine.run(max_ticks=2)
    assert make_engine(db="state.db").add(constant("k")).breaker.failures == 2


async def test_a_payload_that_is_edited_in_place_has_a_diff():
    stock, engine = {"left": 1}, make_engine()
    engine.add(CallablePollable(lambda: stock, key="k"))
    await engine.sweep()
    stock["left"] = 0
    assert (await engine.sweep())[0].diff["summary"] == "left 1 → 0"


async def test_an_on_change_that_waits_for_itself_is_told_so(caplog):
    engine = make_engine()
    engine.add(constant(), on_change=lambda *_: engine.sweep())
    assert outcomes(await engine.sweep()) == ["changed"]
    assert "cannot wait for a poll of its own target" in caplog.text


async def test_polling_goes_on_when_the_clock_is_set_back():
    clock, times = Clock(), []

    async def note():
        times.append(clock.now)

    async def sleep(seconds):
        clock.now += seconds - 86400 * (len(times) == 2 and clock.now >= times[0])

    engine = make_engine(clock=clock, sleep=sleep)
    engine.add(CallablePollable(note, key="a"), base=60, min_interval=60, max_interval=60)
    await engine.run(max_ticks=4)
    assert -86400 < times[2] - times[1] < -86400 + 100
    assert times[3] - times[2] == pytest.approx(60)
