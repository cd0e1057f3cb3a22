"""Download handlers, and the guard on where they may connect."""
