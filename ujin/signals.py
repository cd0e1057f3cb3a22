"""Signals that ujin sends through a crawler. Handlers may be coroutines."""

#: A sweep is about to poll its targets.
sweep_started = object()

#: A daemon is about to poll its targets as they come due.
serving_started = object()

#: A sweep or a run has stored its last result.
polling_finished = object()

#: The system clock was set back, so the times at which deliveries are due are too late.
clock_set_back = object()

#: Events have been put in the outbox, by other means than the change pipeline.
events_queued = object()

#: An incremental spider has yielded an item that it had not exported before.
#: The arguments are `item`, `response` and `spider`.
item_new = object()

#: As `item_new`, for another version of an exported item. `changes` lists how its fields differ.
item_changed = object()

#: As `item_new`, for an item that is as it was exported.
item_unchanged = object()

#: An exported item is gone. The arguments are `item`, which is a dict of its fields, and `spider`.
item_removed = object()

#: An incremental run looks broken beside earlier ones. The arguments are `message` and `spider`.
alarm_raised = object()
