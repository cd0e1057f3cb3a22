"""Reads the scrapyd nodes that scrapy.cfg lists, and calls their API.

scrapyd-client's own client has no timeout, so one dead node would hang it.
"""

import configparser
import json
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import requests
from scrapy.utils.conf import get_sources
from scrapyd_client.utils import EnvInterpolation, get_auth

from ujin.config.secrets import secrets, without_credentials
from ujin.errors import ConfigError, UjinError

T = TypeVar("T")

_ADDRESS = re.compile(r"https?://([^\s/?#]*@)?([\w.-]+|\[[\w:]+\])(:\d{1,5})?(/[^\s@]*)?")
_CONNECT_SECS, _QUICK_SECS = 5, 15
# The timeout for a POST, before which scrapyd may run `scrapy list`.
_SLOW_SECS = 120
_TAIL_BYTES = 50_000


class NodeError(UjinError):
    """A node refused a request or, if `status` is None, did not answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(secrets.hide(message))
        self.status = status


class NodeReport(NamedTuple):
    """One node's line in the output of a `ujin fleet` command."""

    state: str
    detail: str = ""
    ok: bool = True


@dataclass(frozen=True)
class Node:
    """One scrapyd server, with the calls that ujin makes to it."""

    name: str
    url: str
    project: str
    auth: Any = field(default=None, repr=False, compare=False)

    @property
    def address(self) -> str:
        return without_credentials(self.url)

    def get(self, route: str, **query: str) -> dict[str, Any]:
        return _answer(self._send("GET", f"{route}.json", params={"project": self.project} | query))

    def post(self, route: str, form: Mapping[str, Any], egg: bytes | None = None) -> dict[str, Any]:
        files = egg and {"egg": ("project.egg", egg)}
        data = {"project": self.project, **form}
        return _answer(self._send("POST", f"{route}.json", _SLOW_SECS, data=data, files=files))

    def output(self, folder: str, spider: str, file: str, limit: int) -> bytes:
        """Download one of a job's files from the `logs` or the `items` folder."""
        return self._send("GET", self._path(folder, spider, file), limit=limit)

    def end_of_log(self, spider: str, job: str) -> bytes:
        # Twisted fails on a range that is longer than the file.
        path = self._path("logs", spider, f"{job}.log")
        with suppress(NodeError):
            return self._send("GET", path, limit=_TAIL_BYTES)
        return self._send("GET", path, headers={"Range": f"bytes=-{_TAIL_BYTES}"})

    def _path(self, folder: str, spider: str, file: str) -> str:
        return "/".join(quote(step, safe="") for step in (folder, self.project, spider, file))

    def _send(
        self, method: str, path: str, wait: float = _QUICK_SECS, limit: int = 0, **more: Any
    ) -> bytes:
        url, body = f"{self.url.rstrip('/')}/{path}", bytearray()
        try:
            with requests.request(
                method, url, auth=self.auth, timeout=(_CONNECT_SECS, wait), stream=True, **more
            ) as reply:
                if (status := reply.status_code) not in (200, 206):
                    hint = "; check its username and password" if status == 401 else ""
                    raise NodeError(f"HTTP {status} for {path}{hint}", status)
                for chunk in reply.iter_content(1 << 16):
                    body += chunk
                    if limit and len(body) > limit:
                        message = f"{path} is over {limit} bytes (UJIN_MAX_RESULT_BYTES)"
                        raise NodeError(message, 200)
        except (requests.RequestException, UnicodeError) as error:
            raise NodeError(f"no answer: {_root_cause(error)}") from None
        return bytes(body)


def _answer(body: bytes) -> dict[str, Any]:
    """Parse an API response, and raise for an error, which scrapyd also sends with status 200."""
    try:
        reply = dict(json.loads(body))
    except (ValueError, TypeError):
        raise NodeError("its answer is not that of scrapyd", 200) from None
    if reply.get("status") != "ok":
        # The message may be a whole traceback, so keep only its last line.
        raise NodeError(str(reply.get("message") or "it refused").strip().rpartition("\n")[2], 200)
    return reply


def _root_cause(error: BaseException) -> str:
    while error.__context__:
        error = error.__context__
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def read_nodes(project: str | None = None) -> list[Node]:
    """Return a node for each `[deploy:NAME]` section, or for `[deploy]` if there is none."""
    config = configparser.ConfigParser(interpolation=EnvInterpolation())
    try:
        config.read(get_sources(), encoding="utf-8-sig")
        common = dict(config.items("deploy")) if config.has_section("deploy") else {}
        names = [name for name in config.sections() if name.startswith("deploy:")]
        targets = {name.partition(":")[2]: common | dict(config.items(name)) for name in names}
    except configparser.InterpolationError as error:  # its text would quote a password
        raise ConfigError(f"scrapy.cfg: in {error.option!r}, write each % as %%") from None
    except (configparser.Error, UnicodeError) as error:
        raise ConfigError(f"scrapy.cfg: {str(error).splitlines()[0]}; it should be UTF-8") from None
    if not (targets := targets or ({"default": common} if "url" in common else {})):
        raise ConfigError("no scrapy.cfg here or above has a [deploy:NAME] section with a url")
    nodes = [_node(name, keys, project) for name, keys in targets.items()]
    if len({node.address.rstrip("/") for node in nodes}) < len(nodes):
        raise ConfigError("scrapy.cfg: two [deploy:…] sections have the same url")
    return nodes


def _node(name: str, keys: Mapping[str, str], project: str | None) -> Node:
    for unset in filter(None, map(re.compile(r"\$\{\w+\}").fullmatch, keys.values())):
        raise ConfigError(f"scrapy.cfg: {unset[0]} is not set")
    if not _ADDRESS.fullmatch(url := keys.get("url", "")):
        raise ConfigError(f"scrapy.cfg: the node {name} needs a url, such as http://HOST:6800/")
    if not (project := project or keys.get("project")):
        raise ConfigError(f"scrapy.cfg: the node {name} needs a project")
    return Node(name, url, project, get_auth(url, keys.get("username"), keys.get("password", "")))


def on_each(nodes: Sequence[Node], work: Callable[[Node], T]) -> dict[Node, T | NodeError]:
    """Call `work` on every node in parallel, so that all the dead nodes cost one timeout."""

    def attempt(node: Node) -> T | NodeError:
        try:
            return work(node)
        except NodeError as error:
            return error

    with ThreadPoolExecutor(32) as threads:
        return dict(zip(nodes, threads.map(attempt, nodes), strict=True))


def failure(error: NodeError) -> NodeReport:
    hint = "; run `ujin fleet deploy`" * bool(re.fullmatch(r"project '.*' not found", str(error)))
    return NodeReport("FAILED" if error.status else "DEAD", f"{error}{hint}", ok=False)


def reports(nodes: Sequence[Node], work: Callable[[Node], NodeReport]) -> dict[Node, NodeReport]:
    """Call `work` on every node in parallel, and turn each node's error into its report."""
    results = on_each(nodes, work).items()
    return {node: failure(one) if isinstance(one, NodeError) else one for node, one in results}
