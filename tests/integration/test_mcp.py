"""The MCP server, through the official client."""

import asyncio
import json
import os
import sys
from base64 import b64decode
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

from tests.support import part
from ujin.mcp.paging import size_of, split

TOOLS = """scrape_url scrape_feed discover_site get_capabilities get_metrics list_jobs get_job
list_changes
run_job create_job pause_job resume_job get_job_results render_html render_markdown screenshot
pool_stats pool_scale crawl_site search_documents page_properties get_changes"""


def over_stdio(*flags):
    command = ["-m", "ujin", "mcp-serve", *flags]
    return StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return json.loads(result.content[0].text)


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_model_scrapes_looks_and_watches(site, serve, loopback, transport):
    site["/"] = "<main><p>Kettle: 19.99</p></main>"
    server = over_stdio() if transport == "stdio" else serve("mcp-serve", "--http").url + "/mcp"
    async with Client(server) as client:
        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools if tool.description} == set(TOOLS.split())
        read = await call(client, "scrape_url", url=site(), mode="markdown")
        assert read["markdown"] == "Kettle: 19.99"
        picture = (await client.call_tool("screenshot", {"url": site(), "format": "png"})).content
        assert b64decode(picture[1].data)[:4] == b"\x89PNG"

        # What the stdout sink prints must not get onto the wire.
        spec = {"id": "a b#", "source": part("site", url=site()), "sinks": ["stdout"]}
        spec["schedule"] = {"base": 0.2, "min": 0.2, "max": 0.2}
        assert (await call(client, "create_job", spec=spec))["id"] == "a b#"
        async with asyncio.timeout(30):
            while len(changes := await call(client, "get_changes", job_id="a b#")) < 2:
                if changes:
                    site["/"] = "<main><p>Kettle: 17.49</p></main>"
                await asyncio.sleep(0.1)
        assert changes[0]["diff"]["added"] == ["Kettle: 17.49"]
        assert await call(client, "pause_job", job_id="a b#") == {"paused": True}

        for bad in ({"id": "a/changes"}, {"transform": []}):
            assert (await client.call_tool("create_job", {"spec": spec | bad})).is_error
        assert len(await call(client, "list_jobs")) == 1

        command = {"source": part("command", argv=["id"])}
        refusal = await client.call_tool("create_job", {"spec": command})
        assert (refusal.is_error, "UJIN_ALLOW_COMMANDS" in refusal.content[0].text) == (True, True)


@pytest.mark.slow
async def test_the_other_tools_through_a_running_service(site, serve, loopback, monkeypatch):
    monkeypatch.setenv("UJIN_API_KEY", "the-key")
    monkeypatch.setenv("UJIN_MCP_PAGE_CHARS", "4000")
    site["/"] = text = "<p>" + "The tide comes in. " * 600 + "</p>"
    async with Client(over_stdio("--base-url", serve("jobs-serve").url)) as client:
        asked = {"url": site(), "mode": "html"}
        pages = [await call(client, "scrape_url", **asked)]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(await call(client, "scrape_url", **asked, cursor=cursor))
        assert ("".join(page["html"] for page in pages), len(site.hits)) == (text, 1)
        assert len(pages) > 3

        await call(client, "crawl_site", url_input=site())
        assert (await call(client, "search_documents", q="tides"))[0]["url"] == site()
        assert "Properties" in str(await call(client, "page_properties", url=site()))
        assert site.host in (await call(client, "get_metrics"))["hosts"]
        assert "http" in (await call(client, "get_capabilities"))["backends"]
        assert (await call(client, "discover_site", homepage=site()))["rss"] == []
        assert (await call(client, "pool_scale", size=0))["config"]["desired_size"] == 0
        assert (await client.call_tool("scrape_feed", {"url": site()})).is_error
        assert await call(client, "list_jobs") == []
        assert await call(client, "resume_job", job_id="a") == {"resumed": False}
        for tool in ("get_job", "run_job", "get_job_results"):
            assert list(await call(client, tool, job_id="..")) == ["error"]


def leaves(value, path=""):
    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else (("", item) for item in value)
        return [leaf for key, item in pairs for leaf in leaves(item, f"{path}/{key}")]
    return [(path, sign) for sign in value]


TEXTS = st.builds(str.__mul__, st.text('aé"\n', max_size=3), st.integers(0, 900))
VALUES = st.recursive(
    TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from("abcd"), inner),
    max_leaves=12,
)


@given(VALUES)
def test_pages_fit_and_leave_nothing_out(value):
    pages = list(split(value, 2000))
    assert max(map(size_of, pages)) <= 2000
    # Short fields are repeated on each page.
    assert not Counter(leaves(value)) - Counter(leaf for page in pages for leaf in leaves(page))
