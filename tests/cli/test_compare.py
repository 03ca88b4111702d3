"""benchmarks/compare.py. The times in comparison-v1.json are invented, to give round figures."""

import json
import re
import sys
from pathlib import Path
from typing import Any

import pytest
from command import BUILD, SYMMEM, Result, run

COMPARE = Path(__file__).parents[2] / "benchmarks" / "compare.py"
SAMPLE = Path(__file__).parent / "comparison-v1.json"


def compare(out: Path, *words: object) -> Result:
    environment = {
        "OMPI_ALLOW_RUN_AS_ROOT": 1,
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_oob_tcp_if_include": "lo",
    }
    return run(sys.executable, COMPARE, "--build", BUILD, "--out", out, *words, **environment)


def results(out: Path, *words: object, code: int = 0) -> dict[str, Any]:
    result = compare(out, "--no-plots", *words)
    assert result.returncode == code, result.stdout + result.stderr
    return json.loads((out / "results.json").read_text())


def figures(record: dict[str, Any]) -> dict[str, float]:
    return {f["name"]: round(f["value"], 6) for f in record["summary"]}


def build_with(folder: Path, script: str) -> Path:
    """A build whose command finds one GPU, and otherwise runs `script`."""
    command = folder / "bin" / "symmem"
    command.parent.mkdir()
    doctor = """[ "$1" != doctor ] || exec echo '{"devices": [{"device": "cuda:0"}]}'"""
    command.write_text(f"#!/bin/bash\n{doctor}\n{script}\n")
    command.chmod(0o755)
    return folder


def test_version_1_still_gives_its_figures(tmp_path: Path) -> None:
    record = results(tmp_path, "--load", SAMPLE)
    mean, least = ": speed-up, geometric mean", ": least speed-up"
    assert figures(record) == {
        f"GPU all-reduce, symmetric memory{mean}": 2,
        f"GPU all-reduce, symmetric memory, to 16 KiB{mean}": 4,
        f"GPU all-reduce, symmetric memory, to 512 KiB{mean}": 4,
        f"GPU all-reduce, symmetric memory{least}": 1,
        "GPU allocate and map, 8 ranks: speed-up over rendezvous": 3,
        "GPU all-reduce on all SMs: least share of the copy rate": 80,
        "GPU all-gather on all SMs: least share of the copy rate": 90,
        f"Host all-reduce, symmetric memory{mean}": 6,
        f"Host all-reduce, ordinary memory{mean}": 2,
        f"Host all-reduce{least}": 2,
        "Host all-reduce in bf16: least share of fp32's byte rate": 50,
        "Host allocate and map 1 MiB, 8 ranks": 2.5,
        "Host automatic choice: points within 5%, or the spread, of the best": 50,
    }
    assert not record["summary"][0]["whole_grid"]
    summary = (tmp_path / "summary.md").read_text()
    assert not re.search("target|missed", summary + json.dumps(record["summary"]), re.IGNORECASE)
    assert r"A \<b\>\|$x\_$ processor" in summary
    assert "| 8 | PyTorch 2.11.0 | 8.00 ±10% | 20.0 ±10% |" in summary


@pytest.mark.parametrize("topology", ["separate-gpus", "nvlink"])
def test_old_and_new_topologies_give_a_figure(tmp_path: Path, topology: str) -> None:
    stored = tmp_path / "stored.json"
    stored.write_text(SAMPLE.read_text().replace('"topology": "host"', f'"topology": "{topology}"'))
    summary = results(tmp_path, "--load", stored)["summary"]
    (choice,) = (figure for figure in summary if figure["name"].startswith("GPU automatic choice"))
    assert choice["value"] == 50
    assert choice["setting"].endswith("one for each rank")


