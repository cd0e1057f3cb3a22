import json
from pathlib import Path

import pytest

from tests.support import make_engine, outcomes, read_lines, watch, write
from tests.unit.test_import import jobs, watching
from ujin.config.environment import Options
from ujin.engine.poller import Poller
from ujin.jobs.importing import import_targets
from ujin.jobs.targets import load_targets
from ujin.session.resources import Resources

URLWATCH = r"""
name: Shop
url: URL
ssl_no_verify: yes
max_tries: 3
diff_tool: wdiff
filter:
  - css: {selector: main, exclude: .ad}
  - html2text
  - grepi: (?i)visitors
  - re.sub: 'at \d+'
  - shellpipe: sort
---
name: Shop
navigate: https://a.test/app
filter: element-by-id:state,html2text:re
---
url: https://a.test/api
filter: [{jq: ".items[0].price"}]
---
command: X=local; echo ${X} ${Y:-none}
---
url: https://a.test/search
data: {q: kettle}
---
url: https://a.test/old
enabled: false
"""


async def test_urlwatch_jobs_do_what_they_did(site):
    imported = import_targets(URLWATCH.replace("URL", site()).replace("\n", "\r").encode())
    shop, app, api, command, search, old = jobs(imported)
    assert [str(loss) for loss in imported.lost[1:]] == [
        "job 1 (Shop): the filter shellpipe is not carried over",
        "job 1 (Shop): diff_tool is not carried over",
    ]
    assert (search.pollable().config.form, old.enabled) == ({"q": "kettle"}, False)
    assert (shop.notify_failures, shop.pollable().config.verify_tls) == (3, False)
    assert (app.key, app.pollable().config.render) == ("Shop 2", True)
    assert api.pollable().config.json_path == "$.items[0].price"
    page = "{0}<main><p>Price {1} at {0}<p class=ad>{0}</p>\n<p>Visitors: {0}</main>".format
    results = await watch(site, shop.pollable(), page(1, 5), page(2, 5), page(2, 6))
    assert outcomes(results) == ["changed", "unchanged", "changed"]
    async with make_engine() as engine:
        assert (await engine.poll_once(engine.add(command.pollable()))).payload == "local none\n"


def offer(price, in_stock):
    state = "InStock" if in_stock else "OutOfStock"
    offers = {"@type": "Offer", "price": price, "priceCurrency": "EUR", "availability": state}
    data = json.dumps({"@type": "Product", "name": "Kettle", "offers": offers})
    return f'<script type="application/ld+json">{data}</script><h1>Kettle</h1><p>€{price}</p>'


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [2, 3, 4]),
        ({"follow_price_changes": False}, [2]),
        ({"follow_price_changes": False, "in_stock_processing": "all_changes"}, [1, 2]),
        ({"in_stock_processing": "all_changes", "price_change_threshold_percent": 10}, [1, 2, 4]),
        ({"in_stock_processing": "off", "price_change_min": 60}, [4]),
    ],
)
async def test_restock_settings_alert_as_they_did(site, settings, expected):
    given = {"url": site(), "processor": "restock_diff", "restock_settings": settings}
    write("targets.yaml", watching(given).text())
    poller, told = Poller(Resources.learning("targets.db", Options())), []
    async with poller.open():
        await poller.load(load_targets(Path("targets.yaml"), Options()))
        for number, state in enumerate([(100, 1), (100, 0), (100, 1), (99, 1), (50, 1)]):
            site["/"] = offer(*state)
            await poller.sweep(list(poller.target_set.targets.values()))
            told += [number] * (len(read_lines("changes.jsonl")) - len(told))
    assert told == expected


async def test_browser_steps_run_before_the_page_is_compared(site):
    steps = [
        ("Goto site", "", ""),
        ("Click element if exists", "#none", ""),
        ("Enter text in field", "#q", "tea"),
        ("Check checkbox", "//input[@id='c']", ""),
        ("Click element containing text", "", "SHOW me"),
        ("Wait for text", "", "tea true"),
    ]
    steps = [dict(zip(("operation", "selector", "optional_value"), s, strict=True)) for s in steps]
    keys = {"fetch_backend": "html_webdriver", "browser_steps": steps, "include_filters": ["#o"]}
    [job] = jobs(watching({"url": site(), **keys}))
    button = "<button onclick=\"o.textContent = q.value + ' ' + c.checked\">Show me</button>"
    page = f"<input id=q><input id=c type=checkbox><div>{button}</div><p id=o></p>"
    [result] = await watch(site, job.pollable(), page)
    assert (result.error, result.payload["text"]) == (None, "tea true")
