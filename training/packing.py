"""Rows laid end to end with no padding, and with a beginning that they share stored once."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from ..inference.attention import Scoring, attend, causal_bias
from ..inference.graphs import bucket
from ..inference.local.writer import shared_length
from .rows import Row

IGNORED = -1
BLOCK = 256


class Layout(NamedTuple):
    """Attention unfolds the pack into whole rows, so that no row can see another."""

    rows: Tensor
    """`[rows, longest]`: the pack's token at each place of each row."""
    owners: Tensor
    """For each token, its place in the first row that has it."""
    biases: dict[tuple[int, int | None], Tensor]

    def attend(self, _module: object, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        longest = self.rows.shape[1]
        query, key, value = (
            part.index_select(0, self.rows.view(-1)).unflatten(0, self.rows.shape) for part in (query, key, value)
        )
        key, value = key.transpose(1, 2), value.transpose(1, 2)
        if query.is_cuda and scoring.softcap is None and (scoring.window is None or longest <= scoring.window):
            found = scaled_dot_product_attention(
                query.transpose(1, 2), key, value, is_causal=True, scale=scoring.scale, enable_gqa=True
            ).transpose(1, 2)
        else:
            found = self._by_blocks(query, key.contiguous(), value.contiguous(), scoring)
        return found.flatten(0, 1).index_select(0, self.owners)

    def _by_blocks(self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        """Each block of queries skips the keys that come after it."""
        share, found, end = query.shape[2] // key.shape[1], [], 0
        for block in query.chunk(-(-query.shape[1] // BLOCK), 1):
            start, end = end, end + block.shape[1]
            if (bias := self.biases.get((end, scoring.window))) is None:
                positions = torch.arange(start, end, device=query.device)[None]
                bias = self.biases[end, scoring.window] = causal_bias(
                    positions, end, share, scoring.window, query.dtype
                )
            found.append(attend(block, key[:, :, :end], value[:, :, :end], bias, scoring))
        return torch.cat(found, 1)


class Pack(NamedTuple):
    """All of a pack's indices in one tensor, which reaches a GPU in one copy."""

    numbers: Tensor
    shape: tuple[int, int, int, int]
    """The counts of tokens, targets and rows, and the longest row."""

    def parts(self, numbers: Tensor) -> tuple[dict[str, object], Tensor]:
        """The model's arguments and the targets, as views of `numbers` wherever it now lies."""
        tokens, targets, rows, longest = self.shape
        ids, positions, owners, keep, labels, places = numbers.split([*[tokens] * 3, *[targets] * 2, rows * longest])
        layout = Layout(places.view(rows, longest), owners, {})
        return {
            "input_ids": ids[None],
            "position_ids": positions[None],
            "logits_to_keep": keep,
            "layout": layout,
        }, labels


def pack(rows: Sequence[Row], *, round_up: bool = False) -> Pack:
    """With `round_up`, sizes are padded to a few values, so that a CUDA graph can be used again."""
    longest = max(len(row.tokens) for row in rows) - 1
    longest = bucket(longest, 128) if round_up else longest
    ids, positions, owners, keep, labels, table = [], [], [], [], [], []
    before, places = [], []
    for number, (tokens, prompt_length, _) in enumerate(sorted(rows)):
        fed = tokens[:-1]
        shared = shared_length(before, fed)
        before, places = fed, places[:shared] + list(range(len(ids), len(ids) + len(fed) - shared))
        ids += fed[shared:]
        positions += range(shared, len(fed))
        owners += range(number * longest + shared, number * longest + len(fed))
        keep += places[prompt_length - 1 :]
        labels += tokens[prompt_length:]
        # Padding comes after a row's last token, where causal attention never looks. Spread out, it
        # does not make one token's gradient a point that every GPU thread adds to.
        table += places + [index % len(ids) for index in range(longest - len(fed))]
    tokens, targets = len(ids), len(keep)
    if round_up:
        tokens = bucket(tokens, 128, 8)
        targets = bucket(max(targets, tokens // 2), 256)
    columns = (
        (ids, tokens, 0),
        (positions, tokens, 0),
        (owners, tokens, 0),
        (keep, targets, 0),
        (labels, targets, IGNORED),
    )
    numbers = [n for column, size, pad in columns for n in column + [pad] * (size - len(column))]
    return Pack(torch.tensor(numbers + table), (tokens, targets, len(rows), longest))


def divide(rows: Sequence[Row], budget: int, at_least: int = 1) -> list[list[Row]]:
    """Rows of like length together, in even packs of at most `budget` tokens, or one row if that is longer."""
    total = sum(len(row.tokens) for row in rows)
    share = total / -(-total // budget)
    packs: list[list[Row]] = []
    size = 0
    for row in sorted(rows, key=lambda row: len(row.tokens)):
        if not packs or size >= share or size + len(row.tokens) > budget:
            packs.append([])
            size = 0
        packs[-1].append(row)
        size += len(row.tokens)
    while len(packs) < min(at_least, len(rows)):
        packs.append([max(packs, key=len).pop()])
    return packs
