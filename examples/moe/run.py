"""Generation and training with a Qwen3-MoE whose experts are spread over the ranks.

Each rank has its own text and a copy of everything but the experts.

    symmem run -n 4 -- python examples/moe/run.py
"""

import argparse
import json
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

import symmem
import workload
from expert_parallel import split_experts, sum_shared_gradients
from symmem.torch import Router


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--tokens", type=int, default=16, help="how many each rank generates")
    add("--steps", type=int, default=8, help="of training, which follows")
    add("--device", type=str.lower, choices=["cpu", "cuda"], help="default: cuda if there is one")
    add("--json", type=Path, help="where rank 0 writes the tokens and losses")
    arguments = parser.parse_args()
    arguments.device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")

    if "RANK" not in os.environ:
        parser.error("start the ranks with `symmem run -n RANKS -- python ...` or torchrun")
    if min(arguments.tokens, arguments.steps) < 1:
        parser.error("--tokens and --steps must be positive")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda: PyTorch sees no GPU")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"--json: there is no folder {arguments.json.parent}")
    return arguments


def train(model: Any, router: Router, steps: int) -> list[float]:
    """Each step's mean loss over the sequences of all ranks."""
    optimizer = torch.optim.SGD(model.train().parameters(), workload.LEARNING_RATE)
    losses = []
    for step in range(steps):
        batches = [workload.batch(rank, step) for rank in range(dist.get_world_size())]
        mine = batches[dist.get_rank()].to(router.device)
        loss = model(mine, labels=mine).loss * len(mine) / sum(map(len, batches))
        optimizer.zero_grad()
        loss.backward()
        sum_shared_gradients(model, router)
        optimizer.step()
        router.group.all_reduce(loss.detach())
        router.group.synchronize()
        losses.append(loss.item())
    return losses


def main() -> None:
    arguments = parse_arguments()
    device = torch.device(str(symmem.Device(arguments.device)))  # "cuda" is the local rank's GPU.
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("gloo")

    model = workload.random_model()
    config = model.config
    if dist.get_world_size() > config.num_experts:
        raise SystemExit(f"{config.num_experts} experts do not go round so many ranks")
    router = Router(
        dist.group.WORLD,
        device,
        experts=config.num_experts,
        top_k=config.num_experts_per_tok,
        hidden=config.hidden_size,
        max_tokens=workload.MAX_TOKENS,
        dtype=model.dtype,
    )
    split_experts(model, router)
    model.to(device)

    texts = [workload.generate(model, dist.get_rank(), arguments.tokens)] * dist.get_world_size()
    dist.all_gather_object(texts, texts[0])
    losses = train(model, router, arguments.steps)
    if dist.get_rank() == 0:
        for rank, (experts, text) in enumerate(zip(router.map, texts, strict=True)):
            print(f"rank {rank}, with experts {experts[0]} to {experts[-1]}, generated {text}")
        print("losses:", *(f"{loss:.4f}" for loss in losses))
        if arguments.json:
            arguments.json.write_text(json.dumps({"tokens": texts, "losses": losses}) + "\n")
    router.close()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
