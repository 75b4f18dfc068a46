"""Counting the answers that several replies give."""

from collections.abc import Sequence
from typing import NamedTuple

from .answers import same_answer
from .replies import Json


class Tally(NamedTuple):
    backers: list[Json]
    """The replies that give the leading answer. Of answers that tie, the one given first leads."""
    share: float
    tied: bool


def tally(replies: Sequence[Json], choices: Sequence[str], *, weighted: bool = False) -> Tally:
    """With `weighted`, a reply counts for its `confidence`."""
    groups: list[list[Json]] = []
    for reply in replies:
        answer = reply["answer"]
        alike = (g for g in groups if answer == g[0]["answer"] or same_answer(answer, g[0]["answer"], choices))
        if (group := next(alike, None)) is None:
            groups.append(group := [])
        group.append(reply)
    votes = [round(sum(reply["confidence"] if weighted else 1 for reply in group), 9) for group in groups]
    most = max(votes)
    return Tally(groups[votes.index(most)], most / (sum(votes) or 1), votes.count(most) > 1)
