"""What chat and mail services are sent, and what becomes of their refusals."""

import html
import re
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from parsel import Selector

from tests.chats import DISCORD_PATH, SLACK_PATH, Chat, discord, mail_server, notify, slack
from tests.integration.test_delivery import hook, run_once
from tests.support import Reply
from ujin.diff import diff_records, diff_text
from ujin.sinks import markup
from ujin.sinks.base import Rejected, TryLater
from ujin.sinks.fitting import Layout, fit
from ujin.sinks.message import Message, Span
from ujin.store import Database, Outbox

LINK = "https://shop.test/@ann/a_b-c.html?x=1&y=2"
HOSTILE = (
    "[click](https://evil.test/a) ![i](https://evil.test) <https://evil.test|label> <!channel> "
    "<@U123> @everyone @bob <at>bob</at> <b>b</b> <a href='https://evil.test'>a</a> &#64;here "
    r"**b** _i_ ~~s~~ ||x|| `c` \<i>"
)
CHATS = ["discord", "slack", "telegram", "ntfy", "mattermost", "teams", "matrix"]
MARKDOWN = [f"{name}?format=markdown" for name in CHATS if name != "teams"]


@pytest.fixture
def chat(other, monkeypatch, request):
    return Chat(other, monkeypatch, request.param)


def change(**keys):
    return {"id": "1", "job_id": "Shop", "url": LINK, "payload": None, **keys}


def items(count, word):
    records = [{"title": f"{n} {word * 190}", "url": f"https://a.test/{n}"} for n in range(count)]
    return change(diff=diff_records([], records))


def rendered(markdown):
    return Selector(MarkdownIt().enable("strikethrough").render(markdown) or "<p>")


def shown(page):
    return page.xpath("string()").get().replace("\u200b", "").strip()


def tags(page):
    return {node.root.tag for node in page.xpath("//body//*")} - {"p", "br"}


def has_link(text):
    return LINK in html.unescape(text.replace("\\", ""))


@pytest.mark.parametrize("chat", [*CHATS, *MARKDOWN], indirect=True)
async def test_a_long_message_fits_and_keeps_its_link(chat):
    for word in ("*", "<", "語", "😀"):
        assert has_link(await chat.send(items(30, word)))
    for text in (f"* < {'語' * 50}\n" * 2000, "😀" * 70_000):
        sent = await chat.send(change(payload=text), title="{payload}", body="{payload}")
        assert (has_link(sent), "…" in sent) == (True, True)


@pytest.mark.parametrize("chat", ["discord", "ntfy"], indirect=True)
async def test_whole_lines_are_cut_and_counted(chat):
    *lines, note, link = (await chat.send(items(30, "語"))).splitlines()
    kept = [line for line in lines if "+ " in line]
    assert [line.split()[-1] for line in kept] == [f"https://a.test/{n}" for n in range(len(kept))]
    assert (3 < len(kept) < 12, note, link) == (True, f"… and {30 - len(kept)} more", LINK)


@pytest.mark.parametrize("chat", ["discord?ping=@here"], indirect=True)
async def test_the_ping_of_a_url_has_room_and_does_not_join_the_link(chat):
    assert (await chat.send(change(message="x" * 3000))).endswith(f"<{LINK}>👉 @here")


@pytest.mark.parametrize("chat", ["discord"], indirect=True)
async def test_a_template_keeps_its_own_formatting_and_is_sent_as_written(chat):
    event = change(payload={"a": "*x* @", "b": "here", "n": 2})
    sent = await chat.send(event, body="**{payload[n]:03d}** @here {{{payload[a]}{payload[b]}}}")
    assert sent == "Shop\r\n**002** @here {\\*x\\* @\u200bhere}"
    sent = await chat.send(change(payload="line\n" * 999), body="```\n{payload}```")
    assert re.search(rf"line\n```\n… and \d+ more\n{re.escape(LINK)}$", sent)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text(max_size=99), st.text("ab *\n😀", min_size=1, max_size=400), st.integers(45, 300))
