"""A mixture of experts' dispatch and combine on gloo, as fast as we know how to write them.

A token crosses to a rank once, in one message with its ids and weights, and comes back from it
once. Every buffer is allocated beforehand.
"""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


class GlooExchange:
    """With `padded`, every token goes to every rank, which saves the exchange of counts."""

    def __init__(
        self, group: Any, experts: int, top_k: int, hidden: int, tokens: int, padded: bool
    ) -> None:
        self.group, self.padded = group, padded
        self.ranks, self.rank = group.size(), group.rank()
        self.local_experts = experts // self.ranks
        self.widths = [hidden, 2 * top_k, 2 * top_k]  # In bf16: a token, int32 ids, fp32 weights.
        most = self.ranks * tokens

        def matrix(rows: int, columns: int) -> Tensor:
            return torch.zeros(rows, columns, dtype=torch.bfloat16)

        self.packed = matrix(tokens, sum(self.widths))
        self.sent, self.arrived = matrix(most, sum(self.widths)), matrix(most, sum(self.widths))
        self.rows = matrix(most * min(top_k, self.local_experts), hidden)
        self.partial_sums, self.returned = matrix(most, hidden), matrix(most, hidden)
        self.result = matrix(tokens, hidden)
        self.everywhere = torch.arange(tokens).repeat(self.ranks)
        self.send_counts = self.receive_counts = [tokens] * self.ranks

    def dispatch(self, ids: Tensor, tokens: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
        """The tokens that have come, with their local experts (or -1) and weights."""
        parts = tokens, ids.view(torch.bfloat16), weights.view(torch.bfloat16)
        torch.cat(parts, 1, out=self.packed)
        self.origins = self.everywhere
        if not self.padded:
            goes = torch.zeros(self.ranks, len(ids), dtype=torch.bool)
            goes.scatter_(0, (ids // self.local_experts).T.long(), True)
            self.origins = goes.nonzero()[:, 1]
            counts = goes.sum(1)
            received = torch.empty_like(counts)
            dist.all_to_all_single(received, counts, group=self.group)
            self.send_counts, self.receive_counts = counts.tolist(), received.tolist()
        sent = torch.index_select(self.packed, 0, self.origins, out=self.sent[: len(self.origins)])
        arrived = self.arrived[: sum(self.receive_counts)]
        dist.all_to_all_single(arrived, sent, self.receive_counts, self.send_counts, self.group)

        rows, experts, factors = arrived.split(self.widths, 1)
        experts = experts.view(torch.int32) - self.rank * self.local_experts
        experts.masked_fill_((experts < 0) | (experts >= self.local_experts), -1)
        return rows, experts, factors.view(torch.float32)

    def combine(self, partial_sums: Tensor) -> Tensor:
        returned = self.returned[: len(self.origins)]
        dist.all_to_all_single(
            returned, partial_sums, self.send_counts, self.receive_counts, self.group
        )
        if self.padded:
            return torch.sum(returned.view(self.ranks, *self.result.shape), 0, out=self.result)
        return self.result.zero_().index_add_(0, self.origins, returned)

    def flat(self, ids: Tensor, tokens: Tensor, weights: Tensor) -> Tensor:
        """Each rank's experts give a token back as it came."""
        rows, experts, _ = self.dispatch(ids, tokens, weights)
        # Rows must be packed to be sent, and one that has no expert here must add nothing.
        partial_sums = self.partial_sums[: len(rows)]
        if self.padded:
            return self.combine(torch.mul(rows, (experts >= 0).any(1, True), out=partial_sums))
        return self.combine(partial_sums.copy_(rows))

    def by_expert(self, ids: Tensor, tokens: Tensor, weights: Tensor) -> Tensor:
        """Each expert gives its rows back as they came, and they are weighted and summed."""
        arrived, experts, factors = self.dispatch(ids, tokens, weights)
        here = experts >= 0
        sources = here.nonzero()[:, 0]
        order = experts[here].argsort(stable=True)
        rows = torch.index_select(arrived, 0, sources[order], out=self.rows[: len(order)])

        # One pass over the rows weights them and sums each token's.
        per_token = here.sum(1)
        partial_sums = torch.nn.functional.embedding_bag(
            order.argsort(),
            rows,
            per_token.cumsum(0) - per_token,
            mode="sum",
            per_sample_weights=factors[here].bfloat16(),
        )
        return self.combine(partial_sums)
