"""The watch form and a watch's page, in real Chromium. One service and one browser serve all."""

import csv
import os
import re
from itertools import count

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import Process, Reply, Service, Site, job, part, until
from ujin.config.environment import Options
from ujin.handlers.browser.chromium import _FLAGS
from ujin.handlers.render import find_chromium

TERMS = "<p>" + "We may change these terms, and will tell you a month before we do. " * 3
FEES = f"""<title>Fees</title><nav><a href=/a>Home</a> <a href=/b>Contact</a></nav>
<main><h1>Our fees</h1>{TERMS}<div class="box mt-4"><b class="css-1x2y3z fee">Fee: {{}}</b></div>
<p id=weather>Sunny in town</p></main><footer><a href=/c>Imprint</a></footer>"""
_hosts = count(1)


def product(name="Kettle", price=30, stock="InStock"):
    offer = f'{{"@type":"Offer","price":{price},"priceCurrency":"EUR","availability":"{stock}"}}'
    data = f'{{"@type":"Product","name":"{name}","sku":"{name}-1","offers":{offer}}}'
    return f"<title>{name}</title><script type=application/ld+json>{data}</script><h1>{name}</h1>"


def shop(*prices):
    cards = (
        f"<div class='card col-4'><h3><a href=/p/{n}>Pot {n}</a></h3><span class=cost>€{price}"
        f"</span> <i class=stock>In stock</i><p>{n + 2} hours ago</p><button>Buy</button></div>"
        for n, price in enumerate(prices)
    )
    return f"<title>Pots</title><h1>Pots</h1><div class=pots>{''.join(cards)}</div>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("editor")


@pytest.fixture(scope="module")
def service(folder):
    env = {k: v for k, v in os.environ.items() if not re.match(r"(?i)UJIN_|\w*PROXY", k)}
    env |= {"UJIN_ALLOW_LOOPBACK_TARGETS": "1", "UJIN_DATA_DIR": str(folder / "data")}
    with Process(("ujin", "jobs-serve", "--port", 0), folder / "log", env=env, cwd=folder) as up:
        yield (service := Service(up))
        service.stop()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = [flag for flag in _FLAGS if "proxy-bypass" not in flag]
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(executable_path=find_chromium(Options.load()), args=flags)


@pytest.fixture
def page(browser, service):
    faults = []
    with browser.new_context(base_url=service.url, user_agent="the-user") as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        yield page
    assert faults == []


@pytest.fixture
def site():
    """A host for each test, so that none waits for another's pace."""
    with Site(f"127.0.2.{next(_hosts)}") as site:
        yield site


def look_at(page, url):
    page.goto("/ui/watch")
    page.get_by_label("Address").fill(url)
    page.keyboard.press("Enter")
    expect(page.locator("#preview")).to_be_visible()
    return copy_in(page)


def copy_in(page):
    return page.frame_locator("#copy iframe").locator("html[data-ujin-ready]")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def saved(page, service):
    """The spec of the job whose page a save has led to."""
    page.wait_for_url("**/ui/jobs/*")
    return service.get("/jobs/" + re.split("[/#]", page.url.partition("/jobs/")[2])[0])["spec"]


def add(service, source, *versions, site=None, **keys):
    """Store a job, and poll each version of the site's root."""
    name = service.post("/jobs", job(source, **keys))["id"]
    for site["/"] in versions:
        service.post(f"/jobs/{name}/run")
    return name


def fact(page, name):
    return page.locator(f"dt:text-is('{name}') + dd")