def test_any_message_fits_any_limit_that_has_room_for_its_link(title, body, limit):
    layout = Layout(markup.MARKDOWN, markup.MARKDOWN, lambda t, b: len(t + b) <= limit)
    title, body = fit(Message([Span(title)], [Span(body)], LINK), layout)
    assert (len(title + body) <= limit, body.endswith(LINK)) == (True, True)


PIECES = [*"\\*_~`|[]()<>!#&;@-+=. a1", "](", "https://e.test", "https://e.test/", "&lt;", "<b>"]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join).map(str.strip))
def test_no_text_becomes_markdown(text):
    for style in (markup.MARKDOWN, markup.MATTERMOST, markup.PYTHON_MARKDOWN):
        page = rendered(style.escape(text))
        assert tags(page) == set()
        assert shown(page) == text or "https" in text  # A URL's marks are percent-encoded.


@pytest.mark.parametrize(
    "chat",
    ["discord", "mattermost", "teams", "discord?format=markdown", "ntfy?format=markdown"],
    indirect=True,
)
async def test_fetched_text_stays_text_in_markdown(chat):
    sent = await chat.send(change(summary=f"- {HOSTILE}", first=True))
    page = rendered(sent)
    assert f"- {HOSTILE}" in shown(page)
    assert (tags(page) <= {"a"}, set(page.css("a::attr(href)").getall()) <= {LINK}) == (True, True)
    assert LINK in sent
    assert not re.search(r"@(everyone|bob|U123)|<at>|<!channel>", sent)
    await chat.send(change(payload="[a](https://evil.test) @everyone"), title="{payload}", body="b")
    assert not re.search(r"\]\(https://evil|@everyone", str(chat.sent))


@pytest.mark.parametrize(
    "chat", ["telegram", "matrix?format=html", "matrix?format=markdown"], indirect=True
)
async def test_fetched_text_stays_text_in_html(chat):
    page = Selector(await chat.send(change(summary=HOSTILE, first=True, job_id="<u>Shop</u>")))
    assert (HOSTILE in shown(page), "<u>Shop</u>" in shown(page)) == (True, True)
    assert (LINK in shown(page), tags(page) <= {"a", "b", "h1"}) == (True, True)
    assert set(page.css("a::attr(href)").getall()) <= {LINK}
    assert not re.search(r"@(everyone|bob|here)", page.xpath("string()").get())


@pytest.mark.parametrize("chat", ["telegram?format=markdown&mdv=2"], indirect=True)
async def test_telegram_gets_every_reserved_character_escaped(chat):
    title, body = (await chat.send(change(summary=HOSTILE, first=True))).split("\n", 1)
    assert not re.search(r"[_*\[\]()~`>#+=|{}.!-]", re.sub(r"\\.", "", body))
    text = re.sub(r"\\(.)", r"\1", body).replace("\u200b", "")
    assert (title, text) == ("*Shop*", f"{HOSTILE}\nNow watching.\n{LINK}")


@pytest.mark.parametrize("chat", ["telegram?format=markdown&mdv=1"], indirect=True)
async def test_telegrams_older_markdown_has_four_marks_to_escape(chat):
    sent = await chat.send(change(summary=HOSTILE, first=True, job_id="5* hotels"))
    title, body = sent.split("\n", 1)
    assert not re.search(r"(?<!\\)[_*`\[]", body)
    text = re.sub(r"\\([_*`\[])", r"\1", body).replace("\u200b", "")
    assert (title, text) == ("*5\u2217 hotels*", f"{HOSTILE}\nNow watching.\n{LINK}")


@pytest.mark.parametrize("chat", ["slack", "slack?format=markdown"], indirect=True)
async def test_slack_gets_no_control_characters(chat):
    sent = await chat.send(change(summary=HOSTILE, first=True))
    assert not re.search(r"[<>]|@everyone|@bob", sent)
    assert not (chat.sent["mrkdwn"] and re.search(r"[*~`\\]|\b_", sent))
    text = html.unescape(sent).replace("\u200b", "")
    assert (text[:100], text.splitlines()[-1]) == (HOSTILE[:100], LINK)


