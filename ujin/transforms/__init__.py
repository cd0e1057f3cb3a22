"""The transform kinds, which filter, reshape or split an event before it goes to the sinks."""
