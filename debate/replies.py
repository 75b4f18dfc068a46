"""A role's reply: its JSON schema for a case, reading it from a model's text, and writing it as a target."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from .answers import find_choice
from .errors import InvalidReply, explain

Json = dict[str, Any]

_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)|\A[^{]*?</think>", re.S)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text.strip()


def _label(value: object) -> object:
    return re.sub(r"[\s-]+", "_", value.strip().lower()).removesuffix("_revision") if isinstance(value, str) else value


Text = Annotated[str, AfterValidator(_not_blank)]
AS_LABEL = BeforeValidator(_label)
"""Lets a `Literal` field take "Send back" for `send_back`, and "Minor revision" for `minor`."""


class Reply(BaseModel):
    """The base of every role's schema. A field named `answer` is held to the case's choices."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)


def schema_for(form: type[Reply], choices: Sequence[str]) -> Json:
    schema = _schema(form)
    if not choices or "answer" not in schema["properties"]:
        return schema
    answer = {"type": "string", "enum": list(dict.fromkeys(choices))}
    return {**schema, "properties": {**schema["properties"], "answer": answer}}


def check_reply(form: type[Reply], fields: object, choices: Sequence[str]) -> Json:
    """The reply in its stored form, with a multiple-choice answer as the choice's own text."""
    if isinstance(fields, dict):
        fields = {name: value for name, value in fields.items() if value is not None}
    try:
        reply = form.model_validate(fields).model_dump(mode="json", exclude_defaults=True)
        write_reply(reply).encode()
    except ValidationError as error:
        raise InvalidReply("; ".join(explain(error, form))) from None
    except UnicodeError:
        raise InvalidReply("the text holds half of a Unicode character") from None
    if choices and "answer" in reply:
        if (choice := find_choice(reply["answer"], choices)) is None:
            raise InvalidReply(f"answer: {reply['answer'][:80]!r} is not the text of one of the choices")
        reply["answer"] = choice
    return reply


def read_reply(form: type[Reply], text: str, choices: Sequence[str]) -> Json:
    return check_reply(form, read_object(text), choices)


def read_object(text: str) -> Json:
    """The JSON object in a model's text, past any thinking, prose or code fence."""
    text = _THINKING.sub("", text)
    start, end = text.find("{"), text.rfind("}")
    # An object that never closes was cut short, and mending it could turn 150 into 15.
    if not 0 <= start < end:
        raise InvalidReply("there is no complete JSON object" if text.strip() else "the reply is blank")
    try:
        found = json.loads(text[start : end + 1], strict=False)
    except ValueError:
        import json_repair

        found = json_repair.loads(text[start : end + 1])
    if not isinstance(found, dict):
        raise InvalidReply("there must be exactly one JSON object")
    return found


def write_reply(reply: Json | str) -> str:
    """The text that a student is trained to write."""
    return json.dumps(reply, ensure_ascii=False)


def opinion_values(choices: Sequence[str]) -> dict[str, str]:
    """The reply that stands for each choice in an opinion. A model knows a word best after a space."""
    return {choice: f"Answer: {choice}" for choice in choices}


def reply_lines(reply: Json) -> Iterator[tuple[str, str]]:
    """A reply's fields as a person reads them, with a line for each item of a list."""

    def words(value: object) -> str:
        return "; ".join(f"{name}: {item}" for name, item in value.items()) if isinstance(value, dict) else str(value)

    for field, value in reply.items():
        yield from ((field, words(item)) for item in (value if isinstance(value, list) else [value]))


def value_start(text: str, field: str) -> int | None:
    """Where a field's string value begins in a reply's text, just past its opening quote."""
    found = [match.end() for match in re.finditer(rf'(?<!\\)"{re.escape(field)}"\s*:\s*"', text)]
    return found[-1] if found else None


@cache
def _schema(form: type[Reply]) -> Json:
    """The form's schema with no references, titles or defaults, which some servers refuse."""
    root = form.model_json_schema()

    def plain(node: Json) -> Json:
        if "$ref" in node:
            return plain(root["$defs"][node["$ref"].rpartition("/")[2]])
        node = {key: value for key, value in node.items() if key not in ("title", "description", "default", "$defs")}
        if "properties" in node:
            node["properties"] = {name: plain(child) for name, child in node["properties"].items()}
            node["additionalProperties"] = False
        if "items" in node:
            node["items"] = plain(node["items"])
        return node

    return plain(root)
