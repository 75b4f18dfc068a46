"""Attention over rows laid end to end, plugged into transformers' own model classes.

Every other layer works a token at a time, so training and inference give the model one flat row with no padding.
Only attention must know the rows, and it asks the `layout` that came with the forward call.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

IMPLEMENTATION = "moot"


class Scoring(NamedTuple):
    """How one layer scores a query against the keys."""

    scale: float | None
    window: int | None
    softcap: float | None


def causal_bias(positions: Tensor, length: int, share: int, window: int | None, dtype: torch.dtype) -> Tensor:
    """Hides the keys that queries at `positions` `[rows, width]` may not see. `share` query heads use each key head."""
    distance = positions.repeat_interleave(share, 1)[:, None, :, None] - torch.arange(length, device=positions.device)
    return as_bias((distance < 0) | (distance >= window) if window else distance < 0, dtype)


def as_bias(hidden: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, float("-inf"))


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scoring: Scoring) -> Tensor:
    """Queries `[rows, width, heads, size]` over keys and values `[rows, key heads, length, size]`."""
    (rows, width, heads, size), key_heads = query.shape, key.shape[1]
    # Query heads that share a key head become extra queries, so the keys are read once and never copied.
    query = query.reshape(rows, width, key_heads, -1).transpose(1, 2).reshape(rows, key_heads, -1, size)
    scale = scoring.scale or size**-0.5
    if scoring.softcap is None and not query.is_cpu:
        found = scaled_dot_product_attention(query, key, value, bias, scale=scale)
    elif scoring.softcap is None:
        # On a CPU two plain products beat the fused kernel, and with few queries it is those that should be repacked.
        scores = query @ key.mT if width > 16 else (key @ query.mT).mT
        found = bias.add(scores, alpha=scale).softmax(-1) @ value
    else:
        capped = torch.tanh(query @ key.mT * (scale / scoring.softcap))
        found = bias.add(capped, alpha=scoring.softcap).softmax(-1).to(value.dtype) @ value
    return found.reshape(rows, key_heads, width, -1).transpose(1, 2).reshape(rows, width, heads, size)


def _flat_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: None,
    *,
    layout: Any,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: object,
) -> tuple[Tensor, None]:
    by_token = (part[0].transpose(0, 1) for part in (query, key, value))
    return layout.attend(module, *by_token, Scoring(scaling, sliding_window, softcap))[None], None


AttentionInterface.register(IMPLEMENTATION, _flat_attention)
