"""What a debate leaves behind: turns, transcripts, and people's decisions about them."""

from datetime import UTC, datetime
from typing import Any, Literal, Self

from .cases import Case
from .models import Usage
from .records import Record, digest
from .replies import Json

Status = Literal["complete", "unreviewed", "failed"]

_ESCALATED = {None: [], "person": ["unsure, for a person to check"], "teacher": ["the teacher's"]}


class Turn(Record):
    id: str
    """A hash of the case, model, inputs and reply, so a decision never passes to a turn that differs."""
    role: str
    model: str
    inputs: Json
    """All that the role was shown, apart from the case."""
    reply: Json
    usage: Usage = Usage()
    odds: dict[str, float] | None = None


class Opinion(Record):
    """A role's probability for each choice, formed without reading any other role."""

    role: str
    model: str
    odds: dict[str, float]
    precedents: tuple[str, ...] = ()
    """The ids of the training cases whose rulings it was shown."""
    usage: Usage = Usage()

    def summary(self) -> str:
        likeliest = sorted(self.odds.items(), key=lambda pair: -pair[1])[:2]
        return ", ".join(f"{choice} {share:.0%}" for choice, share in likeliest)


class Outcome(Record):
    status: Status = "complete"
    answer: str | None = None
    reasoning: str = ""
    abstained: bool = False
    error: str | None = None
    overruled: str | None = None
    """The answer that the turns ended on, where the pooled evidence favoured another."""
    confidence: float | None = None
    escalated: Literal["person", "teacher"] | None = None

    @property
    def conclusion(self) -> str:
        """The outcome in words, which never pass off an unreviewed answer as a debated one."""
        if self.abstained:
            return "No answer: the evidence does not suffice."
        if self.status == "failed":
            return f"No answer: {self.error}"
        marks = ["unreviewed"] * (self.status == "unreviewed") + _ESCALATED[self.escalated]
        return f"Answer ({'; '.join(marks)}): {self.answer}" if marks else f"Answer: {self.answer}"


class Transcript(Outcome):
    case_id: str
    cast: str
    protocol: str
    solo: bool = False
    case: Case
    """The case as the models saw it, with no reference answer."""
    turns: tuple[Turn, ...]
    opinions: tuple[Opinion, ...] = ()

    @property
    def usages(self) -> list[Usage]:
        return [said.usage for said in (*self.turns, *self.opinions)]

    def handed_to(self, taught: "Transcript") -> "Transcript":
        """The teacher's outcome, after the students' turns and its own."""
        outcome = {name: getattr(taught, name) for name in Outcome.model_fields}
        escalated = "person" if taught.abstained else "teacher"
        return self.model_copy(update=outcome | {"escalated": escalated, "turns": self.turns + taught.turns})

    @property
    def id(self) -> str:
        pooled = [self.overruled, self.confidence, self.escalated, [opinion.odds for opinion in self.opinions]]
        return digest(self.case_id, self.cast, self.status, self.error, [turn.id for turn in self.turns], pooled)


class Decision(Record):
    turn_id: str
    case_id: str
    action: Literal["approve", "reject", "edit", "audit", "reset"]
    """`audit` accepts a turn unread, on the strength of a sample. `reset` takes the earlier decisions back."""
    reply: Json | None = None
    reason: str = ""
    second: bool = False
    """Whether it was made blind to another curator's. Such an approval leaves the first decision standing."""
    curator: str
    undone_by: str = ""
    """Who put this decision back, by undoing a later one of their own."""
    at: str

    @property
    def supersedes(self) -> bool:
        """Whether it replaces the decision before it."""
        return not (self.second and self.action == "approve")


class Note(Record):
    """Something recorded about a case: an expert's `reference`, an `escalation`, its `ruling`, or a blind `grade`."""

    kind: Literal["reference", "escalation", "ruling", "grade"]
    case_id: str
    fingerprint: str
    value: Json
    curator: str = ""
    at: str

    @classmethod
    def on(cls, case: Case, kind: Any, value: Json, curator: str = "") -> Self:
        return cls(kind=kind, case_id=case.id, fingerprint=case.fingerprint, value=value, curator=curator, at=now())


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
