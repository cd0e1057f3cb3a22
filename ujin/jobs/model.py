"""The job model, in which the CLI, the services, the spiders and the API describe their work."""

import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ujin.adapt.schedule import Schedule
from ujin.config import Text, listed
from ujin.config.interpolation import Expanded
from ujin.config.kind import KindSpec
from ujin.config.secrets import secrets
from ujin.poll.base import Pollable, PollResult
from ujin.poll.redaction import Redactor
from ujin.poll.source import Source
from ujin.registry import SOURCES
from ujin.sinks.routing import Outputs
from ujin.store import Claim, SinkRef
from ujin.store.items import NewItems
from ujin.utils.urls import host_of
from ujin.utils.values import short_hash

GRACE_SECS = 900.0

Tags = Annotated[
    tuple[Annotated[Text, Field(pattern=r"^\S(?:[^\x00-\x1f]{0,98}\S)?$")], ...],
    BeforeValidator(listed),
    Field(max_length=50),
]

_NO_OUTPUTS = Outputs()
_URL_KEYS = ("url", "list_url")
# Reading a page needs none of these config keys, and they may hold secrets.
_SENT_KEYS = ("json_body", "form", "body", "variables", "args")
_FETCH_ONLY_KEYS = ("headers", "cookies", "proxy", "actions", *_SENT_KEYS)


