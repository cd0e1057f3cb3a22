"""Source kinds: what each one fetches, and what counts as a change in it."""
