"""The one loop that holds a protocol's debate with any cast."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from .answers import same_answer
from .cases import Case
from .errors import InvalidReply, TurnFailed
from .models import Call, Cast
from .pooling import GIVEN, Pooling, gather_evidence
from .protocol import Protocol, conclude
from .records import digest
from .replies import Json, opinion_values, read_reply, schema_for
from .transcripts import Opinion, Outcome, Transcript, Turn


class Debate:
    """One debate in progress. It never holds the reference answer."""

    def __init__(self, protocol: Protocol, cast: Cast, case: Case, on_turn: Callable[[Turn], None] | None) -> None:
        self.case = case.blind()
        self._protocol, self._cast, self._on_turn = protocol, cast, on_turn
        self._turns: list[Turn | None] = []
        self._opinions: dict[str, Opinion | None] = {}

    @property
    def turns(self) -> tuple[Turn, ...]:
        return tuple(turn for turn in self._turns if turn)

    @property
    def opinions(self) -> tuple[Opinion, ...]:
        return tuple(filter(None, self._opinions.values()))

    async def ask(self, role: str, *, sample: int = 0, odds: str | None = None, **inputs: Any) -> Turn:
        """Gives `role` its turn. `inputs` are JSON values for its template."""
        # The place is taken before the call, so that concurrent turns keep one order from run to run.
        self._turns.append(None)
        turn, pooling = self._turn(len(self._turns) - 1, role, sample, odds, inputs), self._cast.pooling
        if not pooling or role not in pooling.opinions or role in self._opinions or len(set(self.case.choices)) < 2:
            return await turn
        # Beside the role's first turn, an opinion shares that turn's passes and the start of its prompt.
        self._opinions[role] = None
        said, opinion = await asyncio.gather(turn, self._opinion(role, pooling), return_exceptions=True)
        if isinstance(said, BaseException):
            raise said
        if isinstance(opinion, BaseException):
            raise opinion
        self._opinions[role] = opinion
        return said

    async def _turn(self, place: int, role: str, sample: int, odds: str | None, inputs: Json) -> Turn:
        case, model, form = self.case, self._cast.models[role], self._protocol.roles[role]
        messages = self._protocol.messages(role, case, inputs, brief=model.brief)
        read = partial(read_reply, form, choices=case.choices)
        schema = schema_for(form, [inputs[GIVEN]] if GIVEN in inputs else case.choices)
        try:
            completion = await model(Call(case.id, role, messages, schema, read, sample, odds))
            reply = read(completion.text)
        except (TurnFailed, InvalidReply) as error:
            raise TurnFailed(f"{role}: {error}") from None
        turn = self._turns[place] = Turn(
            id=digest(case.id, case.fingerprint, role, completion.model, inputs, reply),
            role=role,
            model=completion.model,
            inputs=inputs,
            reply=reply,
            usage=completion.usage,
            odds=completion.odds,
        )
        if self._on_turn:
            self._on_turn(turn)
        return turn

    async def _opinion(self, role: str, pooling: Pooling) -> Opinion:
        case, values = self.case, opinion_values(self.case.choices)
        precedents = pooling.precedents(case) if self._protocol.views[role] == "precedents" else ()
        messages = self._protocol.opinion_messages(role, case, precedents)
        schema = {"type": "string", "enum": list(values.values())}
        try:
            made = await self._cast.models[role](Call(case.id, role, messages, schema, lambda _: {}))
        except TurnFailed as error:
            raise TurnFailed(f"{role}'s opinion: {error}") from None
        return Opinion(
            role=role,
            model=made.model,
            odds={choice: (made.odds or {})[value] for choice, value in values.items()},
            precedents=tuple(precedent.case_id for precedent in precedents),
            usage=made.usage,
        )


async def hold(protocol: Protocol, cast: Cast, case: Case, on_turn: Callable[[Turn], None] | None = None) -> Transcript:
    debate = Debate(protocol, cast, case, on_turn)
    try:
        outcome = conclude((await debate.ask(protocol.lead)).reply) if cast.solo else await protocol.run(debate)
        if cast.pooling and outcome.status == "complete" and not outcome.abstained:
            outcome = await _pooled(protocol, cast.pooling, debate, outcome)
    except TurnFailed as error:
        outcome = Outcome(status="failed", error=str(error))
    threshold = cast.pooling.threshold if cast.pooling else None
    if threshold is not None and (outcome.confidence is None or outcome.confidence < threshold):
        outcome = outcome.model_copy(update={"escalated": "person"})
    return Transcript(
        **dict(outcome),
        case_id=case.id,
        cast=cast.name,
        protocol=protocol.name,
        solo=cast.solo,
        case=debate.case,
        turns=debate.turns,
        opinions=debate.opinions,
    )


async def _pooled(protocol: Protocol, pooling: Pooling, debate: Debate, written: Outcome) -> Outcome:
    """The answer that the evidence favours, always with reasoning that was written for that answer."""
    case = debate.case
    if not (evidence := gather_evidence(protocol.stance, case, debate.turns, debate.opinions)):
        return written
    answer, share = evidence.verdict(pooling.weights, written.answer)
    confidence = None if pooling.threshold is None else share
    if same_answer(written.answer, answer, case.choices):
        return written.model_copy(update={"confidence": confidence})
    replies = [turn.reply for turn in debate.turns if same_answer(turn.reply.get("answer"), answer, case.choices)]
    if not replies and pooling.explains:
        replies = [(await debate.ask(protocol.lead, given=answer)).reply]
    return conclude(replies[-1] if replies else {"answer": answer}, overruled=written.answer, confidence=confidence)
