"""TRL's supervised trainer, on packed rows."""

import random
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from torch.utils.data import Sampler
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from ..debate.errors import MootError
from ..inference.graphs import Graphs
from ..workspace.progress import say
from .lora import speed_up
from .loss import summed_loss
from .packing import Pack, divide, pack
from .plan import Plan
from .processes import Sharding
from .rows import Row


class ByCase(Sampler[int]):
    """Shuffles cases, not rows: a case's rows share a step, and so their common prompt is computed once."""

    def __init__(self, rows: Sequence[Row], seed: int) -> None:
        self._cases: dict[str, list[int]] = {}
        for index, row in enumerate(rows):
            self._cases.setdefault(row.case_id, []).append(index)
        self._count, self._seed, self._epoch = len(rows), seed, 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[int]:
        order = random.Random(f"{self._seed}/{self._epoch}").sample(list(self._cases.values()), len(self._cases))
        return (index for indices in order for index in indices)


class PackedTrainer(Sharding, SFTTrainer):
    """A batch is a whole step's rows. It is divided into packs here, so the step is the same however small they are."""

    def __init__(
        self, model: Any, rows: list[Row], dev: list[Row], plan: Plan, tokenizer: Any, **arguments: Any
    ) -> None:
        self._rows, self._plan, self.pack_tokens = rows + dev, plan, plan.pack_tokens
        self._sampler = ByCase(rows, arguments["seed"])
        indices = Dataset.from_dict({"index": range(len(self._rows))})
        super().__init__(
            model=model,
            args=SFTConfig(**arguments, max_length=None, dataset_kwargs={"skip_prepare_dataset": True}),
            data_collator=lambda batch: {"indices": torch.tensor([item["index"] for item in batch]).numpy()},
            train_dataset=indices.select(range(len(rows))),
            eval_dataset=indices.select(range(len(rows), len(self._rows))) if dev else None,
            processing_class=tokenizer,
        )
        speed_up(model, compiled=plan.compiled, prepacked=plan.prepacked)
        self._graphs = Graphs() if plan.graphs else None
        self._trained = [value for value in model.parameters() if value.requires_grad]
        self._gradients = [torch.zeros_like(value) for value in self._trained] if plan.graphs else []
        self._scale = torch.ones((), device=plan.device)

    def _get_train_sampler(self, train_dataset: Any = None) -> Sampler[int]:
        return self._sampler

    def training_step(self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        rows = [self._rows[index] for index in inputs["indices"]]
        while True:
            try:
                return self._backward(model, rows)
            except torch.OutOfMemoryError:
                pass  # Leaving the handler frees the failed pass, which the exception holds on to.
            self._use_less_memory(model, rows)

    def prediction_step(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> tuple[Tensor, None, None]:  # pyright: ignore[reportIncompatibleMethodOverride]
        # In eval mode, bitsandbytes repacks 4-bit weights on a CPU into a form that cannot be trained through.
        model.train()
        rows = [self._rows[index] for index in inputs["indices"]]
        packs, share = self._packs(rows, round_up=False)
        with torch.no_grad(), torch.compiler.set_stance("force_eager"):
            losses = [summed_loss(model, part, part.numbers.to(self._plan.device)) for part in packs]
        return torch.stack(losses).sum() * share, None, None

    def _packs(self, rows: list[Row], *, round_up: bool) -> tuple[list[Pack], float]:
        """The packs, and what one token's loss counts for in the mean over every process's reply tokens."""
        parts = divide(rows, self.pack_tokens)
        targets = float(sum(row.weight for row in rows))
        if self.accelerator.num_processes > 1:
            counts: Any = self.accelerator.gather(torch.tensor([[len(parts), targets]], device=self._plan.device))
            # FSDP gathers weights in every pass, so all processes must make the same number of them.
            parts, targets = divide(rows, self.pack_tokens, int(counts[:, 0].max())), float(counts[:, 1].mean())
        return [pack(part, round_up=round_up) for part in parts], 1 / targets

    def _backward(self, model: Any, rows: list[Row]) -> Tensor:
        if not model.training:
            model.train()
        packs, share = self._packs(rows, round_up=self._graphs is not None)
        self._scale.fill_(share)
        if self._graphs is not None:
            # A graph adds to the gradients at the addresses that it recorded.
            torch._foreach_zero_(self._gradients)  # pyright: ignore[reportPrivateImportUsage]
            for value, gradient in zip(self._trained, self._gradients, strict=True):
                value.grad = gradient
        total = torch.zeros_like(self._scale)
        for part in packs:

            def run(numbers: Tensor, part: Pack = part) -> Tensor:
                loss = summed_loss(model, part, numbers) * self._scale
                self.accelerator.backward(loss)
                return loss.detach()

            with nullcontext() if part is packs[-1] or self.is_fsdp_enabled else self.accelerator.no_sync(model):
                if self._graphs is not None:
                    total += self._graphs.run(part.shape, part.numbers, run)
                else:
                    total += run(part.numbers.to(self._plan.device, non_blocking=True))
        return total

    def _use_less_memory(self, model: Any, rows: list[Row]) -> None:
        base: Any = self.model
        size = min(self.pack_tokens, sum(row.size for row in rows))
        if self.accelerator.num_processes > 1:
            raise MootError(f"a GPU ran out of memory; set training.pack_tokens below {size:,} and run again to resume")
        if self._graphs is not None:
            self._graphs, self._gradients, change = None, [], "no CUDA graphs"
        elif any(len(part) > 1 for part in divide(rows, self.pack_tokens)):
            self.pack_tokens, change = size // 2, f"packs of {size // 2:,} tokens"
        elif not base.is_activation_checkpointing:
            base.activation_checkpointing_enable({"use_reentrant": False})
            change = "checkpointing"
        else:
            raise MootError("out of memory on a single row; set training.four_bit, or choose a smaller student.base")
        say(f"Out of memory: repeating the step with {change}, on the same rows.", "yellow")
        model.zero_grad()
        torch.cuda.empty_cache()