def test_the_copy_runs_no_script_and_asks_the_site_for_nothing(page, site, other):
    x = other("/asked")
    site["/look.css"] = Reply(
        f"@import '{x}'; @\\69mport '{x}'; h1 {{ color: rgb(1, 2, 3); background: u\\72l({x}) }}"
        f" p {{ background: image-set('{x}' 1x); font-family: f }} </style><img src={x}>"
        f" @font-face {{ font-family: f; src: \\75rl({x}) }}",
        type="text/css",
    )
    site["/logo"] = Reply(
        f"<svg xmlns='http://www.w3.org/2000/svg' width='40' height='9' onload='fetch(`{x}`)'>"
        f"<image href='{x}'/></svg>",
        type="image/svg+xml",
    )
    ran = f"top.ran=1;fetch('{x}')"
    site["/"] = f"""<head><meta http-equiv=refresh content="0;url={x}"><base href={site()}>
      <link rel=stylesheet href=look.css><link rel=preload as=image href={x}>
      <link rel=prefetch href={x}><link rel=icon href={x}>
      <script src={x}></script><script>{ran}</script></head>
      <body onload="{ran}" background={x}><h1 onclick="{ran}">Title</h1><img id=logo src=logo>
      <p style="background: url({x})"><a href={x} ping={x} target=_top>A link</a></p>
      <p><a href="javascript:{ran}">A script</a></p><img src=none srcset="none 2x" onerror="{ran}">
      <iframe src={x}></iframe><iframe srcdoc="<img src={x}>"></iframe><object data={x}></object>
      <video src={x} poster={x} autoplay></video><svg><script>{ran}</script><use href={x} /></svg>
      <form action={x}><input type=image src={x}><button formaction={x}>Send it</button></form>
      <noscript><img src={x} hidden></noscript><p>&lt;img src={x}&gt;</p>"""
    answered = []
    page.context.on("response", lambda response: answered.append(response.url))
    copy = look_at(page, site())
    expect(copy.locator("h1")).to_have_css("color", "rgb(1, 2, 3)")
    assert copy.locator("#logo").evaluate("image => image.naturalWidth") == 40
    for text in ("Title", "A link", "A script", "Send it"):
        copy.get_by_text(text).click()
        expect(page.locator("#picked")).to_contain_text(f"Watching “{text}”")
    assert page.evaluate("window.ran") is None

    # With no frame around it, and no script of ours to catch a click, it is still inert.
    page.goto(page.locator("#copy iframe").get_attribute("src"))
    for text in ("A link", "A script", "Send it"):
        page.get_by_text(text).click()
    assert (page.evaluate("window.ran"), "/ui/watch/copy" in page.url) == (None, True)
    assert other.hits == []
    assert {hit.path for hit in site.hits} == {"/", "/look.css", "/logo", "/none"}
    assert not [hit for hit in site.hits if hit.headers["User-Agent"] == "the-user"]
    assert not [url for url in answered if url.startswith((site.url, other.url))]


def test_a_click_watches_or_ignores_a_part_and_a_redesign_changes_nothing(page, site, service):
    site["/"] = FEES.format(10)
    copy = look_at(page, site())
    expect(copy.locator("nav")).to_have_css("opacity", "0.35")
    expect(copy.locator("main")).to_have_css("opacity", "1")
    expect(page.locator("#furniture")).to_contain_text("Home Contact a menu")
    expect(page.locator("#preview > .text")).not_to_contain_text("Home")

    page.get_by_label("A click ignores").check()
    copy.get_by_text("Sunny").click()
    expect(page.get_by_label("Leave out these parts")).to_have_value("#weather")
    expect(copy.locator("[data-ujin-ignored]")).to_have_text("Sunny in town")
    expect(page.locator("#preview")).not_to_contain_text("Sunny")
    copy.get_by_text("Sunny").click()
    expect(page.get_by_label("Leave out these parts")).to_have_value("")

    page.get_by_label("A click watches").check()
    copy.get_by_text("Our fees").click()
    press(page, "A wider part")
    expect(page.get_by_label("Only these parts")).to_have_value("main")
    copy.get_by_text("Fee: 10").click()
    expect(page.locator("#preview .text")).to_have_text("Fee: 10")
    expect(copy.locator("nav")).to_have_css("opacity", "1")
    page.reload()
    expect(copy.locator("[data-ujin-watched]")).to_have_text("Fee: 10")
    page.get_by_label("Tags").fill("bank, money")
    page.get_by_label("Check about every").fill("15")
    press(page, "Start watching")
    expect(page.get_by_role("alert")).to_contain_text("as in 15 minutes or 15 hours")
    page.get_by_label("Check about every").fill("5 minutes")
    press(page, "Start watching")
    spec = saved(page, service)
    assert (spec["tags"], spec["schedule"]["base"]) == (["bank", "money"], 300)
    expect(page.locator("#tags a")).to_have_text(["bank", "money"])
    expect(page.get_by_text("This first poll")).to_be_visible()

    site["/"] = "<section><p>New!</p><div><span class='fee css-9q8w7e'>Fee: 10</span></div>"
    assert service.post(f"/jobs/{spec['id']}/run").items() >= {"ok": True, "changed": False}.items()
    page.go_back()
    expect(page.get_by_role("heading", name="Edit a watch")).to_be_visible()


