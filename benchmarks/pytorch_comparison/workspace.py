"""The groups, memory and data that all contenders share."""

import math
from functools import cached_property

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as torch_symmetric

import symmem
from comparison.sizes import BF16_BYTES
from comparison.timing import from_all_ranks

# Each sum in place multiplies the data by the group size. Data starts this many binary orders below
# 1 and may climb as far above it, which bf16 holds with room to spare.
HEADROOM_BITS = 100
MAX_RECOVERIES = 3


class Workspace:
    def __init__(self, capacity_bytes: int, seed: int) -> None:
        self.rank: int = dist.get_rank()
        self.ranks: int = dist.get_world_size()
        self.seed = seed
        self.count = capacity_bytes // BF16_BYTES
        self.device = symmem.Device("cuda")
        self.torch_device = torch.device(str(self.device))
        self.torch_group: str = dist.group.WORLD.group_name

        torch.cuda.set_device(self.torch_device)
        self.stream = torch.cuda.Stream()  # The default stream cannot be captured.
        torch.cuda.set_stream(self.stream)

        self.ordinary_input = self._empty()
        self.ordinary_output = self._empty()
        self.scale = 2.0**-HEADROOM_BITS
        self.source, self.expected = self.summands(self.count, self.scale)
        self._recoveries = 0
        self._join()

    @cached_property
    def torch_symmetric(self) -> torch.Tensor:
        """PyTorch's symmetric memory. Its operators accept any prefix of it."""
        tensor = torch_symmetric.empty(self.count, dtype=torch.bfloat16, device=self.torch_device)
        torch_symmetric.rendezvous(tensor, self.torch_group)
        return tensor

    def random(self, count: int, key: int, scale: float = 1.0) -> torch.Tensor:
        """Normally distributed values, the same on every rank that asks with the same key."""
        generator = torch.Generator(self.torch_device).manual_seed(self.seed * 1000 + key)
        values = torch.randn(count, generator=generator, device=self.torch_device)
        return values.mul_(scale).bfloat16()

    def summands(self, count: int, scale: float) -> tuple[torch.Tensor, torch.Tensor]:
        """This rank's input, and the sum of all ranks' in fp32 and rank order, rounded once."""
        total = self.random(count, 0, scale).float()
        for rank in range(1, self.ranks):
            total += self.random(count, rank, scale)
        return self.random(count, self.rank, scale), total.bfloat16()

    def calls_per_graph(self, input_bytes: int) -> int:
        """Enough to hide the cost of a replay, and few enough that sums in place stay finite."""
        finite = int(2 * HEADROOM_BITS / math.log2(max(self.ranks, 2))) - 1
        return max(2, min(64, finite, (256 << 20) // input_bytes))

    def replace_failed_group(self) -> None:
        """Gives later sizes their chance after a fault, a few times over."""
        failed = any(from_all_ranks(self.group.status() is not None))
        if failed and self._recoveries < MAX_RECOVERIES:
            self._recoveries += 1
            self._join()

    def _join(self) -> None:
        self.group = symmem.Group.from_environment(self.device, timeout=60)
        self.symmetric_input, self.symmetric_output = (
            torch.from_dlpack(self.group.allocate(self.count * BF16_BYTES).local("bfloat16"))
            for _ in range(2)
        )

    def _empty(self) -> torch.Tensor:
        return torch.empty(self.count, dtype=torch.bfloat16, device=self.torch_device)
