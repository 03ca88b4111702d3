"""FlashInfer's contenders: launcher.cu through ctypes, and PyTorch for the by-expert layout."""

import ctypes
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_size_t, c_void_p, pointer
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from comparison.sizes import BF16_BYTES
from flashinfer_comparison.launcher import Addresses, require_success
from moe_comparison.batch import EXPERTS, HIDDEN, LOOSE, TOP_K, Batch
from pytorch_comparison.contenders import Calls, Contender

SIZES = ("rank", "ranks", "experts", "top_k", "hidden", "tokens", "dependent_launch")
SHARED = ("states", "rows", "row_ids", "row_weights")
LOCAL = ("target_ranks", "target_indices", "ids", "weights", "input", "output", "stream")


class Exchange(ctypes.Structure):
    _fields_ = (
        *((name, c_int) for name in SIZES),
        *((name, Addresses) for name in SHARED),
        *((name, c_void_p) for name in LOCAL),
    )


def load(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path.resolve()))
    for name in ("flashinfer_version", "dispatch", "mark_empty_rows", "combine"):
        getattr(library, f"peers_{name}").restype = c_char_p
    library.peers_state_bytes.restype = c_size_t
    return library


class Permutation:
    """A rank's choices sorted by local expert, in tensors whose sizes a graph can keep."""

    def __init__(self, batch: Batch, row_ids: Tensor) -> None:
        local = row_ids - batch.space.rank * batch.local_experts
        self.is_here = (local >= 0) & (local < batch.local_experts)
        keys = torch.where(self.is_here, local, batch.local_experts)
        # The number of rows is given away free: a model would not know it without a host sync.
        self.choices = keys.argsort(stable=True)[: batch.expert_rows]
        self.tokens = self.choices // TOP_K


class FlashInfer:
    """Making one is collective. Its rows lie in its workspace, as is fastest."""

    def __init__(self, library: ctypes.CDLL, batch: Batch, layout: str, dependent: bool) -> None:
        self.library, self.batch, self.flat = library, batch, layout == "flat"
        space, slots = batch.space, batch.space.ranks * batch.tokens
        row_bytes = (HIDDEN * BF16_BYTES, TOP_K * 4, TOP_K * 4)
        sizes = (library.peers_state_bytes(), *(slots * size for size in row_bytes))
        self.buffers = _, rows, ids, weights = [space.group.allocate(size) for size in sizes]
        self.rows = torch.from_dlpack(rows.local("bfloat16")).view(slots, HIDDEN)
        self.row_ids = torch.from_dlpack(ids.local("int32"))
        self.row_weights = torch.from_dlpack(weights.local("float32"))
        self.targets = [torch.empty_like(batch.ids) for _ in range(2)]
        self.exchange = Exchange(
            *(space.rank, space.ranks, EXPERTS, TOP_K, HIDDEN, batch.tokens, dependent),
            *(Addresses(*(b.peer(r).address for r in range(space.ranks))) for b in self.buffers),
            *(tensor.data_ptr() for tensor in (*self.targets, batch.ids)),
            None if self.flat else batch.weights.data_ptr(),
            *(batch.input.data_ptr(), batch.output.data_ptr(), space.stream.cuda_stream),
        )

    def contenders(self) -> list[Contender]:
        if self.flat:
            return [Contender("FlashInfer", False, self._bind_flat)]
        sums = {"index_add": self._sum_by_index_add, "embedding_bag": self._sum_by_embedding_bag}
        return [
            Contender(name, False, partial(self._bind_by_expert, name, weighted_sum))
            for name, weighted_sum in sums.items()
        ]

    def _launch(self, name: str, *tensors: Tensor) -> None:
        addresses = (c_void_p(tensor.data_ptr()) for tensor in tensors)
        require_success(getattr(self.library, f"peers_{name}")(pointer(self.exchange), *addresses))

    def _bind_flat(self) -> Calls:
        def call() -> str:
            self._launch("dispatch")
            self._launch("combine", self.rows)
            return "FlashInfer"

        return self.batch.calls(call, self.batch.flat_sum(), self.rows)

    def _bind_by_expert(
        self, name: str, weighted_sum: Callable[[Permutation, Tensor], Tensor]
    ) -> Calls:
        def call() -> str:
            self._launch("dispatch")
            self._launch("mark_empty_rows")
            permutation = Permutation(self.batch, self.row_ids)
            expert_rows = self.rows.index_select(0, permutation.tokens)
            self._launch("combine", weighted_sum(permutation, expert_rows))
            return f"FlashInfer + {name}"

        return self.batch.calls(call, self.batch.weighted_sum(), self.rows, LOOSE)

    def _sum_by_index_add(self, permutation: Permutation, expert_rows: Tensor) -> Tensor:
        weights = self.row_weights[permutation.choices].bfloat16()
        return self.rows.zero_().index_add_(
            0, permutation.tokens, expert_rows.mul_(weights[:, None])
        )

    def _sum_by_embedding_bag(self, permutation: Permutation, expert_rows: Tensor) -> Tensor:
        """One kernel gathers, weights and adds. Others' choices take row 0, with no weight."""
        if len(expert_rows) == 0:
            return self.rows
        numbers = torch.arange(len(expert_rows), device=expert_rows.device)
        places = numbers.new_zeros(len(self.row_ids)).scatter_(0, permutation.choices, numbers)
        weights = torch.where(permutation.is_here, self.row_weights, 0).bfloat16()
        return torch.nn.functional.embedding_bag(
            places.view(-1, TOP_K),
            expert_rows,
            per_sample_weights=weights.view(-1, TOP_K),
            mode="sum",
        )
