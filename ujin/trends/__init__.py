"""Scores headlines by how likely they are to be breaking news."""

from ujin.trends.corroboration import Corroboration
from ujin.trends.scorer import WEIGHTS, BreakingScorer

__all__ = ["WEIGHTS", "BreakingScorer", "Corroboration"]
