"""Runs the command that was built in the folder that SYMMEM_BUILD names."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

BUILD = Path(os.environ.get("SYMMEM_BUILD", "build/default")).resolve()
SYMMEM = BUILD / "bin" / "symmem"

COPIES = [
    "all-gather",
    "all-gather-uneven",
    "broadcast",
    "gather",
    "scatter",
    "all-to-all",
]
REDUCTIONS = ["all-reduce", "reduce", "reduce-scatter", "reduce-scatter-uneven"]
IN_PLACE = [*REDUCTIONS, "all-reduce-rms-norm", *COPIES]
WITH_KERNELS = [*IN_PLACE, "all-to-all-uneven"]
WITH_DATA = [*WITH_KERNELS, "send-recv", "send", "put", "get", "signal", "channel-barrier", "copy"]

Result = subprocess.CompletedProcess[str]


def run(*words: object, stdin: str = "", **environment: object) -> Result:
    """Runs a program with some variables added, or removed if their value is None."""
    merged = {**os.environ, **environment}
    return subprocess.run(
        [str(word) for word in words],
        env={name: str(value) for name, value in merged.items() if value is not None},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


def symmem(*words: object, **keywords: Any) -> Result:
    return run(SYMMEM, *words, **keywords)


def bench(arguments: str, **environment: object) -> dict[str, Any]:
    """The report of a sweep that must find nothing wrong."""
    result = symmem("bench", *arguments.split(), "--json", "-", **environment)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["results"]
    assert report["wrong"] == 0
    return report


def links(device: str, *words: object, **environment: object) -> dict[tuple[int, int], Any]:
    """What `symmem doctor` measures among the ranks on `cpu` or `cuda`, by sender and receiver."""
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    found = json.loads(symmem("doctor", "--json", *words, **hidden, **environment).stdout)["links"]
    return {(k["from"], k["to"]): k for k in found if k["from_device"].startswith(device)}


def stand_in(name: str) -> Path:
    return BUILD / "lib" / f"libsymmem_{name}.so"


def eventually(condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + 20
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def state(process: int) -> str | None:
    """The state's letter, as ps shows it; None once the process has ended."""
    try:
        letter = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if letter in "ZX" else letter


# The ranks' scripts call `note` with each process id that the test should watch.
PRELUDE = 'note() { echo "$1" >> "$0"; }; '


class Job:
    """Two shell ranks, running in the background."""

    def __init__(self, notes: Path, script: str, options: str, expected: int) -> None:
        notes.touch()
        self.launcher = subprocess.Popen(
            [SYMMEM, "run", "-n", "2", *options.split(), "--", "sh", "-c", PRELUDE + script, notes],
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        assert eventually(lambda: len(notes.read_text().split()) == expected)
        self.noted = [int(word) for word in notes.read_text().split()]
