"""The peers' kernels, and the grids of each that are worth trying and cannot deadlock.

These kernels spin without a deadline, so every block of every rank must be resident at once. No
grid is larger than a rank's share of the SMs, which is `share` below.
"""

import enum
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from comparison.sizes import MIB

VECTOR_BYTES = 16
VECTOR_ELEMENTS = 8
WARP = 32
THREADS = [128, 256, 512, 1024]
CLUSTERS = [1, 2, 4, 8]
VLLM_BLOCKS, VLLM_THREADS = 36, 512
WS2_HIDDEN, WS2_THREADS = 6144, 768
# A one-shot moves each rank's whole message to every rank. Past this much it has no chance.
ONE_SHOT_BYTES = 8 * MIB
# On up to so many SMs of a shared GPU, the PCIe kernels hang now and then past this size.
PCIE_LIMITS = {16: MIB // 4, 32: MIB // 2}


class Kernel(enum.IntEnum):
    """As in launcher.cu."""

    TRTLLM_ONE_SHOT = 0
    TRTLLM_TWO_SHOT = 1
    WS2 = 2
    PCIE_PUSH = 3
    PCIE_STAGED = 4
    VLLM_ONE_STAGE = 5
    VLLM_TWO_STAGE = 6


class Launch(enum.IntEnum):
    """As in launcher.cu."""

    SERIAL = 0
    DEPENDENT = 1
    EARLY_RELEASE = 2  # Dependent, and the next kernel may start before this one has its data.


@dataclass(frozen=True)
class Setting:
    kernel: Kernel
    blocks: int
    threads: int
    cluster: int = 1
    launch: Launch = Launch.SERIAL

    @property
    def has_norm(self) -> bool:
        """Whether the kernel can do the norm itself. The others are followed by a second kernel."""
        return self.kernel in (Kernel.TRTLLM_ONE_SHOT, Kernel.TRTLLM_TWO_SHOT, Kernel.WS2)

    def describe(self, norm: bool) -> str:
        """The kernel's name, and after a comma its grid."""
        name = self.kernel.name.lower() + ("+norm" if norm and not self.has_norm else "")
        text = f"{name}, {self.blocks}x{self.threads}"
        text += f" in clusters of {self.cluster}" if self.cluster > 1 else ""
        return text + (", early release" if self.launch == Launch.EARLY_RELEASE else "")


def share_of(processors: int, sharers: int) -> int:
    """The most blocks for a rank that may use `processors` SMs of a GPU with `sharers` ranks.

    MPS limits a rank's SMs and does not reserve them, so two ranks may be given the same pair. With
    8 ranks, grids that needed every SM have deadlocked. They leave one pair spare.
    """
    return max(processors - 2, 1) if sharers >= 8 else processors


def divide_up(count: int, divisor: int) -> int:
    return -(-count // divisor)


def grids(vectors: int, most_blocks: int, thread_counts: Iterable[int]) -> list[tuple[int, int]]:
    """Blocks and threads: every grid with a thread for each vector, or else the largest grid and
    half of it."""
    counts = sorted({min(threads, divide_up(vectors, WARP) * WARP) for threads in thread_counts})
    whole = [(divide_up(vectors, t), t) for t in counts if vectors <= most_blocks * t]
    halves = dict.fromkeys((most_blocks, divide_up(most_blocks, 2)))
    return whole or [(blocks, threads) for threads in counts[-1:] for blocks in halves]


@dataclass
class Choices:
    ranks: int
    share: int
    trtllm_max_threads: Callable[[Setting, bool], int]  # Of a kernel, without or with the norm.

    def trtllm_sums(self, size: int) -> Iterator[Setting]:
        """A plain sum has no rows of its own, so a row is what a block holds."""
        vectors = size // VECTOR_BYTES
        for kernel, parts in self._trtllm_kernels(size):
            most = self.trtllm_max_threads(Setting(kernel, 1, 1), False)
            counts = [threads for threads in THREADS if threads <= most]
            for blocks, threads in grids(vectors // parts, self.share, counts):
                if vectors % threads == 0 and vectors // threads >= parts:
                    yield Setting(kernel, blocks, threads)

    def fused_norms(self, tokens: int, hidden: int) -> Iterator[Setting]:
        """A cluster holds a row. It is larger than need be only while all rows fit at once."""
        vectors = hidden // VECTOR_ELEMENTS
        for kernel, parts in self._trtllm_kernels(tokens * vectors * VECTOR_BYTES):
            most = self.trtllm_max_threads(Setting(kernel, 1, 1), True)
            sizes = [c for c in CLUSTERS if vectors % (c * WARP) == 0 and vectors <= c * most]
            rows = divide_up(tokens, parts)
            for cluster in sizes if tokens >= parts else ():
                clusters = min(rows, self._room_for(cluster) // cluster)
                spreads = clusters == rows and vectors // cluster >= THREADS[0]
                if clusters and (spreads or cluster == sizes[0]):
                    yield Setting(kernel, clusters * cluster, vectors // cluster, cluster)
        if (self.ranks, hidden) == (2, WS2_HIDDEN):
            yield Setting(Kernel.WS2, self.share, WS2_THREADS)

    def pcie_sums(self, size: int) -> Iterator[Setting]:
        """Its other kernels take turns on the links, which pays only across PCIe root complexes."""
        if any(self.share <= share and size > most for share, most in PCIE_LIMITS.items()):
            return
        one_shot = self.ranks < 8 and self.ranks * size <= ONE_SHOT_BYTES
        for kernel in [Kernel.PCIE_PUSH] * one_shot + [Kernel.PCIE_STAGED]:
            for blocks, threads in grids(size // VECTOR_BYTES, self.share, THREADS):
                yield Setting(kernel, blocks, threads)

    def vllm_sums(self, size: int) -> Iterator[Setting]:
        counts = [threads for threads in THREADS if threads <= VLLM_THREADS]
        for kernel, parts in ((Kernel.VLLM_ONE_STAGE, 1), (Kernel.VLLM_TWO_STAGE, self.ranks)):
            vectors = size // VECTOR_BYTES // parts
            if parts > 1 or self.ranks * size <= ONE_SHOT_BYTES:
                for blocks, threads in grids(vectors, min(self.share, VLLM_BLOCKS), counts):
                    yield Setting(kernel, blocks, threads)

    def dependent(self, settings: Iterable[Setting]) -> Iterator[Setting]:
        """The same with dependent launch. An early release makes two grids resident at once."""
        for setting in settings:
            yield replace(setting, launch=Launch.DEPENDENT)
            early = replace(setting, launch=Launch.EARLY_RELEASE)
            if (
                setting.kernel == Kernel.TRTLLM_ONE_SHOT
                and 2 * setting.blocks <= self.share
                and not self._is_large(setting.cluster)
            ):
                yield early

    def _trtllm_kernels(self, size: int) -> Iterator[tuple[Kernel, int]]:
        """Each with the number of parts into which it cuts the message."""
        if self.ranks * size <= ONE_SHOT_BYTES:
            yield Kernel.TRTLLM_ONE_SHOT, 1
        yield Kernel.TRTLLM_TWO_SHOT, self.ranks

    def _is_large(self, cluster: int) -> bool:
        """A cluster needs its SMs in one GPC, and a small share may be scattered over several."""
        return cluster > 1 and 8 * cluster > self.share

    def _room_for(self, cluster: int) -> int:
        return self.share // 2 if self._is_large(cluster) else self.share


def suits_a_chain(setting: Setting) -> bool:
    """A matrix product that is released early can take the SMs that a peer's cluster needs."""
    return setting.launch != Launch.EARLY_RELEASE or setting.cluster == 1
