"""Peer review: a solver answers, a reviewer criticises, and an arbiter decides."""

from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field

from ... import protocol
from ...errors import TurnFailed
from ...holding import Debate
from ...protocol import Protocol, conclude
from ...transcripts import Outcome
from .checks import checks, stance
from .lessons import corrections, lessons
from .replies import FORMS


async def peer_review(debate: Debate, rounds: int) -> Outcome:
    solution = (await debate.ask("solver")).reply
    for rounds_left in reversed(range(rounds)):
        try:
            review = (await debate.ask("reviewer", solution=solution)).reply
            ruling = (await debate.ask("arbiter", solution=solution, reviews=[review])).reply
        except TurnFailed as error:
            return conclude(solution, status="unreviewed", error=str(error))
        if ruling["decision"] == "abstain":
            return Outcome(abstained=True, reasoning=ruling["reasoning"])
        if ruling["decision"] != "send_back" or not rounds_left:
            return conclude(ruling)
        guidance = ruling.get("guidance") or ruling["reasoning"]
        solution = (await debate.ask("solver", previous=solution, guidance=guidance)).reply
    raise AssertionError("the last round always ends the debate")


class Options(protocol.Options):
    form: Literal["short", "full"] | None = None
    """By default the medical wording takes the full form, and the general wording the short one."""
    rounds: int = Field(default=2, ge=1, le=10)


def build(options: Options) -> Protocol:
    form = options.form or ("full" if options.wording == "medical" else "short")
    return Protocol(
        name="peer-review",
        run=partial(peer_review, rounds=options.rounds),
        roles=FORMS[form],
        templates=Path(__file__).parent / "templates",
        options=options.model_copy(update={"form": form}),
        checks=checks,
        lessons=lessons,
        corrections=corrections,
        stance=stance,
        views={"solver": "question", "reviewer": "choices", "arbiter": "precedents"},
    )
