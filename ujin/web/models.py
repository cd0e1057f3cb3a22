"""The request and response models of the jobs and poller services."""

import json
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt, model_validator

from ujin.adapt.jitter import Jitter
from ujin.adapt.schedule import Mode
from ujin.config import Duration, DurationOrZero, unknown_key
from ujin.poll.view import Compare

Circuit = Literal["closed", "open", "half_open"]

_MAX_DEPTH = 64


def storable(config: dict[str, Any]) -> dict[str, Any]:
    """Return `config`, or raise `ValueError` if it cannot be stored as JSON."""
    level: list[Any] = [config]
    for _ in range(_MAX_DEPTH):
        nested = [
            v.values() if isinstance(v, dict) else v for v in level if type(v) in (dict, list)
        ]
        level = [item for items in nested for item in items]
    if level:
        raise ValueError(f"should be at most {_MAX_DEPTH} levels deep")
    try:
        json.dumps(config, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise ValueError("should hold only finite numbers and valid Unicode") from None
    return config


class Request(BaseModel):  # the base of request bodies; a docstring would show in every schema
    model_config = ConfigDict(allow_inf_nan=False, str_max_length=10_000)

    #: The clients of other tools send fields that ujin has no use for. The routes that serve them
    #: refuse an unknown field only if it looks like a slip for a known one.
    takes_others: ClassVar[bool] = False

    @model_validator(mode="before")
    @classmethod
    def _has_no_unknown_key(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for name in given.keys() - {*known, *cls.model_fields} if isinstance(given, dict) else ():
            if not cls.takes_others or get_close_matches(str(name)[:100], known, 1, 0.85):
                raise ValueError(str(unknown_key(str(name)[:100], known)))
        return given


class OthersRequest(Request):
    takes_others = True


class Part(Request):
    """A source, a transform or a sink. `GET /kinds` lists the kinds."""

    kind: str
    config: Annotated[dict[str, Any], AfterValidator(storable)] = {}


class _Pace(Request):
    base: Duration | None = Field(None, description="The first interval. Default: 60 s.")
    min: Duration | None = Field(None, description="The shortest. Default: 5 s.")
    max: Duration | None = Field(None, description="The longest. Default: 3600 s.")
    jitter: Jitter | None = None


class NewTarget(_Pace, Part):
    """`config` may hold any key that a target has in a targets file."""


class ScheduleKeys(_Pace):
    mode: Mode | None = Field(None, description="Default: adaptive, or cron if `cron` is given.")
    grow: float | None = None
    shrink: float | None = None
    cron: str | None = None
    timezone: str | None = None
    active: list[str] | str | None = Field(None, description='As in "mon-fri 09:00-17:00".')


class NewJob(Request):
    name: str
    tags: list[str] | None = None
    id: str | None = Field(None, exclude=True, description="Ignored; the address has the id.")
    created_at: float | None = Field(None, exclude=True, description="Ignored.")
    enabled: bool | None = Field(None, description="Default: true; in an update, as it was.")
    source: Part
    transforms: list[Part] = []
    sinks: list[Part] = []
    schedule: ScheduleKeys = ScheduleKeys()
    runner: Literal["local", "scrapyd"] | None = Field(None, description="Of a `spider` source.")
    quiet_first: bool = False
    notify_failures: NonNegativeInt | None = None
    grace: DurationOrZero | None = Field(None, description="Default: 900 s.")
    keep: NonNegativeInt | None = Field(None, description="Snapshots. Default: those of a year.")

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "name": "Releases",
                    "source": {"kind": "rss", "config": {"url": "https://example.com/feed.xml"}},
                    "sinks": [{"kind": "sqlite"}],
                    "schedule": {"base": 600},
                }
            ]
        }
    )


class Spec(NewJob):
    """A job as it is stored, with its secrets masked."""

    id: str
    created_at: float | None


class PollCounts(BaseModel):
    polls: int
    changes: int
    interval: float | None = Field(description="Null unless the schedule is adaptive.")
    circuit: Circuit


class TargetInfo(PollCounts):
    key: str


class Summary(PollCounts):
    id: str
    name: str
    tags: list[str]
    state: Literal["idle", "running", "paused", "error", "done"]
    enabled: bool
    schedule: Mode
    last_fingerprint: str | None
    last_error: str | None


class JobInfo(Summary):
    spec: Spec


class LoadFailure(BaseModel):
    id: str
    error: str


class PluginStatus(BaseModel):
    loaded: list[str]
    failed: list[str]


class _Loaded(BaseModel):
    loaded: list[str]
    failed: list[LoadFailure]


class Workflows(_Loaded):
    dir: str


class PlanStatus(_Loaded):
    path: str


class Health(BaseModel):
    ok: bool
    status: Literal["ok"]
    service: str


class OutboxCounts(BaseModel):
    pending: int
    failing: int = Field(description="Those of the pending whose sink failed at its last try.")
    parked: int


class _PollingHealth(Health):
    outbox: OutboxCounts | None = Field(None, description="Not while the database is unreadable.")


