"""PyTorch's own symmetric-memory API, served by symmem.

symmem run -n 2 -- python examples/pytorch/symmetric_memory.py cpu    # or cuda
"""

import sys

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem

import symmem.torch

device = torch.device(str(symmem.Device(sys.argv[1])))  # For "cuda", this rank's GPU.
if device.type == "cuda":
    torch.cuda.set_device(device)
dist.init_process_group("symmem")
rank, size = dist.get_rank(), dist.get_world_size()

symmem.torch.use_for_symmetric_memory(device.type)
x = symm_mem.empty(1024, device=device).fill_(rank + 1)
handle = symm_mem.rendezvous(x, dist.group.WORLD)
handle.barrier()
theirs = handle.get_buffer((rank + 1) % size, x.shape, x.dtype)
total = torch.ops.symm_mem.one_shot_all_reduce(x, "sum", dist.group.WORLD.group_name)

print(f"rank {rank} sees {theirs[0]:g}, and the sum is {total[0]:g}")
handle.barrier()  # No rank leaves while another is still reading its memory.
dist.destroy_process_group()
