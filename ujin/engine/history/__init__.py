"""Tools over a target's stored versions: feeds, charts, explanations, and trials of new rules."""
