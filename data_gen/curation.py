"""Automatic checks on each turn, people's decisions, and what the two accept."""

import getpass
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from ..debate.answers import is_right
from ..debate.cases import Case, Split
from ..debate.errors import InvalidReply, MootError
from ..debate.lessons import Acceptance, Check, Curated
from ..debate.records import digest
from ..debate.replies import Json, check_reply
from ..debate.transcripts import Decision, Transcript, Turn
from ..workspace.project import Project


@dataclass(frozen=True)
class Review:
    """A complete teacher transcript as a curator sees it."""

    case: Case
    source: str
    transcript: Transcript
    turns: Sequence[Curated]

    @property
    def undecided(self) -> list[Curated]:
        return [turn for turn in self.turns if not turn.rejected and turn.accepted not in ("approved", "edited")]

    @property
    def doubtful(self) -> bool:
        return any(not check.passed for turn in self.turns for check in turn.checks)


def reviews(project: Project, split: Split, case_id: str | None = None) -> Iterator[Review]:
    """Each complete transcript of a split, with its checks and the latest decisions."""
    seen: dict[int, None] = {}
    for case, source, transcript in project.store.taught(split, case_id):
        if transcript.status == "complete" and transcript.protocol == project.protocol.name:
            decisions = project.store.decisions(case.id)
            turns = [_curate(project, case, turn, decisions.get(turn.id), seen) for turn in transcript.turns]
            yield Review(case, source, transcript, turns)


def _curate(project: Project, case: Case, turn: Turn, decision: Decision | None, seen: dict[int, None]) -> Curated:
    reply = decision.reply if decision and decision.reply else turn.reply
    checks = list(_checks(project, case, turn.model_copy(update={"reply": reply}), seen))
    accepted: Acceptance | None = None
    if not checks[0].passed or (decision and decision.action == "reject"):
        accepted = None
    elif decision:
        accepted = "edited" if decision.reply else "approved"
    elif project.config.curation.accept == "checks" and all(check.passed for check in checks):
        accepted = "checks"
    return Curated(turn, reply, accepted, checks, rejected=bool(decision and decision.action == "reject"))


def _checks(project: Project, case: Case, turn: Turn, seen: dict[int, None]) -> Iterator[Check]:
    try:
        check_reply(project.protocol.roles[turn.role], turn.reply, case.choices)
    except InvalidReply as error:
        yield Check(name="valid", passed=False, reason=f"does not fit the role's reply form: {error}")
        return
    yield Check(name="valid", passed=True, reason="fits the role's reply form")
    if "answer" in turn.reply and (right := is_right(turn.reply["answer"], case)) is not None:
        yield Check(name="reference", passed=right, reason=f"the reference answer is {case.answer!r}")
    yield from project.protocol.checks(turn, case)
    key = int(digest(case.question, case.context, case.choices, turn.role, turn.inputs, turn.reply), 16)
    repeated, seen[key] = key in seen, None
    yield Check(name="unique", passed=not repeated, reason=f"{'an' if repeated else 'no'} earlier turn is the same")


def decide(
    project: Project,
    case: Case,
    turns: Sequence[Curated],
    action: Literal["approve", "reject", "edit"],
    *,
    reply: Json | None = None,
    reason: str = "",
    curator: str | None = None,
) -> None:
    """Appends one decision for each of `turns`. Approving an edited turn approves the edit."""
    decisions, now = [], datetime.now(UTC).isoformat(timespec="seconds")
    for curated in turns:
        turn, kept = curated.turn, curated.reply if action == "approve" else None
        if action == "edit":
            try:
                kept = check_reply(project.protocol.roles[turn.role], reply, case.choices)
            except InvalidReply as error:
                raise MootError(f"the edit was not saved: {error}") from None
        decisions.append(
            Decision(
                turn_id=turn.id,
                case_id=case.id,
                action=action,
                reply=kept if kept != turn.reply else None,
                reason=reason,
                curator=curator or getpass.getuser(),
                at=now,
            )
        )
    project.store.put_decisions(decisions)


def queue(project: Project) -> list[str]:
    """The cases that await a decision, the doubtful ones first. Test cases are never trained on, so never curated."""
    waiting = [(r.doubtful, r.case.id) for s in ("train", "dev") for r in reviews(project, s) if r.undecided]
    return list(dict.fromkeys(case_id for _, case_id in sorted(waiting, key=lambda item: not item[0])))
