"""Signals that the engine sends through its crawler. Handlers may be coroutines."""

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
