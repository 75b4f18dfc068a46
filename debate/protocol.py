"""A protocol, and the one loop that holds its debate with any cast."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from .cases import Case
from .errors import InvalidReply, TurnFailed
from .lessons import Check, Curated, Lesson, own_lessons
from .models import Call, Cast
from .prompts import Prompts
from .records import Record, digest
from .replies import Json, Reply, read_reply, schema_for
from .transcripts import Outcome, Transcript, Turn


class Options(Record):
    """The config's `debate` section. A protocol extends it with settings of its own."""

    wording: Literal["general", "medical"] = "general"
    guidelines: tuple[str, ...] = ()
    prompts: Path | None = None


@dataclass(frozen=True)
class Protocol:
    name: str
    run: Callable[["Debate"], Awaitable[Outcome]]
    roles: Mapping[str, type[Reply]]
    """Each role's schema. The first role is the lead: it can answer a case alone."""
    templates: Path
    options: Options
    checks: Callable[[Turn, Case], Iterable[Check]] = lambda turn, case: ()
    lessons: Callable[[Sequence[Curated]], Iterable[Lesson]] = own_lessons

    @property
    def lead(self) -> str:
        return next(iter(self.roles))

    @cached_property
    def prompts(self) -> Prompts:
        folders = [self.templates, *filter(None, [self.options.prompts])]
        return Prompts(folders, self.options.wording, dict(self.options))

    @cached_property
    def prompt_version(self) -> str:
        """Changes with whatever a student is shown or must write."""
        fields = {role: list(form.model_fields) for role, form in self.roles.items()}
        return digest(self.name, self.prompts.brief_version, fields)[:12]

    @cached_property
    def version(self) -> str:
        """Changes with whatever could change any cast's debate."""
        instructions = [self.prompts.instructions(role) for role in self.roles]
        return digest(self.prompt_version, instructions, self.options.model_dump(mode="json", exclude={"prompts"}))


class Debate:
    """One debate in progress. It never holds the reference answer."""

    def __init__(self, protocol: Protocol, cast: Cast, case: Case, on_turn: Callable[[Turn], None] | None) -> None:
        self.case = case.blind()
        self._protocol, self._cast, self._on_turn = protocol, cast, on_turn
        self._turns: list[Turn | None] = []

    @property
    def turns(self) -> tuple[Turn, ...]:
        return tuple(turn for turn in self._turns if turn)

    async def ask(self, role: str, *, sample: int = 0, odds: str | None = None, **inputs: Any) -> Turn:
        """Gives `role` its turn. `inputs` are JSON values for its template."""
        # The place is taken before the call, so that concurrent turns keep one order from run to run.
        place = len(self._turns)
        self._turns.append(None)
        case, model, form = self.case, self._cast.models[role], self._protocol.roles[role]
        messages = self._protocol.prompts.render(role, case, inputs, brief=model.brief)
        read = partial(read_reply, form, choices=case.choices)
        try:
            completion = await model(Call(case.id, role, messages, schema_for(form, case.choices), read, sample, odds))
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


def conclude(reply: Json, **fields: Any) -> Outcome:
    """The outcome that a reply's `answer` and `reasoning` give."""
    return Outcome(answer=reply["answer"], reasoning=reply.get("reasoning", ""), **fields)


async def hold(protocol: Protocol, cast: Cast, case: Case, on_turn: Callable[[Turn], None] | None = None) -> Transcript:
    debate = Debate(protocol, cast, case, on_turn)
    try:
        outcome = conclude((await debate.ask(protocol.lead)).reply) if cast.solo else await protocol.run(debate)
    except TurnFailed as error:
        outcome = Outcome(status="failed", error=str(error))
    return Transcript(
        **dict(outcome),
        case_id=case.id,
        cast=cast.name,
        protocol=protocol.name,
        solo=cast.solo,
        case=debate.case,
        turns=debate.turns,
    )
