"""What curation makes of a transcript: checks on its turns, and lessons for the students."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .records import Record
from .replies import Json
from .transcripts import Decision, Turn

Acceptance = Literal["approved", "edited", "audit", "checks"]


class Check(Record):
    name: str
    passed: bool
    reason: str


@dataclass(frozen=True, slots=True)
class Curated:
    """A turn under the latest decision on it."""

    turn: Turn
    reply: Json
    """The curator's edit if there is one, else the model's reply."""
    accepted: Acceptance | None
    checks: Sequence[Check] = ()
    decision: Decision | None = None

    @property
    def rejected(self) -> bool:
        return self.decision is not None and self.decision.action == "reject"

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def status(self) -> str:
        return self.accepted or ("rejected" if self.rejected else "waiting")


@dataclass(frozen=True, slots=True)
class Lesson:
    """One training row: given `inputs`, `role` should reply `target`."""

    role: str
    inputs: Json
    target: Json
    source: Curated
    """The accepted turn that the target is drawn from."""
    derived: bool = False
    """Whether the inputs are new, and not what the role saw in the debate."""
    worse: Json | None = None
    """A reply to the same inputs that was overturned, rejected or edited."""
    side: str | None = None
    """The verdict that rows are balanced on."""


def own_lesson(curated: Curated, side: str | None = None) -> Lesson:
    turn = curated.turn
    worse = turn.reply if turn.reply != curated.reply else None
    return Lesson(turn.role, turn.inputs, curated.reply, curated, worse=worse, side=side)


def own_lessons(turns: Sequence[Curated]) -> list[Lesson]:
    """Each accepted turn teaches its own role."""
    return [own_lesson(curated) for curated in turns if curated.accepted]
