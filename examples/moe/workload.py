"""A small Qwen3-MoE with random weights, and each rank's prompt and training data."""

from typing import Any

import torch
import transformers
from torch import Tensor

VOCABULARY = 256
SEQUENCE = 24
MAX_TOKENS = 3 * SEQUENCE  # Of a rank, in one forward pass.
LEARNING_RATE = 0.3


def random_model() -> Any:
    """The same on every rank."""
    torch.manual_seed(0)
    config = transformers.Qwen3MoeConfig(
        vocab_size=VOCABULARY,
        hidden_size=64,
        num_hidden_layers=3,
        num_attention_heads=4,
        num_key_value_heads=2,
        num_experts=16,
        num_experts_per_tok=4,
        moe_intermediate_size=32,
        norm_topk_prob=True,
        initializer_range=0.05,
    )
    model = transformers.Qwen3MoeForCausalLM(config)
    for layer in model.model.layers:
        for parameter in layer.mlp.parameters():
            torch.nn.init.normal_(parameter, std=0.2)  # Large, so that the experts decide the text.
    return model


def generate(model: Any, rank: int, count: int) -> list[int]:
    """Continues the rank's own prompt greedily. It never stops early, so ranks stay in step."""
    random = torch.Generator().manual_seed(rank)
    prompt = torch.randint(VOCABULARY, (1, 3 + rank % 8), generator=random).to(model.device)
    text = model.eval().generate(
        prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=count, do_sample=False
    )
    return list(text[0, -count:].tolist())


def batch(rank: int, step: int) -> Tensor:
    """Two or three sequences that count upwards."""
    random = torch.Generator().manual_seed(1000 * step + rank)
    starts = torch.randint(VOCABULARY, (2 + rank % 2, 1), generator=random)
    return (starts + torch.arange(SEQUENCE)) % VOCABULARY
