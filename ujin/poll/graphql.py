"""The `graphql` kind: the reply to a query."""

from collections.abc import Sequence
from typing import Any

from scrapy import Request

from ujin.config import Json, Text
from ujin.config.environment import Options
from ujin.errors import Broken, PollError
from ujin.poll.api import JsonConfig, JsonSource
from ujin.poll.source import Reading
from ujin.store.baseline import Page
from ujin.utils.values import dig


class GraphQLConfig(JsonConfig):
    query: Text
    variables: dict[str, Json] | None = None
    data_path: Text | None = None


class GraphQLPollable(JsonSource[GraphQLConfig]):
    stored_name = "GraphQLPollable"
    Config = GraphQLConfig

    def default_key(self) -> str:
        return f"graphql:{self.url}:{self.config.data_path or ''}"

    def origin(self) -> list[Any]:
        return ["graphql", self.url, self.config.query.split(), self.config.variables]

    @property
    def conditional(self) -> bool:
        return False

    def request(self) -> Request:
        variables = {"variables": self.config.variables} if self.config.variables else {}
        return self.json_request("POST", {"query": self.config.query, **variables})

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        reply = self.parse(pages[0])
        if errors := dig(reply, "errors"):
            listed = errors if isinstance(errors, list) else [errors]
            messages = "; ".join(str(dig(error, "message", error)) for error in listed)
            raise PollError(f"GraphQL errors: {messages[:500]}")
        if not isinstance(reply, dict) or "data" not in reply:
            raise Broken("the body is JSON, but not a GraphQL reply: it has no data")
        if self.config.data_path:
            return self.pick(reply, self.config.data_path)
        # Servers put timings and costs in `extensions`, and those differ every time.
        return self.pick({"data": reply["data"]}, None)._replace(payload=reply)
