"""Decides which targets are due, polls them, and keeps their history."""
