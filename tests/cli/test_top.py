"""Every test selects the job that it has started, since others may run on this machine."""

import fcntl
import json
import os
import pty
import select
import signal
import struct
import subprocess
import sys
import termios
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pytest
from command import SYMMEM, eventually, state, symmem
from straggler import CULPRIT, Json, running

HOSTILE = 'a"\\\n\x1b[2J\u009b{}%s é'


def ranks_of(job: Json, name: str) -> list[Json]:
    [group] = [group for group in job["groups"] if group["name"] == name]
    return group["ranks"]


def pages_of(process: int) -> list[Path]:
    links = sorted(Path(f"/proc/{process}/fd").iterdir(), key=lambda link: int(link.name))
    return [link for link in links if "symmem-status" in link.readlink().name]


@pytest.mark.parametrize("plot", ["late", "grid"])
def test_it_names_a_rank_that_is_5_ms_late(tmp_path: Path, plot: str) -> None:
    with running(tmp_path, plot) as job:
        job.assert_top_names_the_culprit("500ms")


def test_it_follows_a_chain_of_waits_to_an_absent_rank(tmp_path: Path) -> None:
    with running(tmp_path, "absent") as job:
        assert eventually(lambda: ranks_of(job.top(), "world/10")[0]["waiting_for"] == [1])
        report = job.assert_top_names_the_culprit()
        text = symmem("top", job.culprit, "-i", "0.1").stdout
    # Global rank 0 waits for 2, which waits in another group for 3.
    [waiter, _], [middle, culprit] = ranks_of(report, "world/10"), ranks_of(report, "world/1")
    assert waiter["current"][0]["call"].startswith("all_reduce(2048 x float32, sum")
    assert waiter["current"][0]["seconds"] >= 0.2
    assert (middle["global_rank"], middle["waiting_for"]) == (2, [1])
    assert (culprit["current"], culprit["calls"]) == ([], 10)
    assert f"for:\n    global rank {CULPRIT}, process {job.culprit}: rank 1 of group" in text
    assert "\x1b" not in text


def test_it_names_a_rank_that_is_absent_from_set_up(tmp_path: Path) -> None:
    with running(tmp_path, "allocate") as job:
        assert eventually(lambda: ranks_of(job.top(), "world")[0]["current"])
        report = job.assert_top_names_the_culprit()
    assert "allocate" in ranks_of(report, "world")[0]["current"][0]["call"]


def test_it_names_ranks_that_wait_for_each_other(tmp_path: Path) -> None:
    def cycle() -> set[int]:
        return {place["global_rank"] for place in job.top()["deadlock"]}

    with running(tmp_path, "deadlock") as job:
        assert eventually(lambda: cycle() == {0, 1, 2, 3})
        assert job.top()["late"] == []


def test_it_names_a_stopped_rank_and_reads_a_stopped_job(tmp_path: Path) -> None:
    with running(tmp_path, "late") as job:
        processes = [rank["process"] for rank in ranks_of(job.top(), "world")]
        os.kill(processes[1], signal.SIGSTOP)  # Most likely while it waits for the late rank.
        assert eventually(lambda: [late["process"] for late in job.top()["late"]] == [processes[1]])
        for process in processes:
            os.kill(process, signal.SIGSTOP)
        assert eventually(lambda: all(state(process) == "T" for process in processes))
        before = [page.read_bytes() for page in pages_of(job.culprit)]
        report = job.top()
        assert before
        assert before == [page.read_bytes() for page in pages_of(job.culprit)]
    assert [rank["stopped"] for rank in ranks_of(report, "world")] == [True] * 4
    assert (report["late"], report["deadlock"]) == ([], [])


def test_jobs_are_apart_and_leave_nothing(tmp_path: Path) -> None:
    def jobs() -> list[str]:
        report = json.loads(symmem("top", os.getpid(), "--json", "-i", "100ms").stdout)
        return [job["groups"][0]["name"] for job in report["jobs"]]

    (tmp_path / "b").mkdir()
    with running(tmp_path, "absent", name="a"), running(tmp_path / "b", "absent", name="b") as job:
        assert jobs() == ["a", "b"]
        for rank in ranks_of(job.top(), "b"):
            with suppress(ProcessLookupError):  # It may have ended with the first.
                os.kill(rank["process"], signal.SIGKILL)
        assert eventually(lambda: jobs() == ["a"])


