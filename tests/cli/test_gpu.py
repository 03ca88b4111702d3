import json
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import pytest
from command import BUILD, SYMMEM, WITH_DATA, WITH_KERNELS, bench, links, symmem
from examples import EXAMPLES
from straggler import assert_trace_names_the_culprit, calls, running, slices

from pages import Transcript, transcripts

CUDA = json.loads(symmem("doctor", "--json", "--no-links").stdout)["machine"]["cuda:0"]
pytestmark = pytest.mark.skipif(not CUDA["available"], reason=f"needs a GPU: {CUDA['reason']}")

QUICK = "-n 3 --samples 2 --calls 3 --sizes 6,1000,300K,20M --dtype bf16 --timeout 20s"


@pytest.mark.skipif(
    not shutil.which("nvidia-cuda-mps-control") or "CUDA_MPS_PIPE_DIRECTORY" in os.environ,
    reason="cannot start a private MPS daemon here",
)
def test_ranks_are_clients_of_a_private_daemon() -> None:
    script = (
        '[ "$RANK" = 1 ] || { echo "$CUDA_MPS_PIPE_DIRECTORY" >&2; "$0" doctor --json --no-links; }'
    )
    result = symmem("run", "-n", 2, "--mps", "on", "--", "sh", "-c", script, SYMMEM)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["devices"][1]["features"]["mps_client"]["available"]
    pipes = Path(result.stderr.strip())
    assert pipes.name.startswith("symmem-mps-")
    assert not pipes.exists()


@pytest.mark.parametrize("name", WITH_DATA)
def test_every_operation_in_a_graph(name: str) -> None:
    report = bench(f"{name} {QUICK}")
    assert (report["device"]["device"], report["method"]["name"]) == ("cuda:0", "graph")


def test_every_kernel_by_name_at_an_offset() -> None:
    cases = [word for name in WITH_KERNELS for word in ("--case", name)]
    result = symmem(
        "bench", *QUICK.split(), "--kernel", "all", "--offset", 1, *cases, "--json", "-"
    )
    assert result.returncode == 0, result.stderr
    rows = [row for case in json.loads(result.stdout)["cases"] for row in case["results"]]
    assert all(row["kernel"] == row["requested_kernel"] for row in rows)
    assert {"one_shot_ll", "two_shot_bulk"} <= {row["kernel"] for row in rows}


def test_the_norm_leaves_out_kernels_that_its_padded_rows_would_overflow() -> None:
    rows = bench("all-reduce-rms-norm -n 2 --hidden 8 --sizes 1K,256K --calls 3 --kernel all")
    kernels = [(row["bytes"] // 1024, row["kernel"]) for row in rows["results"]]
    assert (1, "two_shot_ll") in kernels
    assert {kernel for size, kernel in kernels if size == 256} == {"one_shot_bulk", "two_shot_bulk"}


@pytest.mark.parametrize("access", ["on", "off"])
def test_the_doctor_measures_each_link_and_finds_a_torn_packet(access: str) -> None:
    for (sender, receiver), link in links(
        "cuda", "--plant", "torn", SYMMEM_PEER_ACCESS=access
    ).items():
        assert (link["torn"], link["lost"], link["failure"]) == (sender < receiver, 0, None)
        assert min(link["latency_us"], link["rate_gb_s"]) > 0
        if access == "off":
            assert (link["topology"], link["packet_format"]) == ("host-memory", "halves")
            assert "SYMMEM_PEER_ACCESS" in link["reason"]


def test_the_doctor_measures_one_pair_after_another() -> None:
    found = links("cuda", "-n", 3)
    assert [link["sound"] for link in found.values()] == [True] * 6, found


def test_the_doctor_finds_a_dropped_packet() -> None:
    found = links("cuda", "-n", 2, "--plant", "dropped", "--timeout", "2s")
    assert (found[0, 1]["lost"], found[1, 0]["lost"]) == (1, 0)


def test_the_report_passes() -> None:
    result = symmem("report", "-n", 2, "--parts", "links,checks", "--json", "-")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["device"] == "cuda"


def test_a_group_takes_gpu_memory() -> None:
    (row,) = bench("all-reduce -n 2 --sizes 1K --samples 2 --footprint")["results"]
    assert 0 < row["group_bytes"] < 1 << 30


def test_in_place_on_ordinary_memory() -> None:
    bench(f"all-reduce {QUICK} --in-place --memory ordinary")


def test_eager_calls() -> None:
    report = bench(f"all-reduce {QUICK} --eager --max-blocks 4")
    assert (report["method"]["name"], report["max_blocks"]) == ("eager", 4)


@pytest.mark.parametrize("example", EXAMPLES)
def test_example(example: Callable[[str], None]) -> None:
    example("cuda")


@pytest.mark.parametrize(
    ("name", "ranks", "expected"),
    [
        ("04_peer_pointers", 3, [f"100 values add up to {n}" for n in (200, 0, 100)]),
        ("05_packets", 2, ["counted to 1000"] * 2),
        ("06_custom_all_reduce", 3, ["the same bits"] * 3),
        ("07_fused_collective", 3, ["a row is 13, 0"] * 3),
    ],
)
def test_kernel_example(name: str, ranks: int, expected: list[str]) -> None:
    result = symmem("run", "-n", ranks, "--", BUILD / "bin" / name)
    assert result.returncode == 0, result.stderr
    assert sorted(result.stdout.splitlines()) == [f"rank {r}: {e}" for r, e in enumerate(expected)]


@pytest.mark.parametrize("transcript", transcripts("gpu"), ids=str)
def test_the_manuals_command_prints_what_it_shows(transcript: Transcript) -> None:
    transcript.check(build=BUILD)


def test_a_group_follows_the_table_that_tune_writes(tmp_path: Path) -> None:
    table = tmp_path / "table"
    quick = ["-n", 2, "--sizes", "4K,64K,2M", "--rounds", 1, "--timeout", "20s"]
    result = symmem("tune", *quick, "--table", table, "--json", "-")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["source"] == f"from {table}:3"

    table.write_text(re.sub(r"one-shot = .*", "one-shot = 0", table.read_text()))
    (row,) = bench("all-reduce -n 2 --sizes 1K --samples 2", SYMMEM_TUNING=table)["results"]
    assert row["algorithm"] == "two_shot"


@pytest.mark.parametrize("options", ["", "--memory symmetric --routing skewed --eager"])
def test_moe(options: str) -> None:
    bench(f"moe -n 3 --samples 2 --calls 3 --tokens 0,1,40 --timeout 20s {options}")


@pytest.mark.parametrize("plot", ["late", "graph"])
def test_top_and_the_trace_name_a_stream_that_is_5_ms_late(tmp_path: Path, plot: str) -> None:
    trace = tmp_path / "trace.json"
    with running(tmp_path, plot, "cuda", SYMMEM_TRACE=trace) as job:
        report = job.assert_top_names_the_culprit("500ms")
    assert report["late"][0]["group"] == "world"
    assert job.launcher.returncode == 0
    assert_trace_names_the_culprit(trace, 10 * len(calls(slices(trace, "hosts"), 0)))


def test_top_follows_waiting_kernels_to_an_absent_rank(tmp_path: Path) -> None:
    with running(tmp_path, "absent", "cuda") as job:
        report = job.assert_top_names_the_culprit()
    [group] = [group for group in report["groups"] if group["name"] == "world/1"]
    assert group["ranks"][0]["waiting_for"] == [1]
    assert group["ranks"][0]["current"][0]["call"].startswith("all_reduce(2048 x float32")
