"""Conditions, and the messages that people get."""

import asyncio
import email
import json

from tests.integration.test_records import shop
from tests.support import Reply, ujin, write
from ujin.config.environment import Options
from ujin.engine.poller import Poller
from ujin.jobs.targets import parse_targets
from ujin.session.resources import Resources
from ujin.store import Outbox


def apprise(site, path="/"):
    return site(path).replace("http", "json")


def test_a_price_drop_in_ten_lines(site, other):
    rule = f"""\
targets:
  - list:
      url: {site()}
      item_selector: .product
      fields: {{name: h2, price: {{selector: .price, type: price}}}}
      transforms:
        - when: {{field: price, dropped_by: 10%}}
      sinks:
        - notify: {{urls: "{apprise(other)}"}}
"""
    other["/"] = "ok"
    for page in (shop(Kettle=19.99, Mug=4), shop(Mug=3.9, Kettle=19.99), shop(Mug=5, Kettle=17.49)):
        site["/"] = page
        ujin("sweep", write("targets.yaml", rule))
    assert [hit.json()["message"] for hit in other.hits] == [
        f"Kettle: €19.99 → €17.49 (−13%)\n{site()}"
    ]


async def sweeps(site, target, *pages):
    poller = Poller(Resources.learning("state.db", Options()))
    async with poller.open():
        await poller.load(
            parse_targets(
                json.dumps({"rate": 999, "targets": [{"site": {"url": site()} | target}]}),
                "t",
                Options(),
            )
        )
        for page in pages:
            site["/"] = page
            await poller.sweep(list(poller.target_set.targets.values()))
    return Outbox(poller.resources.database).listing()


async def test_each_service_has_its_own_retries(site, other):
    other["/up"], other["/down"], other["/secret-token"] = (
        "ok",
        Reply(status=503),
        Reply(status=401),
    )
    urls = [apprise(other, path) for path in ("/down", "/secret-token", "/up")]
    waiting = await sweeps(
        site, {"key": "Shop", "sinks": [{"notify": {"urls": urls}}]}, "a", "b @everyone <!here>"
    )
    messages = [
        (hit.json()["title"], hit.json()["message"].split("\n")[0]) for hit in other.got("/up")
    ]
    assert messages == [
        ("Shop", "Now watching."),
        (
            "Shop cannot deliver its alerts",
            "Alerts are not reaching the notify sink (json://***): JSON: HTTP 401",
        ),
        ("Shop", "a → b @\u200beveryone"),
    ]
    assert sorted(row["state"] for row in waiting) == ["parked"] * 2 + ["pending"] * 3
    assert {row["to"] for row in waiting} == {"json://***"}
    assert "secret-token" not in str(waiting)


async def test_templates_are_for_changes_and_notices_keep_their_words(site, other):
    other["/"] = "ok"
    sink = {"urls": apprise(other), "title": "News\n{payload[text]}", "body": "{diff[added][0]}"}
    await sweeps(
        site,
        {"key": "Shop", "notify_failures": 1, "sinks": [{"notify": sink}]},
        "a",
        "b",
        Reply(status=500),
        "b",
    )
    sent = [
        (m["type"], m["title"], m["message"].split("\n")[0])
        for m in (hit.json() for hit in other.hits)
    ]
    assert sent == [
        ("info", "News a", "Now watching."),
        ("info", "News b", "b"),
        ("failure", "Shop is failing", "error: HTTP 500 Internal Server Error"),
        ("success", "Shop has recovered", "It is being watched again."),
    ]


async def test_an_e_mail_keeps_the_text_of_a_page_as_text(site):
    mails = []

    async def smtp(reader, writer):
        writer.write(b"220 test\r\n")
        while line := await reader.readline():
            if line.upper().startswith(b"DATA"):
                writer.write(b"354 go on\r\n")
                mails.append(email.message_from_bytes(await reader.readuntil(b"\r\n.\r\n")))
            writer.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")
        writer.close()

    async with await asyncio.start_server(smtp, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        url = f"mailto://127.0.0.1:{port}?smtp=127.0.0.1&from=a@example.com&to=b@example.com&format=html"
        target = {"key": "Shop", "quiet_first": True, "sinks": [{"notify": {"urls": url}}]}
        assert await sweeps(site, target, "<p>a", "<p>&lt;img src=x&gt;") == []
    [mail] = mails
    [html] = [p.get_payload(decode=True) for p in mail.walk() if p.get_content_subtype() == "html"]
    assert (mail["Subject"], b"&lt;img" in html, b"<img" in html) == ("Shop", True, False)