def test_plots(tmp_path: Path) -> None:
    pytest.importorskip("matplotlib")
    result = compare(tmp_path, "--load", SAMPLE)
    assert result.returncode == 0, result.stderr
    overview = (tmp_path / "overview.svg").read_text()
    for text in ("GPU, symmetric memory", "Host, ordinary memory", "$x_$ processor", "no NVLink"):
        assert text in overview
    assert len(list(tmp_path.glob("*.png"))) == 3


@pytest.mark.skipif(not (BUILD / "bin" / "symmem-versus-mpi").exists(), reason="needs MPI")
def test_measures_the_host(tmp_path: Path) -> None:
    record = results(tmp_path, "--parts", "host.mpi", "--ranks", 1, "--sizes", "1k")
    (only,) = record["runs"]
    times = {result["contender"]: result["time_us"] for result in only["report"]["results"]}
    speedup = figures(record)["Host all-reduce, ordinary memory: speed-up, geometric mean"]
    assert speedup == pytest.approx(times["MPI"] / times["ordinary"], abs=1e-6)

    earlier = ["--load", tmp_path / "results.json"]
    record = results(tmp_path, *earlier, "--parts", "host.allocate")
    assert record["runs"][0] == only
    assert figures(record)["Host allocate and map 1 MiB, 8 ranks"] > 0


def test_the_gpu_commands_are_sound_on_the_host(tmp_path: Path) -> None:
    build = build_with(tmp_path, f'exec "{SYMMEM}" "${{@/#cuda/cpu}}" --samples 2')
    parts = ["--parts", "gpu.bandwidth", "gpu.choice"]
    record = results(tmp_path, "--build", build, *parts, "--ranks", 2, "--sizes", "4k")
    assert [figure["points"] for figure in record["summary"]] == [1, 1, 1, 2]


def test_siblings_are_a_part(tmp_path: Path) -> None:
    build = build_with(tmp_path, f'exec "{SYMMEM}" "$@" --samples 2')
    words = ["--build", build, "--parts", "host.siblings", "--ranks", 2, "--sizes", 8, "1k"]
    record = results(tmp_path, *words)  # 8 bytes are too few to divide, and are left out.
    (only,) = record["runs"]
    largest = max(r["ratio"] for r in only["report"]["results"] if r["row"] == "avg")
    assert figures(record)["Host, avg beside sum: largest ratio of times"] == round(largest, 6)
    assert "      all-reduce --op avg, 2 ranks " in (tmp_path / "summary.md").read_text()


def test_a_failure_is_recorded_and_the_rest_goes_on(tmp_path: Path) -> None:
    build = build_with(tmp_path, '[ "$3" = 2 ] && exit 7; exec sleep 100')
    words = ["--build", build, "--parts", "gpu.pytorch", "--ranks", 2, 4, "--limit", 2]
    failures = [run["failure"] for run in results(tmp_path, *words, code=1)["runs"]]
    assert failures == ["exit code 7", "not done after 2 s"]


def test_results_are_never_overwritten(tmp_path: Path) -> None:
    (tmp_path / "results.json").write_text("precious")
    result = compare(tmp_path, "--no-plots", "--load", SAMPLE)
    assert (result.returncode, (tmp_path / "results.json").read_text()) == (2, "precious")
    assert "results.json exists" in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"symmem-comparison", "version": 1', '"symmem-comparison", "version": 3', "newer symmem"),
        ('"symmem-bench", "version": 1', '"symmem-bench", "version": 2', "2 of symmem-bench"),
        ("symmem-comparison", "other", "is not a results.json"),
        ('"runs": [', '"runs": [,', "line 2"),
        ('"spread_us"', '"spread"', "the field 'spread_us' is missing"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(
    tmp_path: Path, old: str, new: str, message: str
) -> None:
    damaged = tmp_path / "damaged.json"
    damaged.write_text("\N{BOM}" + SAMPLE.read_text().replace(old, new), newline="\r\n")
    result = compare(tmp_path, "--no-plots", "--load", damaged)
    assert result.returncode == 2
    assert result.stderr.startswith(f"compare.py: {damaged}: ")
    assert message in result.stderr
