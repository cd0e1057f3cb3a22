"""Loopback stand-ins for chat and mail services, which keep their documented limits and errors."""

import asyncio
import email
import email.policy
from contextlib import asynccontextmanager
from types import SimpleNamespace

import requests
from apprise import Apprise

from tests.support import Reply
from ujin.config.environment import Options
from ujin.sinks.base import DeliveryAttempt
from ujin.sinks.notify import NotifySink

DISCORD_PATH = f"/api/webhooks/{'1' * 18}/{'d' * 68}"
SLACK_PATH = f"/services/T0AAAAAAA/B0BBBBBBB/{'s' * 24}"


def discord(hit):
    sent = hit.json()
    content, embeds = sent.get("content", ""), sent.get("embeds", [])
    if not content and not embeds:
        return Reply({"message": "Cannot send an empty message", "code": 50006}, 400)
    if len(content.encode("utf-16-le")) > 2 * 2000 or any(
        len(embed["title"]) > 256 or len(embed["description"]) > 4096 for embed in embeds
    ):
        return Reply({"message": "Invalid Form Body", "code": 50035}, 400)
    return Reply(status=204)


def slack(hit):
    return "ok" if hit.json().keys() & {"text", "attachments"} else Reply("no_text", 400)


def telegram(hit):
    if len(hit.json()["text"]) > 4096:
        return Reply({"ok": False, "description": "Bad Request: message is too long"}, 400)
    return {"ok": True}


def ntfy(hit):
    """A long message becomes an attachment, which a server with no cache for them refuses."""
    if hit.path != "/" or len(hit.json()["message"].encode()) >= 4096:
        return Reply({"code": 40014, "http": 400, "error": "attachments not allowed"}, 400)
    return {"id": "x"}


def matrix(hit):
    if len(hit.body) > 65536:
        return Reply({"errcode": "M_TOO_LARGE"}, 413)
    return {"access_token": "t", "user_id": "@u:x", "home_server": "x", "room_id": "!r:x"}


def _discord_text(sent):
    return sent.get("content", "") + "".join(e["description"] for e in sent.get("embeds", []))


def _teams_text(sent):
    return "\n\n".join(b.get("text", "") for b in sent["attachments"][0]["content"]["body"])


#: The Apprise URL, its attribute that names a public host, the server, and how to find the text.
SERVICES = {
    "discord": (f"discord://{'1' * 18}/{'d' * 68}?", "notify_url", discord, _discord_text),
    "slack": (
        f"slack://T0AAAAAAA/B0BBBBBBB/{'s' * 24}?",
        "webhook_url",
        slack,
        lambda sent: sent["attachments"][0]["text"],
    ),
    "telegram": ("tgram://123456789:abcdefg/42?", "notify_url", telegram, lambda s: s["text"]),
    "ntfy": ("ntfy://HOST/my-topic?mode=private", None, ntfy, lambda sent: sent["message"]),
    "mattermost": (f"mmost://HOST/{'m' * 26}?", None, "ok", lambda sent: sent["text"]),
    "teams": ("workflow://HOST/flow/signature?", None, "ok", _teams_text),
    "matrix": (
        "matrix://user:password@HOST/!r:x?discovery=no",
        None,
        matrix,
        lambda sent: sent.get("formatted_body", sent["body"]),
    ),
}


class Chat:
    """One of the services above at `site`, and a `notify` sink that sends to it."""

    def __init__(self, site, monkeypatch, name):
        name, _, query = name.partition("?")
        url, attribute, site["*"], self._text = SERVICES[name]
        self.url = url.replace("HOST", site.url.removeprefix("http://")) + f"&{query}"
        self._site, plugin = site, type(Apprise.instantiate(self.url))
        if name == "teams":  # Its host comes from the URL, but always with TLS.
            post = requests.post
            monkeypatch.setattr(requests, "post", lambda _, **options: post(site(), **options))
        elif attribute:
            monkeypatch.setattr(plugin, attribute, site("/"))
        monkeypatch.setattr(plugin, "request_rate_per_sec", 0)

    async def send(self, event, **config):
        """The text that the service got. The whole request is left in `sent`."""
        await notify(self.url, event, **config)
        self.sent = [hit for hit in self._site.hits if "logout" not in hit.path][-1].json()
        return self._text(self.sent)


async def notify(url, event, **config):
    session = SimpleNamespace(operator=True, resources=SimpleNamespace(options=Options()))
    sink = NotifySink.from_config({"urls": url, **config})
    await sink.deliver(event, DeliveryAttempt(session, None, print))


@asynccontextmanager
async def mail_server(**replies):
    """Gives an Apprise URL and the mails received. `AUTH="535 no"` sets the reply to a command."""
    mails = []
    usual = {"EHLO": "250-test\r\n250 AUTH PLAIN", "AUTH": "235 ok", "DATA": "354 go on"}

    async def serve(reader, writer):
        writer.write(b"220 test\r\n")
        while line := await reader.readline():
            reply = (usual | replies).get(line[:4].decode().upper(), "250 ok")
            writer.write(f"{reply}\r\n".encode())
            if reply.startswith("354"):
                data = await reader.readuntil(b"\r\n.\r\n")
                mails.append(email.message_from_bytes(data[:-3], policy=email.policy.default))
                writer.write(b"250 ok\r\n")
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0, limit=2**20) as server:
        host = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        query = "smtp=127.0.0.1&mode=insecure&from=a@example.com&to=b@example.com"
        yield f"mailto://me:hunter22@{host}?{query}", mails
