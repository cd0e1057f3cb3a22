"""Each transform, and a chain of them."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin.config.environment import Options
from ujin.errors import ConfigError
from ujin.jobs.parse import Defaults, parse_outputs
from ujin.store import Database, Outbox
from ujin.transforms.chain import Past, TransformFailed, run_chain
from ujin.utils.values import SizeEstimator, dig, put

A, B, C = {"id": 1, "tag": "x", "n": 5}, {"id": 2, "tag": "y", "n": None}, {"id": 3, "tag": "x"}
DROPPED = object()


def event_of(payload, **more):
    return {
        "id": "e",
        "job_id": "j",
        "fingerprint": json.dumps(payload),
        "payload": payload,
        **more,
    }


async def through(payload, *transforms, **settings):
    steps = parse_outputs(list(transforms), (), Defaults()).transforms
    event = event_of(payload)
    before = copy.deepcopy(event)
    events, *_ = await run_chain(steps, event, Past(), Options.load(settings))
    assert event == before
    return events


@pytest.mark.parametrize(
    ("kind", "config", "payload", "expected"),
    [
        ("select", {"where": {"tag": "x"}}, [A, B, C, 7], [A, C]),
        ("select", {"where": {"tag": "z"}}, [A], []),
        ("select", {"fields": ["n", "id"]}, [C, 7], [{"n": None, "id": 3}, 7]),
        ("select", {"where": {"tag": "x"}, "fields": "id"}, A, {"id": 1}),
        ("select", {"where": {"tag": "x"}}, B, DROPPED),
        ("select", {"where": {"tag": "x"}}, "text", DROPPED),
        ("select", {"fields": "id", "path": "payload.rows"}, {"rows": [A]}, {"rows": [{"id": 1}]}),
        ("select", {"fields": "id", "path": "payload.nope"}, {"a": 1}, {"a": 1}),
        ("filter", {"key": "n"}, [A, B, C], [A]),
        ("filter", {"key": "n", "exclude": True}, [A, B, C], [B, C]),
        ("filter", {"key": "n", "op": "gt", "value": 4}, [A, B, {"n": "5"}], [A]),
        ("filter", {"key": "n", "op": "le", "value": 5, "negate": True}, [A, B], [B]),
        ("filter", {"key": "n", "op": "eq"}, [A, B], [B]),
        ("filter", {"key": "id", "op": "ne", "value": 1}, [A, B], [B]),
        ("filter", {"key": "id", "op": "in", "value": [2, 3]}, [A, B], [B]),
        ("filter", {"key": "a.0", "op": "contains", "value": "b"}, {"a": ["abc"]}, {"a": ["abc"]}),
        ("filter", {"key": "id", "op": "matches", "value": "^[13]"}, [A, B, C], [A, C]),
        ("filter", {"key": "n", "op": "regex", "value": "."}, [A, B], [A]),
        ("filter", {"key": "any", "op": "ge", "value": 2}, [1, 2, "3"], [2]),
        ("filter", {"key": "id", "op": "lt", "value": 0}, [A], []),
        ("filter", {"key": "n"}, B, DROPPED),
        ("filter", {"key": "n", "op": "eq", "value": 1}, "text", "text"),
        ("filter", {"path": "", "key": "payload", "op": "contains", "value": "z"}, "a", DROPPED),
        ("unique", {"key": "tag"}, [A, B, C], [A, B]),
        ("unique", {}, [A, 1, "1", dict(reversed(A.items())), 1], [A, 1, "1"]),
        ("unique", {"key": "nope"}, [A, B, A], [A, B]),
        ("sort", {"key": "n"}, [B, C, A], [A, B, C]),
        ("sort", {"key": "n", "reverse": True}, [A, B, C], [B, C, A]),
        ("sort", {}, [None, "b", 10, [1], 9.5, "a"], [9.5, 10, "a", "b", [1], None]),
        ("sort", {}, {"b": 1}, {"b": 1}),
        ("limit", {"count": 2}, [1, 2, 3], [1, 2]),
        ("limit", {"count": 2, "from": "tail"}, [1, 2, 3], [2, 3]),
        ("limit", {"count": 0, "from": "tail"}, [1, 2, 3], []),
        ("limit", {"count": 1}, "text", "text"),
        ("rename", {"mapping": {"a": "b", "b": "a"}}, {"a": 1, "b": 2}, {"b": 1, "a": 2}),
        ("rename", {"mapping": {"a": "b"}}, [{"a": 1, "b": 2}, {}, 3], [{"b": 1}, {}, 3]),
        ("rename", {"mapping": {"a": "b"}, "drop_missing": True}, {}, {"b": None}),
        ("fill", {"fields": {"n": 0}}, [A, B, C, 7], [A, B | {"n": 0}, C | {"n": 0}, 7]),
        ("fill", {"paths": ["a.b", "c.d"], "value": 1}, {"c": 0}, {"c": 0, "a": {"b": 1}}),
        ("aggregate", {"by": "tag"}, [A, B, C],
         [{"tag": "x", "count": 2}, {"tag": "y", "count": 1}]),
        ("aggregate", {"by": "a.b", "out": "payload.n", "path": "payload.r"}, {"r": [1]},
         {"r": [1], "n": [{"b": None, "count": 1}]}),
        ("chunk", {"size": 2}, [], []),
        ("flatten", {}, [], DROPPED),
        ("flatten", {}, "text", "text"),
    ],
)  # fmt: skip
async def test_payloads(kind, config, payload, expected):
    events = await through(payload, {kind: config})
    assert [event["payload"] for event in events] == ([] if expected is DROPPED else [expected])


async def test_aggregates_skip_nulls():
    fields = [{"field": "n", "op": op} for op in ("sum", "min", "max", "collect")]
    [event] = await through([A, B, A | {"n": 2}], {"aggregate": {"by": "tag", "fields": fields}})
    assert event["payload"] == [
        {"tag": "x", "count": 2, "n_sum": 7, "n_min": 2, "n_max": 5, "n_collect": [5, 2]},
        {"tag": "y", "count": 1, "n_sum": 0, "n_min": None, "n_max": None, "n_collect": []},
    ]


@pytest.mark.parametrize(
    ("config", "payload", "chunks"),
    [
        ({"size": 2}, [1, 2, 3], [[1, 2], [3]]),
        ({"size": 1, "token_budget": 1}, "abcdefghi", ["abcd", "efgh", "i"]),
        ({"token_budget": 1}, ["ab", "cd", "too long", "e"], [["ab", "cd"], ["too long"], ["e"]]),
    ],
)
async def test_chunks(config, payload, chunks):
    events = await through(payload, {"chunk": config})
    assert [(e["payload"], e["chunk_index"], e["chunk_total"]) for e in events] == [
        (chunk, index, len(chunks)) for index, chunk in enumerate(chunks)
    ]


async def test_each_event_has_its_own_id_and_the_same_one_each_time():
    steps = {"chunk": {"size": 2}}, {"flatten": {"index": "at"}}, "dedupe"
    events, again = [await through([7, 7, 7], *steps) for _ in range(2)]
    assert [event["at"] for event in events] == [0, 1, 0]
    assert len({event["id"] for event in events}) == 3
    assert events == again


@pytest.mark.parametrize(
    ("config", "payload", "extracted"),
    [
        ({"pattern": r"\d+"}, "a1 b22", ["1", "22"]),
        ({"pattern": r"(?P<n>\d)x", "group": "n", "field": "payload.a"}, {"a": "1x 2y"}, ["1"]),
        ({"pattern": r'"(é)"', "group": 1}, {"a": "é"}, ["é"]),
        ({"pattern": ".", "field": "nope"}, "a", []),
    ],
)
async def test_regex(config, payload, extracted):
    assert (await through(payload, {"regex": config}))[0]["extracted"] == extracted


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{job_id}: {payload[title]!r} {payload[p][0]:.2f}", "j: '{id}' 1.50"),
        ("[{nope}{payload[nope][x]:.2f}{payload[p][9]}] {{}}", "[] {}"),
        ("{payload[a.b]:>{payload[w]}}", "  7"),
    ],
)
async def test_template(template, message):
    payload = {"title": "{id}", "p": [1.5], "a.b": 7, "w": 3}
    assert (await through(payload, {"template": {"template": template}}))[0]["message"] == message


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ({"template": {"template": "{payload.__class__}"}}, "should be a key"),
        ({"template": {"template": "{a:{b[0].c}}"}}, "should be a key"),
        ({"template": {"template": "{a"}}, "expected '}'"),
        ({"regex": {"pattern": "(a)", "group": 2}}, "no group 2"),
        ({"regex": {"pattern": "("}}, "not a valid regex"),
        ({"regex": {"pattern": "((a{1000}){1000}){1000}"}}, "repeats too much"),
        ({"regex": {"pattern": "(?x)(a{1000}) # more\n {1 0 0 0}"}}, "repeats too much"),
        ({"filter": {"key": "a", "op": "regex", "value": "(" * 30 + "a" + ")+" * 30}}, "too much"),
        ({"regex": {"pattern": "(?R)"}}, "may not call itself"),
        ({"filter": {"key": "a", "op": "gt"}}, "missing required config key 'value'"),
        ({"limit": {"count": 1, "form": "tail"}}, "did you mean 'from'?"),
        ("fill", "needs 'fields'"),
        ("sotr", "did you mean 'sort'?"),
    ],
)
def test_bad_configs(transform, message):
    with pytest.raises(ConfigError) as caught:
        parse_outputs([transform], (), Defaults())
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("payload", "steps", "message"),
    [
        (
            [{"n": "5"}],
            [{"aggregate": {"by": "n", "fields": {"field": "n", "op": "sum"}}}],
            "number",
        ),
        ("a", [{"template": {"template": "{payload:d}"}}], "does not fit"),
        (10**9, [{"template": {"template": "{id:{payload}}"}}], "over 9999"),
        ("a" * 200 + "!", [{"regex": {"pattern": "(a|aa)+$"}}], "UJIN_REGEX_TIMEOUT_SECS"),
        ("a", [{"template": {"template": "{id}{message}{message}"}}] * 60, "TRANSFORM_BYTES"),
        (
            {"a": [1] * 999, "b": "x" * 9999},
            [{"flatten": {"path": "payload.a"}}],
            "TRANSFORM_BYTES",
        ),
    ],
    ids=range(6),
)
async def test_failures_name_the_transform_and_the_cause(payload, steps, message):
    with pytest.raises(TransformFailed, match=rf"transform \d+ \(\w+\): .*{message}"):
        await through(payload, *steps, UJIN_REGEX_TIMEOUT_SECS=0.05, UJIN_MAX_TRANSFORM_BYTES=10**6)


async def test_a_transform_has_only_so_much_time():
    fill = {"fill": {"paths": [f"p{n}" for n in range(1000)], "value": 1}}
    with pytest.raises(TransformFailed, match="UJIN_TRANSFORM_TIMEOUT_SECS"):
        await through([{}] * 5000, fill, UJIN_TRANSFORM_TIMEOUT_SECS=0.01)


async def deduped(config, *payloads):
    """What is left of each payload in turn, with the memory going through the store."""
    database, left = Database(), []
    for payload in payloads:
        outputs = parse_outputs([{"dedupe": config}], (), Defaults())
        parcel = await outputs.pack(event_of(payload), "target", database, Options.load())
        Outbox(database).post("target", parcel)
        left.append(parcel.events[0]["payload"] if parcel.events else None)
    return left


async def test_dedupe():
    assert await deduped({}, "a", "b", "a") == ["a", "b", None]
    assert await deduped({"key": "id"}, [A, A], [{"id": "1"}, B], [B], A) == [[A], [B], None, None]
    assert await deduped({"key": "id"}, [{"a": 1}], [{"a": 1}, {"a": 2}], 5, 5) == [
        [{"a": 1}],
        [{"a": 2}],
        5,
        None,
    ]


async def test_dedupe_forgets_what_it_has_gone_longest_without_seeing():
    assert await deduped({"max": 2}, *"abacab") == ["a", "b", None, "c", None, "b"]


async def test_dedupe_of_a_feed():
    def feed(*titles):
        items = [{"id": str(n), "url": f"/{n}", "title": title} for n, title in enumerate(titles)]
        urls = [item["url"] for item in items]
        return {"items": items, "new_items": items[1:], "urls": urls, "new_urls": urls[1:]}

    *_, repeat, news = await deduped(
        {"key": "title"}, feed("a"), feed("a", "a"), feed("a", "a", "b")
    )
    entry = {"id": "2", "url": "/2", "title": "b"}
    assert repeat is None
    assert news == {"items": [entry], "new_items": [entry], "urls": ["/2"], "new_urls": ["/2"]}


values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text("ab", max_size=9),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=12,
)
paths = st.lists(st.sampled_from(["a", "b", "0", "-1"]), max_size=3).map(".".join)


@given(values, paths)
def test_put_sets_the_path_or_nothing_and_leaves_its_input_alone(value, path):
    before = copy.deepcopy(value)
    after = put(value, path, "new")
    assert value == before
    assert dig(after, path) == "new" or after == value


@given(values)
def test_weights_are_near_the_size_of_json(value):
    assert 0.5 <= SizeEstimator().size_of(value) / len(json.dumps(value)) <= 8


@given(st.lists(values, max_size=8), paths, st.integers(1, 4))
async def test_no_item_is_lost_by_sorting_chunking_and_flattening(items, key, budget):
    steps = {"sort": {"key": key}}, {"chunk": {"token_budget": budget}}, "flatten"
    found = [event["payload"] for event in await through(items, *steps)]
    assert sorted(map(json.dumps, found)) == sorted(map(json.dumps, items))
