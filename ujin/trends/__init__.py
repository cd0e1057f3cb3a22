"""Which headlines are breaking news. Nothing here does any I/O."""

from ujin.trends.corroboration import Corroboration
from ujin.trends.scorer import WEIGHTS, BreakingScorer

__all__ = ["WEIGHTS", "BreakingScorer", "Corroboration"]