def test_a_click_on_one_of_a_run_makes_a_list(page, site, service):
    site["/"] = shop(5, 6, 7, 8)
    copy = look_at(page, site())
    copy.get_by_text("€6").click()
    expect(page.get_by_label("A list of similar items")).to_be_checked()
    expect(page.locator("#preview th")).to_have_text(["title", "url", "price", "stock"])
    expect(copy.locator("[data-ujin-watched]")).to_have_count(4)
    press(page, "Only “€6”")
    expect(page.locator("#preview .text")).to_have_text("€6")
    press(page, "All 4 like it")
    page.get_by_label("A click ignores").check()
    copy.get_by_text("In stock").first.click()
    expect(page.locator("#preview th")).to_have_text(["title", "url", "price"])
    page.get_by_label("Alert me").select_option("dropped_by")
    page.get_by_label("Amount").fill("10%")
    press(page, "Start watching")
    spec = saved(page, service)
    assert spec["transforms"] == [part("when", field="price", dropped_by="10%")]
    expect(page.get_by_text("This first poll")).to_be_visible()
    site["/"] = shop(5, 4, 7, 8)
    press(page, "Check now")
    expect(page.locator(".edits td")).to_have_text(["Pot 1", "price", "6", "4"])

    page.goto(f"/ui/watch?job={spec['id']}")
    expect(page.get_by_label("Amount")).to_have_value("10%")
    press(page, "Save")
    assert saved(page, service) == spec


def test_the_list_of_parts_needs_no_mouse_and_no_script(browser, site, service):
    site["/"] = shop(5, 6, 7) + "<p class=note>Closed on Sundays"
    options = {"java_script_enabled": False, "viewport": {"width": 360, "height": 700}}
    with browser.new_context(base_url=service.url, **options) as context:
        look_at(page := context.new_page(), site())
        for start, field, value in (
            ("Closed", "Only these parts", ".note"),
            ("3 items", "Each item", ".card"),
        ):
            page.get_by_label("Or choose a part").focus()
            page.keyboard.type(start)
            page.keyboard.press("Tab")
            page.keyboard.press("Enter")
            expect(page.get_by_label(field)).to_have_value(value)
            page.wait_for_load_state()
        press(page, "Start watching")
        assert saved(page, service)["source"]["kind"] == "list"
        page.go_back()
        expect(page.get_by_role("heading", name="Edit a watch")).to_be_visible()


def test_conditions_and_a_products_page(page, site, other, service, folder):
    site["/"], other["/"] = product(), "ok"
    look_at(page, site())
    page.get_by_label("Alert me").select_option("below")
    page.get_by_label("Amount").fill("€40")
    page.get_by_label("Send its changes").select_option("csv")
    page.locator("[name=to]").fill("prices.csv")
    press(page, "Send a test")
    expect(page.get_by_text("The file is ready")).to_be_visible()
    press(page, "Start watching")
    expect(page.get_by_role("alert")).to_contain_text("At €30.00, the price is below that already")
    page.get_by_label("Amount").fill("24,50")
    press(page, "Start watching")
    name = saved(page, service)["id"]
    expect(page.locator("#rule")).to_contain_text("alerts you when the price falls below €24.50.")
    for site["/"] in (product(price=26), product(price=20), product(price=28, stock="OutOfStock")):
        service.post(f"/jobs/{name}/run")
    page.reload()
    facts = page.locator(".offer dd")
    expect(facts).to_have_text(["€28.00", "EUR", "out of stock", re.compile("^€20.00")])
    file = folder / "data" / "prices.csv"
    rows = until(lambda: list(csv.DictReader(file.read_text().splitlines())))
    assert [float(row["price"]) for row in rows] == [20]

    for choice, words, sentence, config in (
        ("in_stock", "", "it is back in stock", {"field": "in_stock", "equals": True}),
        ("removed_matches", "sold out", "“sold out” goes", None),
    ):
        page.goto(f"/ui/watch?job={name}")
        page.get_by_label("Alert me").select_option(choice)
        if words:
            page.locator("[name=words]").fill(words)
        press(page, "Save")
        [when] = saved(page, service)["transforms"]
        assert when["config"] == (config or {choice: r"(?i)\bsold\s+out"})
        expect(page.locator("#rule")).to_contain_text(sentence)


