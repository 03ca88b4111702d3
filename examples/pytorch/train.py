"""Fits a line with DDP, on symmem in the place of NCCL or gloo.

symmem run -n 2 -- python examples/pytorch/train.py cpu    # or cuda
"""

import sys

import torch
import torch.distributed as dist

import symmem.torch

device = torch.device(str(symmem.Device(sys.argv[1])))  # For "cuda", this rank's GPU.
if device.type == "cuda":
    torch.cuda.set_device(device)

dist.init_process_group("symmem")
line = torch.nn.Linear(1, 1, device=device)
model = torch.nn.parallel.DistributedDataParallel(line)

# Each rank has one point of y = 3x + 1, so none could find the line alone.
x = torch.tensor([[2 * dist.get_rank() / dist.get_world_size() - 0.5]], device=device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
for _ in range(60):
    optimizer.zero_grad()
    (model(x) - (3 * x + 1)).square().sum().backward()
    optimizer.step()

print(f"rank {dist.get_rank()}: y = {line.weight.item():.2f}x + {line.bias.item():.2f}")
dist.destroy_process_group()
