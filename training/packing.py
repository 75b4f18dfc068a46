"""Rows laid end to end with no padding, and with a beginning that they share stored once."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..inference.graphs import bucket
from ..inference.local.writer import shared_length
from .layout import Layout
from .rows import Row

IGNORED = -1
RIVAL, RIGHT, PLAIN = range(3)


class Replies(NamedTuple):
    """Which reply each target belongs to, and each reply's row and kind."""

    of_target: Tensor
    rows: Tensor
    kinds: Tensor


class Pack(NamedTuple):
    """All of a pack's indices in one tensor, which reaches a GPU in one copy."""

    numbers: Tensor
    shape: tuple[int, int, int, int, int]
    """The counts of tokens, targets and rows, the longest row, and the count of replies if any row has rivals."""

    def parts(self, numbers: Tensor) -> tuple[dict[str, object], Tensor, Replies | None]:
        """The model's arguments and the targets, as views of `numbers` wherever it now lies."""
        tokens, targets, rows, longest, replies = self.shape
        ranked = [2 * rows * longest, targets, replies, replies] if replies else []
        ids, positions, owners, keep, labels, places, *rest = numbers.split(
            [*[tokens] * 3, *[targets] * 2, rows * longest, *ranked]
        )
        layout = Layout(places.view(rows, longest), owners, positions, rest[0].view(2, rows, -1) if rest else None, {})
        inputs = {"input_ids": ids[None], "position_ids": positions[None], "logits_to_keep": keep, "layout": layout}
        return inputs, labels, Replies(*rest[1:]) if rest else None


def pack(rows: Sequence[Row], *, round_up: bool = False) -> Pack:
    """With `round_up`, sizes are padded to a few values, so that a CUDA graph can be used again."""
    longest = max(row.size - len(row.rivals) for row in rows) - 1
    longest = bucket(longest, 128) if round_up else longest
    ids, positions, owners, keep, labels, table, forks, starts, of_target, of_row, kinds = ([] for _ in range(11))
    before, places = list[int](), list[int]()
    for number, (tokens, prompt_length, _, rivals) in enumerate(sorted(rows)):
        line: list[int] = []
        for rank, whole in enumerate([tokens, *(tokens[:prompt_length] + rival for rival in rivals)]):
            fed = whole[:-1]
            shared = shared_length(before, fed)
            new = list(range(len(ids), len(ids) + len(fed) - shared))
            path = places[:shared] + new
            added = new if rank else path
            forks += [shared * bool(rank)] * len(added)
            starts += [len(line)] * len(added)
            line += added
            ids += fed[shared:]
            positions += range(shared, len(fed))
            owners += range(number * longest + len(line) - len(new), number * longest + len(line))
            keep += path[prompt_length - 1 :]
            labels += whole[prompt_length:]
            of_target += [len(kinds)] * (len(whole) - prompt_length)
            of_row.append(number)
            kinds.append(RIVAL if rank else RIGHT if rivals else PLAIN)
            if not rank:
                before, places = fed, path
        # Padding comes after a row's last token, where causal attention never looks. Spread out, it
        # does not make one token's gradient a point that every GPU thread adds to.
        table += line + [index % len(ids) for index in range(longest - len(line))]
        forks += [0] * (longest - len(line))
        starts += [0] * (longest - len(line))
    tokens, targets, replies = len(ids), len(keep), len(kinds) if len(kinds) > len(rows) else 0
    if round_up:
        tokens = bucket(tokens, 128, 8)
        targets, replies = bucket(max(targets, tokens // 2), 256), replies and bucket(replies, 128)
    columns = [(ids, tokens, 0), (positions, tokens, 0), (owners, tokens, 0), (keep, targets, 0)]
    columns += [(labels, targets, IGNORED), (table, len(table), 0)]
    if replies:
        columns += [(forks + starts, 2 * len(table), 0), (of_target, targets, 0)]
        columns += [(of_row, replies, -1), (kinds, replies, RIVAL)]
    numbers = [n for column, size, pad in columns for n in column + [pad] * (size - len(column))]
    return Pack(torch.tensor(numbers), (tokens, targets, len(rows), longest, replies))


def divide(rows: Sequence[Row], budget: int, at_least: int = 1) -> list[list[Row]]:
    """Rows of like length together, in even packs of at most `budget` tokens, or one row if that is longer."""
    total = sum(row.size for row in rows)
    share = total / -(-total // budget)
    packs: list[list[Row]] = []
    size = 0
    for row in sorted(rows, key=lambda row: row.size):
        if not packs or size >= share or size + row.size > budget:
            packs.append([])
            size = 0
        packs[-1].append(row)
        size += row.size
    while len(packs) < min(at_least, len(rows)):
        packs.append([max(packs, key=len).pop()])
    return packs
