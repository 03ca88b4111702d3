"""Reads the AMD machine code in a program, library or object, as graphs of basic blocks."""

import re
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
FUNCTION = re.compile(r"^[0-9a-f]+ <(.*)>:$", re.MULTILINE)
INSTRUCTION = re.compile(r"^\t(\S.*?) *// ([0-9A-F]+):", re.MULTILINE)
BRANCHES = ("s_branch", "s_cbranch")
ENDS = ("s_branch", "s_endpgm", "s_setpc")


@dataclass(eq=False)
class Block:
    address: int
    code: list[str] = field(default_factory=list)
    successors: list["Block"] = field(default_factory=list)

    def has(self, *prefixes: str) -> bool:
        return any(line.startswith(prefixes) for line in self.code)


@dataclass
class Function:
    name: str
    blocks: list[Block]

    @property
    def code(self) -> list[str]:
        return [line for block in self.blocks for line in block.code]

    @property
    def short_name(self) -> str:
        plain = self.name.replace("(anonymous namespace)", "").removeprefix("void ")
        return re.split(r"[<(]", plain)[0].rpartition("::")[2]


def code_objects(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each translation unit has a bundle, with an ELF file for each architecture."""
    data = path.read_bytes()
    for bundle in re.finditer(BUNDLE, data):
        (count,) = struct.unpack_from("<Q", data, bundle.end())
        at = bundle.end() + 8
        for _ in range(count):
            offset, size, length = struct.unpack_from("<3Q", data, at)
            target = data[at + 24 : at + 24 + length].decode()
            at += 24 + length
            if architecture := re.search(r"gfx\w+", target):
                start = bundle.start() + offset
                yield architecture[0], data[start : start + size]


def blocks_of(text: str) -> list[Block]:
    code = [(int(address, 16), line) for line, address in INSTRUCTION.findall(text)]
    # A branch's operand is a signed count of words, from the next instruction.
    targets = {
        address: address + 4 + 4 * ((int(line.split()[1]) ^ 0x8000) - 0x8000)
        for address, line in code
        if line.startswith(BRANCHES)
    }
    starts = {address: Block(address) for address in targets.values()}
    blocks: list[Block] = []
    last = "s_endpgm"
    for address, line in code:
        if address in starts or last.startswith(BRANCHES + ENDS):
            block = starts.get(address) or Block(address)
            if not last.startswith(ENDS):
                blocks[-1].successors.append(block)
            blocks.append(block)
        blocks[-1].code.append(line)
        if address in targets:
            blocks[-1].successors.append(starts[targets[address]])
        last = line
    return blocks


def functions_of(code_object: bytes, objdump: str) -> list[Function]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(code_object)
        file.flush()
        command = [objdump, "--disassemble", "--demangle", file.name]
        text = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    parts = FUNCTION.split(text)
    return [
        Function(name, blocks_of(body)) for name, body in zip(parts[1::2], parts[2::2], strict=True)
    ]


def loops_among(blocks: list[Block]) -> list[list[Block]]:
    """The largest sets of these blocks that all lead to each other, by Kosaraju's algorithm."""
    predecessors: dict[Block, list[Block]] = {block: [] for block in blocks}
    finished: list[Block] = []
    unseen = set(blocks)
    stack = [(block, False) for block in blocks]
    while stack:
        block, is_done = stack.pop()
        if is_done:
            finished.append(block)
        elif block in unseen:
            unseen.remove(block)
            stack.append((block, True))
            for successor in block.successors:
                if successor in predecessors:
                    predecessors[successor].append(block)
                    stack.append((successor, False))

    loops = []
    unseen = set(blocks)
    for root in reversed(finished):
        if root not in unseen:
            continue
        unseen.remove(root)
        loop = [root]
        for block in loop:  # It grows meanwhile.
            found = unseen.intersection(predecessors[block])
            unseen -= found
            loop += found
        if len(loop) > 1 or root in root.successors:
            loops.append(loop)
    return loops
