"""Balancing verdicts, so that a student cannot do well by always giving the commonest one."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

MOST_TO_LEAST = 1.5
LEAST_KEPT = 0.1


class Label(NamedTuple):
    side: str | None
    derived: bool
    draw: int
    """A hash of the row, which decides what goes without depending on the rows' order."""


def balanced(labels: Sequence[Label]) -> tuple[list[int], str | None]:
    """The indices of the rows to keep, and what to tell the user if they could not be balanced."""
    counts = Counter(label.side for label in labels if label.side)
    if len(counts) == 1:
        return list(range(len(labels))), f"every verdict is '{next(iter(counts))}', so all rows are kept unbalanced"
    cap = math.floor(MOST_TO_LEAST * min(counts.values(), default=0))
    room = Counter({side: max(cap, math.ceil(LEAST_KEPT * count)) for side, count in counts.items()})
    note = None
    if max(room.values(), default=0) > cap:
        note = f"'{min(counts, key=counts.__getitem__)}' is too rare to balance against, so a tenth of the rest is kept"
    kept = []
    for index in sorted(range(len(labels)), key=lambda index: (labels[index].derived, labels[index].draw)):
        if (side := labels[index].side) is None or room[side] > 0:
            kept.append(index)
            room.subtract(filter(None, [side]))
    return sorted(kept), note
