"""What an inference engine asks of symmem: a tensor-parallel layer, and a mixture of experts.

symmem run -n 2 -- python examples/pytorch/engine.py cpu    # or cuda
"""

import sys

import torch
import torch.distributed as dist

import symmem.torch

device = torch.device(str(symmem.Device(sys.argv[1])))  # For "cuda", this rank's GPU.
if device.type == "cuda":
    torch.cuda.set_device(device)
dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()

torch.manual_seed(0)  # All ranks make the same data, so each can check its results.
tokens, hidden = 8, 256
x, residual = torch.randn(2, tokens, hidden).to(device)
matrix = torch.randn(hidden, hidden).to(device) / hidden**0.5
gamma = torch.rand(hidden).to(device)
my_x, my_matrix = x.tensor_split(size, dim=1)[rank], matrix.tensor_split(size)[rank]

communicator = symmem.torch.Communicator(dist.group.WORLD, device)


def layer() -> tuple[torch.Tensor, torch.Tensor]:
    return communicator.all_reduce_rms_norm(my_x @ my_matrix, residual, gamma, 1e-5)


new_residual, normed = layer()
if device.type == "cuda":
    graph = torch.cuda.CUDAGraph()
    with communicator.capture(), torch.cuda.graph(graph):
        new_residual, normed = layer()
    graph.replay()

torch.testing.assert_close(new_residual, x @ matrix + residual)
torch.testing.assert_close(normed, torch.rms_norm(new_residual, [hidden], gamma, 1e-5))
communicator.close()

# Expert e multiplies by e + 1. Each rank has two experts, and tokens of its own.
x = x + rank
weights, expert_ids = torch.rand(tokens, 2 * size).to(device).topk(2)
my_experts = [2 * rank + 1, 2 * rank + 2]

router = symmem.torch.Router(
    dist.group.WORLD,
    device,
    experts=2 * size,
    top_k=2,
    hidden=hidden,
    max_tokens=tokens,
    dtype=x.dtype,
)
route = router.route(expert_ids)
rows: torch.Tensor = router.dispatch(route, x)
for index, factor in enumerate(my_experts):
    rows[route.offsets[index] : route.offsets[index + 1]] *= factor
y = router.combine(route, rows, weights)

torch.testing.assert_close(y, x * (weights * (expert_ids + 1)).sum(dim=1, keepdim=True))
router.close()
print(f"rank {rank}: both match the unsplit model")
dist.destroy_process_group()
