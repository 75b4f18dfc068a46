"""Packing the students for another machine or server, with the cast that runs their debate there."""

import io
import json
import re
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any, Literal

import jinja2
import torch
from ruamel.yaml import YAML

from ..debate.errors import MootError
from ..workspace.files import file_hash, write_text
from ..workspace.hub import model_files
from ..workspace.precedents import PRECEDENTS
from ..workspace.project import Project
from ..workspace.versions import ADAPTER_FILES, MANIFEST, Version, current_version, read_adapter
from .bases import Shape, block_linears, load_base, project_base
from .chat import Chat
from .consulted import copy_model, pack_debate
from .escalation import CALIBRATION
from .local.adapters import merged, read_deltas

Target = Literal["folder", "ollama", "vllm", "hub"]

OLLAMA_CONTEXT = 8192
_VLLM_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


def package(
    project: Project, target: Target, folder: Path, *, precedents: bool = False, documents: bool = False
) -> None:
    """Writes weights, prompts and settings. Only `precedents` adds any text from a case or a transcript."""
    version = current_version(project)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise MootError(f"{folder}: exists and is not empty; name a new folder")
    if (
        target in ("ollama", "vllm")
        and not version.solo
        and (untrained := project.protocol.roles.keys() - version.roles)
    ):
        raise MootError(
            f"students {version.name} have no {min(untrained)}, and {target} serves only trained roles; "
            "train on some of its turns, or package `--for folder`"
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".package") as scratch:
        draft = Path(scratch) / "draft"
        write_text(draft / "students" / MANIFEST, version.model_dump_json(indent=2))
        for name in (CALIBRATION, *[PRECEDENTS] * precedents):
            if (version.folder / name).exists():
                shutil.copy(version.folder / name, draft / "students")
        _fill(project, version, target, draft, documents)
        files = sorted(path for path in draft.rglob("*") if path.is_file())
        write_text(draft / "SHA256SUMS", "".join(f"{file_hash(p)}  {p.relative_to(draft).as_posix()}\n" for p in files))
        draft.replace(folder)


def _fill(project: Project, version: Version, target: Target, draft: Path, documents: bool) -> None:
    weights = "".join(read_adapter(folder).weights_hash[:4] for folder in version.adapters.values())
    # The weights' hash is in each name, so that a server never answers with another version under it.
    name = f"moot-{re.sub(r'[^a-z0-9]+', '-', version.name.lower())}-{weights[:12]}"
    served = {adapter: f"{name}-{adapter}" for adapter in version.adapters}
    config: dict[str, Any] = {
        # Outside the package, so that using it leaves no question inside.
        "workdir": f"~/.local/share/moot/{name}",
        "protocol": project.config.protocol,
        "debate": pack_debate(project, draft, documents=documents, offline=target == "folder"),
        "escalation": {"error_rate": project.config.escalation.error_rate},
        "answering": project.config.answering.model_dump(mode="json", exclude={"shadow"}, exclude_defaults=True),
    }
    values: dict[str, Any] = {"target": target, "version": version, "served": served}
    values["precedents"] = (draft / "students" / PRECEDENTS).exists()
    values["documents"] = project.protocol.options.documents and ("held" if documents else "wanted")
    if target != "ollama":
        for adapter, source in version.adapters.items():
            (draft / "students" / adapter).mkdir(parents=True)
            for file in ADAPTER_FILES:
                shutil.copy(source / file, draft / "students" / adapter)
    if target in ("folder", "hub"):
        config["student"] = {"base": version.base, "folder": "students"}
        config["engine"] = project.config.engine.model_dump(include={"max_tokens"})
    else:
        team = {"model": {role: served[adapter] for role, adapter in version.roles.items()}, "brief": True}
        team |= {"solo": version.solo, "max_tokens": project.config.engine.max_tokens + 128}
        team |= {"students": "students", "rating": "grammar" if target == "ollama" else "prompt_logprobs"}
        config |= {"cast": target, "casts": {target: team}}
        base = project_base(project)
        if target == "ollama":
            context = min(OLLAMA_CONTEXT, Shape(base).context)
            team |= {"base_url": "http://127.0.0.1:11434/v1", "context_tokens": context, "concurrency": 16}
            team["one_at_a_time"] = True
            _merge_for_ollama(base, version, draft, context)
        else:
            team |= {"base_url": "http://127.0.0.1:8000/v1", "concurrency": 128}
            write_text(draft / "chat_template.jinja", Chat(base).template)
            rank = max(read_adapter(folder).settings["rank"] for folder in version.adapters.values())
            values["rank"] = next((size for size in _VLLM_RANKS if size >= rank), rank)
        write_text(draft / "start.sh", _render(f"{target}.sh", values))
        (draft / "start.sh").chmod(0o755)
    if target == "folder":
        copy_model(project_base(project), draft / "base")
        config["student"]["base_folder"] = "base"
    text = io.StringIO()
    YAML().dump(config, text)
    write_text(draft / "moot.yaml", text.getvalue())
    write_text(draft / "README.md", _render("package.md", values))


def _merge_for_ollama(base: Path, version: Version, draft: Path, context: int) -> None:
    """Ollama takes no adapters, so each becomes a whole model, merged into 16-bit weights."""
    chat = Chat(base)
    head, between, tail = re.split(
        "@text@", chat.prompt_text([{"role": r, "content": "@text@"} for r in ("system", "user")])
    )
    # Ollama adds the start token itself for the models whose tokenizer does.
    start = chat.tokenizer.bos_token
    if start and chat.tokenizer("").input_ids[:1] == [chat.tokenizer.bos_token_id]:
        head = head.removeprefix(start)
    stop = chat.tokenizer.decode([chat.end_of_turn])
    values = {"head": head, "between": between, "tail": tail, "stop": stop, "context": context}
    for adapter, source in version.adapters.items():
        model = load_base(base, torch.device("cpu"), torch.bfloat16, four_bit=False, attention="eager")
        deltas = read_deltas(source)
        for name, linear in block_linears(model).items():
            linear.weight.data = merged(linear.weight.data, deltas[name])
        model.save_pretrained(draft / adapter)
        # Ollama's converter reads the publisher's own config and tokenizer files, not those that transformers rewrites.
        for path in model_files(base):
            if "safetensors" not in path.name:
                shutil.copyfile(path, draft / adapter / path.name)
        write_text(draft / adapter / "Modelfile", _render("Modelfile", values))


def _render(name: str, values: dict[str, Any]) -> str:
    templates = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(loader=templates, trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {"quoted": shlex.quote, "json": json.dumps}
    return environment.get_template(f"{name}.jinja").render(values)
