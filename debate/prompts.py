"""The one rendering of a role's inputs to messages, for generation, export and inference alike."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from .cases import LETTERS, Case
from .errors import MootError
from .models import Message
from .records import digest
from .replies import Json


class Prompts:
    """A protocol's templates. `ROLE.jinja` shows a role its inputs, and `ROLE.WORDING.jinja` instructs it."""

    def __init__(self, folders: Iterable[Path], wording: str, settings: Mapping[str, object]) -> None:
        """A file in a later folder replaces its namesake in an earlier one."""
        self._paths = {
            path.name: path
            for folder in (Path(__file__).parent / "templates", *folders)
            for path in sorted(folder.glob("*.jinja"))
        }
        self.sources = {name: path.read_text(encoding="utf-8-sig") for name, path in self._paths.items()}
        self._wording, self._settings = wording, settings
        self._instructions: dict[str, str] = {}
        self._jinja = SandboxedEnvironment(
            loader=jinja2.DictLoader(self.sources),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
        )

    def render(self, role: str, case: Case, inputs: Json, *, brief: bool, template: str = "") -> list[Message]:
        shown = self._fill(f"{template or role}.jinja", {"case": case.blind(), "letters": LETTERS, **inputs})
        system = f"You are the {role}." if brief else self.instructions(role)
        return [{"role": "system", "content": system}, {"role": "user", "content": shown}]

    def instructions(self, role: str) -> str:
        if role not in self._instructions:
            self._instructions[role] = self._fill(f"{role}.{self._wording}.jinja", self._settings)
        return self._instructions[role]

    @property
    def brief_version(self) -> str:
        """Changes with the templates that a student sees: those with no wording in their name."""
        return digest({name: text for name, text in self.sources.items() if name.count(".") == 1})

    def _fill(self, name: str, values: Mapping[str, object]) -> str:
        try:
            return self._jinja.get_template(name).render(values).strip()
        except jinja2.TemplateNotFound as error:
            raise MootError(
                f"there is no prompt template {error.name}; add it to the `debate.prompts` folder"
            ) from None
        except jinja2.TemplateError as error:
            line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
            raise MootError(f"{self._paths[name]}{line}: {error.message}; correct the template") from None


def without_system(messages: list[Message]) -> list[Message]:
    """The same words for a model that has no system role."""
    system, first, *rest = messages
    return [{"role": "user", "content": f"{system['content']}\n\n{first['content']}"}, *rest]
