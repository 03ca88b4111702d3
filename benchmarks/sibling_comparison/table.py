"""Which call stands beside which sibling."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from comparison.sizes import BF16_BYTES

FLOATS = ["bf16", "fp16", "fp32", "fp64"]
INTEGERS = ["int32", "uint32", "int64", "uint64"]
BYTE_FLOATS, BYTE_INTEGERS = ["e4m3", "e5m2"], ["int8", "uint8"]
FLOAT_OPS = ["sum", "avg", "prod", "min", "max"]
INTEGER_OPS = [*FLOAT_OPS, "and", "or", "xor"]

DIVIDED = ["reduce-scatter", "all-gather", "all-to-all", "all-to-all-uneven"]
VECTOR_BYTES = 16


@dataclass(frozen=True)
class Call:
    """The defaults are those of the tuned path: an aligned bf16 sum."""

    ranks: int
    size: int
    memory: str
    operation: str = "all-reduce"
    options: str = ""  # Of `symmem bench`.
    longer: bool = False  # By one element; by one a rank if the operand is divided among them.
    pytorch: bool = False
    sms_of: int = 0  # Where ranks share a GPU, they get as few SMs as in a group this large.

    @property
    def bytes(self) -> int:
        """`size`, rounded down so that each rank's share is aligned, whatever their number."""
        shares = self.ranks if self.operation in DIVIDED else 1
        share = self.size // shares // VECTOR_BYTES * VECTOR_BYTES
        return shares * (share + BF16_BYTES * self.longer)

    @property
    def label(self) -> str:
        words = [self.operation, self.options, "one element more" if self.longer else ""]
        share = f" on the SMs of {self.sms_of}" if self.sms_of else ""
        return f"{' '.join(filter(None, words))}, {self.ranks} ranks{share}"


Pairs = Iterator[tuple[Call, Call]]  # A call, and its sibling.


def averages(base: Call) -> Pairs:
    for operation in ("all-reduce", "reduce-scatter"):
        sibling = replace(base, operation=operation)
        yield replace(sibling, options="--op avg"), sibling


def reductions(base: Call, floats: list[str], integers: list[str]) -> Pairs:
    for dtype in floats + integers:
        for op in FLOAT_OPS if dtype in floats else INTEGER_OPS:
            if dtype != "bf16" or op not in ("sum", "avg"):
                yield replace(base, options=f"--dtype {dtype} --op {op}"), base


def alignments(base: Call) -> Pairs:
    for operation in ("all-reduce", "reduce-scatter", "all-gather"):
        sibling = replace(base, operation=operation)
        yield replace(sibling, options="--offset 1"), sibling
        yield replace(sibling, options="--offset 1,0"), sibling
        yield replace(sibling, longer=True), sibling


def halves(base: Call) -> Pairs:
    for operation in ("all-gather", "reduce-scatter"):
        yield replace(base, operation=operation), base


def uneven(base: Call) -> Pairs:
    yield replace(base, operation="all-to-all-uneven"), replace(base, operation="all-to-all")


def ring(base: Call) -> Pairs:
    yield replace(base, operation="send-recv"), replace(base, operation="all-to-all")


def splits(base: Call) -> Pairs:
    sibling = replace(base, operation="all_to_all_single", pytorch=True)
    if base.memory == "ordinary":
        yield replace(sibling, options="with splits"), sibling


def group_sizes(base: Call) -> Pairs:
    next_power_of_two = 1 << (base.ranks - 1).bit_length()
    if base.ranks != next_power_of_two:
        for operation in ("all-reduce", "reduce-scatter", "all-gather", "all-to-all"):
            call = replace(base, operation=operation)
            yield call, replace(call, ranks=next_power_of_two)


def pair(base: Call) -> Pairs:
    if base.ranks > 2 and base.ranks.bit_count() == 1:
        call = replace(base, operation="send")
        yield call, replace(call, ranks=2, sms_of=base.ranks)


@dataclass
class Row:
    title: str
    pairs: Callable[[Call], Pairs]
    compares_groups: bool = False  # It runs at `--group-sizes`, not at `--ranks`.


ROWS = {
    "avg": Row("avg beside sum", averages),
    "types": Row(
        "other types and reductions beside the bf16 sum",
        lambda base: reductions(base, FLOATS, INTEGERS),
    ),
    "bytes": Row(
        "1-byte types beside the bf16 sum",
        lambda base: reductions(base, BYTE_FLOATS, BYTE_INTEGERS),
    ),
    "ranks": Row("other group sizes beside the next power of two", group_sizes, True),
    "alignment": Row("odd lengths and misaligned operands beside aligned ones", alignments),
    "halves": Row("all-gather and reduce-scatter beside all-reduce", halves),
    "uneven": Row("uneven all-to-all beside the even one", uneven),
    "pytorch": Row("PyTorch's all_to_all_single with splits beside none", splits),
    "ring": Row("send and receive in a ring beside all-to-all", ring),
    "pair": Row("one pair's send in a larger group beside a group of two", pair, True),
}


def footprint_calls(ranks: int, sizes: list[int]) -> list[Call]:
    """The calls after which a new group's memory is measured."""
    return [
        Call(ranks, size, "ordinary", operation, "--footprint")
        for operation in ("all-reduce", "send-recv")
        for size in sorted({min(sizes), max(sizes)})
    ]
