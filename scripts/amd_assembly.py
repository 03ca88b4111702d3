"""Checks the machine code for AMD GPUs: the scope and fences of flags, and that no hot loop spills.

The sequences are those of the memory model for gfx942 in LLVM's guide to the AMDGPU back end.
`sc0 sc1` is system scope, and an atomic operation that returns nothing has only `sc1`.
"""

import argparse
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from amd_code import Block, Function, code_objects, functions_of, loops_among
from fences import PAGE, documented_fences

WAIT = "s_waitcnt vmcnt(0)"
RELEASE = ["buffer_wbl2 sc0 sc1", WAIT]
ACQUIRE = [WAIT, "buffer_inv sc0 sc1"]
DATA = "global_store_short"


def sequences() -> dict[str, list[str]]:
    """What each kernel of amd_flags.cu must do to memory."""
    wanted = {
        "fence": [DATA, *RELEASE, ACQUIRE[1]],
        "sync_block": [DATA, WAIT, "s_barrier"],
    }
    for bits, words, sums in ((32, "dword", "add"), (64, "dwordx2", "add_x2")):
        load, store = f"global_load_{words} sc0 sc1", f"global_store_{words} sc0 sc1"
        add = f"global_atomic_{sums} sc1"
        wanted |= {
            f"load_relaxed_{bits}": [load, WAIT, DATA],
            f"load_acquire_{bits}": [load, *ACQUIRE, DATA],
            f"store_relaxed_{bits}": [store],
            f"store_release_{bits}": [DATA, *RELEASE, store],
            f"add_relaxed_{bits}": [add],
            f"add_release_{bits}": [DATA, *RELEASE, add],
        }
    wanted["acquire_later"] = [load, *ACQUIRE]
    for packet in ("packet", "dense_packet"):
        wanted[f"store_{packet}"] = [store, store]
        wanted[f"load_{packet}"] = [load, load, WAIT, DATA]
    return wanted


def effects(code: list[str]) -> list[str]:
    """The instructions that touch or order global memory, without their operands."""
    found: list[str] = []
    for line in code:
        if line.startswith(("global_", "flat_", "buffer_", "s_barrier")):
            found.append(" ".join([line.split()[0], *re.findall(r"\bsc[01]\b", line)]))
        elif "vmcnt(0)" in line and found[-1:] != [WAIT]:
            found.append(WAIT)
    return found


def check_probes(functions: list[Function]) -> Iterator[str]:
    found = {function.short_name: effects(function.code) for function in functions}
    for name, wanted in sequences().items():
        if found.get(name) != wanted:
            yield f"{name}: has {found.get(name)}, but needs {wanted}"


def overtaken(function: Function, first: str, second: str) -> Iterator[Block]:
    """The blocks where an effect like `second` may follow one like `first` with no wait between."""
    is_first, is_second = re.compile(first).match, re.compile(second).match
    entries = [(block, False) for block in function.blocks]
    seen = set(entries)
    for block, pending in entries:  # It grows meanwhile.
        for effect in effects(block.code):
            if pending and is_second(effect):
                yield block
            pending = effect != WAIT and (pending or is_first(effect) is not None)
        if pending:
            fresh = {(successor, True) for successor in block.successors} - seen
            seen |= fresh
            entries += fresh


def check_order(function: Function) -> Iterator[str]:
    for effect in set(effects(function.code)):
        if re.fullmatch(r"\w+_(load|store)_\w+ sc[01]", effect):
            yield f"{effect} has less than system scope"
    flag = r"\w+_(store\w+ sc0|atomic\w+ .*sc1)"
    for block in overtaken(function, "buffer_wbl2", flag):
        yield f"a flag at {block.address:#x} does not wait for the release before it"
    for block in overtaken(function, r"\w+_store", "s_barrier"):
        yield f"the barrier at {block.address:#x} does not wait for the stores before it"


def check_loops(function: Function) -> Iterator[str]:
    """A hot loop is one that can go round without a call or a block's barrier."""
    plain = [block for block in function.blocks if not block.has("s_swappc", "s_barrier")]
    for loop in loops_among(plain):
        start = min(block.address for block in loop)
        if any(block.has("scratch_") for block in loop):
            yield f"the loop at {start:#x} spills"
        accesses = [effect for block in loop for effect in effects(block.code)]
        polls = any(re.match(r"\w+_(load\w+ sc0 sc1|atomic)", access) for access in accesses)
        if any(block.has("s_memrealtime") for block in loop) and not polls:
            yield f"the wait at {start:#x} polls nothing at system scope"


def check_arithmetic(function: Function) -> Iterator[str]:
    for name in set(
        re.findall(r"v_cvt\w*(?:fp8|bf8)\w*|v_fma_mix[lh]\w+", " ".join(function.code))
    ):
        yield f"{name} does not round as other GPUs do"


def check_library(functions: list[Function]) -> Iterator[str]:
    fences = {name: count for name, count in documented_fences().items() if "multicast" not in name}
    for name in fences.keys() - {function.short_name for function in functions}:
        yield f"{name}: is in {PAGE}, but not in the library"
    for function in functions:
        problems = [*check_order(function), *check_loops(function), *check_arithmetic(function)]
        # The compiler copies and merges fences, so only whether there are any can be compared.
        if (count := fences.get(function.short_name)) is not None:
            if (RELEASE[0] in function.code) != (count != 0):
                problems.append(f"its releases differ from the {count} in {PAGE}")
            if count != 0 and ACQUIRE[1] not in function.code:
                problems.append("it acquires nothing")
        yield from (f"{function.name}: {problem}" for problem in problems)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objdump", required=True, help="LLVM's")
    parser.add_argument("--probes", required=True, type=Path, help="the object of amd_flags.cu")
    parser.add_argument("--library", required=True, type=Path)
    parser.add_argument("architectures", nargs="+")
    arguments = parser.parse_args()

    failed = False
    for path, check in ((arguments.probes, check_probes), (arguments.library, check_library)):
        objects = defaultdict(list)
        for architecture, code_object in code_objects(path):
            objects[architecture].append(code_object)
        for architecture in arguments.architectures:
            functions = [
                function
                for code_object in objects[architecture]
                for function in functions_of(code_object, arguments.objdump)
            ]
            problems = list(check(functions))
            print(
                f"{path.name}, {architecture}: {len(functions)} functions, {len(problems)} faults"
            )
            print("".join(f"  {problem}\n" for problem in problems), end="")
            failed |= bool(problems)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
