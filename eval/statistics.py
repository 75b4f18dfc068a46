"""Intervals and paired tests on right-or-wrong scores."""

from collections.abc import Sequence

import numpy
from scipy.stats import binomtest

from .results import Difference, Interval

RESAMPLES = 10_000


def wilson(right: int, total: int) -> Interval:
    interval = binomtest(right, total).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)


def paired(first: Sequence[bool], second: Sequence[bool]) -> Difference:
    """With a bootstrap interval and McNemar's exact test."""
    (_, only_first, only_second, _), drawn = _resample(first, second)
    disputed = only_first + only_second
    return Difference(
        difference=(only_first - only_second) / len(first),
        interval=_middle((drawn[:, 1] - drawn[:, 2]) / len(first)),
        only_first=only_first,
        only_second=only_second,
        p_value=float(binomtest(only_first, disputed).pvalue) if disputed else 1.0,
    )


def ratio_interval(first: Sequence[bool], second: Sequence[bool]) -> Interval:
    """For the first system's accuracy over the second's."""
    _, drawn = _resample(first, second)
    return _middle((drawn[:, 0] + drawn[:, 1]) / numpy.maximum(1, drawn[:, 0] + drawn[:, 2]))


def _resample(first: Sequence[bool], second: Sequence[bool]) -> tuple[list[int], numpy.ndarray]:
    """The counts of both right, first only, second only and neither; and those counts with the cases redrawn."""
    pairs = list(zip(first, second, strict=True))
    counts = [pairs.count(kind) for kind in ((True, True), (True, False), (False, True), (False, False))]
    # Half a case in each kind of dispute keeps a few cases with none from giving an interval of no width.
    shares = numpy.array(counts) + numpy.array([0, 0.5, 0.5, 0])
    return counts, numpy.random.default_rng(0).multinomial(len(pairs), shares / shares.sum(), RESAMPLES)


def _middle(values: numpy.ndarray) -> Interval:
    low, high = numpy.quantile(values, [0.025, 0.975])
    return float(low), float(high)
