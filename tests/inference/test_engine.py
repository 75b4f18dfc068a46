import json
import math
from dataclasses import replace

import pytest
import torch
from families import FAMILIES
from peft import PeftModel
from transformers import AutoModelForCausalLM

from moot.debate.models import Call
from moot.debate.protocols.peer_review.replies import Answer, Review
from moot.debate.replies import check_reply, opinion_values, read_object, schema_for, write_reply
from moot.inference.bases import Shape, load_base
from moot.inference.chat import Chat
from moot.inference.hardware import GB, best_device
from moot.inference.local.engine import Engine
from moot.inference.local.writer import Vocabulary
from moot.training.lora import save_adapter, with_adapter
from moot.workspace import settings

DEVICE = best_device()
CHOICES = ("15 mg", "150 mg of Halorin every day for as long as it takes", 'the "label" does not say', "不知道")
MAX_TOKENS = 24


@pytest.fixture(scope="module")
def adapters(bases, tmp_path_factory):
    made = {}
    torch.manual_seed(0)
    for family, base in bases.items():
        for number in range(2):
            model = with_adapter(load_base(base, DEVICE, torch.float32, four_bit=False), 4 + 4 * number, None)
            for value in model.parameters():
                if value.requires_grad:
                    torch.nn.init.normal_(value, std=0.1)
            made.setdefault(family, []).append(folder := tmp_path_factory.mktemp(family))
            save_adapter(model, folder, "base", write=True)
    return made


def call(number, form=Answer, **more):
    text = "In gout, give 15 mg. " * (1 + 7 * (number % 4) ** 2) + f"What is dose {number // 2}?"
    messages = [{"role": "system", "content": "You are the solver."}, {"role": "user", "content": text}]
    return Call("c", "solver", messages, schema_for(form, CHOICES), json.loads, **more)


def engine_for(base, folders, **options):
    return Engine(base, folders, settings.Engine(**{"max_tokens": MAX_TOKENS, "precision": "float32", **options}))


def finish(engine, writers):
    """Rows arrive while others are in mid-reply."""
    waiting = list(writers)
    while waiting or not engine.idle:
        engine.step([waiting.pop(0)] if waiting else [])
    return writers


def peft_model(base, folder):
    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32, attn_implementation="eager").to(DEVICE)
    return PeftModel.from_pretrained(model, folder) if folder else model


def peft_tokens(model, vocabulary, asked, count):
    """Greedy `generate`, one row alone, with the grammar as a plain mask."""
    prompt, matcher = vocabulary.chat.prompt(asked.messages), vocabulary.matcher(asked)

    def allowed(_, tokens):
        if len(tokens) > len(prompt):
            matcher.consume_token(int(tokens[-1]))
        return [token for token, bias in enumerate(matcher.compute_logit_bias()) if bias]

    inputs = torch.tensor([prompt], device=DEVICE)
    options = {"max_new_tokens": count, "do_sample": False, "eos_token_id": vocabulary.chat.end_of_turn}
    return model.generate(input_ids=inputs, prefix_allowed_tokens_fn=allowed, **options)[0, len(prompt) :].tolist()


@pytest.mark.parametrize(("family", "memory_gb"), [*((family, None) for family in FAMILIES), ("llama", 0.0005)])
def test_greedy_output_equals_plain_pefts_whatever_shares_the_batch(bases, adapters, family, memory_gb):
    base, players = bases[family], [None, *adapters[family]]
    engine, vocabulary = engine_for(base, adapters[family], batch=5, memory_gb=memory_gb), Vocabulary(Chat(base), 1024)
    assert engine.folds == (DEVICE.type == "cpu" and memory_gb is None)
    jobs = [(call(number), players[number % 3]) for number in range(9)]
    writers = finish(engine, [engine.writer(*job) for job in jobs])
    models = {player: peft_model(base, player) for player in players}
    for (asked, player), writer in zip(jobs, writers, strict=True):
        written = writer.tokens[writer.prompt_length :][:MAX_TOKENS]
        assert written == peft_tokens(models[player], vocabulary, asked, len(written))
        assert check_reply(Answer, read_object(writer.text), CHOICES)["answer"] in CHOICES
    assert len({writer.text for writer in writers}) > 2


