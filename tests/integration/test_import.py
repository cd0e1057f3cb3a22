from tests.support import make_engine, outcomes, watch
from tests.unit.test_import import jobs
from ujin.jobs.importing import import_targets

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
    shop, app, api, command = jobs(imported)
    assert imported.lost == [
        "job 1 (Shop): the filter shellpipe is not carried over",
        "job 1 (Shop): diff_tool is not carried over",
        "job 5 is left out: it posts a form; a spider can, with FormRequest",
        "job 6 is left out: it is disabled",
    ]
    assert (shop.notify_failures, shop.pollable().config.verify_tls) == (3, False)
    assert (app.key, app.pollable().config.render, app.pollable().config.selectors) == (
        "Shop 2",
        True,
        ('[id="state"]',),
    )
    assert api.pollable().config.json_path == "items.0.price"
    page = "{0}<main><p>Price {1} at {0}<p class=ad>{0}<p>Visitors: {0}</main>".format
    results = await watch(site, shop.pollable(), page(1, 5), page(2, 5), page(2, 6))
    assert outcomes(results) == ["changed", "unchanged", "changed"]
    async with make_engine() as engine:
        assert (await engine.poll_once(engine.add(command.pollable()))).payload == "local none\n"
