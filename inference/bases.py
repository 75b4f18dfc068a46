"""Finding and loading a base model, with no connection once it is on disk."""

import logging
import os
from importlib import import_module
from pathlib import Path
from typing import Any

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import torch
import transformers
from huggingface_hub import constants
from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig

from ..debate.errors import MootError
from ..workspace.hub import locate_model
from ..workspace.project import Project
from .attention import IMPLEMENTATION
from .hardware import keep_freed_memory


def project_base(project: Project) -> Path:
    student = project.config.student
    if student.base_folder and not project.locate(student.base_folder).is_dir():
        raise MootError(
            f"student.base_folder: there is no folder {project.locate(student.base_folder)}; check the path"
        )
    return locate_model(str(student.base_folder or student.base), project.root, "student.base")


class Shape:
    """A model's sizes, known without loading its weights."""

    def __init__(self, folder: Path) -> None:
        config = AutoConfig.from_pretrained(folder)
        text: Any = config.get_text_config()
        kinds = set(getattr(text, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(config)
        if kinds or getattr(text, "num_kv_shared_layers", 0) or not model._supports_attention_backend:
            raise MootError(
                f"student.base: the layers of '{text.model_type}' models are not supported; "
                "use a Llama, Qwen 2 or 3, Gemma 2 or 3, Mistral or SmolLM model"
            )
        self.layers: int = text.num_hidden_layers
        self.hidden: int = text.hidden_size
        self.vocabulary: int = text.vocab_size
        self.context: int = text.max_position_embeddings
        self.heads: int = text.num_attention_heads
        self.kv_heads: int = getattr(text, "num_key_value_heads", None) or self.heads
        self.head_size: int = getattr(text, "head_dim", None) or self.hidden // self.heads
        self.caps_scores = getattr(text, "attn_logit_softcapping", None) is not None
        linears = block_linears(model).values()
        self.parameters = sum(parameter.numel() for parameter in model.parameters())
        self.block_parameters = sum(linear.weight.numel() for linear in linears)
        self.block_widths = sum(linear.in_features + linear.out_features for linear in linears)

    def weight_bytes(self, dtype: torch.dtype, *, four_bit: bool) -> int:
        packed = self.block_parameters if four_bit else 0
        return int((self.parameters - packed) * dtype.itemsize + packed * 0.52)


def blocks(model: Any) -> torch.nn.ModuleList:
    return model.get_decoder().layers


def block_linears(model: Any) -> dict[str, torch.nn.Linear]:
    """The layers that take an adapter: every linear one in the text decoder's blocks."""
    inside = set(blocks(model).modules())
    return {name: part for name, part in model.named_modules() if part in inside and isinstance(part, torch.nn.Linear)}


def import_bitsandbytes() -> None:
    """On import it asks the Hub for a CPU kernel, which offline mode keeps from opening a connection."""
    for name in ("bitsandbytes.backends.cpu.ops", "kernels"):
        logging.getLogger(name).setLevel(logging.ERROR)
    was_offline, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        import_module("bitsandbytes")
    finally:
        constants.HF_HUB_OFFLINE = was_offline


def load_base(
    folder: Path, device: torch.device, dtype: torch.dtype, *, four_bit: bool, attention: str = IMPLEMENTATION
) -> Any:
    keep_freed_memory()
    transformers.logging.disable_progress_bar()
    options: dict[str, Any] = {}
    if four_bit:
        import_bitsandbytes()
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=dtype,
        )
    model = AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, device_map={"": device}, attn_implementation=attention, **options
    )
    return model.requires_grad_(False)
