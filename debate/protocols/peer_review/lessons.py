"""Which training rows a curated peer review gives to each role."""

from collections.abc import Iterator, Sequence

from ...answers import same_answer
from ...cases import Case
from ...lessons import Curated, Lesson, own_lesson
from ...replies import Json
from ...transcripts import Turn
from .replies import ANSWER_STANDS


def lessons(turns: Sequence[Curated]) -> Iterator[Lesson]:
    rounds = [turns[start : start + 3] for start in range(0, len(turns), 3)]
    final = turns[-1]
    settled = _settled(final)
    solution = {"reasoning": final.reply["reasoning"], "answer": final.reply["answer"]}
    for solver, reviewer, arbiter in rounds:
        kept = arbiter.reply["decision"] == "keep" and not _changes_answer(arbiter)
        if _stands(solver, kept):
            yield own_lesson(solver)
        elif settled:
            worse = solver.turn.reply if solver.rejected or not kept else None
            yield Lesson("solver", solver.turn.inputs, solution, final, worse=worse if worse != solution else None)
        if _stands(reviewer, _upheld(reviewer.reply, arbiter)):
            yield own_lesson(reviewer, "accept" if reviewer.reply["verdict"] == "accept" else "revise")
        if arbiter.accepted:
            yield own_lesson(arbiter, "keep" if arbiter.reply["decision"] == "keep" else "change")
    if settled and final.reply["decision"] == "fix":
        # Without examples to accept, a reviewer that saw mostly wrong answers rejects a good student's right ones.
        yield from _ruled_on(solution, None, final, right=True)


def _settled(final: Curated) -> bool:
    return final.accepted is not None and final.reply.get("decision") in ("keep", "fix")


def _stands(curated: Curated, upheld: bool) -> bool:
    """The arbiter ruled on the model's words, so its ruling cannot overturn a curator's edit."""
    return curated.accepted == "edited" or (upheld and curated.accepted is not None)


def _changes_answer(arbiter: Curated) -> bool:
    return same_answer(arbiter.reply["answer"], arbiter.turn.inputs["solution"]["answer"]) is False


def _upheld(review: Json, arbiter: Curated) -> bool:
    rulings = arbiter.reply.get("rulings")
    if rulings and not any(ruling["adopted"] for ruling in rulings):
        return False
    if arbiter.reply["decision"] == "keep":
        return review["verdict"] in ANSWER_STANDS
    return review["verdict"] != "accept" and not (review["verdict"] == "minor" and _changes_answer(arbiter))


def corrections(attempt: Sequence[Turn], taught: Sequence[Curated], case: Case) -> Iterator[Lesson]:
    """The approved ruling holds whatever the students said, so it answers their own mistakes and wrong reviews."""
    final = taught[-1]
    if not _settled(final) or len(attempt) < 2:
        return
    solution, review = attempt[0].reply, attempt[1].reply
    if (right := same_answer(solution["answer"], final.reply["answer"], case.choices)) is not None:
        yield from _ruled_on(solution, review, final, right=right)


def _ruled_on(solution: Json, review: Json | None, final: Curated, *, right: bool) -> Iterator[Lesson]:
    """A review and a ruling on a solution that no teacher saw, in the approved reasoning's words."""
    if "rulings" in final.reply:
        return  # The full form needs scores, and no teacher scored this solution.
    reasoning, answer = final.reply["reasoning"], final.reply["answer"]
    kind, verdict, decision = ("none", "accept", "keep") if right else ("fact", "reject", "fix")
    wanted = {"critique": reasoning, "kind": kind, "verdict": verdict}
    worse = review if review and (review["verdict"] in ANSWER_STANDS) != right else None
    yield Lesson("reviewer", {"solution": solution}, wanted, final, True, worse, "accept" if right else "revise")
    inputs = {"solution": solution, "reviews": [review or wanted]}
    ruling = {"reasoning": reasoning, "decision": decision, "answer": answer}
    yield Lesson("arbiter", inputs, ruling, final, derived=True, side="keep" if right else "change")