async def test_an_e_mail_is_neither_changed_nor_cut():
    text = f"{HOSTILE}\n" * 200
    async with mail_server() as (url, mails):
        await notify(url, change(message=text))
    assert mails[0].get_content_type() == "text/plain"
    assert mails[0].get_content().splitlines() == text.splitlines()


@pytest.mark.parametrize("chat", CHATS, indirect=True)
async def test_a_refusal_gives_its_status_and_its_words(chat, other):
    for status, error in ((401, Rejected), (404, Rejected), (408, TryLater), (503, TryLater)):
        other["*"] = Reply({"code": status * 100 + 1, "error": "go away"}, status)
        with pytest.raises(error, match=f"HTTP {status}: .*go away"):
            await chat.send(change())


@pytest.mark.parametrize("chat", ["discord", "telegram", "ntfy", "matrix"], indirect=True)
async def test_a_rate_limit_is_left_to_the_outbox(chat, other):
    for reply in (
        Reply({}, 429, {"Retry-After": "120"}),
        Reply({"parameters": {"retry_after": 120}}, 429),
        Reply({"retry_after_ms": 120_000}, 429),
    ):
        other["*"] = reply
        with pytest.raises(TryLater, match="HTTP 429") as error:
            await chat.send(change())
        assert error.value.retry_after == 120


@pytest.mark.parametrize("chat", ["ntfy"], indirect=True)
async def test_a_refusal_shows_no_part_of_the_url(chat, other):
    other["*"] = Reply({"error": "no access to my-topic"}, 403)
    with pytest.raises(Rejected, match=r'^ntfy: HTTP 403: {"error": "no access to \*\*\*"}$'):
        await chat.send(change())


@pytest.mark.parametrize(("word", "error"), [("invalid_auth", Rejected), ("ratelimited", TryLater)])
async def test_slacks_api_refuses_with_a_200(other, monkeypatch, word, error):
    monkeypatch.setattr("apprise.plugins.slack.NotifySlack.api_url", other("/{}"))
    other["*"] = {"ok": False, "error": word}
    with pytest.raises(error, match=f"^Slack: {word}$"):
        await notify("slack://xoxb-1234-1234-abc124/#news", change())


async def test_a_service_that_is_down_or_silent_is_tried_again(other):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(TryLater, match=r"^JSON: Connection refused$"):
            await notify(f"json://127.0.0.1:{closed.getsockname()[1]}/the-token", change())
    other["/"] = Reply(delay=30)
    with pytest.raises(TryLater, match=r"^JSON: no reply in time$"):
        await notify(other("/?rto=0.1").replace("http", "json"), change())


@pytest.mark.parametrize(
    ("command", "reply", "error"),
    [
        ("AUTH", "535 5.7.8 Bad credentials", Rejected),
        ("AUTH", "454 4.7.0 Try later", TryLater),
        ("MAIL", "553 Not your address", Rejected),
        ("RCPT", "550 No such user", Rejected),
        ("RCPT", "451 Greylisted", TryLater),
        ("DATA", "554 Spam", Rejected),
    ],
)
async def test_a_mail_servers_reply_decides(command, reply, error):
    async with mail_server(**{command: reply}) as (url, _):
        with pytest.raises(error, match=f"^E-Mail: SMTP {reply}$"):
            await notify(url, change())


