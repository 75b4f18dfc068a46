"""How much each member's proposal weighs."""

from collections.abc import Sequence
from statistics import fmean

NOISE = 1e-4
"""Equal texts can come out this far apart, and normalising would blow that up."""


def diversities(similarities: Sequence[Sequence[float]]) -> list[float]:
    """For each proposal, one minus its mean cosine to the others."""
    others = ([*row[:index], *row[index + 1 :]] or [1] for index, row in enumerate(similarities))
    return [distance if (distance := 1 - fmean(row)) > NOISE else 0.0 for row in others]


def weights(confidences: Sequence[float], diversity: Sequence[float], alpha: float, beta: float) -> list[float]:
    pairs = zip(_shares(confidences), _shares(diversity), strict=True)
    return _shares([alpha * confidence + beta * distance for confidence, distance in pairs])


def _shares(values: Sequence[float]) -> list[float]:
    return [value / sum(values) if sum(values) else 1 / len(values) for value in values]
