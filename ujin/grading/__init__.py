"""Decides whether a change is worth an alert, or is minor. It does no I/O."""
