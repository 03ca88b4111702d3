"""The results as a JSON document, and that document as text."""

from collections import defaultdict
from typing import Any

from comparison.sizes import MIB, size_label
from sibling_comparison.jobs import Jobs
from sibling_comparison.table import ROWS, Call

FORMAT = "symmem-siblings"
VERSION = 1  # Changes when a field is removed or changes its meaning.

Document = dict[str, Any]


def document(jobs: Jobs, pairs: list[tuple[str, Call, Call]]) -> Document:
    """A pair that a failed job did not measure is left out. One with wrong values has no ratio."""

    def described(call: Call) -> Document:
        return {"name": call.label, "ranks": call.ranks, **jobs.results[call]}

    results = []
    for row, call, sibling in pairs:
        if call in jobs.results and sibling in jobs.results:
            ours, theirs = described(call), described(sibling)
            wrong = ours["wrong"] or theirs["wrong"]
            results.append(
                {
                    "row": row,
                    "title": ROWS[row].title,
                    "memory": call.memory,
                    "size": call.size,
                    "call": ours,
                    "sibling": theirs,
                    "ratio": None if wrong else ours["time_us"] / theirs["time_us"],
                }
            )
    return {
        "format": FORMAT,
        "version": VERSION,
        **jobs.setting,
        "results": results,
        "footprints": jobs.footprints,
        "failures": jobs.failures,
    }


def grouped(results: list[Document], *keys: str) -> dict[tuple[Any, ...], list[Document]]:
    groups = defaultdict(list)
    for result in results:
        groups[tuple(result[key] for key in keys)].append(result)
    return groups


def aligned(lines: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def cell(call: Document, ratio: float | None = None) -> str:
    note = "WRONG" if call["wrong"] else "" if ratio is None else f"{ratio:.2f}x"
    return f"{call['time_us']:8.2f} {note:>6} {call['kernel'] or ''}"


def times(title: str, results: list[Document], sizes: list[int]) -> list[str]:
    """Each sibling's line, and under it those of the calls that stand beside it."""
    lines: dict[tuple[str, str, str], dict[int, str]] = defaultdict(dict)
    for result in results:
        memory, call, sibling = result["memory"], result["call"], result["sibling"]
        lines[memory, sibling["name"], ""][result["size"]] = cell(sibling)
        lines[memory, sibling["name"], call["name"]][result["size"]] = cell(call, result["ratio"])
    table = [["", *(f"{size_label(size):>8}" for size in sizes)]]
    for (memory, sibling, call), cells in lines.items():
        name = f"  {call}" if call else f"{sibling}, {memory}"
        table.append([name, *(cells.get(size, "") for size in sizes)])
    return [f"# {title}", *aligned(table), ""]


def largest_ratios(results: list[Document], sizes: list[int]) -> list[str]:
    table = [["", "", *map(size_label, sizes)]]
    for (row, memory), group in grouped(results, "row", "memory").items():
        ratios = [[r["ratio"] for r in group if r["size"] == size] for size in sizes]
        table.append([row, memory, *("WRONG" if None in r else f"{max(r):.2f}x" for r in ratios)])
    return ["# The largest ratio of each row", *aligned(table), ""]


def footprints(measured: list[Document]) -> list[str]:
    table = [
        [
            f"{entry['of']}, {entry['ranks']} ranks",
            f"after {entry['call']} of {size_label(entry['bytes'])}",
            f"{entry['group_bytes'] / MIB:6.1f} MiB",
        ]
        for entry in measured
    ]
    return ["# The memory that a new group takes on each rank", *aligned(table), ""]


def text(report: Document) -> str:
    lines = []
    if "device" in report:
        lines += [f"# symmem {report['symmem']} on {report['device']['name']}"]
        if report["shared_gpu"]:
            lines += ["# Ranks share a GPU: these are not NVLink figures."]
    if results := report["results"]:
        sizes = sorted({result["size"] for result in results})
        lines += ["# Microseconds a call, the multiple of the sibling's time, and the kernel.", ""]
        for (title,), group in grouped(results, "title").items():
            lines += times(title, group, sizes)
        lines += largest_ratios(results, sizes)
    if report["footprints"]:
        lines += footprints(report["footprints"])
    return "\n".join([*lines, *(f"FAILED: {failure}" for failure in report["failures"])])