def test_a_real_change_is_never_previewed_as_noise(page, site, service):
    name = add(service, part("site", url=site(), selectors=[".fee"]))
    for fee in (10, 15):
        site["/"] = FEES.format(fee)
        page.goto(f"/ui/watch?job={name}")
        expect(page.locator("#preview .text")).to_have_text(f"Fee: {fee}")
    site["/"] = FEES.format(20)
    press(page, "Fetch again")
    expect(page.locator("#preview .text")).to_have_text("Fee: 20")
    expect(page.locator("#preview .notice")).to_have_text("It was the same in two fetches.")


def test_an_edited_interval_holds_at_once_and_other_schedules_are_kept(page, site, service):
    site["*"] = FEES.format(10)
    daily = {"base": "1d", "min": "6h", "max": "8d"}
    name = add(service, part("site", url=site()), enabled=True, schedule=daily)
    until(lambda: service.get(f"/jobs/{name}/why")["polls"])
    page.goto(f"/ui/watch?job={name}")
    page.get_by_label("Check about every").fill("5m")
    press(page, "Save")
    expect(fact(page, "Next poll")).to_have_text("in 5m")
    expect(page.locator("#state")).to_contain_text("base of 5m")

    hours = {"base": 600, "active": ["mon-fri 09:00-17:00"], "timezone": "Europe/Oslo"}
    for schedule, every in (({"cron": "0 7 * * *"}, ""), (hours, "10 minutes")):
        name = add(service, part("site", url=site(f"/{every[:2]}x")), schedule=schedule, tags=["a"])
        before = service.get(f"/jobs/{name}")["spec"]
        page.goto(f"/ui/watch?job={name}")
        expect(page.get_by_label("Check about every")).to_have_value(every)
        page.get_by_label("Name", exact=True).fill("Renamed")
        press(page, "Save")
        assert saved(page, service) == before | {"name": "Renamed"}
        page.goto(f"/ui/jobs/{name}?view=spec")
        press(page, "Save")
        assert saved(page, service) == before | {"name": "Renamed"}
        page.goto(f"/ui/watch?job={name}")
        page.get_by_label("Check about every").fill("hourly")
        press(page, "Save")
        after = saved(page, service)["schedule"]
        assert (after["base"], after["mode"]) == (3600, "adaptive")
        assert after.get("active") == schedule.get("active")


def test_a_save_keeps_the_parts_and_undoes_no_newer_edit(page, site, service):
    site["/new"] = product() + FEES.format(10)
    name = add(service, part("site", url=site("/old"), selectors=[".fee"]))
    older, as_yaml = page.context.new_page(), page.context.new_page()
    for tab in (page, older):
        tab.goto(f"/ui/watch?job={name}")
        expect(tab.get_by_role("alert")).to_contain_text("The page has moved or gone")
    as_yaml.goto(f"/ui/jobs/{name}?view=spec")
    page.get_by_label("Address").fill(site("/new"))
    press(page, "Save")
    edited = part("site", url=site("/new"), selectors=[".fee"])
    assert saved(page, service)["source"] == edited

    for tab in (older, as_yaml):
        press(tab, "Save")
        expect(tab.locator("[role=alert]", has_text="would undo that edit")).to_be_visible()
    assert service.get(f"/jobs/{name}")["spec"]["source"] == edited
    press(as_yaml, "Save anyway")
    assert saved(as_yaml, service)["source"]["config"]["url"] == site("/old")
    as_yaml.go_back()
    expect(as_yaml.get_by_role("heading", name="Definition")).to_be_visible()


