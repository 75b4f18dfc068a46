"""The loss of a pack: cross-entropy on reply tokens, with the head run on those positions alone."""

from typing import Any

import torch
from torch import Tensor

from .packing import IGNORED, Pack


class _CrossEntropy(torch.autograd.Function):
    """Turns the logits into their own gradient a few rows at a time, so they never exist whole in 32 bits."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        total = logits.new_zeros((), dtype=torch.float32)
        rows = max(1, (2**19 if logits.is_cpu else 2**26) // logits.shape[1])
        gradient = logits.detach()
        for part, wanted in zip(gradient.split(rows), labels[:, None].split(rows), strict=True):
            counts, wanted = (wanted != IGNORED).float(), wanted.clamp(min=0)
            logs = part.log_softmax(-1, dtype=torch.float32)
            total -= (logs.gather(1, wanted) * counts).sum()
            torch.mul(logs.exp_().scatter_add_(1, wanted, -counts), counts, out=part)
        ctx.gradient = gradient
        return total

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor, None]:  # pyright: ignore[reportIncompatibleMethodOverride]
        gradient, ctx.gradient = ctx.gradient, None
        return gradient.mul_(scale), None


def summed_loss(model: Any, pack: Pack, numbers: Tensor) -> Tensor:
    inputs, labels = pack.parts(numbers)
    return _CrossEntropy.apply(model(**inputs, use_cache=False).logits.squeeze(0), labels)  # pyright: ignore[reportReturnType]
