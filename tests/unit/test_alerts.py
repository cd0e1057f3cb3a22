"""Conditions, and the messages that people get."""

import asyncio

import pytest

from tests.support import part
from ujin.config.environment import Options
from ujin.diff import diff_json, diff_records, diff_text
from ujin.errors import ConfigError
from ujin.handlers.callers import CallerRules
from ujin.jobs.masks import masked, unmasked
from ujin.jobs.parse import Defaults, parse_outputs
from ujin.registry import SINKS, TRANSFORMS, BuildContext
from ujin.sinks.fitting import Layout, fit
from ujin.sinks.markup import PLAIN
from ujin.sinks.message import compose
from ujin.sinks.notify import NotifySink
from ujin.transforms.chain import Past, run_chain
from ujin.transforms.when import When


def matched(config, diff, payload=None):
    event = {"id": "e", "job_id": "j", "diff": diff, "payload": payload}
    steps = parse_outputs([{"when": config}], (), Defaults()).transforms
    events = asyncio.run(run_chain(steps, event, Past(), Options())).events
    return next((event["matched"]["summary"] for event in events), None)


@pytest.mark.parametrize(
    ("config", "old", "new", "passes"),
    [
        ({"dropped_by": "10%"}, 1.1, 0.99, True),
        ({"dropped_by": "10%"}, 20, 18.01, False),
        ({"dropped_by": "10%"}, 20, None, False),
        ({"dropped_by": "10%"}, "1.249,50 €", "999 €", True),
        ({"dropped_by": 2}, 20, 22, False),
        ({"rose_by": 2}, 20, 22, True),
        ({"rose_by": "50%"}, -4, -2, True),
        ({"below": 10}, 10, 9, True),
        ({"below": 10}, 9, 8, False),
        ({"below": 10}, 11, 10, False),
        ({"below": 0}, "2 °C", "-1.5 °C", True),
        ({"below": 10}, None, 9, True),
        ({"below": 10, "above": 20}, 15, 21, True),
        ({"equals": True}, False, True, True),
        ({"equals": "yes"}, False, True, True),
        ({"rose_by": "1%"}, "1e-7", "5e-8", False),
        ({"equals": False}, True, False, True),
        ({"equals": 0}, 3, False, False),
        ({"equals": "In stock"}, "Sold out", "in stock", True),
        ({"added_matches": "stock"}, "3 in stock", "2 in stock", False),
        ({"removed_matches": "stock"}, "3 in stock", "gone", True),
    ],
)
def test_conditions_on_a_field(config, old, new, passes):
    before, after = ({"id": 7, "name": "Kettle", "x": x, "y": y} for x, y in ((old, 100), (new, 1)))
    for field, diff in (
        ("x", diff_json([before], [after])),
        ("x", diff_json({"a": before}, {"a": after})),
    ):
        assert bool(matched(config | {"field": field}, diff)) == passes


def test_what_matched_is_named_even_if_the_summary_has_no_room_for_it():
    old = [{"url": f"/{n}", "title": f"Item {n}", "price": 10} for n in range(9)]
    new = [record | {"price": 11} for record in old[:8]] + [old[8] | {"price": 5}]
    diff = diff_records(old, new)
    assert "Item 8" not in diff["summary"]
    assert matched({"field": "price", "below": 6}, diff, new) == "Item 8: price 10.00 → 5.00 (−50%)"
    assert (
        matched({"field": "price", "below": 6}, diff_records(old[:8], new), new)
        == "+ Item 8: price 5.00 /8"
    )


def test_conditions_on_text():
    diff = diff_text("Mug €4\nKettle €19.99\nSold out", "Mug €5\nKettle €17.49\nOrder now")
    assert matched({"dropped_by": "10%"}, diff) == "Kettle €19.99 → Kettle €17.49"
    assert matched({"removed_matches": "(?i)sold out"}, diff) == "- Sold out"
    assert matched({"added_matches": "Sold"}, diff) is None
    assert matched({"dropped_by": 1}, diff_text("Kettle\n$19.99", "Pan\n$4.00")) is None
    assert matched({"dropped_by": 1}, diff_text("Kettle\n$19.99", "Kettle\nSale!\n$4.00"))


def test_a_field_within_an_object_that_is_new():
    diff = diff_json({"data": None}, {"data": {"price": 10}})
    assert matched({"field": "price", "below": 15}, diff) == "data.price none → 10.00"


def written(event):
    return fit(compose(event), Layout(PLAIN, PLAIN, lambda title, body: True))


def test_a_message_shows_where_a_long_paragraph_was_edited_and_names_what_is_new():
    paragraph = "The terms are long. " * 30 + "We keep logs for {} days. " + "And so on. " * 30
    _, body = written({"diff": diff_text(paragraph.format(30), paragraph.format(90))})
    assert "[30 → 90] days" in body.splitlines()[0]
    diff = diff_records([{"title": "Old", "url": "/1"}], [{"title": "New", "url": "/2"}])
    assert written({"diff": diff})[1] == "1 added: New; 1 removed\n+ New /2\n- Old /1"


def test_a_when_needs_a_condition():
    with pytest.raises(ConfigError, match="at least one of below"):
        When.from_config({"field": "price"})


def test_a_long_change_is_cut_to_a_screen():
    diff = diff_text(
        "\n".join(f"old{n}" for n in range(50)), "\n".join(f"new {n} " * 99 for n in range(50))
    )
    title, body = written(
        {"job_id": "GET:https://www.a.test/x/:", "url": "https://www.a.test/x/", "diff": diff}
    )
    lines = body.splitlines()
    assert (title, lines[0], lines[-2:]) == (
        "a.test/x",
        diff["summary"],
        ["… and 88 more", "https://www.a.test/x/"],
    )
    assert {line[:5] for line in lines[1:-2]} == {"- old", "+ new"}
    assert max(map(len, lines)) < 210


def test_its_urls_are_checked_masked_and_not_for_callers():
    with pytest.raises(ConfigError, match=r"cannot use this nosuch://") as error:
        NotifySink.from_config({"urls": "nosuch://the-token"})
    assert "the-token" not in str(error.value)
    sink = part("notify", urls=["json://127.0.0.1/t"])
    with pytest.raises(ConfigError, match="UJIN_TRUSTED_HOSTS"):
        NotifySink.from_config(sink["config"], CallerRules(Options(), None, look_up=False))
    spec = {"source": part("rss", url="http://127.0.0.1/"), "transforms": [], "sinks": [sink]}
    assert masked(spec)["sinks"] == [part("notify", urls=["json://***"])]
    assert unmasked(masked(spec), spec) == spec


@pytest.mark.parametrize(("kinds", "name"), [(SINKS, "notify"), (TRANSFORMS, "when")])
def test_a_plugin_with_one_of_ujins_names_needs_its_prefix(monkeypatch, kinds, name):
    class Theirs:
        emit = apply = print

    monkeypatch.setitem(kinds.plugins, name, lambda config: Theirs())
    assert isinstance(kinds.build(f"plugin:{name}", {}, BuildContext())[1], Theirs)
    with pytest.raises(ConfigError):  # ujin's own kind needs some keys
        kinds.build(name, {}, BuildContext())
