"""What a debate leaves behind: turns, transcripts, and people's decisions about them."""

from typing import Literal

from .cases import Case
from .models import Usage
from .records import Record, digest
from .replies import Json

Status = Literal["complete", "unreviewed", "failed"]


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


class Outcome(Record):
    status: Status = "complete"
    answer: str | None = None
    reasoning: str = ""
    abstained: bool = False
    error: str | None = None

    @property
    def conclusion(self) -> str:
        """The outcome in words, which never pass off an unreviewed answer as a debated one."""
        if self.abstained:
            return "No answer: the evidence does not suffice."
        if self.status == "failed":
            return f"No answer: {self.error}"
        return f"Answer{' (unreviewed)' * (self.status == 'unreviewed')}: {self.answer}"


class Transcript(Outcome):
    case_id: str
    cast: str
    protocol: str
    solo: bool = False
    case: Case
    """The case as the models saw it, with no reference answer."""
    turns: tuple[Turn, ...]

    @property
    def id(self) -> str:
        return digest(self.case_id, self.cast, self.status, self.error, [turn.id for turn in self.turns])


class Decision(Record):
    turn_id: str
    case_id: str
    action: Literal["approve", "reject", "edit"]
    reply: Json | None = None
    reason: str = ""
    curator: str
    at: str
