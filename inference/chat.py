"""Messages to tokens through the tokenizer's own chat template, for training and inference alike."""

import re
from pathlib import Path
from typing import Any

import jinja2
from transformers import AutoTokenizer

from ..debate.errors import MootError
from ..debate.models import Message
from ..debate.prompts import without_system
from ..debate.replies import write_reply

# Thinking is off, and the date that some templates print is fixed, or each day's prompt would be a new one.
_FIXED = (
    "{% set enable_thinking = false %}{% set date_string = '26 Jul 2024' %}"
    "{% macro strftime_now(format) %}26 Jul 2024{% endmacro %}"
)


class Chat:
    def __init__(self, folder: Path) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        if not self.tokenizer.chat_template:
            raise MootError(f"student.base: {folder} has no chat template; name an instruction-tuned model")
        self.template: str = _FIXED + self.tokenizer.get_chat_template()
        self._encoder = self.tokenizer.backend_tokenizer
        self._encoder.no_truncation()
        self._encoder.no_padding()
        added = self.tokenizer.added_tokens_decoder
        controls = [t.content for t in added.values() if t.special or t.content in self.template]
        controls = sorted((text for text in controls if text.strip() and len(text) > 1), key=len, reverse=True)
        self._control = re.compile("|".join(map(re.escape, controls)))
        asked = [{"role": "system", "content": "@system@"}, {"role": "user", "content": "?"}]
        try:
            self._has_system = "@system@" in self._render(asked, generation=True)
        except jinja2.TemplateError:
            self._has_system = False
        answered = self._render([asked[1], {"role": "assistant", "content": "@reply@"}], generation=False)
        ending = self._control.search(answered.rpartition("@reply@")[2])
        self.end_of_turn: int = self._encoder.token_to_id(ending[0]) if ending else self.tokenizer.eos_token_id

    def prompt_text(self, messages: list[Message]) -> str:
        messages = [{**message, "content": self._as_text(message["content"])} for message in messages]
        if messages[0]["role"] == "system" and not self._has_system:
            messages = without_system(messages)
        return self._render(messages, generation=True)

    def prompt(self, messages: list[Message]) -> list[int]:
        return self._encode(self.prompt_text(messages))

    def reply(self, text: str) -> list[int]:
        """A reply's tokens, with the end of its turn."""
        return [*self._encode(self._as_text(text)), self.end_of_turn]

    def rated(self, value: str) -> list[int]:
        """The tokens whose likelihood is a rated reply's. Its closing quote ends it."""
        return self.reply(write_reply(value))[:-1]

    def _encode(self, text: str) -> list[int]:
        return self._encoder.encode(text, add_special_tokens=False).ids

    def _as_text(self, content: str) -> str:
        """A zero-width space keeps a quoted `<|im_end|>` from ending the turn."""
        return self._control.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", content)

    def _render(self, messages: list[Message], *, generation: bool) -> str:
        return self.tokenizer.apply_chat_template(
            messages, chat_template=self.template, tokenize=False, add_generation_prompt=generation
        )
