"""Sink kinds: how each one writes an event, and the courier that brings events to them."""
