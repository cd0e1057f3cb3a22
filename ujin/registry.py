"""The one registry of kinds. Each is named by dotted path, and imported on first use."""

from pkgutil import resolve_name
from typing import Any

from ujin.config import suggest
from ujin.errors import ConfigError


class Kinds:
    def __init__(self, role: str, paths: dict[str, str]) -> None:
        self._role = role
        self._kinds: dict[str, Any] = dict(paths)

    def names(self) -> list[str]:
        return sorted(self._kinds)

    def get(self, kind: object) -> Any:
        if not isinstance(kind, str) or kind not in self._kinds:
            available = ", ".join(self.names()) or "none"
            hint = suggest(kind, self._kinds)
            raise ConfigError(f"unknown {self._role} kind {kind!r}; available: {available}{hint}")
        if isinstance(self._kinds[kind], str):
            self._kinds[kind] = resolve_name(self._kinds[kind])
        return self._kinds[kind]


SOURCES = Kinds(
    "source",
    {
        "api": "ujin.poll.api:ApiPollable",
        "command": "ujin.poll.command:CommandPollable",
        "graphql": "ujin.poll.graphql:GraphQLPollable",
        "http": "ujin.poll.http:HttpPollable",
        "rss": "ujin.poll.rss:RssPollable",
        "site": "ujin.poll.site:SitePollable",
    },
)

SINKS = Kinds(
    "sink",
    {
        "file": "ujin.sinks.jsonl:JsonlSink",
        "forward": "ujin.sinks.webhook:WebhookSink",
        "jsonl": "ujin.sinks.jsonl:JsonlSink",
        "stdout": "ujin.sinks.stdout:StdoutSink",
        "webhook": "ujin.sinks.webhook:WebhookSink",
    },
)
