"""Runs one event through a job's transforms, in order."""

import inspect
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ujin.config.environment import Options
from ujin.config.kind import KindSpec
from ujin.diff.records import records_in
from ujin.errors import UjinError, describe
from ujin.transforms.asks import Question
from ujin.transforms.base import Event, Transform, TransformContext
from ujin.transforms.conditions import PastSeries
from ujin.transforms.focus import ChangePart, Sieve, WholeChange, as_diff
from ujin.utils.threads import compute, is_our_cancellation, transform
from ujin.utils.values import SizeEstimator, dig, fingerprint, plain

logger = logging.getLogger(__name__)


class TransformFailed(UjinError):
    """A transform raised an error. The event is parked as it was before the first transform."""


@dataclass(frozen=True, slots=True)
class Step:
    """One configured transform in a job's chain."""

    kind_spec: KindSpec
    #: A `Transform`, or a plugin's object.
    transform: Any = field(compare=False)

    @property
    def question(self) -> Question | None:
        return self.transform.question if isinstance(self.transform, Transform) else None


def memories(steps: Sequence[Step]) -> dict[int, tuple[str, int]]:
    """Return each memory's name and size by step position. Other kinds of step affect neither."""
    by_position, uses = {}, Counter[str]()
    for position, step in enumerate(steps):
        if isinstance(step.transform, Transform) and (memory := step.transform.memory):
            uses[memory[0]] += 1
            by_position[position] = f"{uses[memory[0]]} {memory[0]}", memory[1]
    return by_position


def state_names(steps: Sequence[Step]) -> dict[int, str]:
    """Return the name of each step's stored state, by the step's position."""
    by_position, uses = {}, Counter[str]()
    for position, step in enumerate(steps):
        if isinstance(step.transform, Transform) and (name := step.transform.state_name):
            uses[name] += 1
            by_position[position] = f"{uses[name]} {name}"
    return by_position


@dataclass
class Past:
    """What a chain of transforms knows of a target's earlier changes."""

    #: The item hashes of each of the `memories`.
    remembered: Mapping[str, Set[str]] = field(default_factory=dict)
    #: The state under each of the `state_names`.
    states: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    series: PastSeries = field(default_factory=dict)


class ChainOutput(NamedTuple):
    """The events that a chain gave, and what to store with them."""

    events: list[Event]
    seen: dict[tuple[str, int], list[str]]
    states: dict[str, dict[str, Any]]


class _Carried(NamedTuple):
    """An event on its way, with the parts of the change that it is about, or None for all."""

    event: Event
    focus: Sequence[ChangePart] | None = None


async def run_chain(
    steps: Sequence[Step],
    event: Event,
    past: Past,
    options: Options,
    variables: Sequence[tuple[str, str]] = (),
    change: WholeChange | None = None,
    ask: Callable[[Question, Event], Awaitable[list[Event]]] | None = None,
) -> ChainOutput:
    """Run an event through the steps. `change` is the event's own, if that is at hand already.

    `ask` puts a step's question to a model. Without it, such a step lets every event through.
    """
    carried, change = [_Carried(event)], change or WholeChange(event)
    memory_names, names, contexts = memories(steps), state_names(steps), []
    for position, step in enumerate(steps):
        known = past.remembered.get(memory_names.get(position, ("", 0))[0], frozenset())
        state = past.states.get(names.get(position, ""), {})
        contexts.append(
            context := TransformContext(options, known, {}, variables, state, past.series, change)
        )
        with _as_failure_of(position, step):
            if question := step.question:
                results: Any = [
                    (await ask(question, one.event) if ask else [one.event], one.focus)
                    for one in carried
                ]
            elif isinstance(step.transform, Transform):
                _check_path(step, [one.event for one in carried])
                results = (_run(step.transform, one, context) for one in carried)
            else:
                results = [(await _apply(step.transform, one.event), one.focus) for one in carried]
            carried = await transform(_collect, step, carried, results, context)
    told, states = [part for one in carried for part in one.focus or ()], {}
    for position, name in names.items():
        with _as_failure_of(position, steps[position]):
            states[name] = await transform(
                steps[position].transform.next_state, contexts[position], told
            )
    seen = {memory: list(contexts[position].seen) for position, memory in memory_names.items()}
    return ChainOutput([one.event for one in carried], seen, states)


@contextmanager
def _as_failure_of(position: int, step: Step) -> Iterator[None]:
    try:
        yield
    except BaseException as error:  # whatever a plugin raises, the event is kept
        if is_our_cancellation(error) or isinstance(error, KeyboardInterrupt | GeneratorExit):
            raise
        name = f"transform {position + 1} ({step.kind_spec.kind})"
        raise TransformFailed(f"{name}: {describe(error)}") from error


def _run(
    step: Transform[Any], one: _Carried, context: TransformContext
) -> tuple[Iterable[Event], Sequence[ChangePart] | None]:
    context.focus = one.focus
    return step.run(one.event, context), context.focus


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
    step: Step,
    parents: list[_Carried],
    results: Iterable[tuple[Iterable[Event], Sequence[ChangePart] | None]],
    context: TransformContext,
) -> list[_Carried]:
    """Gather a step's results, giving each an id that is unique and the same on every rerun."""
    estimator, size, carried = SizeEstimator(), 0, []
    for (parent, before), (result, focus) in context.timed(zip(parents, results, strict=True)):
        children = []
        for child in result:
            children.append(child)
            context.check_size(size := size + estimator.size_of(child))
        focuses = _focuses(step, _Carried(parent, focus), children, context)
        for position, (child, parts) in enumerate(zip(children, focuses, strict=True)):
            name = fingerprint([parent["id"], position])[:32] if len(children) > 1 else parent["id"]
            event = child | {"id": name, "job_id": parent["job_id"]}
            if parts is not before and parts is not None:
                event["matched"] = as_diff(parts, event.get("payload"), event.get("diff"))
            carried.append(_Carried(event, parts))
    return carried


def _focuses(
    step: Step, parent: _Carried, children: list[Event], context: TransformContext
) -> Iterator[Sequence[ChangePart] | None]:
    """Yield the parts that each child is about: its parent's, less those that the step dropped."""
    own = step.transform if isinstance(step.transform, Transform) else None
    path, sieve = own and getattr(own.config, "path", None), None
    is_shaping = own is not None and type(own).shape is not Transform.shape

    def items(event: Event) -> list[Any]:
        value = dig(event, path or "payload")
        if not path and isinstance(value, dict):  # `dedupe` or a plugin may thin any of its lists
            return [item for item in records_in(value) if item is not value]
        return value if isinstance(value, list) else [value]

    def keeps(item: Any) -> bool:
        return own is None or own.keeps_removed(item, context)

    for child in context.timed(children):
        is_first = parent.focus is None and not isinstance(context.change.diff, dict)
        if is_first or child.get("payload") is parent.event.get("payload"):
            yield parent.focus
            continue
        parts = context.change.parts if parent.focus is None else parent.focus
        sieve = sieve or Sieve(
            parts, items(parent.event), own.shape if own and is_shaping else None
        )
        kept = sieve.kept(items(child), keeps)
        yield parent.focus if kept == parts else kept
