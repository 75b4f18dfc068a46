"""The systems under comparison, each answering the same cases."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ..debate.answers import same_answer
from ..debate.cases import Case, Split
from ..debate.errors import MootError, TurnFailed
from ..debate.holding import Debate
from ..debate.protocol import conclude
from ..debate.transcripts import Outcome, Transcript, Turn
from ..inference.runner import Runner
from ..workspace.intake import take_in
from ..workspace.progress import bar
from ..workspace.project import Project
from ..workspace.versions import Version, trained_cases

DESCRIPTIONS = {
    "teacher": "the teacher's debate",
    "teacher_solo": "the teacher's first answer, before any debate",
    "student": "the students' debate",
    "solver": "the student solver alone",
    "vote": "that solver's majority, on as many tokens as the debate",
    "base": "the same debate by the untuned base model",
}


@dataclass(frozen=True)
class Exam:
    cases: list[Case]
    teacher: list[Transcript]
    """A transcript for every case, or for none."""
    recorded: bool
    notes: list[str]


def set_exam(project: Project, split: Split, version: Version, limit: int | None) -> Exam:
    store = project.store
    if project.config.cases:
        store.put_cases(take_in(project).cases)
    cases, notes = list(store.cases(split)), []
    learned = set().union(*map(trained_cases, version.adapters.values()))
    seen = {place.likeness for place in store.placements() if place.id in learned}
    if len(unseen := [case for case in cases if case.likeness not in seen]) < len(cases):
        notes.append(
            f"{len(cases) - len(unseen)} {split} cases are left out: the students were trained on them or a copy."
        )
    if not unseen:
        raise MootError(
            f"there is no {split} case to score; add some, or raise splits.{split} before adding more cases"
        )
    taught: dict[str, tuple[str, Transcript]] = {}
    for case, source, transcript in store.taught(split):
        taught.setdefault(case.id, (source, transcript))
    shared = [case for case in unseen if case.id in taught]
    if len(shared) < len(unseen):
        effect = "they are left out" if shared else "there is no comparison with it"
        notes.append(f"The teacher has not debated {len(unseen) - len(shared)} {split} cases, so {effect}.")
    chosen = (shared or unseen)[:limit]
    found = [taught[case.id] for case in chosen if shared]
    return Exam(chosen, [t for _, t in found], any(source != "generate" for source, _ in found), notes)


async def answer_all(runner: Runner, exam: Exam, others: Sequence[str], *, base: bool) -> dict[str, list[Transcript]]:
    answers: dict[str, list[Transcript]] = {}
    if exam.teacher:
        answers = {"teacher": exam.teacher, "teacher_solo": [*map(_first_answer, exam.teacher)]}
    casts = {name: runner.cast(name) for name in ["student", "solver", *["base"] * base, *others]}

    async def run(name: str) -> None:
        with bar(f"Scoring {name}", len(exam.cases)) as advance:
            answers[name] = await runner.debate_all(
                casts[name], exam.cases, "eval", lambda _: advance(), protocols.get(name)
            )

    protocols = {}
    await run("student")
    await run("solver")
    samples = round(total_tokens(answers["student"]) / max(1, total_tokens(answers["solver"])))
    protocol = runner.project.protocol
    protocols["vote"] = replace(protocol, run=partial(vote, role=protocol.lead, samples=max(1, samples)))
    casts["vote"] = replace(casts["solver"], name="vote", solo=False)
    await run("vote")
    for name in [name for name in casts if name not in answers]:
        await run(name)
    return answers


async def vote(debate: Debate, role: str, samples: int) -> Outcome:
    """The commonest answer. The first sample is the model's usual reply, and it breaks a tie."""

    async def draw(sample: int) -> Turn | None:
        try:
            return await debate.ask(role, sample=sample)
        except TurnFailed:
            return None

    replies = [turn.reply for turn in await asyncio.gather(*map(draw, range(samples))) if turn]
    if not replies:
        raise TurnFailed(f"{role}: no sample gave an answer")
    firsts = (
        next(
            (
                i
                for i, other in enumerate(replies)
                if same_answer(reply["answer"], other["answer"], debate.case.choices)
            ),
            n,
        )
        for n, reply in enumerate(replies)
    )
    return conclude(replies[Counter(firsts).most_common(1)[0][0]])


def total_tokens(transcripts: Sequence[Transcript]) -> int:
    return sum((turn.usage.tokens_in or 0) + (turn.usage.tokens_out or 0) for t in transcripts for turn in t.turns)


def _first_answer(transcript: Transcript) -> Transcript:
    if not transcript.turns:
        return transcript
    return transcript.model_copy(update={**dict(conclude(transcript.turns[0].reply)), "turns": transcript.turns[:1]})