def test_a_new_address_keeps_the_history_apart(page, site, service):
    name = add(service, part("product", url=site()), product(), product(price=25), site=site)
    site["/pot"] = product("Pot", 900)
    service("PUT", f"/jobs/{name}", job(part("product", url=site("/pot"))))
    service.post(f"/jobs/{name}/run")
    page.goto(f"/ui/jobs/{name}")
    expect(fact(page, "Last change")).to_have_text(re.compile("ago|just now"))
    expect(page.locator(".change").first).to_contain_text("It was given another address")
    expect(fact(page, "Lowest price")).to_contain_text("€900.00")
    site["/pot"] = product("Pot", 800)
    press(page, "Check now")
    expect(page.locator("[aria-label='price over time'] title")).to_have_text(["900", "800"])

    name = add(service, part("site", url=site()), "<p>Fee: 10", site=site)
    site["/pot"] = "<p>Fee: 15"
    service("PUT", f"/jobs/{name}", job(part("site", url=site("/pot"))))
    service.post(f"/jobs/{name}/run")
    page.goto(f"/ui/jobs/{name}?old=1&new=2")
    expect(page.locator(".change :is(.lines p, td)")).to_have_text(["Fee: 1015"])


def test_a_rendered_watch_finds_its_product_and_keeps_screenshots(page, site, service):
    def built_by_script(price, colour):
        markup = product(price=price).replace("</", "<\\/")
        return (
            f"<title>Loading</title><body bgcolor={colour}><div id=app>Loading</div><script>"
            f"app.innerHTML = `{markup}`; document.title = 'Kettle'</script>"
        )

    site["/"] = built_by_script(30, "red")
    look_at(page, site())
    expect(page.get_by_label("Name", exact=True)).to_have_value("Loading")
    page.get_by_label("It needs JavaScript").check()
    expect(page.get_by_label("The product's price")).to_be_checked()
    expect(page.get_by_label("Name", exact=True)).to_have_value("Kettle")
    expect(copy_in(page).locator("h1")).to_have_text("Kettle")
    page.get_by_label("Keep a screenshot").check()
    press(page, "Start watching")
    expect(page.get_by_text("How it looked")).to_be_visible()
    site["/"] = built_by_script(25, "blue")
    press(page, "Check now")
    images = page.locator(".change").first.locator("img")
    expect(images).to_have_count(2)
    bluest = """async image => {
      await image.decode();
      const canvas = new OffscreenCanvas(1, 1).getContext("2d");
      canvas.drawImage(image, 500, 500, 1, 1, 0, 0, 1, 1);
      return canvas.getImageData(0, 0, 1, 1).data[2] > 128;
    }"""
    images.first.scroll_into_view_if_needed()
    assert [image.evaluate(bluest) for image in images.all()] == [False, True]
    before, after = (image.bounding_box() for image in images.all())
    assert (before["y"] == after["y"], before["x"] < after["x"]) == (True, True)


def test_paragraphs_added_above_edited_clauses_delete_none(page, site, service):
    def terms(days, added):
        intro = "".join(f"<p>Preamble {chr(65 + n)} speaks of other things" for n in range(added))
        return intro + "".join(f"<p>Clause {n}: notice is {days} days" for n in range(30))

    name = add(service, part("site", url=site()), terms(90, 0), terms(60, 8), site=site)
    page.goto(f"/ui/jobs/{name}")
    expect(page.locator(".lines .added")).to_have_count(8)
    expect(page.locator(".lines .edited")).to_have_count(12)
    expect(page.locator(".lines .removed")).to_have_count(0)


def test_it_asks_before_it_saves_a_mistake_and_names_a_next_step(page, site, service):
    site["/fees"] = FEES.format(10)
    add(service, part("site", url=site("/fees/#top")), name="The first")
    look_at(page, site("/fees").replace("http", "https"))
    expect(page.get_by_role("alert")).to_contain_text("Try the address with http:// at its start")
    page.get_by_label("Address").fill(site("/fees"))
    page.get_by_label("Only these parts").fill(".missing")
    jobs = len(service.get("/jobs"))
    press(page, "Start watching")
    questions = page.locator("#questions")
    expect(questions).to_contain_text("The selector '.missing' matches nothing")
    expect(questions).to_contain_text("You already watch this address, as “The first”")
    expect(questions).to_be_in_viewport()
    assert len(service.get("/jobs")) == jobs
    press(page, "Watch it anyway")
    expect(page.locator("#state .advice")).to_contain_text("Pick the part again")
