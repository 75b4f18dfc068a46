import json
import os
import shutil
import subprocess

import pytest
import torch
from helpers import files_holding
from peft import PeftModel
from stub import good_reply
from transformers import AutoModelForCausalLM, AutoTokenizer

from moot.inference.chat import Chat

QUESTION = ("What is 2 + 2?", "--choice", 4, "--choice", 5, "--json")


def arguments_of(script, program, tmp_path):
    """Runs a start script with a stand-in for the program, which prints what it was given."""
    (fake := tmp_path / program).write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    fake.chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run([script], env={"PATH": path}, capture_output=True, text=True, check=True).stdout.split()


@pytest.mark.parametrize("target", ["folder", "ollama", "vllm", "hub"])
def test_a_package_holds_no_case_and_its_checksums_hold(moot, trained, tmp_path, target):
    assert moot("package", "out", "--for", target, "--set", "teacher.base_url=http://inner.example/v1").code == 0
    for text in ("label-000", next(trained.store.cases()).question, "inner.example"):
        assert not files_holding(tmp_path / "out", text)
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=tmp_path / "out", check=True)
    assert moot("package", "out", "--for", target).code == 2


def test_a_folder_gives_the_same_debate_with_the_project_and_its_base_gone(moot, trained, tmp_path, monkeypatch):
    wanted = moot("ask", *QUESTION).json
    moot("package", "out", "--with-precedents")
    shutil.rmtree(trained.workdir)
    before, base = sorted((tmp_path / "out").rglob("*")), trained.config.student.base
    os.rename(base, f"{base}.gone")  # noqa: PTH104
    try:
        found = moot("ask", *QUESTION, "-c", "out/moot.yaml", "--set", "engine.precision=float32").json
    finally:
        os.rename(f"{base}.gone", base)  # noqa: PTH104
    assert [turn["reply"] for turn in found["turns"]] == [turn["reply"] for turn in wanted["turns"]]
    assert sorted((tmp_path / "out").rglob("*")) == before


def test_an_ollama_model_is_the_merged_adapter_under_the_same_prompt(moot, trained, tmp_path):
    moot("package", "out", "--for", "ollama")
    base, tokens = trained.config.student.base, torch.arange(20, 60)[None]
    wanted = PeftModel.from_pretrained(
        AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32), trained.students / "v1" / "arbiter"
    )
    found = AutoModelForCausalLM.from_pretrained(tmp_path / "out" / "arbiter", dtype=torch.float32)
    torch.testing.assert_close(found(tokens).logits, wanted(tokens).logits, atol=0.1, rtol=0)
    prompt = Chat(base).prompt_text(
        [{"role": "system", "content": "{{ .System }}"}, {"role": "user", "content": "{{ .Prompt }}"}]
    )
    assert (
        f'TEMPLATE """{prompt}{{{{ .Response }}}}<|im_end|>' in (tmp_path / "out" / "arbiter" / "Modelfile").read_text()
    )
    assert arguments_of(tmp_path / "out" / "start.sh", "ollama", tmp_path).count("create") == 3


def test_a_case_past_ollamas_context_is_refused_not_cut(moot, trained, stub):
    moot("package", "out", "--for", "ollama")
    served = ("-c", "out/moot.yaml", "--set", f"casts.ollama.base_url={stub.url}")
    assert "more than the context" in moot("ask", "Why? " * 8000, "--json", *served).json["error"]
    assert not stub.requests


def test_the_vllm_cast_asks_for_the_adapters_that_the_command_serves(moot, trained, tmp_path, stub):
    moot("package", "out", "--for", "vllm")
    words = arguments_of(tmp_path / "out" / "start.sh", "vllm", tmp_path)
    modules = dict(word.split("=") for word in words[words.index("--lora-modules") + 1 :])
    assert [words[words.index(flag) + 1] for flag in ("--enable-lora", "--max-loras", "--max-lora-rank")] == [
        "--max-loras",
        "3",
        "16",
    ]
    assert all((tmp_path / "out" / path / "adapter_config.json").exists() for path in modules.values())
    stub.script = lambda body: json.dumps(good_reply(body))
    served = ("-c", "out/moot.yaml", "--set", f"casts.vllm.base_url={stub.url}", "--set", "student.pool=false")
    assert moot("ask", *QUESTION, *served).json["answer"] == "4"
    assert [body["model"] for body in stub.requests] == list(modules)
    first, base = stub.requests[0], trained.config.student.base
    assert (first["messages"][0]["content"], first["response_format"]["type"]) == ("You are the solver.", "json_schema")
    template = (tmp_path / "out" / "chat_template.jinja").read_text()
    rendered = AutoTokenizer.from_pretrained(base).apply_chat_template(
        first["messages"], chat_template=template, tokenize=False, add_generation_prompt=True
    )
    assert rendered == Chat(base).prompt_text(first["messages"])
