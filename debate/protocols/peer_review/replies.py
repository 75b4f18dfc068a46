"""What the solver, the reviewer and the arbiter write, in the short and the full form."""

from typing import Annotated, Literal

from ...replies import AS_LABEL, Reply, Text

Kind = Annotated[Literal["none", "fact", "logic", "omission", "safety"], AS_LABEL]
Verdict = Annotated[Literal["accept", "minor", "major", "reject"], AS_LABEL]
Decision = Annotated[Literal["keep", "fix", "send_back", "abstain"], AS_LABEL]
Score = Literal[1, 2, 3, 4, 5]

ANSWER_STANDS = ("accept", "minor")
"""The verdicts that leave the solver's answer as it is."""


class Solution(Reply):
    reasoning: Text
    answer: Text


class Review(Reply):
    critique: Text
    kind: Kind
    verdict: Verdict


class Ruling(Reply):
    reasoning: Text
    decision: Decision
    answer: Text
    guidance: str = ""


class Finding(Reply):
    kind: Annotated[Literal["fact", "logic", "omission", "safety"], AS_LABEL]
    problem: Text
    correction: Text


class Scores(Reply):
    accuracy: Score
    logic: Score
    completeness: Score


class FindingRuling(Reply):
    finding: int
    reason: Text
    adopted: bool


class _Findings(Reply):
    findings: list[Finding]
    scores: Scores


class _FindingRulings(Reply):
    rulings: list[FindingRuling]


# Pydantic lists the fields of the last base first, so the details come before the conclusion.
class FullReview(Review, _Findings):
    pass


class FullRuling(Ruling, _FindingRulings):
    pass


FORMS: dict[str, dict[str, type[Reply]]] = {
    "short": {"solver": Solution, "reviewer": Review, "arbiter": Ruling},
    "full": {"solver": Solution, "reviewer": FullReview, "arbiter": FullRuling},
}
