"""What a rendered page holds beyond its `outerHTML`: shadow roots, frames and recycled rows."""

import time
from base64 import b64decode, b64encode
from dataclasses import replace

import pytest
import pytest_asyncio

from tests.support import Reply
from ujin import BrowserPollable, SitePollable
from ujin.config.environment import Options
from ujin.crawl.source import CrawlPollable
from ujin.handlers.browser import markup, rows
from ujin.scrape.source import ScrapePollable
from ujin.session import current_session, embedded
from ujin.session.resources import Resources
from ujin.store.baseline import pack, unpack

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def session(tmp_path_factory):
    options = Options(data_dir=tmp_path_factory.mktemp("data"))
    async with embedded(Resources.learning(":memory:", options)) as running:
        yield running


@pytest.fixture
def poll(session):
    async def once(pollable, prev=None):
        token = current_session.set(session)
        try:
            return await pollable.poll(prev)
        finally:
            current_session.reset(token)

    return once


COMPONENT = """<!doctype html><h1>Top</h1><x-card id=card><p>Slotted</p></x-card><script>
const root = card.attachShadow({mode: "open"});
root.innerHTML = "<style>p {}</style><h2>Title</h2><slot></slot><div></div>";
root.lastChild.attachShadow({mode: "open"}).innerHTML = "<p>1 &lt; 2</p>";</script>"""


async def test_shadow_roots_and_own_frames_are_read(poll, site, other):
    def slow(hit):
        time.sleep(0.3)
        return Reply("Late")

    other["/"], site["/advert"], site["/data"] = "<p>Foreign", "<p>Buy", slow
    site["/f/"] = """<p id=p></p><iframe srcdoc='<p>Inner'></iframe>
        <script>fetch("/data").then(r => r.text()).then(text => p.append(text))</script>"""
    site["/"] = f"""{COMPONENT}<iframe src=/f/></iframe><iframe src={other()}></iframe>
        <iframe src=/advert title=Advertisement></iframe><iframe src=/advert hidden></iframe>
        <iframe src=/advert sandbox></iframe><iframe src=/missing></iframe><p>End"""
    watch = SitePollable(site(), render=True)
    first = await poll(watch)
    assert first.payload["text"] == "Top\nTitle\nSlotted\n1 < 2\nLate\nInner\nEnd"
    site["/f/"] = Reply("Down", status=503)
    assert "its request for /f/ failed" in (await poll(watch, first)).error


ROW = "n => `<li style='height: 40px; ${place(n)}'><a href=/${n}>${label(n)}</a></li>`"
WINDOW = """
const box = {box}, first = () => Math.max(0, Math.floor(box.scrollTop / 40) - 2);
const shown = () => Array.from({{length: 24}}, (_, n) => first() + n).filter(n => n < total);
const draw = () => {{ {draw} }};
(box == document.scrollingElement ? window : box).onscroll = {handler};
draw();"""
ABSOLUTE = "n => `position: absolute; top: ${n * 40}px`"
REDRAW = "list.style.height = total * 40 + 'px'; list.innerHTML = shown().map(row).join('')"
GROW = "onscroll = () => { if (scrollY + innerHeight > list.offsetHeight - 9 && next < total) %s }"
BATCH = "Array.from({length: 30}, () => row(next++)).join('')"
TRIM = "while (list.children.length > 40) list.firstChild.remove()"


def recycler(script, place="n => ''", label="n => 'Row ' + n", style=""):
    return f"""<!doctype html><body style="margin: 0"><div id=outer style="{style}">
    <ul id=list style="position: relative; margin: 0"></ul></div><script>
    let total = 90, next = 0; const place = {place}, label = {label}, row = {ROW};
    {script}</script>"""


def window(draw=REDRAW, box="document.scrollingElement", handler="draw"):
    return WINDOW.format(draw=draw, box=box, handler=handler)


RECYCLERS = {
    "redrawn": recycler(window(), ABSOLUTE),
    "alike rows": recycler(window(), ABSOLUTE, "n => 'Same'"),
    "drawn late": recycler(window(handler="() => setTimeout(draw, 80)"), ABSOLUTE),
    "in a box": recycler(window(box="outer"), ABSOLUTE, style="height: 600px; overflow: auto"),
    "padded, made anew": recycler(
        window(
            "outer.innerHTML = `<ul style='margin: 0; box-sizing: border-box; height: 3600px;"
            " padding-top: ${first() * 40}px'>${shown().map(row).join('')}</ul>`"
        )
    ),
    "pooled": recycler(
        "list.style.height = '3600px'; list.innerHTML = '<li><a></a></li>'.repeat(24);"
        + window(
            "for (const n of shown()) { const li = list.children[n % 24];"
            " li.style = 'height: 40px;' + place(n); li.firstChild.href = '/' + n;"
            " li.firstChild.textContent = label(n) }"
        ),
        ABSOLUTE,
    ),
    "trimmed": recycler(
        f"list.innerHTML = {BATCH};"
        + GROW % f"{{ list.insertAdjacentHTML('beforeend', {BATCH}); {TRIM} }}"
    ),
    "in batches": recycler(
        f"list.innerHTML = {BATCH};" + GROW % f"{{ list.innerHTML = {BATCH}; scrollTo(0, 0) }}"
    ),
}
TO_BOTTOM = {"action": "scroll_to_bottom", "results": "li", "settle_ms": 60}


