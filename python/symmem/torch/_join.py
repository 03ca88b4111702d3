"""A symmem group of a process group's ranks, made without the compiled adapter."""

import contextlib
import secrets
import time
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

import symmem
from symmem._core import _group_from_store
from symmem.torch._loader import adapter

UNUSED_TAG = 1 << 20


class ProcessGroupNetwork:
    """Ranks meet through the process group. Between machines, data takes a gloo of its own."""

    def __init__(self, group: dist.ProcessGroup, device: torch.device) -> None:
        self.rank: int = group.rank()
        self.size: int = group.size()
        self._group = group
        self._gpu = device.index if device.type == "cuda" else -1

    def all_gather(self, mine: bytes, /) -> list[bytes]:
        parts = [mine] * self.size
        with torch.cuda.device(self._gpu):  # NCCL gathers objects on the current GPU.
            dist.all_gather_object(parts, mine, self._group)
        return parts

    def connect(self) -> None:
        # A store keeps the addresses of earlier groups, so the keys have a random prefix.
        name = self.all_gather(secrets.token_bytes(8))[0].hex()
        store = dist.PrefixStore(f"symmem/wire/{name}", self._group.get_group_store())
        self._gloo = dist.ProcessGroupGloo(store, self.rank, self.size)

    def exchange(self, batch: symmem.MessageBatch, /) -> None:
        batch.check()
        works, peer, start = [], None, time.monotonic()
        try:
            # gloo holds a send back until it has heard of the receive, so those go first.
            for memory, peer in batch.receives:
                data = torch.frombuffer(memory, dtype=torch.uint8)
                works.append((self._gloo.recv([data], peer, batch.tag), peer))
            for memory, peer in batch.sends:
                data = torch.frombuffer(bytearray(memory), dtype=torch.uint8)  # It is read-only.
                works.append((self._gloo.send([data], peer, batch.tag), peer))
            for work, peer in works:  # noqa: B007
                start = time.monotonic()
                work.wait(timedelta(seconds=max(batch.timeout, 0.001)))
        except RuntimeError as error:
            late = time.monotonic() - start >= batch.timeout
            self.hang_up()  # Until then gloo may still write to the batch's memory.
            batch.check()
            if late:
                cause = f"waited {batch.timeout:g} s on the network for {self._name(peer)}"
                raise symmem.Error(cause, "timeout", peer) from error
            cause = f"the connection to {self._name(peer)} has closed"
            raise symmem.Error(cause, "peer_lost", peer) from error

    def _name(self, peer: int | None) -> str:
        """As the library's reports name a rank."""
        ranks = identity(self._group).get("global_ranks", [])
        if peer is None or ranks == list(range(len(ranks))):
            return f"rank {peer}"
        return f"global rank {ranks[peer]}"

    def hang_up(self) -> None:
        """gloo has no abort, but closes all its connections when a wait on one times out."""
        never = [torch.empty(1, dtype=torch.uint8, device="cpu")]
        for peer in set(range(self.size)) - {self.rank}:
            with contextlib.suppress(RuntimeError):
                self._gloo.recv(never, peer, UNUSED_TAG).wait(timedelta(milliseconds=1))


def tensor_device(device: int | str | torch.device) -> torch.device:
    """The device as tensors name it: with its index."""
    return torch.empty(
        0, device=torch.device("cuda", device) if isinstance(device, int) else device
    ).device


def identity(group: dist.ProcessGroup) -> dict[str, Any]:
    """The options by which a symmem group's reports name a process group and its ranks."""
    if group not in dist.distributed_c10d._world.pg_group_ranks:  # It was made by hand.
        return {}
    description = "" if group.group_desc == "undefined" else group.group_desc
    return {"description": description, "global_ranks": dist.get_process_group_ranks(group)}


def require_process_group(group: object) -> None:
    if not isinstance(group, dist.ProcessGroup):
        raise TypeError(f"group must be a process group that has this rank, not {group!r}")


def join_through_store(
    group: dist.ProcessGroup, device: torch.device, name: str, timeout: float | timedelta | None
) -> symmem.Group:
    """Collective: a new group for collectives on one machine. It makes no call of the back end."""
    store = group.get_group_store()
    if store is None:
        raise ValueError("this process group has no store, through which its ranks could meet")
    # Of PyTorch's back ends, only symmem's can tell that a rank has died.
    backends = [group._get_backend(kind) for kind in group._device_types]
    ours = [each for each in backends if adapter.loaded and isinstance(each, adapter.Backend)]

    def has_left(rank: int) -> bool:
        return any(backend.has_left(rank) for backend in ours)

    return _group_from_store(
        device, group.rank(), group.size(), store, has_left, name, timeout, **identity(group)
    )


def join(
    group: dist.ProcessGroup, device: torch.device, name: str, timeout: float | timedelta | None
) -> symmem.Group:
    """Collective: a new group for collectives."""
    require_process_group(group)
    network = ProcessGroupNetwork(group, device)
    joined = symmem.Group.from_network(
        device, network, timeout=timeout, name=name, calls="collectives", **identity(group)
    )
    if len(joined.island) < joined.size:
        network.connect()
        joined.on_fault(lambda _fault: network.hang_up())  # Other machines then hear at once.
    return joined
