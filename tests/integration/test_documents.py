"""The document store, its search, and what models add to it."""

import json

import pytest

from tests.integration.test_alerts import sweeps
from tests.integration.test_crawl import crawl, page
from tests.support import Reply, read_lines, write
from ujin.extract.blocks import repeated_blocks
from ujin.extract.tree import parse_html
from ujin.store import Database, Documents


async def test_a_recrawl_updates_a_page(site):
    site["/"], site["/a"], site["/a/"] = page("Home", "/a"), page("Old words"), page("New words")
    await crawl(site(), modes=["article"], keywords="one")
    [before] = (documents := Documents(Database("state.db"))).search("words")
    site["/"] = page("Home", "/a/?utm_source=x")
    await crawl(site(), modes=["article"], keywords="two")
    [after] = documents.search("words")
    assert (after["id"], after["snippet"], after["tags"]) == (
        before["id"],
        "New words",
        ["one", "two"],
    )
    assert (after["depth"], after["parent_url"], after["score"], documents.search("old")) == (
        1,
        site(),
        0.5,
        [],
    )


def says(text, **more):
    return {
        "choices": [
            {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"} | more
        ]
    }


@pytest.fixture
def model(other, monkeypatch):
    for name, value in {
        "BASE_URL": other("/v1/"),
        "MODEL": "small",
        "API_KEY": "sk-secret",
    }.items():
        monkeypatch.setenv(f"UJIN_LLM_{name}", value)
    return lambda reply: other.__setitem__("/v1/chat/completions", reply)


async def test_summaries_and_a_named_model_that_gets_no_other_key(site, other, model, monkeypatch):
    site["/"], replies = (
        page("Home"),
        [says("<think>Hm</think> Short."), Reply(status=429, headers={"Retry-After": "0"})],
    )
    model(lambda hit: replies.pop())
    asked = {
        "modes": ["article"],
        "summarize": True,
        "custom_prompt": "Be brief.",
        "system_prompt": "Hi",
        "temperature": 0.2,
    }
    assert (await crawl(site(), **asked))[0]["/"]["summary"] == "Short."
    messages = [
        {"role": "system", "content": "Hi"},
        {"role": "user", "content": "Be brief.\n\nHome"},
    ]
    assert other.hits[-1].json() == {"model": "small", "messages": messages, "temperature": 0.2}
    assert other.hits[-1].headers["Authorization"] == "Bearer sk-secret"

    assert (
        "UJIN_LLM_MY_BOX_BASE_URL" in (await crawl(site(), api_name="my-box", **asked))[1][site()]
    )
    assert Documents(Database("state.db")).search("home")[0]["summary"] == "Short."
    monkeypatch.setenv("UJIN_LLM_MY_BOX_BASE_URL", other("/box"))
    monkeypatch.setenv("UJIN_LLM_MY_BOX_MODEL", "big")
    await crawl(site(), api_name="my-box", **asked)
    assert other.got("/box/chat/completions")[0].headers["Authorization"] is None


@pytest.mark.parametrize(
    "reply",
    [
        Reply({"error": {"message": "bad key sk-secret"}}, 400),
        "<html>",
        {"choices": []},
        says(None),
        says("Half", finish_reason="length"),
    ],
)
async def test_a_failing_model_loses_no_page_and_is_then_left_alone(site, other, model, reply):
    site["*"] = lambda hit: page(hit.path, *(f"/{n}" for n in range(11)))
    model(reply)
    results, errors = await crawl(site(), modes=["article"], summarize=True)
    assert ({result["summary"] for result in results.values()}, len(errors)) == ({None}, 12)
    assert (len(Documents(Database("state.db")).search("")), len(other.hits) < 10) == (12, True)
    assert "sk-secret" not in str(errors)


async def test_the_transform_summarises_the_diff_and_passes_the_event_on_whatever_happens(
    site, other, model
):
    replies = [Reply(status=404), says("Dearer."), says("A shop.")]
    model(lambda hit: replies.pop())
    await sweeps(
        site,
        {"transforms": ["summarize"], "sinks": [{"jsonl": {"path": "out"}}]},
        "Price 1",
        "Price 2",
        "Price 3",
    )
    events = read_lines("out")
    assert [event["summary"] for event in events] == ["A shop.", "Dearer.", None]
    assert "HTTP 404" in events[2]["summary_error"]
    assert other.hits[1].json()["messages"][1]["content"].endswith("- Price 1\n+ Price 2")


async def test_the_llm_strategy_and_its_fallback(site, other, model, scraper):
    site["/"] = page("Plain reading")
    service = await scraper(
        {site.host: {"strategy_order": ["schema", "llm"], "llm_settings": {"prompt": "In French."}}}
    )
    model(
        says(
            "```json\n"
            + json.dumps({"title": "T", "content": "By the model", "date": "2025-01-02"})
            + "\n```"
        )
    )
    article = (await service.scrape(site(), mode="article")).article
    assert (article.title, article.text, article.published) == (
        "T",
        "By the model",
        "2025-01-02T00:00:00Z",
    )
    assert "In French.\n\nPlain reading" in other.hits[0].json()["messages"][1]["content"]
    model(says("Sorry"))
    result = await service.scrape(site(), mode="article", force_refresh=True)
    assert (result.article.text, "not JSON" in result.note) == ("Plain reading", True)


async def test_the_cluster_strategy_takes_the_repeated_block(site, monkeypatch):
    posts = [f"Post {n} says something of some length" for n in range(4)]
    posts.insert(2, "+1")
    menu = "".join(f"<li><a href=#{n}>A rather long entry of the menu</a>" for n in range(5))
    cards = "".join(f"<div class='post n{n}'><p>{post}</p></div>" for n, post in enumerate(posts))
    site["/"] = (
        f"<div><ul>{menu}</ul></div><div>{cards}</div><div>Some small print at the end of it</div>"
    )
    rules = {
        "hosts": {site.host: {"strategy_order": ["cluster"], "cluster_settings": {"min_blocks": 3}}}
    }
    monkeypatch.setenv("PER_HOST_CONFIG_PATH", write("rules.yaml", rules))
    assert (await crawl(site(), modes=["article"]))[0]["/"]["content"].split("\n\n") == posts
    assert repeated_blocks(parse_html(site.pages["/"]), 5, 20) == []
