"""PyTorch's own ways to train in parallel give the losses that they give over gloo on the CPU."""

import pytest
import torch
import torch.distributed as dist
from torch import nn

from samples import sample

pytestmark = pytest.mark.ranks

WIDTH = 12


def data_parallel(model, group, device):
    return nn.parallel.DistributedDataParallel(model, process_group=group, bucket_cap_mb=0.001)


def data_parallel_with_a_hook(model, group, device):
    from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

    model = nn.parallel.DistributedDataParallel(
        model, process_group=group, find_unused_parameters=True
    )
    model.register_comm_hook(group, allreduce_hook)
    return model


def tensor_parallel(model, group, device):
    from torch.distributed.tensor import parallel

    plan = {"1": parallel.ColwiseParallel(), "3": parallel.RowwiseParallel()}
    return parallel.parallelize_module(model, dist.DeviceMesh.from_group(group, device), plan)


def sequence_parallel(model, group, device):
    from torch.distributed.tensor import Shard, parallel

    plan = {
        "0": parallel.SequenceParallel(),
        "1": parallel.ColwiseParallel(input_layouts=Shard(1)),
        "3": parallel.RowwiseParallel(output_layouts=Shard(1)),
    }
    return parallel.parallelize_module(model, dist.DeviceMesh.from_group(group, device), plan)


def fully_sharded(model, group, device):
    from torch.distributed.fsdp import fully_shard

    return fully_shard(model, mesh=dist.DeviceMesh.from_group(group, device))


def train(parallelize, group, device):
    # Ranks start from different weights where PyTorch sends them rank 0's.
    torch.manual_seed(0 if "fully_sharded" in parallelize.__name__ else dist.get_rank())
    hidden = 4 * WIDTH
    layers = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, hidden), nn.GELU(), nn.Linear(hidden, WIDTH)
    model = parallelize(nn.Sequential(*layers).to(device, torch.float64), group, device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, foreach=False)
    seed = 0 if parallelize is tensor_parallel else dist.get_rank()
    batch = sample(seed, (4, 5, WIDTH), torch.float64).to(device)
    losses = []
    for _ in range(8):
        loss = nn.functional.mse_loss(model(batch), batch.sin())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize(
    "parallelize",
    [data_parallel, data_parallel_with_a_hook, tensor_parallel, sequence_parallel, fully_sharded],
)
def test_losses_match_gloo(device, parallelize):
    assert dist.get_backend() == "symmem"
    ours = train(parallelize, dist.group.WORLD, device)
    assert ours == pytest.approx(train(parallelize, dist.new_group(backend="gloo"), "cpu"), 1e-9)
    assert ours[-1] < 0.8 * ours[0]
