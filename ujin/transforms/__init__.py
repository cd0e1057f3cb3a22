"""Transform kinds: what becomes of an event between its change and its sinks."""
