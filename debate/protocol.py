"""A protocol: a debate's roles and prompts, the function that tells it, and what its turns mean."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from .cases import Case
from .lessons import Check, Curated, Lesson, own_lessons
from .models import Message
from .pooling import GIVEN, Precedent, Stance, own_answer
from .prompts import Prompts
from .records import Record, digest
from .replies import Json, Reply
from .transcripts import Outcome, Turn

if TYPE_CHECKING:
    from .holding import Debate

View = Literal["question", "choices", "precedents"]
"""An opinion's prompt holds the question alone, or with its choices, or after rulings on similar cases."""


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
    corrections: Callable[[Sequence[Turn], Sequence[Curated], Case], Iterable[Lesson]] = lambda *_: ()
    """Lessons from the students' own turns on a case, and the teacher's curated turns on it."""
    stance: Stance = own_answer
    views: Mapping[str, View] = field(default_factory=dict)
    """The roles whose students also give an opinion, and what each is shown for it."""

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

    def messages(self, role: str, case: Case, inputs: Json, *, brief: bool) -> list[Message]:
        return self.prompts.render(role, case, inputs, brief=brief, template="explain" if GIVEN in inputs else role)

    def opinion_messages(self, role: str, case: Case, precedents: Sequence[Precedent]) -> list[Message]:
        shown = {"view": self.views[role], "precedents": [precedent.reasoning for precedent in precedents]}
        return self.prompts.render(role, case, shown, brief=True, template="opinion")


def conclude(reply: Json, **fields: Any) -> Outcome:
    """The outcome that a reply's `answer` and `reasoning` give."""
    return Outcome(answer=reply["answer"], reasoning=reply.get("reasoning", ""), **fields)
