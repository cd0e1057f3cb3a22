"""Runs one event through a job's transforms, in order."""

import inspect
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from ujin.config.environment import Options
from ujin.config.kind import KindSpec
from ujin.errors import UjinError, describe
from ujin.transforms.base import Event, Transform, TransformContext
from ujin.utils.threads import compute, is_our_cancellation, transform
from ujin.utils.values import SizeEstimator, fingerprint, plain

logger = logging.getLogger(__name__)


class TransformFailed(UjinError):
    """A transform raised an error. The event is parked as it was before the first transform."""


@dataclass(frozen=True, slots=True)
class Step:
    """One configured transform in a job's chain."""

    kind_spec: KindSpec
    #: A `Transform`, or a plugin's object.
    transform: Any = field(compare=False)


def memories(steps: Sequence[Step]) -> dict[int, tuple[str, int]]:
    """Return each memory's name and size by step position. Other kinds of step affect neither."""
    by_position, uses = {}, Counter[str]()
    for position, step in enumerate(steps):
        if isinstance(step.transform, Transform) and (memory := step.transform.memory):
            uses[memory[0]] += 1
            by_position[position] = f"{uses[memory[0]]} {memory[0]}", memory[1]
    return by_position


async def run_chain(
    steps: Sequence[Step],
    event: Event,
    remembered: Mapping[str, Set[str]],
    options: Options,
    variables: Sequence[tuple[str, str]] = (),
) -> tuple[list[Event], dict[tuple[str, int], list[str]]]:
    """Return the resulting events, and the item hashes that each of the `memories` has seen."""
    events, names, seen = [event], memories(steps), {}
    for position, step in enumerate(steps):
        memory = names.get(position)
        known = remembered.get(memory[0], frozenset()) if memory else frozenset()
        context = TransformContext(options, known, variables=variables)
        try:
            if isinstance(step.transform, Transform):
                _check_path(step, events)
                results: Any = (step.transform.run(event, context) for event in events)
            else:
                results = [await _apply(step.transform, event) for event in events]
            events = await transform(_collect, events, results, context)
        except BaseException as error:  # whatever a plugin raises, the event is kept
            if is_our_cancellation(error) or isinstance(error, KeyboardInterrupt | GeneratorExit):
                raise
            name = f"transform {position + 1} ({step.kind_spec.kind})"
            raise TransformFailed(f"{name}: {describe(error)}") from error
        if memory:
            seen[memory] = list(context.seen)
    return events, seen


def _check_path(step: Step, events: list[Event]) -> None:
    """Warn of a path that is not in the event, since the transform would silently do nothing."""
    path = getattr(step.transform.config, "path", "")
    if path and events and path.partition(".")[0] not in events[0]:
        job, kind = events[0]["job_id"], step.kind_spec.kind
        logger.warning("%s: %s finds nothing at %r; is it under 'payload.'?", job, kind, path)


async def _apply(plugin: Any, event: Event) -> list[Event]:
    result = plugin.apply(await compute(plain, event))  # a copy, which the plugin may edit
    result = await result if inspect.isawaitable(result) else result
    events = [] if result is None else result if isinstance(result, list) else [result]
    if not all(isinstance(event, Mapping) for event in events):
        raise TypeError("apply() should return an event, a list of events, or None")
    return list(await compute(plain, events))


def _collect(
    parents: list[Event], results: Iterable[Iterable[Event]], context: TransformContext
) -> list[Event]:
    """Gather a step's results, giving each an id that is unique and the same on every rerun."""
    estimator, size, events = SizeEstimator(), 0, []
    for parent, result in context.timed(zip(parents, results, strict=True)):
        children = []
        for child in result:
            children.append(child)
            context.check_size(size := size + estimator.size_of(child))
        for position, child in enumerate(children):
            name = fingerprint([parent["id"], position])[:32] if len(children) > 1 else parent["id"]
            events.append(child | {"id": name, "job_id": parent["job_id"]})
    return events
