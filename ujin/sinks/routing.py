"""Where a job's changes go: through its transforms, and then to each of its sinks."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ujin.config.environment import Options
from ujin.config.secrets import secrets
from ujin.session.resources import Resources
from ujin.store import Database, History, PendingEvents, SinkRef
from ujin.transforms.chain import Step, TransformFailed, memories, run_chain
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

    async def pack(
        self, event: dict[str, Any], target: str, database: Database, options: Options
    ) -> PendingEvents:
        """Run the transforms on an event, and return what to queue for the sinks."""
        if not self.transforms:
            return PendingEvents([event], self.sinks)
        owner, remembered = self.job_id or target, {}
        if memories(self.transforms):
            remembered = await database.run(History(database).remembered, owner)
        try:
            events, seen = await run_chain(
                self.transforms, event, remembered, options, self.variables
            )
        except TransformFailed as error:
            reason = secrets.hide(str(error))
            logger.warning("the event for %s is parked: %s", event["job_id"], reason)
            return PendingEvents([event], [TRANSFORMS], parked=reason)
        return PendingEvents(events, self.sinks, dedupe_owner=owner, seen=seen)


class LoadedOutputs:
    """Finds a target's outputs by the id of its row, if this process has loaded that target."""

    def __init__(self, resources: Resources) -> None:
        self.of: Callable[[str], Outputs | None] = lambda _: None