class PollerHealth(_PollingHealth):
    targets: int


class JobsHealth(_PollingHealth):
    jobs: int
    plugins: PluginStatus
    workflows: Workflows
    plan: PlanStatus | None = Field(None, description="Only when a plan is set.")


class _Sums(BaseModel):
    polls: int
    changes: int
    open_circuits: int


class PollerMetrics(_Sums):
    targets: int
    per_target: dict[str, PollCounts]


class Totals(_Sums):
    jobs: int
    enabled: int


class JobsMetrics(BaseModel):
    engine: PollerMetrics
    totals: Totals
    plugins: PluginStatus
    jobs: list[Summary]


class KindList(BaseModel):
    source: list[str]
    transform: list[str]
    sink: list[str]


class RunOutcome(BaseModel):
    ok: bool
    changed: bool
    fingerprint: str | None
    error: str | None


class RunInfo(RunOutcome):
    started_at: float
    finished_at: float
    strategy: str | None


class Result(BaseModel):
    ts: float
    fingerprint: str | None
    payload: Any


class FieldChangeInfo(BaseModel):
    key: Any
    field: str
    old: Any
    new: Any


class DiffInfo(BaseModel):
    summary: str
    added: list[Any]
    removed: list[Any]
    changed: list[FieldChangeInfo]


class ChangeInfo(BaseModel):
    version: int
    id: str = Field(description="That of its event.")
    ts: float
    fingerprint: str | None
    first: bool
    minor: str | None = Field(description="Why it raised no alert, if it is minor.")
    diff: DiffInfo | None


class WatchChange(BaseModel):
    key: str
    name: str
    tags: list[str]
    url: str | None
    version: int
    id: str = Field(description="That of its event.")
    ts: float
    minor: str | None
    diff: DiffInfo


class MinorChange(BaseModel):
    version: int
    ts: float
    reason: str
    summary: str


class NewDismissal(Request):
    version: int | None = Field(None, description="The alert's version. Default: the last alert.")
    dry_run: bool = False


class HiddenAlert(BaseModel):
    version: int
    ts: float
    summary: str


class DismissalTrial(BaseModel):
    version: int
    rules: list[str]
    hidden: list[HiddenAlert] = Field(description="The past alerts that the rules would hide.")
    alerts: int = Field(description="How many past alerts they were tried on.")


class DismissalInfo(BaseModel):
    version: int
    ts: float
    rules: list[str]


class Undelivered(BaseModel):
    sink: str
    to: str | None = Field(description="The sink's URL or file.")
    failing: int
    parked: int
    since: float
    error: str


class Why(BaseModel):
    key: str
    outcome: str | None
    error: str | None
    polled_at: float | None
    changed_at: float | None
    next_due: float | None
    interval: float | None
    polls: int
    changes: int
    failures: int
    reason: str
    minor: MinorChange | None = Field(description="The last change, if that was minor.")
    undelivered: list[Undelivered]


class NewPreview(Request):
    url: str
    compare: Compare | None = None
    selectors: list[str] | str = []
    exclude: list[str] | str = []
    ignore: list[str] | str = []
    ignore_order: bool = False
    allow_empty: bool = False
    render: bool = False
    headers: dict[str, str] | None = None
    cookies: dict[str, str] | None = None
    wait: float = Field(2.0, ge=0, le=65, description="Seconds between fetches.")
    fetches: int = Field(2, ge=2, le=5)


class FurnitureLine(BaseModel):
    text: str
    part: str = Field(description='Where it is, such as "a menu".')


class Preview(BaseModel):
    url: str
    text: str = Field(description="What would be compared.")
    content: list[str] = Field(description="The lines in which a change would be an alert.")
    furniture: list[FurnitureLine] = Field(description="Those in which it would be minor.")
    minor: str | None = Field(description="Why `churn` is minor, if it is.")
    stable: bool
    churn: DiffInfo | None = Field(description="What differed between the fetches.")
    ignore: list[str]
    exclude: list[str]
    ignore_order: bool
    remaining: DiffInfo | None = Field(description="What still differs with those three added.")


class Event(BaseModel):
    """The other fields are those that the job's transforms left or added."""

    model_config = ConfigDict(extra="allow")

    id: str
    job_id: str


class _Content(BaseModel):
    changed: bool | None
    fingerprint: str | None
    ts: float | None
    status: int | None


class TargetContent(_Content):
    key: str
    body: str


class JobContent(_Content):
    id: str
    name: str
    ok: bool | None
    payload: Any


class Delivery(BaseModel):
    id: str
    job_id: str | None
    sink: str
    to: str | None = Field(description="The sink's URL or file.")
    state: Literal["pending", "parked"]
    attempts: int
    queued_at: float
    error: str | None


class Swept(BaseModel):
    changed: list[str]
    targets: int


class Key(BaseModel):
    key: str


class Id(BaseModel):
    id: str


class Removed(BaseModel):
    removed: str


class Paused(BaseModel):
    paused: str


class Resumed(BaseModel):
    resumed: str


class Retried(BaseModel):
    retried: int
