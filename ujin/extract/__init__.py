"""Turns fetched bytes into text. Nothing here does any I/O."""
