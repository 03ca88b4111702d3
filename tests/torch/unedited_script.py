"""A training script that knows nothing of symmem: `unedited_script.py BACKEND DEVICE`."""

import json
import os
import sys

import torch
import torch.distributed as dist
from torch import nn

backend, device = sys.argv[1], torch.device(sys.argv[2])
options = {}
if device.type == "cuda":
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.cuda.set_device(device)
    options = {"pg_options": dist.ProcessGroupNCCL.Options(), "device_id": device}
dist.init_process_group(backend, **options)
groups = [dist.group.WORLD, dist.new_group(), dist.new_group(backend="cpu:gloo,cuda:gloo")]

torch.manual_seed(dist.get_rank())
model = nn.parallel.DistributedDataParallel(nn.Linear(8, 8).to(device, torch.float64))
optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
batch = torch.randn(16, 8, dtype=torch.float64).to(device)
losses = []
for _ in range(5):
    loss = nn.functional.mse_loss(model(batch), batch.sin())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    dist.all_reduce(total := loss.detach(), group=groups[1])
    losses.append(total.item())

dist.barrier()
if dist.get_rank() == 0:
    served_by = {group._get_backend(device).name() for group in groups}
    print(json.dumps({"name": dist.get_backend(), "served_by": [*served_by], "losses": losses}))
dist.destroy_process_group()
