"""Runs straggler.cpp, and asks `symmem top` and the trace about it."""

import json
import os
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from command import BUILD, SYMMEM, eventually, symmem

CULPRIT = 3
PROGRAM = BUILD / "bin" / "symmem-test-straggler"

Json = dict[str, Any]


def command(
    folder: Path, plot: str, rounds: int, device: str = "cpu", name: str = "world"
) -> list[Any]:
    return [SYMMEM, "run", "-n", "4", "--", PROGRAM, device, plot, str(rounds), folder, name]


class Running:
    def __init__(self, launcher: subprocess.Popen[bytes], culprit: int) -> None:
        self.launcher = launcher
        self.culprit = culprit  # Its process.

    def top(self, interval: str = "200ms") -> Json:
        result = symmem("top", self.launcher.pid, "--json", "--interval", interval)
        assert result.returncode == 0, result.stderr
        report = json.loads(result.stdout)
        assert (report["format"], report["version"], report["unreadable"]) == ("symmem-top", 1, [])
        [job] = report["jobs"]
        return job

    def assert_top_names_the_culprit(self, interval: str = "200ms") -> Json:
        """On a busy machine other ranks are late too at times, so it may take a few readings."""
        for _ in range(20):
            job = self.top(interval)
            named = [(late["global_rank"], late["process"]) for late in job["late"]]
            if named == [(CULPRIT, self.culprit)] and not job["deadlock"]:
                return job
        raise AssertionError(job)


@contextmanager
def running(
    folder: Path, plot: str, device: str = "cpu", name: str = "world", **variables: object
) -> Iterator[Running]:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    note = folder / "running"
    with subprocess.Popen(command(folder, plot, 20_000, device, name), env=environment) as launcher:
        try:
            assert eventually(lambda: note.exists() and note.read_text())
            yield Running(launcher, int(note.read_text()))
        finally:
            (folder / "stop").touch()
            if device == "cpu":  # GPU ranks must not be killed in mid-kernel.
                launcher.terminate()


def slices(trace: Path, group: str | None = None) -> list[Json]:
    document = json.loads(trace.read_bytes().decode())
    assert document["otherData"].items() >= {"format": "symmem-trace", "version": 1}.items()
    events = [event for event in document["traceEvents"] if event["ph"] == "X"]
    return [event for event in events if group in (None, event["args"]["group"])]


def calls(events: list[Json], rank: int) -> list[Json]:
    """A rank's finished calls, in order."""
    mine = [e for e in events if e["args"]["global_rank"] == rank and "bytes" in e["args"]]
    return sorted(mine, key=lambda event: event["ts"])


def assert_trace_names_the_culprit(trace: Path, rounds: int) -> None:
    """By medians, which a busy machine hardly moves."""
    events = slices(trace, "world")
    by_rank = [calls(events, rank) for rank in range(4)]
    assert [len(made) for made in by_rank] == [rounds] * 4
    # On one clock, no rank leaves a call before the last has entered it.
    for same in zip(*by_rank, strict=True):
        assert max(call["ts"] for call in same) < min(c["ts"] + c["dur"] for c in same) + 100

    waits: dict[tuple[int, int], list[float]] = defaultdict(list)
    for event in events:
        if "waited_for" in event["args"]:
            assert event["name"] == f"wait for global rank {event['args']['waited_for']}"
            waits[event["args"]["global_rank"], event["args"]["waited_for"]].append(event["dur"])
    usual = {pair: median(times + [0] * (rounds - len(times))) for pair, times in waits.items()}
    long = {pair for pair, time in usual.items() if time > 2000}
    assert long == {(rank, CULPRIT) for rank in range(4) if rank != CULPRIT}, usual
