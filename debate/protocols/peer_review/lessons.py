"""Which training rows a curated peer review gives to each role."""

from collections.abc import Iterator, Sequence

from ...answers import same_answer
from ...lessons import Curated, Lesson, own_lesson
from ...replies import Json
from .replies import ANSWER_STANDS


def lessons(turns: Sequence[Curated]) -> Iterator[Lesson]:
    rounds = [turns[start : start + 3] for start in range(0, len(turns), 3)]
    final = turns[-1]
    settled = final.accepted and final.reply["decision"] in ("keep", "fix")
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
        yield from _corrected(solution, final)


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


def _corrected(solution: Json, final: Curated) -> Iterator[Lesson]:
    """A corrected solution is an example of one to accept and keep.

    Without these, a reviewer that saw mostly wrong answers rejects a good student's right ones.
    """
    if "rulings" in final.reply:
        return  # The full form needs scores, and no teacher scored this solution.
    review = {"critique": solution["reasoning"], "kind": "none", "verdict": "accept"}
    ruling = {"reasoning": solution["reasoning"], "decision": "keep", "answer": solution["answer"]}
    yield Lesson("reviewer", {"solution": solution}, review, final, derived=True, side="accept")
    yield Lesson("arbiter", {"solution": solution, "reviews": [review]}, ruling, final, derived=True, side="keep")
