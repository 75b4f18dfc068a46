"""The loss of a pack: cross-entropy on reply tokens, with the head run on those positions alone."""

from typing import Any

import torch
from torch import Tensor

from .packing import IGNORED, PLAIN, RIGHT, Pack, Replies
from .rows import RANKING_TOKENS

RIGHT_CHOICE_WEIGHT = 0.3
"""What each token of an opinion's right choice counts for, beside the ranking."""


class _CrossEntropy(torch.autograd.Function):
    """Turns the logits into their own gradient a few rows at a time, so they never exist whole in 32 bits."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        rows = max(1, (2**19 if logits.is_cpu else 2**26) // logits.shape[1])
        gradient, losses = logits.detach(), []
        for part, wanted in zip(gradient.split(rows), labels[:, None].clamp(min=0).split(rows), strict=True):
            logs = part.log_softmax(-1, dtype=torch.float32)
            losses.append(-logs.gather(1, wanted))
            part.copy_(logs.exp_().scatter_add_(1, wanted, torch.full_like(losses[-1], -1)))
        ctx.gradient = gradient
        return torch.cat(losses)[:, 0]

    @staticmethod
    def backward(ctx: Any, scales: Tensor) -> tuple[Tensor, None]:  # pyright: ignore[reportIncompatibleMethodOverride]
        gradient, ctx.gradient = ctx.gradient, None
        return gradient.mul_(scales.to(gradient.dtype)[:, None]), None


def summed_loss(model: Any, pack: Pack, numbers: Tensor) -> Tensor:
    inputs, labels, replies = pack.parts(numbers)
    losses: Any = _CrossEntropy.apply(model(**inputs, use_cache=False).logits.squeeze(0), labels)
    losses = losses * (labels != IGNORED)
    return _with_ranking(losses, replies) if replies else losses.sum()


def _with_ranking(losses: Tensor, replies: Replies) -> Tensor:
    """An opinion is trained as it is used: on its right choice's share of the likelihood of all the choices."""
    totals = losses.new_zeros(len(replies.rows)).index_add(0, replies.of_target, losses)
    among_rivals = (-totals).where(replies.rows[:, None] == replies.rows, -torch.inf).logsumexp(1)
    ranking = RANKING_TOKENS * (totals + among_rivals) + RIGHT_CHOICE_WEIGHT * totals
    return (totals * (replies.kinds == PLAIN) + ranking * (replies.kinds == RIGHT)).sum()
