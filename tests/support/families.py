"""Tiny random models of each supported architecture, with the quirks of its chat template."""

from moot.pipeline.random_models import CHAT_TEMPLATE, SHAPES

TINY = SHAPES["tiny"] | {"head_dim": 16}
_IM = ("<|im_start|>", "<|im_end|>")
_LLAMA = (
    "<|begin|>Today is {{ strftime_now('%H:%M:%S.%f') }}.{% for m in messages %}<|head|>{{ m.role }}\n\n"
    "{{ m.content | trim }}<|eot_id|>{% endfor %}{% if add_generation_prompt %}<|head|>assistant\n\n{% endif %}"
)
_THINKING = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' %}<think>\n\n</think>\n\n{% endif %}"
    "{{ m.content }}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}{% endif %}"
)
_NO_SYSTEM = (
    "{% if messages[0].role == 'system' %}{{ raise_exception('System role not supported') }}{% endif %}"
    "{% for m in messages %}<start_of_turn>{{ 'model' if m.role == 'assistant' else m.role }}\n{{ m.content }}"
    "<end_of_turn>\n{% endfor %}{% if add_generation_prompt %}<start_of_turn>model\n{% endif %}"
)
_GEMMA = (_NO_SYSTEM, ("<start_of_turn>", "<end_of_turn>"))
_WINDOW = {"sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"], "query_pre_attn_scalar": 12}

FAMILIES = {
    "llama": (TINY, _LLAMA, ("<|begin|>", "<|head|>", "<|eot_id|>")),
    "qwen2": (TINY | {"model_type": "qwen2"}, CHAT_TEMPLATE, _IM),
    "qwen3": (TINY | {"model_type": "qwen3"}, _THINKING, ("<think>", "</think>", *_IM)),
    "gemma2": (TINY | _WINDOW | {"model_type": "gemma2", "attn_logit_softcapping": 5.0}, *_GEMMA),
    "gemma3": (TINY | _WINDOW | {"model_type": "gemma3_text"}, *_GEMMA),
    "smollm3": (
        TINY | {"model_type": "smollm3", "no_rope_layer_interval": 2},
        _THINKING,
        ("<think>", "</think>", *_IM),
    ),
}