@dataclass(frozen=True, slots=True)
class Job:
    """A source, a schedule, transforms and sinks. The state of its polls is in a `Target`."""

    claim: Claim
    #: A `KindSpec` is a tenth the size of the source that it builds. Jobs compare by `claim`.
    source: Pollable | KindSpec = field(compare=False)
    schedule: Schedule
    outputs: Outputs = _NO_OUTPUTS
    url: str | None = None
    #: The host whose pacing applies to the job, or "" for work on this machine.
    host: str = ""
    quiet_first: bool = False
    #: After this many failures in a row all its sinks are told, or with 0 none. By default its
    #: `notify` sinks are, once the failures have also lasted for `grace`.
    notify_failures: int | None = None
    #: The seconds after which a doubtful reply is a change, and by default a failure is told.
    grace: float = GRACE_SECS
    #: The most snapshots that are kept, or None for those of a year.
    keep: int | None = None
    tags: tuple[str, ...] = ()
    #: False if it is not polled until it is resumed or edited.
    enabled: bool = True
    #: Whether its events repeat `job_id` as `key`.
    keyed_events: bool = False
    #: Whether the operator wrote it, and not a caller.
    operator: bool = True
    #: Set only for a followed source, whose polls store items and announce no event. It turns a
    #: payload into those items.
    items_of: Callable[[Any], NewItems] | None = field(default=None, compare=False)

    @classmethod
    def of(
        cls,
        pollable: Pollable,
        schedule: Schedule,
        outputs: Outputs = _NO_OUTPUTS,
        kind_spec: KindSpec | None = None,
        **fields: Any,
    ) -> "Job":
        """Build a job. `kind_spec` is what built `pollable`, unless that was made in Python."""
        key, url = pollable.key, getattr(pollable, "url", None)
        if isinstance(pollable, Source):
            named = pollable.config.key is not None or key != pollable.default_key()
            config, origin = pollable.config_json, short_hash(*pollable.origin())
            signature = short_hash(pollable.stored_name, pollable.signature_json, key)
            fields["host"] = sys.intern(host_of(url or ""))
        else:  # what a plugin fetches is unknown, so any edit of its config starts it afresh
            named, config = True, "{}"
            spec = kind_spec and [kind_spec.kind, json.loads(kind_spec.config)]
            origin = signature = short_hash("pollable", key, spec)
        # Other sinks make another target, since with a shared row only one job would see a change.
        signature = f"{signature}.{outputs.signature}"
        if schedule.mode != "adaptive":
            signature += short_hash(schedule.mode, schedule.cron, schedule.timezone)[:12]
        claim = Claim(origin, signature, key, named, config, outputs.sinks)
        source = kind_spec if kind_spec and SOURCES.get(kind_spec.kind) else pollable
        return cls(
            claim, source, schedule, outputs, url if isinstance(url, str) else None, **fields
        )

    @property
    def key(self) -> str:
        return self.claim.key

    @property
    def notice_sinks(self) -> tuple[SinkRef, ...]:
        """The sinks that are told when it fails and when it recovers."""
        if self.notify_failures is None:
            return tuple(sink for sink in self.outputs.sinks if sink.kind == "notify")
        return self.outputs.sinks if self.notify_failures else ()

    @property
    def is_paced(self) -> bool:
        """Whether its requests are known to go through ujin, which keeps them off a held host."""
        return isinstance(self.source, KindSpec | Source)

    @property
    def about(self) -> dict[str, Any]:
        """What listings show of it that its row would not otherwise have."""
        name = self.outputs.name if self.outputs.name != self.key else None
        about = {"name": name, "tags": self.tags, "disabled": not self.enabled}
        return {key: value for key, value in about.items() if value}

    def announces(self, result: PollResult) -> bool:
        return result.changed and not (result.first and self.quiet_first)

    def pollable(self) -> Pollable:
        """Return the job's source, which is built anew if only its `KindSpec` is kept."""
        if not isinstance(self.source, KindSpec):
            return self.source
        kind, config = self.source
        source: Source[Any] = SOURCES.get(kind).from_config(json.loads(config))
        source.key, source.config_json = self.key, config
        if variables := self.outputs.variables:
            source.redactor = Redactor(source.url or "", variables)
        return source

    def reader(self) -> tuple[str, dict[str, Any]] | None:
        """Return the kind and the config with which any process can read the stored pages."""
        kind = (
            self.source.kind if isinstance(self.source, KindSpec) else SOURCES.name_of(self.source)
        )
        config = {
            k: v for k, v in json.loads(self.claim.config).items() if k not in _FETCH_ONLY_KEYS
        }
        for name in config.keys() & {"url", "list_url", "query"}:
            config[name] = secrets.hide(config[name])
        if kind == "product" and "urls" in config:
            config["urls"] = [secrets.hide(url) for url in config["urls"]]
        return (kind, config | ({"argv": ["true"]} if kind == "command" else {})) if kind else None

    def with_variables(self, config: Mapping[str, Any]) -> "Job":
        """Return this job with the variables that the URLs in its written `config` contain.

        The values of the variables are kept out of stored pages. A job with a chosen key is
        identified by its URL as written, so it keeps its state when a token is replaced.
        """
        urls = {name: url for name in _URL_KEYS if isinstance(url := config.get(name), Expanded)}
        several = given if isinstance(given := listed(config.get("urls")), list) else []
        form = config.get("form")  # a page may repeat what it was sent
        sent = [config.get("body"), *(form.values() if isinstance(form, Mapping) else ())]
        expanded = [v for v in (*urls.values(), *several, *sent) if isinstance(v, Expanded)]
        if not expanded or not isinstance(self.source, KindSpec):
            return self
        variables = tuple(pair for url in expanded for pair in url.variables)
        written: dict[str, Any] = {name: url.template for name, url in urls.items()}
        if several:
            written["urls"] = tuple(getattr(url, "template", url) for url in several)
        source = self.pollable()
        assert isinstance(source, Source)
        source.config = source.config.model_copy(update=written)
        claim = self.claim._replace(template=short_hash(self.source.kind, *source.origin()))
        return replace(self, claim=claim, outputs=replace(self.outputs, variables=variables))

    def with_key(self, key: str) -> "Job":
        return replace(self, claim=self.claim._replace(key=key))

    def told_apart(self) -> "Job":
        """Return this job under a key that no other target on its URL has."""
        return self.with_key(f"{self.key}#{self.claim.signature[:6]}")