async def test_a_webhook_speaks_to_slack_and_discord(site, other):
    other[DISCORD_PATH], other[SLACK_PATH] = discord, slack
    sinks = hook(other, DISCORD_PATH), hook(other, SLACK_PATH)
    for word in ("old", "new"):
        lines = (f"<p>{n} &lt;!channel&gt; @everyone {f'*{word}* ' * 99}" for n in range(9))
        assert await run_once(site, "".join(lines), *sinks) == (0, 0)
    to_discord, to_slack = (other.got(path)[-1].json() for path in (DISCORD_PATH, SLACK_PATH))
    assert (to_discord["allowed_mentions"], to_slack["mrkdwn"]) == ({"parse": []}, False)
    for text in (to_discord["content"], to_slack["text"]):
        assert (text.endswith(site()), "new" in text or "old" in text) == (True, True)
        assert not re.search("<!channel>|@everyone", text)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply("", 403), "HTTP 403"),
        (Reply("<style>p{}</style><h1>No</h1><p>a &amp;\n\x1bb", 400), "HTTP 400: No a & b"),
        (Reply("x" * 99_999, 500), f"HTTP 500: {'x' * 199}…"),
        (
            Reply("a-long-secret-path q-value bearer-value", 404),
            "HTTP 404: *** *** ***",
        ),
        (Reply({"token": "fresh"}, 401), 'HTTP 401: {"token": "***"}'),
        (
            Reply("Text is required.", 400),
            "HTTP 400: Text is required.; it seems to want a chat message, "
            "which the `notify` sink sends",
        ),
    ],
    ids=range(6),
)
async def test_a_webhooks_refusal_is_quoted(site, other, reply, reason):
    other["*"], headers = reply, {"Authorization": "Bearer bearer-value"}
    await run_once(site, "a", hook(other, "/a-long-secret-path?q=q-value", headers=headers))
    assert Outbox(Database("state.db")).listing()[0]["error"] == reason


def notice(kind, number, **keys):
    url = f"https://h{number}.test/"
    return {"event": kind, "id": "1", "job_id": f"w{number}", "url": url, "name": None, **keys}


@pytest.mark.parametrize("chat", ["ntfy"], indirect=True)
async def test_the_words_of_notices(chat):
    async def send(event):
        body = await chat.send(event, title="T", body="B")
        return [chat.sent["title"], *body.splitlines()]

    lost = notice("undelivered", 1, sink="webhook", to="https://x.test/***", error="HTTP 404")
    cause = "Alerts are not reaching the webhook sink (https://x.test/***): HTTP 404"
    hint = "`ujin outbox` lists the alerts that have not arrived."
    assert await send(lost) == ["w1 cannot deliver its alerts", cause, hint, "https://h1.test/"]
    held = [
        notice("failing", n, outcome="skipped", error=f"h{n}.test is held for another {n} s")
        for n in range(2, 17)
    ]
    blocked = notice("failing", 0, outcome="blocked", error="HTTP 403", name="Shop")
    many = [blocked, *held, lost, notice("recovered", 16)]
    assert await send({"event": "notices", "id": "1", "notices": many}) == [
        "15 watches are failing; 1 watch cannot deliver its alerts; 1 watch has recovered",
        "not polled: the host is held — 14 watches: "
        + ", ".join(f"w{n}" for n in range(2, 14))
        + " and 2 more",
        "blocked: HTTP 403 — Shop https://h0.test/",
        f"{cause} — w1 https://h1.test/",
        hint,
        "Watched again — w16 https://h16.test/",
    ]
    assert (await send({"event": "notices", "notices": [blocked]}))[0] == "Shop is failing"
    many = [notice("failing", n, outcome="error", error=f"cause {n}") for n in range(999)]
    title, *lines, note = await send({"event": "notices", "notices": many})
    assert (title, note) == ("999 watches are failing", f"… and {999 - len(lines)} more")


@pytest.mark.parametrize("chat", ["ntfy"], indirect=True)
async def test_a_change_with_a_key_named_event_is_no_notice(chat):
    for value in ("failing", "notices", ["x"]):
        event = change(event=value, payload={"event": value}, diff=diff_text("a", "b"))
        assert await chat.send(event, title="T") == f"a → b\n{LINK}"
        assert chat.sent["title"] == "T"