def test_a_terminal_is_refreshed_and_names_stay_text(tmp_path: Path) -> None:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 12, 70, 0, 0))
    screen = b""
    with running(tmp_path, "late", name=HOSTILE + "\udcff") as job:
        assert job.top()["groups"][0]["description"] == HOSTILE + "\ufffd"
        with subprocess.Popen([SYMMEM, "top", str(job.culprit), "-i", "0.1"], stdout=theirs) as top:
            while screen.count(b"\x1b[H\x1b[J") < 3 and select.select([ours], [], [], 20)[0]:
                screen += os.read(ours, 4096)
            top.terminate()
    os.close(ours)
    os.close(theirs)
    lines = screen.split(b"\x1b[H\x1b[J")[2].decode().split("\r\n")
    assert all(line.isprintable() and len(line) <= 70 for line in lines)
    assert any(r'a"\\x0a\x1b[2J\xc2\x9b{}%s é\xff' in line for line in lines)
    assert len(lines) == 12
    assert "more lines" in lines[-2]


HEADER_BYTES = max(8192, os.sysconf("SC_PAGESIZE"))
DAMAGE: dict[str, tuple[Callable[[bytes], bytes], str]] = {
    "version": (lambda page: b"\x63" + page[1:], "has version 99"),
    "stub": (lambda page: page[:40], "cut short"),
    "truncated": (lambda page: page[:-4096], "the size that it states"),
    "header": (lambda page: page[:16] + b"\xff" * (len(page) - 16), "names no rank"),
    "body": (lambda page: page[:HEADER_BYTES].ljust(len(page), b"\xff"), "has version"),
    "unsealed": (lambda page: page, "not sealed"),
}


def test_a_damaged_page_gives_a_message(tmp_path: Path) -> None:
    with running(tmp_path, "absent") as job:
        sound = pages_of(job.culprit)[0].read_bytes()
    sound = sound.replace(struct.pack("2i", -1, job.culprit), struct.pack("2i", -1, os.getpid()))

    def top_of(page: bytes, sealed: bool = True) -> Json:
        with os.fdopen(os.memfd_create("symmem-status", os.MFD_ALLOW_SEALING), "wb", 0) as file:
            file.write(page)
            fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK if sealed else 0)
            result = symmem("top", os.getpid(), "--json", "-i", "100ms")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    for name, (damage, message) in DAMAGE.items():
        report = top_of(damage(sound), sealed=name != "unsealed")
        assert report["jobs"] == []
        assert message in report["unreadable"][0]["reason"]
    # Counters and calls may hold anything while their rank writes them.
    torn = HEADER_BYTES + 16
    for filler in (b"\x7f", b"\xff", b"\x80"):
        assert len(top_of(sound[:torn].ljust(len(sound), filler))["jobs"]) == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start another user's process")
def test_root_does_not_see_another_users_ranks() -> None:
    program = """
import os, sys
os.write(os.memfd_create("symmem-status"), b"cccc")
for user in sys.stdin:
    os.seteuid(int(user))
    print(flush=True)
"""

    def seen(user: int) -> bool:
        print(user, file=holder.stdin, flush=True)
        assert holder.stdout.readline()
        return "has version" in symmem("top", holder.pid, "-i", "100ms").stdout

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], text=True, **pipes) as holder:
        assert [seen(0), seen(65534)] == [True, False]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["2147483647"], "there is no process 2147483647"),
        (["python"], '"python" is not a whole number'),
        (["-i", "0"], "is not from 100ms"),
    ],
)
def test_bad_arguments(words: list[str], message: str) -> None:
    result = symmem("top", *words)
    assert result.returncode == 2
    assert message in result.stderr