@pytest.mark.parametrize(
    ("name", "step"),
    [
        *((name, TO_BOTTOM) for name in RECYCLERS),
        *((name, {"action": "scroll"}) for name in ("redrawn", "in a box")),
    ],
)
async def test_scrolling_keeps_every_row_once_and_in_order(poll, site, name, step):
    site["/"] = RECYCLERS[name]
    keys = {"actions": [step], "extract": "raw", "results_selector": "li"}
    result = await poll(BrowserPollable(site(), **keys))
    assert [row["href"] for row in result.payload] == [site(f"/{n}") for n in range(90)]


async def test_a_long_list_ends_at_a_count_and_a_filter_drops_the_rows(poll, site, monkeypatch):
    monkeypatch.setattr(rows, "MAX_SCREENS", 2)
    site["/"] = RECYCLERS["redrawn"]
    found = await poll(BrowserPollable(site(), engine="selenium", actions=[TO_BOTTOM]))
    assert 24 < len(found.payload) < 90
    assert [link["text"] for link in found.payload] == [
        f"Row {n}" for n in range(len(found.payload))
    ]
    narrow = {"action": "eval_js", "script": "total = 3; scrollTo(0, 0); draw()"}
    assert len((await poll(BrowserPollable(site(), actions=[TO_BOTTOM, narrow]))).payload) == 3


def as_released(result):
    """Return a result whose baseline has a rule id of the form that version 0.2 stored."""
    [stored] = result.memory.values()
    stored[0] = stored[0]._replace(rule="0.2")
    return result


@pytest.mark.parametrize(
    "make",
    [
        lambda url: SitePollable(url, render=True),
        lambda url: BrowserPollable(url, extract="raw"),
        lambda url: ScrapePollable(url, mode="markdown", render="browser"),
    ],
)
async def test_what_an_upgrade_brings_into_view_is_no_change(poll, site, monkeypatch, make):
    site["/"] = page = f"{COMPONENT}<iframe srcdoc='<p>Framed'></iframe>"
    with monkeypatch.context() as patch:
        patch.setattr(markup, "CONTENT", '"<!DOCTYPE html>" + document.documentElement.outerHTML')
        old = as_released(await poll(make(site())))
    upgraded = await poll(make(site()), old)
    assert upgraded.outcome == "unchanged"
    assert "Framed" in str(upgraded.payload)
    site["/"] = page.replace("Top", "Edited")
    assert (await poll(make(site()), old)).outcome == "changed"
    site["/"] = page.replace("Framed", "Edited")
    assert (await poll(make(site()), upgraded)).outcome == "changed"


async def test_an_upgraded_crawl_accepts_only_the_pages_that_it_reads_differently(poll, site):
    home = "<p>{}<a href=/streamed>a</a><a href=/teaser>b</a>"
    site["/"], site["/streamed"], site["/teaser"] = home.format(1), "<p>Loading", "<p>Rides"
    old = as_released(await poll(CrawlPollable(site())))
    site["/streamed"] = "<body><template id=B:0></template><div hidden id=S:0>Times</div>"
    site["/teaser"] = "<h1>Terms</h1><p>The deposit is 40 pounds.</p><article>Rides</article>"
    assert (await poll(CrawlPollable(site()), old)).outcome == "unchanged"
    site["/"] = home.format(2)
    assert (await poll(CrawlPollable(site()), old)).diff["summary"].startswith("1 edited")


@pytest.mark.parametrize("mode", ["article", "auto"])
async def test_an_upgrade_that_finds_another_main_text_is_no_change(poll, site, mode):
    site["/"] = page = "<main><p>The kettle holds 1.7 litres, and boils them in three minutes flat."
    source = ScrapePollable(site(), mode=mode, render="http")
    old = as_released(await poll(source))
    [stored] = old.memory.values()
    reply, result = unpack(b64decode(stored[2]))
    stale = result.body.replace(b"The kettle", b"Menu. The kettle")
    stale = stale.replace(b'"fingerprint": "', b'"fingerprint": "0')
    stored[2] = b64encode(pack([reply, replace(result, body=stale)])).decode()
    assert (await poll(source, old)).outcome == "unchanged"
    site["/"] = page.replace("1.7", "1.5")
    assert (await poll(source, old)).outcome == "changed"
