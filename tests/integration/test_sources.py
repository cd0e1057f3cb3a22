"""The `api`, `graphql`, `command`, callable and multi kinds."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import Reply, feed, make_engine, outcomes, until, watch
from ujin import (
    ApiPollable,
    CallablePollable,
    CommandPollable,
    GraphQLPollable,
    HttpPollable,
    MultiPollable,
    PollResult,
    RssPollable,
)


async def poll(pollable, **options):
    engine = make_engine(**options)
    return await engine.poll_once(engine.add(pollable))


def python(code, **options):
    return CommandPollable([sys.executable, "-c", code], **options)


def test_default_keys():
    url = "http://127.0.0.1/x"
    assert ApiPollable(url, method="post", json_path="a.0").key == f"POST:{url}:a.0"
    assert GraphQLPollable(url, query="{a}", data_path="data.a").key == f"graphql:{url}:data.a"
    assert CommandPollable(["ls", "-l"]).key == "ls -l"
    assert RssPollable("http://me:secret@127.0.0.1/x").key == url


async def test_api_watches_the_value_at_its_path(site):
    versions = (
        {"t": 1, "v": [{"n": 1}]},
        {"t": 2, "v": [{"n": 1}]},
        {"v": []},
        "<p>",
        {"v": [{"n": None}]},
    )
    results = await watch(site, ApiPollable(site(), json_path="v.0.n"), *versions)
    assert outcomes(results) == ["changed", "unchanged", "broken", "broken", "changed"]
    assert (results[0].payload, results[-1].diff["summary"]) == (1, "1 → null")


async def test_api_allow_empty(site):
    results = await watch(
        site, ApiPollable(site(), json_path="a", allow_empty=True), {}, "", {"a": 1}
    )
    assert outcomes(results) == ["changed", "unchanged", "changed"]


async def test_api_sends_its_request_and_a_post_is_never_conditional(site):
    source = ApiPollable(site(), method="POST", json_body={"q": "é"}, headers={"X-Key": 7})
    await watch(site, source, *[Reply([], headers={"ETag": "1"})] * 2)
    hit = site.hits[1]
    assert (hit.method, hit.json(), hit.headers["X-Key"]) == ("POST", {"q": "é"}, "7")
    assert (hit.headers["Content-Type"], hit.headers["If-None-Match"]) == ("application/json", None)


@pytest.mark.parametrize(
    ("body", "outcome", "payload"),
    [
        ('\ufeff[NaN, 1e999, "\\ud800"]', "changed", [None, None, "\ufffd"]),
        ("[" * 100_000, "broken", None),
        ("[" * 600 + "]" * 600, "broken", None),
    ],
    ids=["odd", "endless", "deep"],
)
async def test_awkward_json(site, body, outcome, payload):
    [result] = await watch(site, ApiPollable(site()), body)
    assert (result.outcome, result.payload) == (outcome, payload)


async def test_graphql(site):
    source = GraphQLPollable(site(), query="{n}", variables={"a": 1}, data_path="data.n")
    failing = {"data": {"n": 2}, "errors": [{"message": "denied"}]}
    results = await watch(site, source, {"data": {"n": 1}, "errors": []}, failing, {"data": {}})
    assert outcomes(results) == ["changed", "error", "broken"]
    assert (results[0].payload, results[1].error) == (1, "GraphQL errors: denied")
    assert site.hits[0].json() == {"query": "{n}", "variables": {"a": 1}}


async def test_graphql_extensions_do_not_count(site):
    replies = [{"data": 1, "extensions": {"cost": cost}} for cost in (1, 2)]
    results = await watch(site, GraphQLPollable(site(), query="{n}"), *replies)
    assert (results[0].payload, results[1].changed) == (replies[0], False)


async def test_command_output_is_compared_by_line(tmp_path):
    source, results = CommandPollable(["cat", "$x; y"], cwd=tmp_path), []
    for text in ("a\nb\n", "a\nb\n", "a\nc\n"):
        Path("$x; y").write_text(text)
        results.append(await poll(source, db="state.db"))
    assert outcomes(results) == ["changed", "unchanged", "changed"]
    assert (results[1].payload, results[2].diff["summary"]) == ("a\nb\n", "b → c")


async def test_command_failures():
    failed = await poll(python("import sys; sys.stderr.write('é' * 99999); sys.exit(7)"))
    assert (failed.outcome, failed.status, failed.error) == ("error", 7, "é" * 500)
    assert "cannot run no-such-program" in (await poll(CommandPollable(["no-such-program"]))).error


async def test_endless_output_is_cut_off(monkeypatch):
    monkeypatch.setenv("UJIN_MAX_COMMAND_BYTES", "1000")
    assert "UJIN_MAX_COMMAND_BYTES" in (await poll(CommandPollable(["yes"]))).error


async def test_a_timeout_kills_the_whole_process_group():
    os.mkfifo("alive")
    reader = os.open("alive", os.O_RDONLY | os.O_NONBLOCK)
    script = "exec 3>alive; echo up >&3; sleep 60 & wait"
    assert "timed out" in (await poll(CommandPollable(["sh", "-c", script], timeout=1))).error
    assert os.read(reader, 9) == b"up\n"

    def no_writer_is_left():
        with suppress(BlockingIOError):
            return os.read(reader, 1) == b""

    until(no_writer_is_left, timeout=20)
    os.close(reader)


async def test_callables_may_be_sync_or_async_and_may_fail():
    async def later():
        return {1, 2}

    assert (await poll(CallablePollable(later, key="k"))).payload == {1, 2}
    thread = await poll(CallablePollable(threading.get_ident, key="k"))
    assert thread.payload != threading.get_ident()
    failed = await poll(CallablePollable(lambda: 1 / 0, key="k"))
    assert (failed.outcome, failed.error) == ("error", "ZeroDivisionError: division by zero")


async def test_a_callable_is_remembered_across_restarts():
    def source(value):
        return CallablePollable(lambda: value, key="k", fingerprint_fn=lambda v: str(v["n"]))

    values = {"n": 1, "t": 1}, {"n": 1, "t": 2}, {"n": 2, "t": 2}
    results = [await poll(source(value), db="state.db") for value in values]
    assert [(r.changed, r.first) for r in results] == [(True, True), (False, False), (True, False)]
    assert results[2].diff["summary"] == "n 1 → 2"


async def test_any_object_with_a_poll_method_is_a_source():
    class Counter:
        key = "counter"

        async def poll(self, prev):
            return PollResult(changed=prev is None, payload=prev.payload + 1 if prev else 0)

    results = [await poll(Counter(), db="state.db") for _ in range(3)]
    assert [(r.outcome, r.payload) for r in results] == [
        ("changed", 0),
        ("unchanged", 1),
        ("unchanged", 2),
    ]


async def test_a_source_can_be_polled_without_an_engine(site):
    source, result, results = HttpPollable(site()), None, []
    for page in ("a", "a", Reply(status=500), "b"):
        site["/"] = page
        results.append(result := await source.poll(result))
    assert outcomes(results) == ["changed", "unchanged", "error", "changed"]
    assert (results[1].payload["body"], result.diff["summary"]) == ("a", "a → b")
    assert not (await source.poll(PollResult(fingerprint=result.fingerprint))).changed


async def test_multi_concatenates_and_an_outage_of_one_child_is_no_change(site):
    async def step(a, b):
        site["/a"], site["/b"] = a, b
        return await poll(
            MultiPollable([ApiPollable(site("/a")), ApiPollable(site("/b"))]), db="s.db"
        )

    down = Reply(status=500)
    steps = ([1], down), ([1], [2]), ([1], down), (down, down), ([1], [2]), ([0], [2])
    results = [await step(*pages) for pages in steps]
    assert outcomes(results) == ["changed", "changed", "unchanged", "error", "unchanged", "changed"]
    assert [r.payload for r in results] == [[1], [1, 2], [1, 2], None, [1, 2], [0, 2]]


async def test_multi_announces_a_feeds_entry_once(site):
    numbers = iter(range(9))
    source = MultiPollable([RssPollable(site()), CallablePollable(lambda: next(numbers), key="n")])
    results = await watch(site, source, feed("a"), Reply(status=500), feed("a"))
    assert [len(result.payload[0]["new_items"]) for result in results] == [1, 0, 0]