def test_the_cache_stays_within_its_memory_and_every_row_still_ends(bases):
    def texts(memory_gb):
        engine = engine_for(bases["llama"], [], max_tokens=300, memory_gb=memory_gb)
        writers = [engine.writer(call(number % 2), None) for number in range(6)]
        engine.step(writers)
        while not engine.idle:
            assert engine.cache.data.nbytes <= (memory_gb or 1) * GB
            engine.step([])
        return [writer.text for writer in writers]

    assert texts(0.0004) == texts(None)


@pytest.mark.parametrize(("form", "field"), [(Answer, "answer"), (Review, "verdict")])
def test_odds_are_each_values_likelihood_in_the_written_ones_place(bases, adapters, form, field):
    base, folder, asked = bases["llama"], adapters["llama"][0], call(1, form, odds=field)
    engine, chat, model = engine_for(base, [folder]), Chat(base), peft_model(base, folder)
    writer, *_ = finish(engine, [engine.writer(asked, folder), engine.writer(call(2), None)])
    head, scores = writer.text[: writer.text.rindex(f'"{field}": ')], {}
    for value in asked.schema["properties"][field]["enum"]:
        tokens = torch.tensor(chat.prompt(asked.messages) + chat.reply(head + write_reply({field: value})[1:])[:-1]).to(
            DEVICE
        )
        scores[value] = (
            model(input_ids=tokens[None]).logits[0, :-1].log_softmax(-1).gather(1, tokens[1:, None]).sum().item()
        )
    first = next(iter(scores))
    assert sum(writer.odds.values()) == pytest.approx(1)
    for value, score in scores.items():
        assert math.log(writer.odds[value] / writer.odds[first]) == pytest.approx(score - scores[first], abs=0.01)


def test_an_opinion_is_each_choices_likelihood_even_when_its_prompt_is_copied_from_another_row(bases, adapters):
    base, folder, values = bases["llama"], adapters["llama"][0], list(opinion_values(CHOICES).values())
    engine, chat, model = engine_for(base, [folder]), Chat(base), peft_model(base, folder)
    asked = replace(call(1), schema={"enum": values})
    engine.step([engine.writer(call(1), folder), writer := engine.writer(asked, folder)])
    assert (engine.active, writer.cached) == (1, 0)
    finish(engine, [])
    rows = [torch.tensor(chat.prompt(asked.messages) + chat.rated(value), device=DEVICE) for value in values]
    scores = [model(input_ids=row[None]).logits[0, :-1].log_softmax(-1).gather(1, row[1:, None]).sum() for row in rows]
    wanted = torch.stack(scores).double().log_softmax(0).tolist()
    assert [math.log(writer.odds[value]) for value in values] == pytest.approx(wanted, abs=0.01)


def test_samples_differ_from_each_other_and_repeat_from_run_to_run(bases):
    engine = engine_for(bases["llama"], [])
    one, two, again = finish(engine, [engine.writer(call(0, sample=sample), None) for sample in (1, 2, 1)])
    assert one.text == again.text != two.text


def test_a_prompt_that_cannot_fit_is_refused_by_its_size_and_never_cut(bases):
    engine = engine_for(bases["llama"], [], memory_gb=0.0002)
    writer = engine.writer(call(3), None)
    assert engine.step([writer]) == [writer]
    assert f"the prompt has {writer.prompt_length}" in writer.fault


def test_an_abandoned_row_frees_its_slot(bases):
    engine = engine_for(bases["llama"], [], max_tokens=500)
    engine.step([writer := engine.writer(call(0), None)])
    assert engine.active == 1
    writer.abandoned = True
    engine.step([])
    assert engine.idle


def test_four_bit_weights_load_and_use_the_adapter(bases, adapters):
    base, folder = bases["llama"], adapters["llama"][0]
    engine = engine_for(base, [folder], four_bit=True, precision="bfloat16")
    bare, adapted = finish(engine, [engine.writer(call(0), player) for player in (None, folder)])
    assert json.loads(adapted.text, strict=False)["answer"] in CHOICES
    assert bare.text != adapted.text
    assert Shape(base).weight_bytes(torch.bfloat16, four_bit=True) < Shape(base).weight_bytes(
        torch.bfloat16, four_bit=False
    )


def test_a_field_after_the_token_limit_is_still_written_by_the_model(bases):
    engine = engine_for(bases["qwen2"], [])
    asked = [replace(call(number), schema=schema_for(Answer, ())) for number in range(6)]
    answers = [json.loads(w.text)["answer"] for w in finish(engine, [engine.writer(each, None) for each in asked])]
    assert min(map(len, answers)) > MAX_TOKENS / 2
