import random
from dataclasses import replace

import pytest
import torch
from families import FAMILIES
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

from moot.inference.bases import Shape, load_base
from moot.inference.chat import Chat
from moot.inference.hardware import best_device
from moot.training.fit import Fitting
from moot.training.lora import speed_up, with_adapter
from moot.training.loss import RIGHT_CHOICE_WEIGHT, summed_loss
from moot.training.packing import divide, pack
from moot.training.plan import make_plan
from moot.training.rows import RANKING_TOKENS, Row
from moot.workspace.settings import Training

DEVICE = best_device()


def some_rows(seed=0):
    """Rows that share a beginning, a whole prompt and part of a reply, everything, or nothing."""
    draw = random.Random(seed)
    words = [[draw.randrange(10, 800) for _ in range(size)] for size in (9, 40, 300, 12, 7, 21)]
    start, short, long, reply, ending, other = words
    prompts = [start + short, start + short, start + short, start + long, other]
    replies = [reply, reply[:4] + ending, reply, ending, reply]
    return [Row(prompt + answer, len(prompt), "") for prompt, answer in zip(prompts, replies, strict=True)]


def some_opinions():
    """On the same prompts as the plain rows, with rivals that share none, some or nearly all of the right reply."""
    return [
        row._replace(
            rivals=([5, 6, 7], [*row.tokens[row.prompt_length : -3], 8], [*row.tokens[row.prompt_length : -1], 9])
        )
        for row in some_rows()[2:]
    ]


def randomise(model):
    torch.manual_seed(1)
    for value in model.parameters():
        if value.requires_grad:
            torch.nn.init.normal_(value, std=0.05)
    return model.train()


def adapted(base, **options):
    return randomise(with_adapter(load_base(base, DEVICE, torch.float32, four_bit=False, **options), 4, None))


def gradients(model):
    return torch.cat([value.grad.flatten() for value in model.parameters() if value.requires_grad])


def plain_loss(model, row):
    tokens = torch.tensor(row.tokens, device=DEVICE)
    logits = model(input_ids=tokens[None]).logits[0, row.prompt_length - 1 : -1]
    loss = cross_entropy(logits, tokens[row.prompt_length :], reduction="sum")
    if not row.rivals:
        return loss
    rivals = [plain_loss(model, Row(row.tokens[: row.prompt_length] + r, row.prompt_length, "")) for r in row.rivals]
    return -RANKING_TOKENS * (-torch.stack([loss, *rivals])).log_softmax(0)[0] + RIGHT_CHOICE_WEIGHT * loss


@pytest.mark.parametrize(("round_up", "opinions"), [(False, False), (False, True), (True, False), (True, True)])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_fast_path_gives_the_plain_loss_and_gradients(bases, family, round_up, opinions):
    plain, fast, rows = adapted(bases[family], attention="eager"), adapted(bases[family]), some_rows()
    rows += some_opinions() * opinions
    speed_up(fast, prepacked=DEVICE.type == "cpu")
    packed = pack(rows, round_up=round_up)
    wanted, found = sum(plain_loss(plain, row) for row in rows), summed_loss(fast, packed, packed.numbers.to(DEVICE))
    (wanted / 50).backward()
    (found / 50).backward()
    assert found.item() == pytest.approx(wanted.item(), rel=1e-5)
    assert (gradients(fast) - gradients(plain)).norm() < 1e-4 * gradients(plain).norm()


def test_packed_rows_cannot_see_each_other(bases):
    model, mine = adapted(bases["llama"]), Row([900, *range(20, 50)], 20, "")

    def my_logits(others):
        packed = pack([*others, mine])
        return model(**packed.parts(packed.numbers.to(DEVICE))[0], use_cache=False).logits[0, -11:]

    torch.testing.assert_close(my_logits(some_rows(1)), my_logits([]), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(my_logits(some_rows(2)), my_logits([]), atol=1e-4, rtol=1e-4)


def test_a_shared_beginning_is_stored_once():
    rows = [Row([1, 2, 3, 4, 5], 3, ""), Row([1, 2, 3, 6, 7], 3, "")]
    packed = pack(rows)
    inputs, labels, _ = packed.parts(packed.numbers)
    assert inputs["input_ids"].tolist() == [[1, 2, 3, 4, 6]]
    assert labels.tolist() == [4, 5, 6, 7]


@given(st.lists(st.integers(2, 60), min_size=1, max_size=20), st.integers(10, 200), st.integers(1, 5))
def test_dividing_keeps_every_row_within_the_budget(lengths, budget, at_least):
    rows = [Row([0] * length, 1, str(number)) for number, length in enumerate(lengths)]
    packs = divide(rows, budget, at_least)
    assert sorted(row.case_id for part in packs for row in part) == sorted(row.case_id for row in rows)
    assert all(len(part) == 1 or sum(len(row.tokens) for row in part) <= budget for part in packs)
    assert len(packs) >= min(at_least, len(rows))
    assert all(packs)


def step_gradients(base, folder, precision="float32", prepare=lambda trainer: None, **changes):
    rows, options = some_rows(), Training(precision=precision, rows_per_step=5, rank=4)
    plan = replace(make_plan(Shape(base), rows, options, DEVICE), **changes)
    trainer = Fitting("test", "base", base, Chat(base), options, plan).trainer(rows, [], None, folder)
    randomise(trainer.model)
    prepare(trainer)
    for _ in range(2):
        trainer.model.zero_grad()
        trainer.training_step(trainer.model, {"indices": range(len(rows))})
    return gradients(trainer.model), trainer


def test_running_out_of_memory_shrinks_the_packs_and_leaves_the_step_the_same(bases, tmp_path):
    def small_memory(trainer):
        def refuse(_, inputs):
            if inputs[0].shape[1] > 330:
                raise torch.OutOfMemoryError

        trainer.model.get_input_embeddings().register_forward_pre_hook(refuse)

    wanted, roomy = step_gradients(bases["llama"], tmp_path)
    found, tight = step_gradients(bases["llama"], tmp_path, prepare=small_memory)
    assert tight.pack_tokens < 330 < roomy.pack_tokens
    assert (found - wanted).norm() < 1e-4 * wanted.norm()


@pytest.mark.skipif(DEVICE.type != "cuda", reason="needs a GPU")
@pytest.mark.parametrize("compiled", [False, True])
def test_a_replayed_graph_gives_the_plain_gradients(bases, tmp_path, compiled):
    wanted, _ = step_gradients(bases["qwen3"], tmp_path, "bfloat16", graphs=False)
    found, _ = step_gradients(bases["qwen3"], tmp_path, "bfloat16", graphs=True, compiled=compiled)
    assert (found - wanted).norm() < 0.05 * wanted.norm()


@pytest.mark.skipif(DEVICE.type != "cpu", reason="prepacked weights are for a CPU")
def test_prepacked_16_bit_weights_give_the_plain_gradients(bases, tmp_path):
    wanted, _ = step_gradients(bases["qwen2"], tmp_path)
    found, _ = step_gradients(bases["qwen2"], tmp_path, "bfloat16", prepacked=True)
    assert (found - wanted).norm() < 0.05 * wanted.norm()
