"""Where a job's changes go: through its transforms, and then to each of its sinks."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ujin.config.environment import Options
from ujin.config.secrets import secrets
from ujin.session.resources import Resources
from ujin.sinks.asking import Asker
from ujin.store import Database, History, PendingEvents, SeriesStore, SinkRef
from ujin.transforms.chain import Past, Step, TransformFailed, memories, run_chain, state_names
from ujin.transforms.focus import WholeChange
from ujin.utils.threads import compute
from ujin.utils.values import short_hash

logger = logging.getLogger(__name__)

#: A pseudo-sink. An event on which a job's transforms failed is parked in the outbox under it.
TRANSFORMS = SinkRef("transforms", "transforms", "{}")


@dataclass(frozen=True)
class Outputs:
    """The transforms and the sinks of one job."""

    transforms: tuple[Step, ...] = ()
    sinks: tuple[SinkRef, ...] = ()
    #: The objects that plugins built for these sinks, by id. A reload leaves them as they are.
    emitters: Mapping[str, Any] = field(default_factory=dict, compare=False)
    #: The ids of the sinks whose config names a variable that is not set.
    incomplete: frozenset[str] = frozenset()
    #: The job's id, if it keeps a history. Its `dedupe` memory then survives a change of source.
    job_id: str | None = None
    #: True for a target of a targets file, whose `dedupe` memory is the same with or without that.
    remembers_by_row: bool = False
    #: The job's name, for messages.
    name: str | None = None
    #: Whether notices are off, as they are with `notify_failures: 0`.
    quiet: bool = False
    #: The value and the `${NAME}` of each variable in the source's URLs.
    variables: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    @cached_property
    def signature(self) -> str:
        steps = (step.kind_spec for step in self.transforms)
        return short_hash(sorted(sink.id for sink in self.sinks), *steps)[:12]

    @property
    def waits_for_model(self) -> bool:
        return any(s.question or s.kind_spec.kind == "summarize" for s in self.transforms)

    async def pack(
        self,
        event: dict[str, Any],
        target: str,
        database: Database,
        options: Options,
        change: WholeChange | None = None,
    ) -> PendingEvents:
        """Run the transforms on an event, and return what to queue for the sinks."""
        if not self.transforms:
            return PendingEvents([event], self.sinks)
        owner = target if self.remembers_by_row else self.job_id or target
        past, change, asker = Past(), change or WholeChange(event), Asker()
        if memories(self.transforms):
            past.remembered = await database.run(History(database).remembered, owner)
        if state_names(self.transforms):
            past.states = await database.run(SeriesStore(database).states, target)
        if any(getattr(step.transform, "looks_back", 0) for step in self.transforms):
            records = await compute(lambda: [part.difference.name for part in change.parts])
            past.series = await database.run(SeriesStore(database).of_records, target, records)
        try:
            events, seen, states = await run_chain(
                self.transforms, event, past, options, self.variables, change, asker
            )
        except TransformFailed as error:
            reason = secrets.hide(str(error))
            logger.warning("the event for %s is parked: %s", event["job_id"], reason)
            return PendingEvents([event], [TRANSFORMS], parked=reason)
        pending = PendingEvents(events, self.sinks, dedupe_owner=owner, seen=seen, states=states)
        return pending if events else pending._replace(declined=asker.declined)

    async def problem(self, payload: Any, target: str, database: Database) -> str | None:
        """Say why a transform could never pass an event of a source that gives this payload."""
        states = await database.run(SeriesStore(database).states, target)
        for position, name in state_names(self.transforms).items():
            check = self.transforms[position].transform.problem
            if problem := await compute(check, payload, states.get(name, {})):
                return str(problem)
        return None


class LoadedOutputs:
    """Finds a target's outputs by the id of its row, if this process has loaded that target."""

    def __init__(self, resources: Resources) -> None:
        self.of: Callable[[str], Outputs | None] = lambda _: None
