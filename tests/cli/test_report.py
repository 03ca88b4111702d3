"""`symmem report`, on the host."""

import getpass
import json
import re
import socket
import sys
from pathlib import Path
from typing import Any

import pytest
from command import BUILD, SYMMEM, WITH_DATA, WITH_KERNELS, bench, run, stand_in, symmem

Record = dict[str, Any]


def report(options: str, passes: bool, **environment: object) -> Record:
    words = ["report", "--device", "cpu", "-n", 2, "--json", "-", *options.split()]
    result = symmem(*words, CUDA_VISIBLE_DEVICES="", **environment)
    assert result.returncode == (0 if passes else 1), result.stderr
    record = json.loads(result.stdout)
    assert (record["format"], record["version"]) == ("symmem-report", 1)
    assert (record["passed"], record["complete"]) == (passes, True)
    return record


def parts(record: Record) -> dict[str, Record]:
    return {part["name"].partition(",")[0]: part for part in record["parts"]}


def checks(record: Record) -> dict[tuple[str, str], Record]:
    return {(c["operation"], c["kernel"]): c for c in parts(record)["checks"]["checks"]}


def test_every_operation_and_kernel_passes() -> None:
    found = checks(report("--parts checks", passes=True))
    assert all(check["status"] == "passed" and check["cases"] for check in found.values())
    assert {name for name, _ in found} == {*WITH_DATA, "barrier", "moe"}
    cases = [word for name in WITH_KERNELS for word in ("--case", name)]
    options = "--device cpu --kernel all --sizes 64 --samples 1 --json -"
    sweep = symmem("bench", *options.split(), *cases)
    for case in json.loads(sweep.stdout)["cases"]:
        assert {(case["collective"], row["kernel"]) for row in case["results"]} <= found.keys()


def test_wrong_values_come_with_words_that_repeat_them() -> None:
    """The norm's are as close to the reference as it asks, but differ between the ranks."""
    faulty = {"LD_PRELOAD": f"{stand_in('wrong_all_reduce')}:{stand_in('faulty_machine')}"}
    found = checks(report("--parts checks --only two_shot_staged", passes=False, **faulty))
    failed = {name: check for (name, _), check in found.items() if check["status"] == "failed"}
    assert failed.keys() == {"all-reduce", "all-reduce-rms-norm"}
    for check in failed.values():
        words = check["wrong_cases"][0] + " --device cpu --samples 1"
        assert "FAILED" in symmem("bench", *words.split(), **faulty).stdout
        bench(words)


def test_the_rest_goes_on_after_a_crash() -> None:
    options = "--parts checks,peers --only get,barrier --python /nowhere"
    record = report(options, passes=False, LD_PRELOAD=stand_in("faulty_machine"))
    found = checks(record)
    assert any("rank 1 was ended by signal 9" in line for line in found["get", "automatic"]["log"])
    assert found["barrier", "flags"]["status"] == "passed"
    assert parts(record)["host.mpi"]["reason"].startswith("cannot run")


def test_a_hang_is_recorded() -> None:
    options = "--parts checks --only signal --limit 1s"
    part = parts(report(options, passes=False, LD_PRELOAD=stand_in("faulty_machine")))["checks"]
    hung = part["checks"][0] if part["checks"] else part  # On a busy machine it may not start.
    assert hung["reason"] == "it gave no result in 1 s"


def test_nothing_tells_whose_machine_it_is() -> None:
    secrets = {
        "Alice Liddell": 'File "/mnt/Alice Liddell/venv/site.py", line 3',
        "Wonder Land": "HOME is /srv/Wonder Land/x",
        "Mad Hatter": "/mnt/Mad Hatter/table.txt: no such file",
        "bob": "g++ -I/data/bob/include, in ~bob/src and (/bob)",
        "aliddell": "torchinductor_ALIDDELL",
        "rabbit7": "on rabbit7, or RABBIT7.other.example",
        "hole.example": "node9.hole.example",
        "10.20.30.40": "connect to 10.20.30.40:29500",
        "2001:db8": "[2001:db8::7]:80 and 2001:db8:1:2:3:4:5:6",
        "3c:ec:ef": "card 3c:ec:ef:01:02:03",
        "9f1e22aa": "GPU-9f1e22aa-0b1c-4d5e-8f90-a1b2c3d4e5f6 and GPU-9f1e22aa00112233",
        "3b:00.0": "rank 1 (GPU 0000:3b:00.0)",
    }
    kept = "std::bad_alloc at 51 GB/s, PyTorch 2.11.0, /dev/nvidia0"
    record = report(
        "--parts checks,links --only get",
        passes=False,
        LD_PRELOAD=stand_in("faulty_machine"),
        STAND_IN_LAST_WORDS="\n".join([*secrets.values(), kept, ""]),
        HOME="/srv/Wonder Land",
        LOGNAME="aliddell",
        HOSTNAME="rabbit7.hole.example",
        SYMMEM_NOTE=f"{getpass.getuser()}@{socket.gethostname()} in {Path.cwd()}",
    )
    text = json.dumps(record).lower()
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    for secret in [*secrets, "Liddell", "Land", "Hatter", "other.example", boot_id, str(BUILD)]:
        assert secret.lower() not in text
    assert record["settings"]["SYMMEM_NOTE"] == "<user>@<host> in <path>"
    log = checks(record)["get", "automatic"]["log"]
    assert {kept, 'File "<path>/site.py", line 3'} <= set(log)
    assert any(re.search(r"is process \d+ on <host>", line) for line in log)


def test_a_user_who_is_called_like_a_field_garbles_none() -> None:
    record = report("--parts checks --only barrier", passes=True, USER="cpu", HOSTNAME="passed")
    assert (record["device"], checks(record)["barrier", "flags"]["status"]) == ("cpu", "passed")


def test_an_installation_lists_its_missing_peers(tmp_path: Path) -> None:
    script = BUILD / "share" / "symmem" / "benchmarks" / "report_part.py"
    for part, reason in [("host.mpi", "symmem-versus-mpi"), ("gpu.flashinfer", "FlashInfer")]:
        result = run(sys.executable, script, part, "--ranks", 3, "--build", tmp_path)
        assert result.returncode == 77
        assert re.search(reason, result.stderr)


def test_a_peers_result_or_failure_is_recorded(tmp_path: Path) -> None:
    """The stand-in for Python also reads the report, which must have the parts so far."""
    python, path = tmp_path / "python", tmp_path / "report.json"
    python.write_text(f'#!/bin/sh\necho noise; cat "{path}"; echo "out of luck" >&2; exit 1\n')
    python.chmod(0o755)
    result = symmem(
        "report", "--device", "cpu", "--parts", "peers", "--python", python, "--json", path
    )
    assert result.returncode == 1
    assert "FAILED: it exited with code 1\n    out of luck\n" in result.stdout
    found = parts(json.loads(path.read_text()))
    assert found["gpu.pytorch"]["reason"] == "it needs a GPU"
    draft = found["host.mpi"]["result"]
    assert (draft["complete"], draft["passed"], len(draft["parts"])) == (False, False, 3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["report", "--json", "/nowhere/report.json"], "cannot write"),
        (["report", "--parts", "all"], "is not one of links, checks"),
        (["report", "--limit", "0"], "not a positive duration"),
        (["run", "-n", 2, "--", SYMMEM, "report"], "starts its own ranks"),
    ],
)
def test_a_mistake_is_refused_at_once(words: list[object], message: str) -> None:
    result = symmem(*words)
    assert result.returncode != 0
    assert message in result.stderr
