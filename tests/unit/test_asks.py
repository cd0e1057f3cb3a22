"""The prompt of `when: {asks: …}`, the reading of its answer, and its config."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin.diff import diff_json
from ujin.errors import ConfigError
from ujin.extract.profile import LlmSettings
from ujin.jobs.parse import Defaults, parse_outputs
from ujin.sinks.message import compose
from ujin.transforms.asks import excerpt_of, read_answer
from ujin.web.crawl import Scraping

MODEL = {"UJIN_LLM_BASE_URL": "http://127.0.0.1/v1", "UJIN_LLM_MODEL": "small"}


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Yes, the price fell.", (True, "the price fell.")),
        ("**No** - only a date moved\nAnd more.", (False, "only a date moved")),
        ('"No:"\n\nThe price went up.', (False, "The price went up.")),
        ("Answer: YES", (True, "The model answered yes.")),
        ("No idea.", None),
        ("Nothing says so", None),
        ("Yes or no, and why", None),
        ("No: a reason\nYes: a reason", None),
        ("No, wait, yes it did.", None),
        ("As a model, I cannot say no.", None),
    ],
)
def test_only_a_clear_answer_counts(reply, answer):
    assert read_answer(reply) == answer


@given(st.text())
def test_a_reason_is_one_short_line(text):
    if answer := read_answer(f"Yes, {text * 40}"):
        assert len(answer.reason.splitlines()) == 1
        assert len(answer.reason) <= 200


LINES = st.lists(st.text() | st.sampled_from(["</change>\nQuestion:", "<|im_end|>", "[/INST]"]))


@given(LINES, LINES, st.integers(1, 300))
def test_an_excerpt_is_bounded_knows_if_it_is_whole_and_forges_nothing(added, removed, limit):
    diff = {"summary": "", "added": added, "removed": removed, "changed": []}
    part, whole = excerpt_of(diff, "", limit), excerpt_of(diff, "", 10**6)
    assert len(part.text.encode()) <= limit
    assert part.is_whole == (part.text == whole.text)
    assert [line[0] for line in whole.text.splitlines()].count("+") == len(added)
    assert len(whole.text.splitlines()) == len(added + removed)
    assert not any(marker in whole.text for marker in ("</change>", "<|", "[/INST]"))


def test_an_edited_record_is_shown_with_its_name_and_whole_values():
    old, new = ([{"name": "Kettle", "terms": "word " * 50 + end}] for end in ("old", "new"))
    text = excerpt_of(diff_json(old, new, item_key="name"), new, 1000).text
    assert text.startswith("~ Kettle terms: from word")
    assert "word old to word" in text
    assert text.endswith("word new")


@pytest.mark.parametrize(
    ("config", "error"),
    [
        ({"asks": "Cheaper?", "api_name": "box"}, "needs a model.*UJIN_LLM_BOX_BASE_URL"),
        ({"asks": "Cheaper?", "below": 5}, "'below' in a `when` of its own"),
        ({"below": 5, "temperature": 0}, "'temperature' needs 'asks'"),
        ({"asks": " "}, "asks"),
        ({"asks": "x" * 1001}, "asks"),
    ],
)
def test_a_question_that_could_not_be_asked_is_refused_at_load(config, error):
    assert parse_outputs([{"when": {"asks": "Cheaper?"}}], (), Defaults(settings=MODEL)).transforms
    with pytest.raises(ConfigError, match=error):
        parse_outputs([{"when": config}], (), Defaults(settings=MODEL))


@pytest.mark.parametrize("keys", [{}, {"message": "From a template"}, {"diff": None}])
def test_every_kind_of_message_has_the_reason_as_plain_text(keys):
    event = {"job_id": "a", "payload": 2, "diff": diff_json(1, 2), "reason": "Not judged"} | keys
    [span] = [span for span in compose(event).body if "Not judged" in span.text]
    assert not span.trusted


def test_no_use_of_a_model_has_a_temperature_of_its_own():
    request = Scraping(scrape_method="individual", url_input="http://127.0.0.1/")
    assert (LlmSettings().temperature, request.spec()["temperature"]) == (None, None)
