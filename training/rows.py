"""Exported rows as tokens. None is ever cut."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..debate.errors import MootError
from ..debate.replies import Json
from ..inference.chat import Chat


class Row(NamedTuple):
    tokens: list[int]
    prompt_length: int
    case_id: str


def read_lines(paths: Sequence[Path], replies: Sequence[str] = ("completion",)) -> Iterator[tuple[str, Json]]:
    """Each row of the files that exist, after its place."""
    for path in filter(Path.exists, paths):
        with path.open(encoding="utf-8") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    row = json.loads(line)
                    texts = [message["content"] for key in ("prompt", *replies) for message in row[key]]
                    row["text"] = "\n".join(texts)
                except (ValueError, KeyError, TypeError):
                    if not line.strip():
                        continue
                    raise MootError(f"{path}, line {number}: not a row of messages; run `moot export` again") from None
                yield f"{path}, line {number}", row


def tokenize(place: str, row: Json, reply: str, chat: Chat, limit: int) -> Row:
    prompt = chat.prompt(row["prompt"])
    tokens = prompt + chat.reply(row[reply][0]["content"])
    if len(tokens) > limit:
        raise MootError(
            f"{place} (case {row.get('case_id')}): {len(tokens):,} tokens, over the limit of {limit:,}, and no row is "
            "cut; raise training.max_row_tokens if the model's context allows, or reject this case's turns"
        )
    return Row(tokens, len(prompt), row.get("case_id", place))


def read_rows(paths: Sequence[Path], chat: Chat, limit: int) -> list[Row]:
    return [tokenize(place, row, "completion", chat, limit) for place, row in read_lines(paths)]


def read_pairs(paths: Sequence[Path], chat: Chat, limit: int) -> list[dict[str, list[int]]]:
    pairs = []
    for place, row in read_lines(paths, ("chosen", "rejected")):
        (chosen, start, _), (rejected, _, _) = (
            tokenize(place, row, key, chat, limit) for key in ("chosen", "rejected")
        )
        pairs.append({"prompt_ids": chosen[:start], "chosen_ids": chosen[start:], "rejected_ids": rejected[start:]})
    return pairs
