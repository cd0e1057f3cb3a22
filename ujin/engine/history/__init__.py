"""Looking back at a target, and trying a rule out before it is used."""
