"""Running one program, and the file that keeps the reports of them all."""

import json
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from comparison import outputs

FORMAT = "symmem-comparison"
VERSION = 2  # Changes when a field is removed or changes its meaning.
REPORT_VERSION = 1  # The newest that is understood of the programs' own reports.
TOO_SLOW = 3  # How `symmem tune --verify` ends a sound measurement if a forced kernel wins.


@dataclass
class Run:
    part: str
    command: list[str]
    started: str
    seconds: float
    gpus: int
    failure: str | None
    report: dict[str, Any] | None  # As the program wrote it.


def as_text(words: Iterable[object]) -> str:
    return shlex.join(map(str, words))


def perform(part: str, words: list[object], gpus: int, limit: float) -> Run:
    """The program prints its own table as it goes."""
    command = [str(word) for word in words]
    print(f"\n$ {as_text(command)}", flush=True)
    started, start = datetime.now(timezone.utc).isoformat(timespec="seconds"), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.json"
        with subprocess.Popen([*command, "--json", path], stdin=subprocess.DEVNULL) as process:
            try:
                code = process.wait(limit)
                failure = None if code == 0 else f"exit code {code}"
            except subprocess.TimeoutExpired:
                code, failure = None, f"not done after {limit:g} s"
            finally:
                process.terminate()  # Unlike a kill, this lets a launcher end its ranks and MPS.
        try:
            report = json.loads(path.read_text())
        except (OSError, ValueError):
            report, failure = None, failure or "it wrote no report"
    if code == TOO_SLOW and report and report["format"] == "symmem-tune":
        failure = None
    return Run(part, command, started, round(time.monotonic() - start, 1), gpus, failure, report)


def save(path: Path, runs: list[Run], summary: list[dict[str, Any]]) -> None:
    record = {"format": FORMAT, "version": VERSION, "summary": summary}
    text = json.dumps({**record, "runs": list(map(asdict, runs))}, indent=1)
    outputs.replace(path, text.encode() + b"\n")


def require_readable(record: dict[str, Any], newest: int) -> None:
    if record["version"] > newest:
        raise ValueError(
            f"it holds version {record['version']} of {record['format']}, from a newer symmem; "
            f"this one reads up to version {newest}"
        )


def load(path: Path) -> list[Run]:
    """Fields that a later release has added are left out."""
    record = json.loads(path.read_bytes())  # Bytes, so that a byte order mark is understood.
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise ValueError("it is not a results.json of compare.py")
    require_readable(record, VERSION)
    runs = [Run(*(run[name] for name in Run.__annotations__)) for run in record["runs"]]
    for run in runs:
        if run.report:
            require_readable(run.report, REPORT_VERSION)
    return runs
